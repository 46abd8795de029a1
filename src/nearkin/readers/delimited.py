"""Delimited text (CSV and its relatives), as people and spreadsheets save it."""

import csv
import io
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import polars as pl

from nearkin.readers.cells import fold
from nearkin.readers.layout import Layout
from nearkin.readers.records import Record, table_from
from nearkin.readers.table import Table
from nearkin.utils.errors import InputError, counted

_CHARACTERS_FOR_DIALECT = 8000
_LONGEST_CELL = 1 << 24


class _Dialect(NamedTuple):
    separator: str
    quote: str | None


def read_delimited(
    text: str, name: str, has_header: bool | None = None, only: str | None = None
) -> Table:
    """Read a table, working out its separator and where it starts."""
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(f"{name}, line {line} has a NUL character, so it is not plain text.")
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))  # A cell may be a document.
    dialect = _find_dialect(text)
    # A lone column of sentences is full of commas and spaces that separate nothing.
    is_titled = fold(text[:1000].strip().partition("\n")[0].strip('"')) == fold(only or "\0")
    if is_titled or (
        only and not has_header and dialect.separator in ", " and not _is_regular(text, dialect)
    ):
        dialect = _Dialect("\x1f", '"' if is_titled else None)
    table = table_from(
        _records(text, dialect, name), name, has_header, partial(_plain_rows, text, dialect)
    )
    # Spreadsheets pad with such rows, but pandas also writes a row of gaps so.
    padding = f"\n{dialect.separator * (len(table.columns) - 1)}\n"
    count = (
        text.replace("\n", "\n\n").count(padding) if padding in text and table.columns[1:] else 0
    )
    notes = [f"Passed over {counted(count, 'row')} of empty cells, which get no number."] * bool(
        count
    )
    return replace(table, notes=(*table.notes, *notes), separator=dialect.separator)


def _is_regular(text: str, dialect: _Dialect) -> bool:
    try:
        widths = Counter(len(record.cells) for record in islice(_records(text, dialect, ""), 200))
    except InputError:
        return False
    return dialect.separator != " " and max(widths.values(), default=0) >= max(
        4, 0.9 * widths.total()
    )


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
    found = None
    if candidates[1:] or lines[0].startswith("'"):
        import clevercsv  # It takes longer to import than most files take to read.

        found = clevercsv.Detector().detect("\n".join(sample), delimiters=candidates)
    separator = found.delimiter if found and found.delimiter else candidates[0]

    # In tab-separated text, one row to a line, an unpaired quote is only a character.
    one_row_a_line = separator == "\t" and len({line.count("\t") for line in lines}) == 1
    if one_row_a_line and any(line.count('"') % 2 for line in lines):
        return _Dialect(separator, None)
    # Apostrophes round one label, as in '-1', are its spelling; round every cell, they are quotes.
    all_in_apostrophes = found and found.quotechar == "'" and lines[0].startswith("'")
    return _Dialect(separator, "'" if all_in_apostrophes else '"')


def _records(text: str, dialect: _Dialect, name: str) -> Iterator[Record]:
    """Yield the rows that are not empty.

    The csv module splits them, as it tells a row's line and true width. polars would pad a short
    row with nulls, which would pass for missing values.
    """
    own: list[str] = []  # the lines of the present row
    reader, line = _reader(_kept_in(own, io.StringIO(text)), dialect), 1
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            if any(cells):
                if own[1:]:
                    _refuse_swallowed_rows(own, len(cells), dialect, f"{name}, line {line}")
                yield Record(line, cells)
            line = reader.line_num + 1
            own.clear()
    except csv.Error as error:
        raise InputError(f"{name}, line {line}: {error}. Is a quote left open?") from error


def _kept_in(kept: list[str], lines: Iterable[str]) -> Iterator[str]:
    for line in lines:
        kept.append(line)
        yield line


def _reader(lines: Iterable[str], dialect: _Dialect, strict: bool = False) -> Any:
    return csv.reader(
        map(str.strip, lines) if dialect.separator == " " else lines,
        delimiter=dialect.separator,
        quotechar=dialect.quote,
        quoting=csv.QUOTE_MINIMAL if dialect.quote else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=strict,
    )


def _plain_rows(text: str, dialect: _Dialect, line: int, layout: Layout) -> pl.DataFrame | None:
    """Where no line needs care, polars splits them many times sooner than `_records`."""
    separator, count = dialect.separator, text.count("\n") + (not text.endswith("\n"))
    *before, rest = text.split("\n", line)
    is_quoted = dialect.quote and (dialect.quote in rest or dialect.quote in before[-1])
    if is_quoted or separator == " " or layout.width < 2 or count <= line:
        return None
    if rest.count(separator) != (count - line) * (layout.width - 1):
        return None
    schema = dict.fromkeys(map(str, range(layout.width)), pl.String)
    try:  # A row that is too long is an error here, so by that count none is too short.
        cells = pl.read_csv(
            rest.encode(), has_header=False, separator=separator, quote_char=None, schema=schema
        )
    except pl.exceptions.PolarsError:
        return None
    cells = cells.select(pl.all().str.strip_chars().fill_null(""))
    is_bare = pl.all_horizontal(pl.exclude("0") == "")
    is_header = pl.lit(False) if layout.header is None else pl.col("0") == layout.header[0]
    needs_care = len(cells) != count - line or cells.select((is_bare | is_header).any()).item()
    return None if needs_care else cells


def _refuse_swallowed_rows(lines: list[str], width: int, dialect: _Dialect, place: str) -> None:
    """A stray quote takes the rows after it into one cell, up to the next quote or the end."""
    try:
        next(_reader(lines, dialect, strict=True))
        # Two stray quotes can pair up. Then every line between them is as wide as a row.
        counts = {line.count(dialect.separator) for line in lines}
        is_stray = counts == {width - 1} and width > 1 and (width > 2 or len(lines) > 4)
    except csv.Error:
        is_stray = True
    if is_stray:
        raise InputError(f"{place}: a quote opens and takes in the rows below. Close or remove it.")
