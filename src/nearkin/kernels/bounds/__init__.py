"""Cheap lower bounds on distances, which rule most rows out.

`quantize` makes narrow codes of the rows, `tiles` compares many of them at a time, and `scan` walks
the tiles and keeps a `shortlist`. `kd_build` and `kd_search` are the kd-tree, and `inverted` serves
sparse rows; both keep `candidates`. `kd_sweep` takes a radius from the tree without distances.
`norms` has the rounding margins that make each bound safe.
"""
