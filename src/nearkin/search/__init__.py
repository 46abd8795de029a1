"""`Index`, and everything between it and the kernels. Each part imports only those below it.

- `index` is the public class, with its `changes`, `attributes` and `keys`. Its `backend` is
`local`,
  or `distributed` over Dask.
- `serving` answers single queries on a short path, and has engines built ahead of them.
- `execution` runs a search: it cuts the queries into batches, and merges the answers of the
  `segments` that the rows are kept in. `gpu` does the same in tensors.
- The `planner` picks one of the `engines` for each segment, by their `costs`.
- An engine only proposes pairs of a query and a row, often from the codes of `quantization`. Those
  pairs are measured by the one formula in `metrics`, which is why every engine gives the same
  answer.
- `rows` is what engines know about a segment.
"""
