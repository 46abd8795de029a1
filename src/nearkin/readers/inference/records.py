"""From rows of text, as a file or a sheet holds them, to a table."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from nearkin.readers.inference.header import HeaderLayout, Row, find_layout, is_remark
from nearkin.readers.inference.totals import find_totals
from nearkin.readers.table import Table, check_shape, new_table, unique_names
from nearkin.utils.errors import InputError, counted, listed, quoted

JOINER = "\0"  # No cell holds this.
_ROWS_FOR_LAYOUT = 200
_BATCH = 50_000
_FOOTNOTE = r"^[#*(†©]|:|\.$|^(?i:source|note|data|exported|generated|printed)s?\b"


class Records(NamedTuple):
    """The rows that are not empty, each as one string, and the lines on which they start."""

    lines: np.ndarray
    joined: pl.Series

    @classmethod
    def of(cls, joined: pl.Series, lines: Any) -> Records:
        is_filled = joined.str.contains(r"[^\s\x00]")
        return cls(np.asarray(lines)[: len(joined)][is_filled.to_numpy()], joined.filter(is_filled))

    def row(self, place: int) -> Row:
        return [cell.strip() for cell in self.joined[int(place)].split(JOINER)]

    def head(self, count: int = _ROWS_FOR_LAYOUT) -> list[Row]:
        return [self.row(place) for place in range(min(count, len(self.lines)))]


def in_batches(rows: Iterator[str]) -> pl.Series:
    """Gather rows a batch at a time, so that they never all exist as Python strings."""
    batches = iter(lambda: list(islice(rows, _BATCH)), [])
    return pl.concat([pl.Series(dtype=pl.String), *map(pl.Series, batches)])


def table_from(records: Records, name: str, has_header: bool | None, **facts: Any) -> Table:
    """Find where the table starts and ends, and note what is skipped."""
    if not (head := records.head()):
        raise InputError(f"{name} is empty.")
    check_shape(name, len(records.lines), max(map(len, head)))
    layout = find_layout(head, has_header)
    if layout.header is not None and len(layout.header) != layout.width:
        raise _wrong_width(records, layout.titles, layout, name)
    is_data = _data_rows(records, layout, name)
    cells, lines = _columns(records.joined.filter(is_data), layout), records.lines[is_data]
    if not len(lines):
        raise InputError(f"{name} has a header but no data rows.")

    notes = []
    if (is_total := find_totals(cells)).any():
        where = listed(lines[is_total].tolist())
        notes.append(f"Skipped {counted(int(is_total.sum()), 'row')} of totals: line {where}.")
        cells, lines = cells.filter(~is_total), lines[~is_total]
    if len(
        skipped := np.setdiff1d(np.flatnonzero(~is_data), [layout.titles] * bool(layout.header))
    ):
        notes.append(
            f"Skipped {counted(len(skipped), 'line')} of title, remark or repeated header: line "
            f"{listed(records.lines[skipped].tolist())}, starting with "
            f"{quoted(next(filter(None, records.row(skipped[0])), ''))}."
        )
    if layout.header and not layout.header[0] and len(head[layout.titles]) < layout.width:
        if not cells[:, 0].is_unique().all():
            raise InputError(
                f"{name}, line {records.lines[layout.titles]} has one name fewer than the rows "
                "have cells. Look for a lost name, or a separator inside a number."
            )
        notes.append("The header is one name short, so the first column is read as row names.")
    if layout.header is None and has_header is None:
        notes.append(
            f"Line {lines[0]} looks like data, so the columns go by number. "
            "If it holds their names, give --header."
        )
    header = tuple(layout.header or ())[: cells.width]
    return new_table(name, cells, lines, notes=tuple(notes), header=header, **facts)


def _data_rows(records: Records, layout: HeaderLayout, name: str) -> np.ndarray:
    """Flag them. Only the few rows that are odd in some way are looked at one by one."""
    joined, is_data = records.joined, np.arange(len(records.lines)) >= layout.first_row
    widths = joined.str.count_matches(JOINER, literal=True).to_numpy() + 1
    is_odd = joined.str.contains(r"^[^\x00]*(\x00\s*)+$") | pl.Series(widths != layout.width)
    if layout.header:
        is_odd |= joined.str.strip_chars_start().str.starts_with(layout.header[0] or JOINER)
    is_at_end = True
    for place in np.flatnonzero(is_odd.to_numpy() & is_data)[::-1]:
        cells = records.row(place)
        is_at_end = is_at_end and not is_data[place + 1 :].any()
        is_set_apart = is_at_end and records.lines[place] > records.lines[place - 1] + 1
        if cells == layout.header or _is_aside(cells, layout, is_at_end, is_set_apart):
            is_data[place] = False
    for place in np.flatnonzero(is_data & (widths != layout.width)).tolist():
        if widths[place] < layout.width or any(records.row(place)[layout.width :]):
            raise _wrong_width(records, place, layout, name)
    return is_data


def _is_aside(cells: Row, layout: HeaderLayout, is_at_end: bool, is_set_apart: bool) -> bool:
    """Tell a line of prose from a row that has nothing but a name."""
    if any(cells[1:]) or not is_remark(cells) or layout.width == 1:
        return False
    if len(cells) != layout.width:
        return layout.width > 2 or len(cells) == 1
    if layout.starts_with_names and not cells[0].startswith("#"):
        return is_set_apart or (is_at_end and re.search(_FOOTNOTE, cells[0]) is not None)
    return layout.width > 2  # In two columns, a sentence beside an empty cell is as likely a row.


def _wrong_width(records: Records, place: int, layout: HeaderLayout, name: str) -> InputError:
    return InputError(
        f"{name}, line {records.lines[place]} has {counted(len(records.row(place)), 'cell')} where "
        f"the other rows have {layout.width}. Look for a lost or stray separator, or an unclosed "
        "quote."
    )


def _columns(joined: pl.Series, layout: HeaderLayout) -> pl.DataFrame:
    width, header = layout.width, layout.header or [""] * layout.width
    frame = joined.str.split_exact(JOINER, width).struct.unnest()[:, :width]
    frame.columns = unique_names(header)
    # Separators at the end of every line make columns with neither a name nor a value.
    while (
        width > 1 and not header[width - 1] and (frame[:, width - 1].str.strip_chars() == "").all()
    ):
        width -= 1
    return frame[:, :width].rechunk()
