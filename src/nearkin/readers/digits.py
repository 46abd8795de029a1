"""The handwritten digits that come with scikit-learn, as a table."""

import numpy as np
import polars as pl
from sklearn.datasets import load_digits

from nearkin.readers.table import Table


def read_digits() -> Table:
    digits = load_digits()
    pixels = pl.DataFrame(digits.data.astype(int), list(digits.feature_names), orient="row")
    cells = pixels.with_columns(digit=pl.Series(digits.target)).cast(pl.String)
    rows = np.arange(1, len(cells) + 1)
    return Table("scikit-learn's digits", cells, rows, lines=rows)
