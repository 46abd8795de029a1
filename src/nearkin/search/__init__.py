"""`Index`, and everything between it and the kernels.

An index is a tuple of `segments`. For each search, a segment's `planner` picks among the `options`
for an engine: `direct`, `scan`, `clusters`, `tree`, `inverted`, or the approximate `ivf` and `lsh`.
`surveys` of a sample give its first guesses.
The `driver` cuts the queries into batches and runs them on `threads`. An engine
only proposes pairs of a query and a row; the `batch` measures them with the metric's one formula
and hands them to the `collector`. That is why every engine gives the same answer, bit for bit.
`gpu` does the same steps in tensors, with the same formulas. `cluster` spreads indexes over Dask.

Engines bound distances in a `space`, which a metric's `geometry` defines. Costs are in rough
processor cycles. They steer the choice of engine and never touch an answer.
"""
