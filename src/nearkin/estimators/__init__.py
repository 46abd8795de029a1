"""scikit-learn classes. Each is a search plus a decision rule.

`base` puts an `Index` behind scikit-learn's conventions, and `batches` yields `neighborhoods`, by
k or by radius. `weighting` turns those into votes, and `voting` and `averaging` turn votes into
answers, whichever way the neighbours were found. Choosing k (`selection`) is one search plus the
same rules on each prefix.

The rules of the other jobs are `donors`, `remoteness`, `densities`, `top_n` and `ratings`. No
rule imports scikit-learn, so a command that needs only a rule starts a second sooner.
"""
