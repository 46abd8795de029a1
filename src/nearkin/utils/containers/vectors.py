"""A column with a vector in each cell, as numbers. polars is imported only if there is one."""

import re
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from nearkin.utils.containers.frames import number_types
from nearkin.utils.errors import InputError

_WRITTEN = r"^\s*[\[({]\s*[-+.\d][-+.\deE,\s]*[\])}]\s*$"  # by JSON, Python, NumPy or Postgres


def _as_matrix(column: Any) -> np.ndarray | None:
    """Return a polars column's vectors, if every cell has one and all are of one length."""
    import polars as pl

    if column.dtype == pl.String and re.match(_WRITTEN, column.first() or ""):
        # Accountants write -5 as (5).
        if not column.str.contains(_WRITTEN).all() or re.match(r"\s*\(\S*\)", column.first()):
            return None
        column = column.str.extract_all(r"[-+.\deE]+").cast(pl.List(pl.Float64), strict=False)
    column = column.arr.to_list() if column.dtype == pl.Array else column
    if column.dtype != pl.List or column.null_count() or column.list.len().n_unique() != 1:
        return None
    if not len(column[0]):
        return None
    cells = column.explode()
    values = cells.to_numpy() if cells.dtype.is_numeric() else _as_matrix(cells)
    return None if values is None else values.reshape(len(column), -1)


def spread_vectors(column: Any) -> list[Any]:
    """Return a polars column's vectors as columns `v.1`, `v.2` and so on, or else no columns."""
    import polars as pl

    if (matrix := _as_matrix(column)) is None:
        return []
    return [pl.Series(f"{column.name}.{j}", cells) for j, cells in enumerate(matrix.T.copy(), 1)]


def _vectors(series: Any) -> np.ndarray | None:
    if series.dtype.is_numeric() or not len(series):
        return None
    first = series[0]
    is_written = isinstance(first, str) and re.match(_WRITTEN, first)
    if not (is_written or series.dtype.is_nested() or isinstance(first, list | np.ndarray)):
        return None
    if nw.dependencies.is_pandas_series(series.to_native()) and not is_written:
        try:
            return np.array(series.to_list()).reshape(len(series), -1) + 0
        except TypeError, ValueError:
            matrix = None
    else:
        import polars as pl

        matrix = _as_matrix(pl.Series(series.to_list()) if is_written else series.to_polars())
    if matrix is None and not is_written:
        raise InputError(f"column {series.name!r} must hold vectors of numbers, all of one length")
    return matrix


def with_vectors_spread(data: Any) -> Any:
    """Turn a column of vectors into a matrix, and those of a frame into columns. Leave the rest."""
    if isinstance(data, np.ndarray):
        is_nested = data.dtype == object and data.ndim == 1 and len(data) and np.ndim(data[0])
        return data.tolist() if is_nested else data
    if isinstance(data, getattr(pyarrow := nw.dependencies.get_pyarrow(), "Array", ())):
        data = pyarrow.chunked_array([data])
    if nw.dependencies.is_pandas_dataframe(data) and not data.columns.is_unique:
        return data
    frame = nw.from_native(data, eager_only=True, pass_through=True, allow_series=True)
    if isinstance(frame, nw.Series):
        return data if (matrix := _vectors(frame)) is None else matrix
    if not isinstance(frame, nw.DataFrame) or number_types(data):
        return data
    found = {series.name: _vectors(series) for series in frame.iter_columns()}
    if all(matrix is None for matrix in found.values()):
        return data
    if len(found) == 1:
        return found.popitem()[1]
    columns: dict[str, Any] = {}
    for name, matrix in found.items():
        if matrix is None:
            columns[name] = frame[name]
        else:
            columns |= {f"{name}.{j}": cells for j, cells in enumerate(matrix.T, 1)}
    return nw.from_dict(columns, backend=frame.implementation).to_native()
