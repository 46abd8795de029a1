"""Sources that name their columns and have no titles: data frames and JSON."""

import json
from dataclasses import replace
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import polars as pl

from nearkin.readers.table import Table, typed_table, unique_names
from nearkin.utils.errors import InputError, quoted

_STORED_INDEXES = ("__index_level_0__", "__null_dask_index__")  # of pandas and Dask


def from_frame(data: Any, name: str) -> Table:
    return typed_table(name, flattened(data, name, pl.Float64))


def flattened(data: Any, name: str, floats: Any = None) -> pl.DataFrame:
    """Take a pandas, polars or Arrow frame. A list of numbers becomes a column for each."""
    if nw.dependencies.is_pandas_dataframe(data):  # A named index may be the group or the time.
        data = data.reset_index([n for n in data.index.names if n and n not in data.columns])
    frame, columns = nw.from_native(data, eager_only=True), []
    for title, series in zip(
        unique_names([*map(str, frame.columns)]), frame.iter_columns(), strict=True
    ):
        if title not in _STORED_INDEXES:
            columns += _flattened(_in_polars(series).alias(title), name)
    if len({column.name for column in columns}) < len(columns):
        raise InputError(f"{name} has two columns of one name.")
    return pl.DataFrame([c.cast(floats) if floats and c.dtype.is_float() else c for c in columns])


def _in_polars(series: Any) -> pl.Series:
    """Cell by cell where need be, since polars' own conversion from pandas needs PyArrow."""
    if isinstance(native := series.to_native(), pl.Series):
        return native
    if series.dtype == nw.Duration:
        series = series.dt.total_microseconds() / 1e6
    if (
        series.dtype.is_numeric()
        and (values := series.to_numpy()).dtype.kind in "iuf"
        and (series.dtype.is_float() or not series.null_count())
    ):
        return pl.Series(str(series.name), values)
    gaps = series.is_null().to_list()
    cells = [None if gap else cell for cell, gap in zip(series.to_list(), gaps, strict=True)]
    is_nested = any(isinstance(cell, list | np.ndarray) for cell in cells[:100])
    if is_nested or series.dtype == nw.Boolean or series.dtype.is_integer():
        return pl.Series(str(series.name), cells, strict=False)
    text = [None if cell is None else str(cell) for cell in cells]
    is_category = series.dtype in (nw.Categorical, nw.Enum)
    return pl.Series(str(series.name), text, pl.Categorical if is_category else pl.String)


def _flattened(column: pl.Series, name: str) -> list[pl.Series]:
    if column.dtype == pl.Array:
        column = column.arr.to_list()
    if column.dtype == pl.List and (lengths := column.list.len()).n_unique() == 1:
        parts = [column.list.get(i).alias(f"{column.name}.{i + 1}") for i in range(lengths[0] or 0)]
    elif column.dtype == pl.Struct:
        parts = [part.alias(f"{column.name}.{part.name}") for part in column.struct.unnest()]
    elif column.dtype in (pl.List, pl.Binary, pl.Object):
        raise InputError(f"Column {quoted(column.name)} of {name} holds neither numbers nor text.")
    elif column.dtype == pl.Duration:
        return [column.dt.total_microseconds() / 1e6]
    elif column.dtype.is_float():
        return [column.fill_nan(None)]
    else:
        return [column]
    return [leaf for part in parts for leaf in _flattened(part, name)]


def is_json(text: str) -> bool:
    return "".join(text[:200].split()).removeprefix("[").startswith('{"')


def read_json(text: str, name: str) -> Table:
    """Read one object a line, or one list of objects. Numbers keep their spelling."""
    decoder = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str)
    pieces = [text] if text.lstrip().startswith("[") else text.split("\n")
    columns: dict[str, dict[int, str]] = {}
    lines: list[int] = []
    for line, piece in enumerate(pieces, 1):
        try:
            found = decoder.decode(piece) if piece.strip() else []
            for record in found if isinstance(found, list) else [found]:
                if not isinstance(record, dict):
                    raise ValueError("each row must be an object")
                _spread(record, "", columns, len(lines))
                lines.append(line)
        except (ValueError, RecursionError) as error:
            raise InputError(f"{name}, line {line} is not a row of JSON: {error}.") from error
    if len(columns) * len(lines) > 100 * sum(map(len, columns.values())) + 1_000_000:
        raise InputError(f"The objects in {name} share too few keys to be a table.")
    cells = {key: [known.get(row) for row in range(len(lines))] for key, known in columns.items()}
    table = typed_table(name, pl.DataFrame(cells, dict.fromkeys(cells, pl.String)))
    return replace(table, lines=np.array(lines))


def _spread(value: Any, key: str, columns: dict[str, dict[int, str]], row: int) -> None:
    if isinstance(value, dict | list):
        for part, inner in value.items() if isinstance(value, dict) else enumerate(value, 1):
            _spread(inner, f"{key}.{part}" if key else str(part), columns, row)
    else:
        columns.setdefault(key, {})[row] = "" if value is None else str(value)
