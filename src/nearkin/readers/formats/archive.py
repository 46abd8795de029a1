"""The `.ts` files of the UCR and UEA archives of time series."""

import re

import numpy as np
import polars as pl

from nearkin.readers.formats.folders import LABEL
from nearkin.readers.table import Table, new_table
from nearkin.utils.containers.ragged import Ragged, starts_of
from nearkin.utils.containers.sequences import check_lengths
from nearkin.utils.errors import InputError, quoted

SERIES = "series"
_GAPS = ["?", "nan", ""]
_STAMPED = r"\([^()]*,([^(),]*)\)"  # (time, value), where a time may hold colons


def is_ts(text: str) -> bool:
    keys = "problemname|timestamps|missing|univariate|dimensions?|equallength|classlabel"
    return re.match(rf"(?i)(\s*[#%][^\n]*\n)*+\s*@({keys})\s", text) is not None


def read_ts(text: str, name: str) -> Table:
    """Return a column of series, with NaN for gaps, and one of any labels. Times are dropped."""
    if (start := re.search(r"(?im)^[ \t]*@data[ \t]*$", text)) is None:
        raise InputError(f"{name} has no @data line.")
    header = text[: start.end()]
    lines = (
        pl.DataFrame({"text": text[start.end() :].split("\n")})
        .with_row_index("line", header.count("\n") + 1)
        .filter(pl.col("text").str.contains(r"^\s*[^\s#%]"))
    )
    if lines.is_empty():
        raise InputError(f"{name} has no data rows.")
    cells = lines["text"]
    if re.search(r"(?im)^\s*@timestamps\s+true", header):
        cells = cells.str.replace_all(_STAMPED, "${1}")
    channels, columns = cells.str.split(":"), [pl.Series(SERIES, np.arange(len(lines)))]
    if re.search(r"(?im)^\s*@(class|target)label\s+true", header):
        columns.append(channels.list.last().str.strip_chars().alias(LABEL))
        channels = channels.list.reverse().list.slice(1).list.reverse()
    numbers = lines["line"].to_numpy().astype(np.int64)
    series = _series(channels, numbers, name)
    return new_table(name, pl.DataFrame(columns), numbers, matrices={SERIES: series})


def _series(channels: pl.Series, lines: np.ndarray, name: str) -> Ragged:
    counts = channels.list.len().to_numpy()
    if not counts.all():
        raise InputError(
            f"{name}, line {lines[counts.argmin()]}: a series or its label is missing."
        )
    if len(odd := np.flatnonzero(counts != counts[0])):
        raise InputError(
            f"{name}, line {lines[odd[0]]}: it has {counts[odd[0]]} channels, and the first row"
            f" has {counts[0]}."
        )
    each = channels.explode().str.split(",")
    sizes = each.list.len().to_numpy().astype(np.int64)
    lengths = sizes.reshape(len(lines), -1).max(axis=1)
    check_lengths(lengths, name, "steps")
    cells = each.explode().str.strip_chars()
    numbers = cells.cast(pl.Float64, strict=False).to_numpy()
    given = Ragged(starts_of(sizes), numbers[:, None])
    unread = np.flatnonzero(~np.isfinite(numbers))
    if len(wrong := unread[~cells[unread].str.to_lowercase().is_in(_GAPS).to_numpy()]):
        line = lines[given.row_of(wrong[0]) // counts[0]]
        raise InputError(f"{name}, line {line}: {quoted(cells[int(wrong[0])])} is not a number.")
    rows, channel = np.divmod(np.arange(len(sizes)).repeat(sizes), int(counts[0]))
    series = Ragged(starts_of(lengths), np.full((lengths.sum(), counts[0]), np.nan))
    series.values[series.starts[rows] + given.places(), channel] = numbers
    return series
