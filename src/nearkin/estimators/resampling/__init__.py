"""Samplers with imbalanced-learn's interface, which add rows (`over`) or remove them (`under`)."""
