"""Pictures, as scikit-learn's Display classes. pyplot is used only when no axes are given."""
