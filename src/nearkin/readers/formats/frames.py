"""Data frames of pandas, polars or Arrow, each column in its own type."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import polars as pl

from nearkin.readers.cells import fold
from nearkin.readers.table import Table, new_table, unique_names
from nearkin.utils.containers.categories import is_missing
from nearkin.utils.errors import InputError


def from_frame(data: Any, name: str, **facts: Any) -> Table:
    if isinstance(data, pl.DataFrame):
        return new_table(name, data, **facts)
    if not nw.dependencies.is_pandas_dataframe(data):
        return new_table(name, nw.from_native(data, eager_only=True).to_polars(), **facts)
    # A named index may be the group or the time.
    data = data.reset_index([n for n in data.index.names if n and n not in data.columns])
    names = unique_names([*map(str, data.columns)])
    columns = [_from_pandas(n, series) for n, (_, series) in zip(names, data.items(), strict=True)]
    return new_table(name, pl.DataFrame(columns), **facts)


def _from_pandas(name: str, series: Any) -> pl.Series:
    """polars' own conversion needs PyArrow, which pandas may be without."""
    dtype = series.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "biufmM":
        values = series.to_numpy()
        return pl.Series(
            name, values.astype(f"{dtype.kind}8[us]") if dtype.kind in "mM" else values
        )
    if getattr(dtype, "storage", None) == "pyarrow":
        return pl.Series(name, series)
    cells = (
        series.to_numpy(object, na_value=None)
        if dtype != "category"
        else series.astype(object).to_numpy(na_value=None)
    )
    column = from_cells(name, cells.tolist())
    return column.cast(pl.String).cast(pl.Categorical) if dtype == "category" else column


def from_cells(name: str, cells: list[Any]) -> pl.Series:
    """Give Python's objects one type, or else their spelling. Gaps are None."""
    kinds = set(map(type, cells)) - {type(None)}
    if str in kinds and len(kinds) > 1 and not any(c for c in cells if isinstance(c, str)):
        return from_cells(name, [None if isinstance(cell, str) else cell for cell in cells])
    if kinds & {list, np.ndarray, dict, bytes}:
        try:
            lists = [None if cell is None else np.array(cell, ndmin=1) for cell in cells]
            if all(each is None or each.dtype.kind in "iuf" for each in lists):
                rows = [each if each is None else each.ravel().tolist() for each in lists]
                return pl.Series(name, rows, pl.List(pl.Float64), strict=False)
        except ValueError:
            pass
        return pl.Series(name, [None if c is None else repr(c).encode() for c in cells], pl.Binary)
    if kinds <= {str} or kinds == {bool}:
        return pl.Series(name, cells, pl.Boolean if bool in kinds else pl.String)
    if kinds <= {int, float} and all(abs(c) < 2**53 for c in cells if type(c) is int):
        return pl.Series(name, cells, pl.Float64 if float in kinds else pl.Int64, strict=False)
    return pl.Series(name, [None if cell is None else str(cell) for cell in cells])


def in_one_spelling(columns: dict[Any, dict[int, Any]]) -> dict[Any, dict[int, Any]]:
    """Join the keys that differ only in case or spacing, unless some row has both."""
    joined: dict[Any, dict[int, Any]] = {}
    firsts: dict[str, Any] = {}
    for name, cells in columns.items():
        first = firsts.setdefault(fold(str(name)), name)
        is_apart = first != name and not joined[first].keys().isdisjoint(cells)
        joined.setdefault(name if is_apart else first, {}).update(cells)
    return joined


def from_records(data: dict[Any, Any] | list[Any]) -> Table:
    """Take a dict of one row, or a list of such dicts."""
    records = [data] if isinstance(data, dict) else data
    if not all(isinstance(record, dict) for record in records):
        raise InputError("A list of rows must hold a dict for each.")
    by_name: dict[Any, dict[int, Any]] = {}
    for row, record in enumerate(records):
        for name, cell in record.items():
            by_name.setdefault(name, {})[row] = cell

    def plain(cell: Any) -> Any:
        cell = cell.item() if isinstance(cell, np.number | np.bool_ | np.str_) else cell
        return None if is_missing(cell) or type(cell).__name__ in ("NAType", "NaTType") else cell

    columns = [
        from_cells(str(name), [plain(cells.get(row)) for row in range(len(records))])
        for name, cells in in_one_spelling(by_name).items()
    ]
    return new_table("the input", pl.DataFrame(columns))
