"""From rows of text, as a file or a sheet holds them, to a table."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
import polars as pl

from nearkin.readers.layout import Layout, Row, find_layout, is_remark
from nearkin.readers.table import Table, check_width, unique_names
from nearkin.readers.totals import find_totals
from nearkin.utils.errors import InputError, counted, listed, quoted

_ROWS_FOR_LAYOUT = 200
_CELLS_PER_BATCH = 500_000


class Record(NamedTuple):
    """A row that is not empty."""

    line: int
    cells: Row


# Given a line's number and the layout: the rows after that line, if all are plainly data.
Shortcut = Callable[[int, Layout], pl.DataFrame | None]


def table_from(
    records: Iterator[Record], name: str, has_header: bool | None, shortcut: Shortcut | None = None
) -> Table:
    """Find where the table starts and ends, and note what is skipped."""
    head = list(islice(records, _ROWS_FOR_LAYOUT))
    if not head:
        raise InputError(f"{name} is empty.")
    check_width(name, max(len(record.cells) for record in head))
    layout = find_layout([record.cells for record in head], has_header)

    skipped = head[: layout.titles]
    is_long = len(head) == _ROWS_FOR_LAYOUT
    rest = shortcut(head[-1].line, layout) if shortcut and is_long else None
    body = chain(
        head[layout.titles + (layout.header is not None) :], records if rest is None else ()
    )
    if layout.header is not None and len(layout.header) != layout.width:
        raise _wrong_width(head[layout.titles], layout, name)
    cells, lines = _collect(_data_records(body, layout, skipped, name), layout)
    if rest is not None:
        cells = pl.concat(
            [cells, rest.rename(dict(zip(rest.columns, cells.columns, strict=True)))], rechunk=True
        )
        lines = np.append(lines, head[-1].line + 1 + np.arange(len(rest)))
    cells = _without_empty_end(cells, layout)
    if not len(lines):
        raise InputError(f"{name} has a header but no data rows.")

    notes = []
    if (is_total := find_totals(cells)).any():
        where = listed(lines[is_total].tolist())
        notes.append(f"Skipped {counted(int(is_total.sum()), 'row')} of totals: line {where}.")
        cells, lines = cells.filter(~is_total), lines[~is_total]
    if skipped:
        notes.append(
            f"Skipped {counted(len(skipped), 'line')} of title, remark or repeated header: line "
            f"{listed([record.line for record in skipped])}, starting with "
            f"{quoted(next(filter(None, skipped[0].cells)))}."
        )
    if layout.header and not layout.header[0] and head[layout.titles].cells[0]:
        if not cells[:, 0].is_unique().all():
            raise InputError(
                f"{name}, line {head[layout.titles].line} has one name fewer than the rows have "
                "cells. Look for a lost name, or a separator inside a number."
            )
        notes.append("The header is one name short, so the first column is read as row names.")
    if layout.header is None and has_header is None:
        notes.append(
            f"Line {lines[0]} looks like data, so the columns go by number. "
            "If it holds their names, give --header."
        )
    rows, header = np.arange(1, len(lines) + 1), tuple(layout.header or ())[: cells.width]
    return Table(name, cells, rows, lines, tuple(notes), header=header)


def _data_records(
    records: Iterable[Record], layout: Layout, skipped: list[Record], name: str
) -> Iterator[Record]:
    """Yield the data rows at the table's width, and add the other lines to `skipped`."""
    doubtful: list[Record] = []  # These are rows with gaps, unless no data follows them.
    for record in records:
        cells = record.cells
        if cells == layout.header or (not any(cells[1:]) and _is_aside(cells, layout)):
            may_be_name = layout.starts_with_names and not cells[0].startswith("#")
            is_data_like = may_be_name and len(cells) == layout.width and cells != layout.header
            (doubtful if is_data_like else skipped).append(record)
        elif len(cells) < layout.width or any(cells[layout.width :]):
            raise _wrong_width(record, layout, name)
        else:
            yield from doubtful
            doubtful.clear()
            yield Record(record.line, cells[: layout.width])
    skipped += doubtful


def _is_aside(cells: Row, layout: Layout) -> bool:
    # In two columns, a sentence beside an empty cell is as likely a row with a gap.
    return is_remark(cells) and (layout.width > 2 or len(cells) == 1 < layout.width)


def _wrong_width(record: Record, layout: Layout, name: str) -> InputError:
    return InputError(
        f"{name}, line {record.line} has {counted(len(record.cells), 'cell')} where the other rows "
        f"have {layout.width}. Look for a lost or stray separator, or an unclosed quote."
    )


def _collect(records: Iterator[Record], layout: Layout) -> tuple[pl.DataFrame, np.ndarray]:
    """Build the frame in batches, so that a large file never exists as Python strings."""
    header = layout.header or [""] * layout.width
    schema = dict.fromkeys(unique_names(header), pl.String)
    frames, lines = [pl.DataFrame(schema=schema)], []
    while batch := list(islice(records, 1 + _CELLS_PER_BATCH // layout.width)):
        frames.append(pl.DataFrame([record.cells for record in batch], schema, orient="row"))
        lines += [record.line for record in batch]
    return pl.concat(frames, rechunk=True), np.array(lines, np.int64)


def _without_empty_end(frame: pl.DataFrame, layout: Layout) -> pl.DataFrame:
    """Separators at the end of every line make columns with neither a name nor a value."""
    width, header = layout.width, layout.header or [""] * layout.width
    while width > 1 and not header[width - 1] and (frame.to_series(width - 1) == "").all():
        width -= 1
    return frame[:, :width]
