"""Distances between sequences, each by dynamic programming on several rows at once, one to a lane.

`warping` and `edits` have the formulas. `series_scan` and `string_scan` rule rows out with them.
"""
