"""The best k of the measured pairs, by (distance, id).

`collect` merges new pairs into the answers with the sorts in `ordering`, and `duplicates` lets one
row stand for all that are identical to it. `members` has neighbours that need no distances.
"""
