"""Delimited text (CSV and its relatives), as people and spreadsheets save it."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from nearkin.readers.cells import fold, would_run
from nearkin.readers.inference.records import JOINER, Records, in_batches, table_from
from nearkin.readers.numbers import are_numbers
from nearkin.readers.table import LONGEST_CELL, Fills, Origin, Table, new_table
from nearkin.utils.errors import InputError, counted

_CHARACTERS_FOR_DIALECT = 8000
_NO_SEPARATOR = "\x1f"


class _Dialect(NamedTuple):
    separator: str
    quote: str | None = '"'

    def reader(self, lines: Iterable[str], strict: bool = False) -> Any:
        if self.separator == "::":  # The csv module takes only one character.
            lines = (line.replace("::", _NO_SEPARATOR) for line in lines)
        return csv.reader(
            map(str.strip, lines) if self.separator == " " else lines,
            delimiter=_NO_SEPARATOR if self.separator == "::" else self.separator,
            quotechar=self.quote,
            quoting=csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE,
            skipinitialspace=True,
            strict=strict,
        )


def read_delimited(
    text: str, name: str, has_header: bool | None = None, only: str | None = None
) -> Table:
    """Read a table, working out its separator and where it starts."""
    lines = _lines(text, name)
    dialect = _find_dialect(lines)
    # A lone column of sentences is full of commas that separate nothing.
    is_titled = fold(text[:1000].strip().partition("\n")[0].strip('"')) == fold(only or "\0")
    is_prose = only and not has_header and dialect.separator in ", " + _NO_SEPARATOR
    is_regular = dialect.separator == "," and lines[3:] and _regularity(lines, dialect) >= 0.9
    if is_titled or (is_prose and not is_regular):
        dialect = _Dialect(_NO_SEPARATOR, '"' if is_titled else None)
    suffixes: tuple[str, ...] = (".tsv", ".tab") if dialect.separator == "\t" else (".csv",)
    suffixes += ("", ".txt", *re.findall(r"\.(?:csv|tsv|dat|data|psv)$", name.lower()))
    origin = Origin(suffixes, partial(_rewritten, lines, dialect))
    records = _records(lines, dialect, name)
    table = table_from(records, name, has_header, separator=dialect.separator, origin=origin)
    # Spreadsheets pad with such rows, but pandas also writes a row of gaps so.
    padding = dialect.separator * (table.given.width - 1) + "\n"
    if count := lines[table.lines[0] : None if padding[1:] else table.lines[-1]].count(padding):
        note = f"Passed over {counted(count, 'row')} of empty cells, which get no number."
        return replace(table, notes=(*table.notes, note))
    return table


def read_baskets(text: str, name: str) -> Table | None:
    """Return the users and items of a file that lists one basket on each line, if it is one."""
    lines = _lines(text, name)
    dialect = _find_dialect(lines)
    if dialect.separator == _NO_SEPARATOR and re.fullmatch(r"[\d\s]+", text[:10_000]):
        dialect = _Dialect(" ")
    head = [[*filter(None, row)] for row in _records(lines[:1000], dialect, name).head(1000)]
    firsts, later = {row[0] for row in head}, {cell for row in head for cell in row[1:]}
    # In a table most rows are equally long, and a column's values stay in that column.
    usual = max(Counter(map(len, head)).values(), default=0)
    has_header = head and not {*head[0]} & {cell for row in head[1:] for cell in row}
    if (
        usual >= 0.7 * len(head)
        or not firsts & later
        or (has_header and len(head[0]) < 5 and max(map(len, head)) <= len(head[0]))
    ):
        return None
    records = _records(lines, dialect, name)
    frame = pl.DataFrame({"item": records.joined.str.split(JOINER), "line": records.lines})
    frame = frame.with_row_index("user", 1).explode("item").filter(pl.col("item") != "")
    note = "Each line is a basket, and its number is the user."
    return new_table(name, frame.drop("line"), frame["line"].to_numpy(), notes=(note,))


def _lines(text: str, name: str) -> list[str]:
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(f"{name}, line {line} has a NUL character, so it is not plain text.")
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_CELL))  # A cell may be a document.
    return re.findall(".*\n|.+", text)


def _find_dialect(lines: list[str]) -> _Dialect:
    # The middle of a file is free of titles and footnotes.
    sample, size = list[str](), 0
    start = next((i for i, line in enumerate(lines[:50]) if not line.startswith("# ")), 0)
    for line in filter(str.strip, lines[len(lines) // 2 if len(lines) > 80 else start :]):
        if len(sample) >= 3 and size > _CHARACTERS_FOR_DIALECT:
            break
        sample.append(line)
        size += len(line)
    if sample and all(re.match(r"[^,;|\t:]*::", line) for line in sample):
        return _Dialect("::", None)
    marks = [mark for mark in "\t;|," if sum(mark in line for line in sample) > len(sample) / 3]
    first = next((line for line in lines if line.strip()), "")
    is_amounts = all(re.fullmatch(r"-?[\d.]*\d(,\d+)?|\D*", line.strip()) for line in sample)
    if marks == [","] and is_amounts and not re.search(r"[,\d]", first):
        return _Dialect(_NO_SEPARATOR)  # One name, over numbers with decimal commas.
    if not marks:
        return _Dialect(" " if _is_spaced(lines, sample) else _NO_SEPARATOR)
    if marks[1:]:
        import clevercsv  # It takes longer to import than most files take to read.

        found = clevercsv.Detector().detect("".join(sample), delimiters=marks)
        marks = [found.delimiter] if found and found.delimiter else marks
    # In tab-separated text, one row to a line, an unpaired quote is only a character.
    if marks[0] == "\t" and any(line.count('"') % 2 for line in lines):
        widths = {line.count("\t") for line in lines if line.strip()}
        return _Dialect("\t", None if len(widths) == 1 else '"')
    # Apostrophes round one label, as in '-1', are its spelling; from the first cell on, quotes.
    is_quoted = re.match(f"'[^']*'{re.escape(marks[0])}", next(filter(str.strip, lines)))
    return _Dialect(marks[0], "'" if is_quoted else '"')


def _is_spaced(lines: list[str], sample: list[str]) -> bool:
    """Spaces are in names and sentences too, so they must line up numbers or a header."""
    words = pl.Series("".join(sample).split(), dtype=pl.String)
    if len(words) and are_numbers(words).mean() >= 0.5:  # type: ignore[operator]
        return _regularity(sample, _Dialect(" ")) > 0.5
    first = next((line for line in lines if line.strip()), "")
    is_wide = len(words) > 2 * len(sample) or are_numbers(words).any()
    return is_wide and len(first.split()) > 1 and _regularity(sample, _Dialect(" ")) >= 0.75


def _regularity(lines: list[str], dialect: _Dialect) -> float:
    """Return the share of the first rows that have the commonest number of cells, if several."""
    try:
        widths = Counter(len(row) for row in islice(dialect.reader(lines), 200) if row)
    except csv.Error:
        return 0
    return max((n for width, n in widths.items() if width > 1), default=0) / (widths.total() or 1)


def _records(lines: list[str], dialect: _Dialect, name: str) -> Records:
    if dialect.separator != " " and not any(dialect.quote in s for s in lines if dialect.quote):
        plain = pl.Series(lines, dtype=pl.String).str.strip_suffix(
            "\n"
        )  # There is nothing to parse.
        return Records.of(
            plain.str.replace_all(dialect.separator, JOINER, literal=True),
            1 + np.arange(len(lines)),
        )
    reader, ends = dialect.reader(lines), np.zeros(len(lines) + 1, np.int64)

    def rows() -> Iterator[str]:
        start = 0
        try:
            for count, row in enumerate(reader, 1):
                ends[count] = end = reader.line_num
                if end > start + 1 and _swallows_rows(lines[start:end], row, dialect):
                    raise csv.Error("a quote opens and takes in the rows below")
                start = end
                yield JOINER.join(row)
        except csv.Error as error:
            cause = (
                f"a cell is too long, past the limit of {LONGEST_CELL:,} characters"
                if "limit" in str(error)
                else error
            )
            raise InputError(f"{name}, line {start + 1}: {cause}. Is a quote left open?") from error

    return Records.of(in_batches(rows()), ends + 1)


def _swallows_rows(lines: list[str], row: list[str], dialect: _Dialect) -> bool:
    """A stray quote takes the rows after it into one cell, up to the next quote or the end."""
    try:
        next(dialect.reader(lines, strict=True))
    except csv.Error:
        return True
    # Two stray quotes can pair up. Then every line between them is as wide as a row.
    are_rows = {line.count(dialect.separator) for line in lines} == {len(row) - 1} != {0}
    is_ditto = any(cell.startswith((dialect.separator, "\n")) for cell in row)
    return are_rows and (is_ditto or len(lines) > 4)


def _rewritten(lines: list[str], dialect: _Dialect, table: Table, fills: Fills) -> bytes:
    """Put the new cells into the file's own lines, and an apostrophe before any formula."""
    changes: dict[int, dict[int, str]] = {}
    for j, name in enumerate(table.given.columns):
        for position, cell in fills.get(name, {}).items():
            changes.setdefault(int(table.lines[position]) - 1, {})[j] = cell
    records, lines = _records(lines, dialect, table.name), [*lines]
    may_run = records.joined.str.contains(r"(^|\x00)\s*[=@+\-]").to_numpy()
    cells = pl.DataFrame({"line": records.lines - 1, "cell": records.joined}).filter(may_run)
    cells = cells.with_columns(pl.col("cell").str.split(JOINER))
    cells = cells.with_columns(j=pl.int_ranges(pl.col("cell").list.len())).explode("cell", "j")
    for line, cell, j in cells.filter(would_run(pl.col("cell").str.strip_chars())).rows():
        changes.setdefault(line, {}).setdefault(j, cell)
    new = pl.Series(
        [*{cell for each in changes.values() for cell in each.values()}], dtype=pl.String
    )
    guarded = set(new.filter(would_run(new.str.strip_chars())))
    for start, own in changes.items():
        row = next(reader := dialect.reader(lines[i] for i in range(start, len(lines))))
        span = slice(start, start + reader.line_num)
        own = {j: "'" * (cell in guarded) + cell for j, cell in own.items()}
        lines[span] = [_with_cells("".join(lines[span]), row, own, dialect)] + [""] * (
            reader.line_num - 1
        )
    return "".join(lines).encode()


def _with_cells(record: str, row: list[str], cells: dict[int, str], dialect: _Dialect) -> str:
    """A cell takes up one piece of the line, and another for each separator that it holds."""
    between = " +" if dialect.separator == " " else re.escape(dialect.separator)
    body = record.strip() if dialect.separator == " " else record.removesuffix("\n")
    before, _, after = record.partition(body)
    pieces, place, out = re.split(f"({between})", body), 0, []
    for j, old in enumerate(row):
        stop = place + 2 * len(re.findall(between, old)) + 1
        text = "".join(pieces[place:stop])
        if j in cells:
            quote, new = dialect.quote or "", cells[j]
            if quote and (
                text.lstrip().startswith(quote) or re.search(f"{between}|\n|{quote}", new)
            ):
                new = quote + new.replace(quote, quote * 2) + quote
            text = text[: len(text) - len(text.lstrip(" "))] + new
        out += [text, *pieces[stop : stop + 1]]
        place = stop + 1
    return before + "".join(out) + after
