"""Delimited text (CSV and its relatives), as people and spreadsheets save it."""

import csv
import io
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import chardet
import clevercsv
import numpy as np
import polars as pl

from nearkin.readers.cells import DecimalMark
from nearkin.readers.errors import InputError, counted, listed, quoted
from nearkin.readers.layout import Layout, Row, find_layout, is_remark
from nearkin.readers.table import Table

_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
_TOTALS = {"total", "totals", "grand total", "sum"}
_CHARACTERS_FOR_DIALECT = 8000
_ROWS_FOR_LAYOUT = 200
_CELLS_PER_BATCH = 500_000


class _Record(NamedTuple):
    line: int
    cells: Row


class _Dialect(NamedTuple):
    separator: str
    quote: str | None


def read_delimited(
    path: Path, has_header: bool | None = None, decimal: DecimalMark | None = None
) -> Table:
    """Read a table, working out its encoding, its separator and where it starts."""
    text = _read_text(path)
    dialect = _find_dialect(text)
    records = _records(text, dialect, path.name)
    head = list(islice(records, _ROWS_FOR_LAYOUT))
    if not head:
        raise InputError(f"{path.name} is empty.")
    layout = find_layout([record.cells for record in head], has_header)
    if layout.width < 2:
        raise InputError(
            f"{path.name} has only one column. A table needs labels and features, separated by "
            "commas, semicolons, tabs, bars or spaces."
        )

    skipped = head[: layout.titles]
    body = chain(head[layout.titles + (layout.header is not None) :], records)
    if layout.header is not None and len(layout.header) != layout.width:
        raise _wrong_width(head[layout.titles], layout, path.name)
    cells, lines = _collect(_data_records(body, layout, skipped, path.name), layout)
    if not len(lines):
        raise InputError(f"{path.name} has a header but no data rows.")

    notes = []
    if _ends_with_totals(cells):
        notes.append(f"Skipped line {lines[-1]}, which is a row of totals.")
        cells, lines = cells.head(-1), lines[:-1]
    if skipped:
        notes.append(
            f"Skipped {counted(len(skipped), 'line')} of title, remark or repeated header: line "
            f"{listed([record.line for record in skipped])}, starting with "
            f"{quoted(next(filter(None, skipped[0].cells)))}."
        )
    if layout.header is None and has_header is None:
        notes.append(
            f"Line {lines[0]} looks like data, so the columns go by number. "
            "If it holds their names, give --header."
        )
    rows = np.arange(1, len(lines) + 1)
    return Table(path.name, cells, rows, lines, tuple(notes), decimal, dialect.separator == ";")


def _read_text(path: Path) -> str:
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give a table, with --images if it lists images.")
    raw = path.read_bytes()
    encoding = chardet.detect(raw, include_encodings=_ENCODINGS, max_bytes=len(raw) or 1)[
        "encoding"
    ]
    if encoding is None:
        raise InputError(f"{path.name} is not a text file. Save it as uncompressed CSV.")
    try:
        text = io.TextIOWrapper(io.BytesIO(raw), encoding).read()
    except UnicodeError as error:
        raise InputError(f"{path.name} is in an unknown encoding. Save it as UTF-8.") from error
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(f"{path.name}, line {line} has a NUL character, so it is not plain text.")
    return text


def _find_dialect(text: str) -> _Dialect:
    lines = [line for line in text.split("\n") if line.strip()]
    # The middle of a file is free of titles and footnotes.
    sample: list[str] = []
    for line in lines[len(lines) // 2 if len(lines) > 40 else 0 :]:
        if len(sample) >= 3 and sum(map(len, sample)) > _CHARACTERS_FOR_DIALECT:
            break
        sample.append(line)
    # Spaces are in every sentence, so they separate cells only where nothing else does.
    candidates = [mark for mark in "\t;|," if sum(mark in s for s in sample) > len(sample) / 3]
    if not candidates:
        return _Dialect(" ", '"')
    found = clevercsv.Detector().detect("\n".join(sample), delimiters=candidates)
    separator = found.delimiter if found and found.delimiter else candidates[0]

    # In tab-separated text, one row to a line, an unpaired quote is only a character.
    one_row_a_line = separator == "\t" and len({line.count("\t") for line in lines}) == 1
    if one_row_a_line and any(line.count('"') % 2 for line in lines):
        return _Dialect(separator, None)
    # Apostrophes round one label, as in '-1', are its spelling; round every cell, they are quotes.
    all_in_apostrophes = found and found.quotechar == "'" and lines[0].startswith("'")
    return _Dialect(separator, "'" if all_in_apostrophes else '"')


def _records(text: str, dialect: _Dialect, name: str) -> Iterator[_Record]:
    """Yield the rows that are not empty.

    The csv module splits them, as it tells a row's line and true width. polars would pad a short
    row with nulls, which would pass for missing values.
    """
    lines: Iterable[str] = io.StringIO(text)
    reader = csv.reader(
        map(str.strip, lines) if dialect.separator == " " else lines,
        delimiter=dialect.separator,
        quotechar=dialect.quote,
        quoting=csv.QUOTE_MINIMAL if dialect.quote else csv.QUOTE_NONE,
        skipinitialspace=True,
    )
    line = 1
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            if any(cells):
                if reader.line_num > line:
                    _refuse_swallowed_rows(cells, dialect, f"{name}, line {line}")
                yield _Record(line, cells)
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{name}, line {line}: {error}. Is a quote left open?") from error


def _refuse_swallowed_rows(cells: Row, dialect: _Dialect, place: str) -> None:
    """A quote that is never closed takes the rows after it into one cell."""
    inner_lines = [line for cell in cells for line in cell.split("\n")[1:]]
    if len(cells) > 2 and any(s.count(dialect.separator) >= len(cells) - 1 for s in inner_lines):
        raise InputError(f"{place}: a quote opens and takes in the rows below. Close or remove it.")


def _data_records(
    records: Iterable[_Record], layout: Layout, skipped: list[_Record], name: str
) -> Iterator[_Record]:
    """Yield the data rows at the table's width, and add the other lines to `skipped`."""
    for record in records:
        cells = record.cells
        if cells == layout.header or (not any(cells[1:]) and _is_aside(cells, layout)):
            skipped.append(record)
        elif len(cells) < layout.width or any(cells[layout.width :]):
            raise _wrong_width(record, layout, name)
        else:
            yield _Record(record.line, cells[: layout.width])


def _is_aside(cells: Row, layout: Layout) -> bool:
    # In two columns, a sentence beside an empty cell is as likely a row with a gap.
    return is_remark(cells) and (layout.width > 2 or len(cells) == 1)


def _wrong_width(record: _Record, layout: Layout, name: str) -> InputError:
    return InputError(
        f"{name}, line {record.line} has {counted(len(record.cells), 'cell')} where the other rows "
        f"have {layout.width}. Look for a lost or stray separator, or an unclosed quote."
    )


def _collect(records: Iterator[_Record], layout: Layout) -> tuple[pl.DataFrame, np.ndarray]:
    """Build the frame in batches, so that a large file never exists as Python strings."""
    header = layout.header or [""] * layout.width
    schema = dict.fromkeys(_unique_names(header), pl.String)
    frames, lines = [pl.DataFrame(schema=schema)], []
    while batch := list(islice(records, 1 + _CELLS_PER_BATCH // layout.width)):
        frames.append(pl.DataFrame([record.cells for record in batch], schema, orient="row"))
        lines += [record.line for record in batch]
    frame = pl.concat(frames, rechunk=True)
    # Separators at the end of every line make columns with neither a name nor a value.
    width = layout.width
    while width > 1 and not header[width - 1] and (frame.to_series(width - 1) == "").all():
        width -= 1
    return frame[:, :width], np.array(lines)


def _ends_with_totals(cells: pl.DataFrame) -> bool:
    """'Total' can also be a category, but then it is in other rows too."""
    first_column = cells.to_series(0)
    says_total = first_column[-1].lower().rstrip(":") in _TOTALS
    return says_total and len(cells) > 1 and first_column[-1] not in first_column.head(-1)


def _unique_names(header: Row) -> list[str]:
    names: dict[str, None] = {}
    for number, cell in enumerate(header, start=1):
        name = " ".join(cell.split()) or f"column {number}"
        names[f"{name} (column {number})" if name in names else name] = None
    return list(names)
