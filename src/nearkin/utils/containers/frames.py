"""Data frames of any library, through narwhals."""

import re
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np


def as_frame(data: Any) -> Any:
    """Return a narwhals frame, or None if the data is no frame."""
    frame = nw.from_native(data, eager_only=True, pass_through=True)
    return frame if isinstance(frame, nw.DataFrame) else None


def number_types(data: Any) -> set[Any]:
    """Return a pandas or polars frame's types if NumPy has them all, so that `to_numpy` is enough.

    Going column by column would outlast a small search.
    """
    if nw.dependencies.is_pandas_dataframe(data):
        types = set(data.dtypes)
        return types if all(isinstance(t, np.dtype) and t.kind in "iuf" for t in types) else set()
    types = set(data.dtypes) if nw.dependencies.is_polars_dataframe(data) else set()
    is_plain = all(re.fullmatch("(U?Int|Float)(8|16|32|64)", str(each)) for each in types)
    return types if is_plain else set()


def frame_column(series: Any) -> np.ndarray:
    """Return numbers and times as float64 with NaN for gaps, and the rest as objects with None."""
    if series.dtype.is_numeric() and not series.null_count():
        return series.to_numpy().astype(np.float64)
    if series.dtype == nw.Date:
        series = series.cast(nw.Datetime)
    missing = series.is_null().to_numpy()
    if series.dtype.is_numeric() or series.dtype in (nw.Boolean, nw.Datetime, nw.Duration):
        known, cells = series.drop_nulls(), np.full(len(series), np.nan)
        if series.dtype == nw.Datetime:
            known = known.dt.timestamp("us")
        elif series.dtype == nw.Duration:
            known = known.dt.total_microseconds()
        cells[~missing] = known.to_numpy()
        return cells
    cells = np.fromiter(series.to_list(), object, len(series))
    cells[missing] = None
    return cells


def new_frame(columns: dict[str, Any], like: Any = None) -> Any:
    """Return a pandas frame if `like` is one of pandas' objects, and otherwise a polars frame."""
    is_pandas = nw.dependencies.is_pandas_dataframe(like) or nw.dependencies.is_pandas_series(like)
    if is_pandas:  # From a list, it would make floats of whole numbers beside a gap.
        return nw.dependencies.get_pandas().DataFrame(columns)
    import polars as pl

    def series(cells: np.ndarray) -> Any:
        if cells.dtype != object:
            return cells
        kinds = set(map(type, values := cells.tolist())) - {type(None)}
        is_wide = kinds == {int} and max(abs(value or 0) for value in values) >= 2**63
        return pl.Series(values, dtype=pl.Object if is_wide or len(kinds) > 1 else None)

    return pl.DataFrame({name: series(cells) for name, cells in columns.items()})
