"""A column of dates or times, as numbers that put the rows in order."""

import re
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import polars as pl
from dateutil import parser

from nearkin.readers.table import Table
from nearkin.utils.errors import InputError, quoted

_DAY_AND_MONTH = r"^(\d\d?)([-/.])(\d\d?)[-/.]\d\d"
_RUN_TOGETHER = r"^[0-3]?\d[0-3]\d(19|20)\d\d$"  # 31122023 or 12312023
_YEAR_FIRST = r"^(19|20)\d\d(0\d|1[0-2])[0-3]\d$"
_WEEKS = r"^(19|20)\d\d\.([0-4]?\d|5[0-3])$"
_SHORT_YEAR_FIRST = r"^\d\d[-/.](0\d|1[0-2])[-/.]([0-2]\d|3[01])\b"  # as in 19-12-30
_NO_YEAR = 4
_MONTHS = {
    r"^(?P<year>\d{4})[-/.](?P<month>0?[1-9]|1[0-2])$": "{year}-{month}-1",
    r"^(?P<month>0?[1-9]|1[0-2])[-/.](?P<year>\d{4})$": "{year}-{month}-1",
    r"^(?P<month>[A-Za-z]{3,9})[- ']+(?P<year>\d\d)$": "1 {month} {year}",
    r"^(?P<year>\d{4})[- ]?Q(?P<month>[1-4])$": "{year}-{month}-1",  # Only the order matters.
    r"^Q(?P<month>[1-4])[- /]?(?P<year>\d{4})$": "{year}-{month}-1",
}


def read_times(table: Table, column: str) -> np.ndarray:
    """Return numbers as they are, and dates as seconds."""
    (values, other_text), cells = table.numbers(column), table.cells[column]
    if cells.str.contains(_RUN_TOGETHER).all() and not cells.str.contains(_YEAR_FIRST).all():
        parted = cells.str.zfill(8).str.replace(r"(..)(..)(.*)", "$1/$2/$3")
        return read_times(replace(table, cells=table.cells.with_columns(parted)), column)
    # Months first, since 12.2019 would pass for a number, and Jan-19 for a day.
    if pattern := next((each for each in _MONTHS if cells.str.contains(each).all()), None):
        values = _each(cells, lambda cell: _seconds(_first_day(pattern, cell), "mdy"))
    elif cells.str.contains(_WEEKS).all():
        years, weeks = cells.str.split_exact(".", 1).struct.unnest().cast(pl.Float64)
        values = (years + weeks / 54).to_numpy()
    elif len(other_text):
        iso = cells.str.replace("T", " ").str.to_datetime("%Y-%m-%d %H:%M:%S%.f", strict=False)
        values, order = np.array(iso.dt.epoch("us") / 1e6), table.dates or _order(table, column)
        values[np.isnan(values)] = _each(
            cells.filter(np.isnan(values)), lambda cell: _seconds(cell, order)
        )
    if np.isnan(values).any():
        at = int(np.isnan(values).argmax())
        raise InputError(
            f"{table.place(column, at)}: {quoted(cells[at])} is not a date with a year, or a time."
        )
    return values


def _each(cells: pl.Series, read: Callable[[str], float]) -> np.ndarray:
    seconds = {cell: read(cell) for cell in cells.unique()}
    return np.array([seconds[cell] for cell in cells], np.float64)


def _first_day(pattern: str, cell: str) -> str:
    return re.sub(pattern, lambda parts: _MONTHS[pattern].format(**parts.groupdict()), cell)


def _order(table: Table, column: str) -> str:
    cells = table.cells[column]
    first, mark, second = cells.str.extract_groups(_DAY_AND_MONTH).struct.unnest()
    first, second = first.cast(pl.Int8, strict=False), second.cast(pl.Int8, strict=False)
    day_first, month_first = (first > 12).any(), (second > 12).any()
    doubtful = (first != second).arg_true()
    # Days take more values than years do, unless they are all the first of a month.
    last = cells.str.slice(6, 2)
    last_may_be_days = last.n_unique() >= first.n_unique() / 2 or (last == "01").all()
    if not (cells.str.contains(_SHORT_YEAR_FIRST).all() and last_may_be_days):
        if day_first != month_first:
            return "dmy" if day_first else "mdy"
        if not day_first and (not len(doubtful) or (mark.drop_nulls() == ".").all()):
            return "dmy"
    raise InputError(
        f"{table.place(column, doubtful[0] if len(doubtful) else 0)}: the column does not settle "
        "the order of day, month and year. Give --dates dmy, mdy or ymd."
    )


def _seconds(cell: str, order: str) -> float:
    """Return NaN for a date with no year. A time of day alone counts from midnight."""
    order = order if re.match(_DAY_AND_MONTH, cell) else "mdy"
    try:
        start = datetime(2000 if re.match(r"\d\d?:", cell) else _NO_YEAR, 1, 1)
        moment = parser.parse(
            cell,
            default=start,
            dayfirst=order == "dmy",
            yearfirst=order == "ymd",
            tzinfos=lambda name, offset: offset or 0,
        )
        return (
            np.nan
            if moment.year == _NO_YEAR
            else moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
        )
    except (ValueError, OverflowError):
        return np.nan
