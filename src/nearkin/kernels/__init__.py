"""Compiled loops: arrays in, arrays out.

Every search is "bound, then verify", and the packages follow those steps. `bounds` rules rows out
with the `tiles`, `distance` measures the pairs that are left, and `topk` orders them by (distance,
id). `sequences` bounds and measures series and strings. `rules` has the loops that turn neighbours
into answers, and `gpu` the search in Triton. All are built with `codegen`.

Only `distance` knows the metric and the type of the caller's values, so the larger loops compile
once.
"""
