"""Engines that may miss neighbours: `ivf` (clusters) and `lsh` (hashes).

Each has one dial for its effort. An audit searches some of the user's queries exactly, and notes
the effort that each true neighbour needed (`base`). From that `evidence` comes the least effort
that reaches the recall, and the `monitor` decides which queries to audit, and when. It starts again
when they `drift`.
"""
