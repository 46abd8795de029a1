"""Excel and OpenDocument workbooks."""

import io
from dataclasses import replace
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook

from nearkin.readers.cells import fold
from nearkin.readers.records import Record, table_from
from nearkin.readers.table import Table
from nearkin.utils.errors import InputError, listed, quoted


def read_sheet(raw: bytes, name: str, has_header: bool | None, wanted: str | None) -> Table:
    """Read the sheet asked for, or else the largest: the first is often a cover or a legend."""
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(raw))
        titles = [t for t in book.sheet_names if wanted is None or fold(t) == fold(wanted)]
        is_excel = b"opendocument" not in raw[:100]  # Only Excel's merged cells can be asked for.
        sheets = [book.get_sheet_by_name(title, load_merged_cells=is_excel) for title in titles]
    except CalamineError as error:
        raise InputError(f"{name} cannot be read as a workbook: {error}.") from error
    if not sheets:
        raise InputError(f"{name} has no such sheet. It has {listed(book.sheet_names, 20)}.")
    sheet = max(sheets, key=lambda sheet: sheet.height * sheet.width)
    first_line = 1 + (sheet.start or (0,))[0]
    rows = ([*map(_as_text, row)] for row in _unmerged(sheet))
    records = (Record(line, row) for line, row in enumerate(rows, first_line) if any(row))
    table = table_from(records, name, has_header)
    if others := [other.name for other in sheets if other is not sheet and other.height]:
        note = f"Read the sheet {quoted(sheet.name)}, the largest. --sheet picks another: "
        return replace(table, notes=(f"{note}{listed(others)}.", *table.notes))
    return table


def _unmerged(sheet: Any) -> list[list[Any]]:
    """A cell merged down one column holds for each of its rows. Wider ones are titles."""
    rows, (top, left) = sheet.to_python(), sheet.start or (0, 0)
    for (first, column), (last, last_column) in sheet.merged_cell_ranges or ():
        if column == last_column and first >= top and column - left in range(sheet.width):
            for row in filter(any, rows[first - top + 1 : last - top + 1]):
                row[column - left] = rows[first - top][column - left]
    return rows


def _as_text(cell: Any) -> str:
    """A workbook keeps every number as a float."""
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell).strip()
