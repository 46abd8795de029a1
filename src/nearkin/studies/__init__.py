"""From a table to plain results: split, prepare, choose, judge.

`dataset` decides what the columns are (`target`, `groups`, `columns`), reads their `values`, and
has `split` set the test rows aside before anything is learned. A `config` says how rows become
vectors: `learning` and `reductions` turn it into `steps`, from training rows only. `choose` tries
recipes stage by stage, with `validation` for the folds and a `held_out_neighbors` for every k and
vote. `judge` compares the chosen `model` with guessing and a `linear` model, and `checks`,
`mistakes` and `pictures` explain it. `run` takes these steps, and `summary` makes the `results`:
all that a report shows.
"""
