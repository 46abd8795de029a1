"""From neighbours to answers. Nothing here imports scikit-learn, so a command starts sooner.

`batches` yields `neighbor_lists`, by k or by radius. `weighting` turns those into votes, and
`voting` and `averaging` turn votes into answers. A `sweep` does so for every k from one search, and
`scores` judge the result. `conformal` calibrates sets and intervals, with `copies` and `groups`
held out together. `label_noise` judges labels for an audit. The sub-packages have the rules of the
other jobs.
"""
