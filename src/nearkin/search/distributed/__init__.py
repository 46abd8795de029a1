"""Search on Dask. Importing it needs the `dask` extra.

`blocks` turns Dask collections into tasks, and tasks back into lazy arrays. A `sharded` index keeps
an ordinary `Index` for each of its `shards` on the workers, with what its metric has learned over
all of them in `estimates`, and `placing` spreads them evenly. Scheduling, transport and
recovery are Dask's.
"""
