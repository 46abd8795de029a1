"""scikit-learn classes. Each is a search plus a decision rule.

`base` puts an `Index` behind scikit-learn's conventions and yields `neighbourhoods`, by k or by
radius, a batch of queries at a time. `weighting` turns those into votes, and `voting` and
`averaging` turn votes into answers, whichever way the neighbours were found. Choosing k
(`selection`) is one search plus the same rules on each prefix.
"""
