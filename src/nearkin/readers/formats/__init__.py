"""One module for each kind of source, which gives a `Table` and perhaps a way to write it back."""
