"""From a table to plain results: split, prepare, choose, judge.

`dataset` decides what the columns are (`labels`, `groups`, `columns`). `split` sets the test rows
aside before anything is learned. `features` turns rows into vectors, learning from training rows
only. `curves` scores every k from one search, and `judge` compares the chosen model with guessing.
`run` joins these into the `results`, which hold all that a report shows.
"""
