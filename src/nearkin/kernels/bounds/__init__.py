"""Cheap lower bounds on distances, which rule most rows out.

`quantize` makes narrow codes of the rows, and `scan` runs a tile over them and keeps a
`shortlist`. `kd_build` and `kd_search` are the kd-tree, and `inverted` serves sparse rows; both
keep `candidates`. `kd_sweep` takes a radius from the tree without distances, and `join` runs a
tile over each pair of rows once.
"""
