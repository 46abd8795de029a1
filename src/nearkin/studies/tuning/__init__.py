"""Choose the features and the vote. Nothing here sees a test row.

A `greedy` search walks the `search_space` stage by stage. `validation` fits each candidate on
folds, and the `held_out` rows' neighbours then serve every k and vote.
"""
