"""Excel and OpenDocument workbooks."""

import io
import re
import zipfile
import zlib
from functools import partial
from typing import Any

import polars as pl
from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetVisibleEnum

from nearkin.readers.cells import fold
from nearkin.readers.formats.decoding import check_size
from nearkin.readers.inference.records import JOINER, Records, in_batches, table_from
from nearkin.readers.table import Fills, Origin, Table, new_table
from nearkin.utils.errors import InputError, counted, listed, quoted

_CELL_BYTES = 32


def read_sheet(raw: bytes, name: str, has_header: bool | None, wanted: str | None) -> Table:
    """Read the sheet asked for, or else the largest: the first is often a cover or a legend."""
    is_xlsx = _check_extent(raw, name)
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(raw))
        shown = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        titles = [t for t in book.sheet_names if fold(t) == fold(wanted)] if wanted else shown
        is_excel = b"opendocument" not in raw[:100]  # Only Excel's merged cells can be asked for.
        sheets = [book.get_sheet_by_name(title, load_merged_cells=is_excel) for title in titles]
    except CalamineError as error:
        raise InputError(f"{name} cannot be read as a workbook: {error}.") from error
    if not sheets:
        raise InputError(f"{name} has no such sheet. It has {listed(book.sheet_names, 20)}.")
    sheet = max(sheets, key=lambda sheet: sheet.height * sheet.width)
    (top, left), rows = sheet.start or (0, 0), _unmerged(sheet)
    texts = (JOINER.join(map(_as_text, row)) for row in rows)
    table = table_from(
        Records.of(in_batches(texts), range(top + 1, top + 1 + len(rows))), name, has_header
    )
    notes, rows = [*table.notes], [rows[line - top - 1] for line in table.lines]
    if errors := [cell.value for row in rows for cell in row if isinstance(cell, CellError)]:
        notes.append(
            f"Read as gaps: {counted(len(errors), 'cell')} of {listed(sorted({*errors}))}."
        )
    if others := [other.name for other in sheets if other is not sheet and other.height]:
        note = f"Read the sheet {quoted(sheet.name)}, the largest. --sheet picks another: "
        notes.insert(0, f"{note}{listed(others)}.")
    given = pl.DataFrame(
        [_typed(*pair) for pair in zip(table.given, zip(*rows, strict=True), strict=False)]
    )
    origin = Origin((".xlsx",), partial(_rewritten, raw, sheet.name, left)) if is_xlsx else None
    return new_table(
        name, given, table.lines, notes=tuple(notes), header=table.header, origin=origin
    )


def _check_extent(raw: bytes, name: str) -> bool:
    """A sheet is read as a full rectangle, however far off one stray cell is. Say if it is xlsx."""
    archive = zipfile.ZipFile(io.BytesIO(raw)) if raw.startswith(b"PK") else None
    parts = (
        [n for n in archive.namelist() if re.match(r"xl/worksheets/.*xml$", n)] if archive else []
    )
    for part in parts:
        try:
            xml = archive.read(part)  # type: ignore[union-attr]
        except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError) as error:
            raise InputError(f"{name} cannot be unpacked: {error}.") from error
        # Only cells that hold something count, and not those that are merely formatted.
        wide = {*re.findall(rb'<c r="([A-Z]{2,3})\d+"[^>/]*>', xml)}
        last = re.match(rb'<c r="[A-Z]+(\d+)', xml[xml.rfind(b'<c r="', 0, xml.rfind(b"</c>")) :])
        width = max(
            (sum(26**i * (c - 64) for i, c in enumerate(w[::-1])) for w in wide), default=26
        )
        check_size(name, _CELL_BYTES * width * int(last[1] if last else 0))
    return bool(parts)


def _unmerged(sheet: Any) -> list[list[Any]]:
    """A cell merged down one column holds for each of its rows. Wider ones are titles."""
    rows, (top, left) = sheet.to_python(preserve_errors=True), sheet.start or (0, 0)
    for (first, column), (last, last_column) in sheet.merged_cell_ranges or ():
        if column == last_column and first >= top and column - left in range(sheet.width):
            for row in filter(any, rows[first - top + 1 : last - top + 1]):
                row[column - left] = rows[first - top][column - left]
    return rows


def _as_text(cell: Any) -> str:
    if isinstance(cell, float):  # A workbook keeps every number so.
        return str(cell).removesuffix(".0")
    return "" if isinstance(cell, CellError) else str(cell).replace(JOINER, "")


def _typed(text: pl.Series, cells: tuple[Any, ...]) -> pl.Series:
    """A column of the workbook's own numbers needs no guess at a decimal mark."""
    kinds = {type(cell) for cell in cells if cell != ""} - {CellError}
    if kinds == {bool}:
        return text.replace_strict({"True": True, "False": False}, default=None)
    if not kinds or not kinds <= {int, float}:
        return text
    whole, numbers = (text.cast(dtype, strict=False) for dtype in (pl.Int64, pl.Float64))
    return whole if whole.null_count() == numbers.null_count() else numbers


def _rewritten(raw: bytes, title: str, left: int, table: Table, fills: Fills) -> bytes:
    """Formulas give way to their values, which would otherwise be lost until Excel ran them."""
    import openpyxl

    book = openpyxl.load_workbook(io.BytesIO(raw), data_only=True)
    for j, name in enumerate(table.given.columns, left + 1):
        is_numbers = name in fills and not len(table.numbers(name)[1])
        for position, value in fills.get(name, {}).items():
            is_plain = is_numbers and re.fullmatch(r"-?(0|[1-9]\d*)(\.\d+)?", str(value))
            set_cell(
                book[title].cell(table.lines[position], j), float(value) if is_plain else value
            )
    book.save(content := io.BytesIO())
    return content.getvalue()


def set_cell(cell: Any, value: Any) -> None:
    """openpyxl would take text that starts with '=' for a formula."""
    if type(cell).__name__ != "MergedCell":
        cell.value = value
        cell.data_type = "s" if isinstance(value, str) else cell.data_type
