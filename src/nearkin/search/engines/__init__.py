"""Ways to propose, for each query, every row that could be in its answer.

`base` is the contract: an `Engine` proposes pairs, and a `Batch` measures them for the `collector`.
Each engine's module ends with its `candidates`, which say when it suits and what it costs, and the
`registry` lists the modules. `brute` is what is left when none suits, and `self_join` takes a
scan's place when the queries are its rows.
"""
