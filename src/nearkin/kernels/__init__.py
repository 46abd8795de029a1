"""Compiled loops: arrays in, arrays out.

Every search is "bound, then verify", and the kernels follow those steps:

- bound: `codes` makes narrow copies of the rows, `tiles` compares them many at a time, `scan` and
  `tree` walk them, and `shortlist` holds the rows that could not be ruled out;
- verify: `measure` applies one of the `formulas` to each pair that is left;
- collect: `collect` orders the pairs by (distance, id) and cuts the list.

Only `measure` knows the metric and the type of the caller's values, so the larger loops compile
once. Control flow is plain Numba (`compiler`); vector arithmetic is written with `emit`.
"""
