"""The one float64 formula of each metric, which every engine's answer comes from.

`formulas` are written once for dense and sparse `points`, and `measure` applies one to some pairs.
"""
