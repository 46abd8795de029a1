"""The handwritten digits that come with scikit-learn, as a table."""

import polars as pl
from sklearn.datasets import load_digits

from nearkin.readers.table import Table, new_table


def read_digits() -> Table:
    digits = load_digits()
    pixels = pl.DataFrame(digits.data.astype(int), list(digits.feature_names), orient="row")
    return new_table("scikit-learn's digits", pixels.with_columns(digit=pl.Series(digits.target)))
