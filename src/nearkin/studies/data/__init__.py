"""The `dataset`: its `target`, and the `split`, which keeps `groups` and `copies` whole."""
