"""One class for each step, with its `fit` beside its `transform`.

An `Encoder` turns one column into features. These are put side by side, and each `Transform` then
changes the whole matrix. A new step is listed in `features.pipeline`.
"""
