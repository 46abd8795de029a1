"""From a table to plain results. `run` takes three steps, each a package.

`data` settles the target and sets the test rows aside, before anything is learned. `tuning` chooses
the features and the vote on folds of the rest. `evaluation` tests the chosen `model` beside its
rivals, and gathers the `results`: all that a report shows.
"""
