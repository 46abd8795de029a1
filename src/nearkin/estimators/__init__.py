"""scikit-learn classes: each is a search plus a decision rule."""
