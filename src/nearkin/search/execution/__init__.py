"""One call's work: checked `queries` go through the `driver`, and come back as `results` or,
without distances, as `members`."""
