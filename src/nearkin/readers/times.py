"""A column of dates or times, as numbers that put the rows in order."""

import re
from datetime import UTC, datetime

import numpy as np
import polars as pl
from dateutil import parser

from nearkin.readers.errors import InputError, quoted
from nearkin.readers.table import Table

_DAY_AND_MONTH = r"^(\d\d?)([-/.])(\d\d?)[-/.]\d\d"
_START = datetime(2000, 1, 1)  # for the parts that a cell leaves out


def read_times(table: Table, column: str) -> np.ndarray:
    """Return numbers as they are, and dates as seconds."""
    values, other_text = table.numbers(column)
    cells = table.cells[column]
    if len(other_text):
        iso = cells.str.replace("T", " ").str.to_datetime("%Y-%m-%d %H:%M:%S%.f", strict=False)
        values = np.array(iso.dt.epoch("us") / 1e6)
        rest = cells.filter(np.isnan(values))
        is_day_first = _is_day_first(table, column)
        seconds = {cell: _seconds(cell, is_day_first) for cell in rest.unique()}
        values[np.isnan(values)] = [seconds[cell] for cell in rest]
    if np.isnan(values).any():
        at = int(np.isnan(values).argmax())
        raise InputError(f"{table.place(column, at)}: {quoted(cells[at])} is not a date or a time.")
    return values


def _is_day_first(table: Table, column: str) -> bool:
    if table.dates:
        return table.dates == "dmy"
    cells = table.cells[column]
    first, mark, second = cells.str.extract_groups(_DAY_AND_MONTH).struct.unnest()
    first, second = first.cast(pl.Int8, strict=False), second.cast(pl.Int8, strict=False)
    day_first, month_first = (first > 12).any(), (second > 12).any()
    if day_first != month_first:
        return day_first
    doubtful = (first != second).arg_true()
    if not day_first and (not len(doubtful) or (mark.drop_nulls() == ".").all()):
        return True
    raise InputError(
        f"{table.place(column, doubtful[0] if len(doubtful) else 0)}: the column does not settle "
        "whether the day or the month comes first. Give --dates dmy or --dates mdy."
    )


def _seconds(cell: str, is_day_first: bool) -> float:
    is_day_first = is_day_first and re.match(_DAY_AND_MONTH, cell) is not None
    try:
        moment = parser.parse(cell, default=_START, dayfirst=is_day_first)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError):
        return np.nan
