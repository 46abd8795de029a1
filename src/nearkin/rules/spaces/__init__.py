"""Non-linear spaces in which a plain vote of neighbours is accurate.

Boosted `trees` give a row one coordinate for each column, and a `network` on the columns' `coding`
gives some more. Both learn from `targets`. `space` joins them, and keeps only plain arrays.
"""
