"""What is given to an `AutoKNN` estimator without column names, as a table."""

from typing import Any

import numpy as np
import polars as pl
from scipy import sparse
from sklearn.utils import check_array

from nearkin.readers.formats.frames import from_cells
from nearkin.readers.table import Table, new_table
from nearkin.utils.containers.sequences import as_series


def _are_series(X: Any) -> bool:
    """Say whether the rows have channels, or unequal lengths."""
    is_column = isinstance(X, list) or len(getattr(X, "shape", ())) == 1
    if (
        is_column
        and not sparse.issparse(X)
        and all(np.ndim(row) and (not isinstance(X, list) or type(row) is np.ndarray) for row in X)
    ):
        return len({np.shape(row) for row in X}) > 1 or any(np.ndim(row) == 2 for row in X)
    return isinstance(X, np.ndarray) and X.ndim == 3


def _holding(matrix: Any) -> Table:
    places = pl.DataFrame({"column 1": np.arange(matrix.shape[0])})
    return new_table("X", places, header=(), matrices={"column 1": matrix})


def array_table(X: Any, are_series: bool = False) -> Table:
    """An array's columns go by their place."""
    if are_series or _are_series(X):
        return _holding(as_series(X, "X"))
    is_mixed = getattr(X, "dtype", np.dtype(float)).kind in "OU" and X.ndim == 2
    if is_mixed and any(isinstance(cell, str) for cell in X.flat):
        columns = [from_cells(f"column {j}", c.tolist()) for j, c in enumerate(X.T, 1)]
        return new_table("X", pl.DataFrame(columns), header=())
    X = check_array(X, accept_sparse="csr", dtype=np.float64, ensure_all_finite="allow-nan")
    if sparse.issparse(X):
        return _holding(sparse.csr_array(X))
    names = [f"column {j + 1}" for j in range(X.shape[1])]
    return new_table("X", pl.DataFrame(X, names, orient="row"), header=())


def width_of(table: Table) -> int:
    return sum(table.matrices[n].shape[1] if n in table.matrices else 1 for n in table.columns)
