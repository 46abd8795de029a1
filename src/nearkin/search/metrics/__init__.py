"""Distances, as the rest of the search sees them.

The `registry` makes a `Metric` from a name and parameters. It has a formula, a `domain` of values
that the formula can take, a `geometry` by which it can be bounded, and `capabilities`. `encoding`
turns categories and strings into numbers for the metrics that take those.
"""
