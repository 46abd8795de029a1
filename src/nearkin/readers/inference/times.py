"""A column of dates or times, as numbers that put the rows in order."""

import re
from datetime import UTC, datetime

import numpy as np
import polars as pl
from dateutil import parser

from nearkin.readers.cells import missing_among_numbers
from nearkin.readers.options import DateOrder
from nearkin.readers.table import Table
from nearkin.utils.errors import InputError, quoted

_DAY_AND_MONTH = r"^(\d\d?)([-/.])(\d\d?)[-/.]\d\d"
_SHORT_YEAR_FIRST = r"^\d\d[-/.](0\d|1[0-2])[-/.]([0-2]\d|3[01])\b"  # as in 19-12-30
# If a whole column has one of these forms, it is respelt so that dateutil cannot mistake it.
_RESPELLINGS = {
    r"^((?:19|20)\d\d)(0\d|1[0-2])([0-3]\d)$": "$1-$2-$3",
    r"^([0-3]?\d)([0-3]\d)((?:19|20)\d\d)$": "$1/$2/$3",
    r"^(\d{4})[-/.](0?[1-9]|1[0-2])$": "$1-$2-01",
    r"^(0?[1-9]|1[0-2])[-/.](\d{4})$": "$2-$1-01",
    r"^([A-Za-z]{3,9})[- ']+(\d\d)$": "1 $1 $2",
    r"^(?:(\d{4})[- ]?)?(Q[1-4])(?:[- /]?(\d{4}))?$": "$1$3-$2-01",
}
_QUARTERS = {"-Q1-": "-01-", "-Q2-": "-04-", "-Q3-": "-07-", "-Q4-": "-10-"}
_WEEKS = r"^(19|20)\d\d\.([0-4]?\d|5[0-3])$"
# Hours east of Greenwich. CST and IST are left out, since each names several zones.
_ZONES = {"UTC": 0, "GMT": 0, "Z": 0, "BST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "JST": 9}
_ZONES |= {"EST": -5, "EDT": -4, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}
_NO_YEAR = 4
_YEAR = 365.2425 * 86400


def read_times(table: Table, column: str) -> np.ndarray:
    """Return numbers as they are, and dates as seconds. Every cell must have one."""
    values = read_dates(table, column)
    if table.type_of(column) != "time" and np.isnan(values).all():
        values = table.numbers(column)[0]
        if table.cells(column).str.contains(_WEEKS).all():
            years, weeks = (
                table.cells(column).str.split_exact(".", 1).struct.unnest().cast(pl.Float64)
            )
            values = (years + weeks / 54).to_numpy()
    if np.isnan(values).any():
        at = int(np.isnan(values).argmax())
        raise InputError(
            f"{table.place(column, at)}: {quoted(table.cell(column, at))} is not a date with a "
            "year, or a time."
        )
    return values


def read_dates(table: Table, column: str, order: DateOrder | None = None) -> np.ndarray:
    """Return seconds since 1970, or NaN. A time of day alone counts from midnight in 2000."""
    if (series := table.frame[column]).dtype in (pl.Date, pl.Datetime):
        return (series.dt.epoch("us") / 1e6).to_numpy()
    cells = _respelt(table, column)
    iso = cells.str.replace("T", " ").str.replace(r"^(\d{4}-\d\d-\d\d)$", "$1 00:00:00")
    values = np.array(
        iso.str.to_datetime("%Y-%m-%d %H:%M:%S%.f", strict=False).dt.epoch("us") / 1e6
    )
    is_left = (
        np.isnan(values)
        & cells.str.contains(r"\d.*[^\d.,]|\..*\.|^[A-Za-z].*\d").fill_null(False).to_numpy()
    )
    values[cells.str.contains(_DAY_AND_MONTH).fill_null(False).to_numpy()] = np.nan
    is_left |= cells.str.contains(_DAY_AND_MONTH).fill_null(False).to_numpy()
    if is_left.any():
        order = table.dates or order or date_order(table, column)
        rest = cells.filter(is_left)
        zones = {*rest.str.extract(r":\d\d\s*(?:[AP]M\s*)?\b([A-Z]{3,5})$").drop_nulls()}
        if len(zones) > 1 and (
            unknown := sorted(zones - _ZONES.keys() - ({"CST"} if "CDT" in zones else set()))
        ):
            raise InputError(
                f"Column {quoted(column)} of {table.name} mixes time zones, and {unknown[0]} does "
                "not settle one. Write offsets such as +02:00."
            )
        seconds = {cell: _seconds(cell, order, zones) for cell in rest.unique()}
        values[is_left] = [seconds[cell] for cell in rest]
    return values if cells.str.contains(r"\d{4}").any() else _in_one_century(values)


def _respelt(table: Table, column: str) -> pl.Series:
    cells = (
        table.cells(column).str.strip_suffix(".0")
        if table.was_numbers(column)
        else table.cells(column)
    )
    cells = cells.set(missing_among_numbers(cells), None)
    for pattern, spelling in _RESPELLINGS.items():
        if cells.head(100).str.contains(pattern).all() and cells.str.contains(pattern).all():
            return cells.str.replace(pattern, spelling).str.replace_many(_QUARTERS)
    return cells


def _in_one_century(seconds: np.ndarray) -> np.ndarray:
    """Two-digit years are cut into centuries at a fixed year, which may fall among them."""
    known = np.unique(seconds[~np.isnan(seconds)])
    if len(known) < 2 or np.diff(known).max() < 50 * _YEAR:
        return seconds
    return np.where(seconds > known[np.diff(known).argmax()], seconds - 36525 * 86400, seconds)


def date_order(table: Table, column: str) -> DateOrder:
    cells = _respelt(table, column)
    first, mark, second = cells.str.extract_groups(_DAY_AND_MONTH).struct.unnest()
    first, second = first.cast(pl.Int8, strict=False), second.cast(pl.Int8, strict=False)
    day_first, month_first = (first > 12).any(), (second > 12).any()
    doubtful = (first != second).arg_true()
    # Days take more values than years do, unless they are all the first of a month.
    last = cells.str.slice(6, 2)
    last_may_be_days = last.n_unique() >= first.n_unique() / 2 or (last == "01").all()
    if first.is_null().all():
        return "dmy"
    if not (cells.str.contains(_SHORT_YEAR_FIRST).all() and last_may_be_days):
        if day_first != month_first:
            return "dmy" if day_first else "mdy"
        if not day_first and (not len(doubtful) or (mark.drop_nulls() == ".").all()):
            return "dmy"
    raise InputError(
        f"{table.place(column, doubtful[0] if len(doubtful) else 0)}: the column does not settle "
        "the order of day, month and year. Give --dates dmy, mdy or ymd."
    )


def _seconds(cell: str, order: str, zones: set[str]) -> float:
    """Return NaN for a date with no year."""
    order = order if re.match(_DAY_AND_MONTH, cell) else "mdy"
    hours = _ZONES | ({"CST": -6} if "CDT" in zones else {})
    try:
        moment = parser.parse(
            re.sub(r"(UTC|GMT) ?(?=[+-]\d)", "", cell),  # dateutil would turn that sign round.
            default=datetime(2000 if re.match(r"\d\d?:", cell) else _NO_YEAR, 1, 1),
            dayfirst=order == "dmy",
            yearfirst=order == "ymd",
            tzinfos=lambda name, offset: offset or 3600 * hours.get(name, 0),
        )
        seconds = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    except ValueError, OverflowError:
        return np.nan
    return np.nan if moment.year == _NO_YEAR else seconds
