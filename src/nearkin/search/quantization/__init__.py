"""Narrow codes of the rows, each with a bound on what it loses.

`scalar` quantizers serve Minkowski lengths, `binary` ones the metrics that count, and `gaps` those
that skip missing values. A `projection` may first cut the columns, and `packing` lays the codes out
for a tile. `estimates` judges from a sample what they would achieve.
"""
