"""Other libraries' names on our engine, and the patch that puts ours in scikit-learn's place."""
