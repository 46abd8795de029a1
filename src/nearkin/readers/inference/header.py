"""Where a table starts in its file: title lines, then perhaps a header, then data."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import polars as pl

from nearkin.readers.cells import are_dates, fold, missing_among_numbers
from nearkin.readers.numbers import are_numbers

Row = list[str]
_MOST_TITLE_ROWS = 50


@dataclass(frozen=True)
class HeaderLayout:
    """`titles` rows come first. `header` is the next row at full width, or None if that is data."""

    width: int
    titles: int
    header: Row | None
    starts_with_names: bool = False  # If so, a few words in the first cell need be no remark.
    subheadings: int = 0  # rows of units or descriptions under the header

    @property
    def first_row(self) -> int:
        return self.titles + (self.header is not None) + self.subheadings


def find_layout(rows: list[Row], has_header: bool | None) -> HeaderLayout:
    """Work out the layout from a file's first non-empty rows."""
    width = _usual_width(rows)
    if width == 1:
        return HeaderLayout(
            1,
            0,
            rows[0][:1] if has_header or (has_header is None and _is_header(rows, 1)) else None,
        )
    rows, comments = _uncommented(rows, width)
    used = sum(any(column) for column in zip(*(r for r in rows if len(r) == width), strict=True))
    # A title fills few cells, whether or not a spreadsheet has padded it with separators.
    full = (
        i
        for i, row in enumerate(rows[:_MOST_TITLE_ROWS])
        if _filled(row) > max(1, used / 2) and i >= comments
    )
    start = next(full, 0)
    start -= start > comments and _heads_one_column(rows[start - 1 :], width)
    while len(rows[start]) != width and _is_header(rows[start + 1 :], width):
        start += 1

    first, body = _widened(rows[start], rows[start + 1 :], width), rows[start + 1 :]
    has_names = _are_names([row[0] for row in body if _filled(row) > 1])
    if has_header is not False and _continues_header(first, body, width):
        header = [lower or upper for upper, lower in zip(first, body[0], strict=True)]
        return HeaderLayout(width, start + 1, header, has_names)
    if has_header or (has_header is None and _is_header([first, *body], width)):
        return HeaderLayout(width, start, first, has_names, _count_subheadings(body, width))
    # With no header to mark the start, a sparse row of the right width may be data with gaps.
    while start and len(rows[start - 1]) == width and not is_remark(rows[start - 1]):
        start -= 1
    return HeaderLayout(width, start, None, has_names)


def _heads_one_column(rows: list[Row], width: int) -> bool:
    """pandas gives the rows' names no heading, so its header for one column looks like a title."""
    if width != 2 or len(rows[0]) != 2 or rows[0][0]:
        return False
    numbers, words = _numbers_and_words([row for row in rows[1:] if len(row) == 2], 2)
    return not (words[0] & (numbers[1:].sum(axis=0) > words[1:].sum(axis=0))).any()


def _uncommented(rows: list[Row], width: int) -> tuple[list[Row], int]:
    """NumPy writes its header as the last comment above the numbers. Also count the others."""
    count = next((i for i, row in enumerate(rows) if not re.match("#( |$)", row[0])), 0)
    if not count or not are_numbers(pl.Series(rows[count])).all():
        return rows, 0
    names = rows[count - 1]
    if names[0] == "#" and len(names) == width + 1:
        names = names[1:]
    elif names[0] != "#" and not names[0].startswith("# of "):
        names = [names[0][2:], *names[1:]]
    return [*rows[: count - 1], names, *rows[count:]], count - (len(names) == width)


def _are_names(cells: list[str]) -> bool:
    """Tell whether a column has words that seldom repeat, or several words to a cell."""
    are_words = not (
        are_numbers(series := pl.Series(cells, dtype=pl.String)) | are_dates(series)
    ).any()
    return are_words and (len({*cells}) > len(cells) / 2 or any(" " in cell for cell in cells))


def _count_subheadings(body: list[Row], width: int) -> int:
    """Count the first rows that are out of place in every column of numbers or of categories."""
    if len(body) < 5 or any(len(row) != width for row in body[:2]):
        return 0
    if all(cell.startswith('{"ImportId"') for cell in body[1]):  # Qualtrics' third row
        return 2
    data = [row for row in body[2:] if len(row) == width]
    numbers, words = _numbers_and_words([*body[:2], *data], width)
    is_numeric = numbers[2:].any(axis=0) & ~words[2:].any(axis=0)
    is_heading = (words[:2, is_numeric].sum(axis=1) > 1) & ~numbers[:2].any(axis=1)
    return int(np.cumprod(is_heading).sum())


def _numbers_and_words(rows: list[Row], width: int) -> tuple[np.ndarray, np.ndarray]:
    cells = pl.Series([cell for row in rows for cell in row])
    numbers = are_numbers(cells).to_numpy().reshape(-1, width)
    return numbers, ~numbers & ~missing_among_numbers(cells).to_numpy().reshape(-1, width)


def is_remark(row: Row) -> bool:
    """Tell whether a row is a line of prose, such as a footnote, rather than a damaged data row."""
    return _filled(row) == 1 and (
        row[0].startswith("#") or ": " in row[0] or len(row[0].split()) > 2
    )


def _filled(row: Row) -> int:
    return sum(map(bool, row))


def _usual_width(rows: list[Row]) -> int:
    widths = Counter(len(row) for row in rows if _filled(row) > 1)
    return max(widths, key=widths.__getitem__, default=1)


def _widened(header: Row, body: list[Row], width: int) -> Row:
    """Line up a header with rows that end in a separator or, as in R, begin with a name."""
    if len(header) == width - 1:
        return ["", *header] if any(row[-1] for row in body) else [*header, ""]
    return header if any(header[width:]) else header[:width]


def _continues_header(first: Row, body: list[Row], width: int) -> bool:
    """Under a row that names groups of columns, the next has a name for each column of numbers."""
    if all(first) or len(body) < 3 or {len(first), *map(len, body[:3])} != {width}:
        return False
    numbers, words = _numbers_and_words([first, *body[:3]], width)
    is_unnamed = numbers[2] & numbers[3] & ~words[0]
    return not numbers[:2].any() and is_unnamed.any() and words[1, is_unnamed].all()


def _is_header(rows: list[Row], width: int) -> bool:
    """Tell whether the first row is unlike those below it."""
    if not rows or len(rows[0]) != width:
        return False
    first, body = rows[0], [row for row in rows[1:] if len(row) == width]
    counted = [*map(str, range(width))]  # pandas' names for columns that have none
    if not body or first in (counted, ["", *counted[:-1]]):
        return True
    numbers, words = _numbers_and_words([first, *body], width)
    numeric = numbers[1:].sum(axis=0) > words[1:].sum(axis=0)
    names_over_numbers = words[0, numeric].sum()

    # A name does not recur in its column, where a category nearly always does.
    recurs = []
    for column in (~numeric & words[0]).nonzero()[0]:
        below = {fold(row[column]) for row in body if row != first}
        if len(below) <= len(body) / 2:
            recurs.append(fold(first[column]) in below)
    if names_over_numbers:
        return names_over_numbers > numeric.sum() / 2 or not any(recurs)
    if not numeric.any():
        return not any(recurs)
    # Numbers can be names too (years, wavelengths), and then they are whole and in order.
    names = [cell for cell, is_numeric in zip(first, numeric, strict=True) if is_numeric and cell]
    counts_up = all(map(str.isdecimal, names)) and names == sorted(set(names), key=int)
    are_years = counts_up and len(names) > 2 and 1800 < int(names[0]) < int(names[-1]) < 2200
    are_years = are_years and len({int(b) - int(a) for a, b in pairwise(names)}) == 1
    return counts_up and (bool(recurs) or are_years) and not any(recurs)
