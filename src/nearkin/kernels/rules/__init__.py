"""The inner loops of the decision rules: votes, recommendations and new rows between old ones."""
