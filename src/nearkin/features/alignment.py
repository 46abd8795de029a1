"""Read new rows so that their columns have the names that a study's data had."""

import re
from dataclasses import replace
from os import PathLike
from pathlib import Path, PurePosixPath
from typing import Any

from nearkin.features.extract import IMAGE_KINDS, TEXT_KINDS, Source
from nearkin.features.series import FORMS, held_series, with_series_held
from nearkin.readers.cells import fold
from nearkin.readers.formats import folders
from nearkin.readers.formats.decoding import as_text, read_bytes
from nearkin.readers.options import ReadOptions
from nearkin.readers.sources import read_table
from nearkin.readers.table import Table, unique_names
from nearkin.utils.errors import InputError, counted

_WRITTEN = (*TEXT_KINDS, "strings")


def read_matching(
    data: Any, read_options: ReadOptions, columns: list[str], target: str, sources: list[Source]
) -> Table:
    """Columns go by name, or by place if either side has no names. The target may be absent."""
    was_nameless = bool(columns) and columns == unique_names([""] * len(columns))
    if columns == [folders.FILE, folders.TEXT, folders.LABEL] and _is_txt(data):
        path = Path(data)
        return folders.read_files(path.parent, [PurePosixPath(path.name)], "documents", path.name)
    needed = list(dict.fromkeys(source.column for source in sources))
    only = needed[0] if not needed[1:] and sources[0].kind in _WRITTEN else None
    header = (
        not (was_nameless or _is_lines(data, only))
        if read_options.header is None
        else read_options.header
    )
    table = read_table(data, replace(read_options, header=header), only)
    if table.holds:
        return _as_listing(table, target, sources)
    if sources and sources[0].kind in FORMS:
        is_alike = sources[0].detail and len(columns) - len(table.columns) in (0, 1)
        has_steps = table.has_names and {*sources[0].columns} <= {
            *table.columns,
            *table.given.columns,
        }
        if not (has_steps or held_series(table) or (is_alike and not table.has_names)):
            table = with_series_held(table, sources[0].column, target)
        if held_series(table):  # An archive's file has no name for its labels.
            is_unnamed = target and target not in table.columns and folders.LABEL in table.columns
            return table.renamed({folders.LABEL: target}) if is_unnamed else table
    if table.has_names and (not was_nameless or set(needed) <= set(table.columns)):
        return table
    for names in (
        columns,
        [name for name in columns if name != target],
        needed if not needed[1:] else [],
    ):
        if len(names) == len(table.columns):
            return table.renamed(dict(zip(table.columns, names, strict=True)))
    raise InputError(
        f"{table.name} has {counted(len(table.columns), 'column')} and the training data had "
        f"{len(columns)}. Without names on both sides, they are matched by place."
    )


def _is_txt(data: Any) -> bool:
    return isinstance(data, str | PathLike) and Path(data).suffix.lower() == ".txt"


def _is_lines(data: Any, column: str | None) -> bool:
    """Tell whether a .txt file lacks a header that names a model's one column of text."""
    if column is None or not _is_txt(data):
        return False
    first_lines = as_text(read_bytes(Path(data)), Path(data).name).lstrip().split("\n", 3)[:3]
    cells = (cell for line in first_lines for cell in re.split("[,;|\t]", line))
    return fold(column) not in (fold(cell).strip('"') for cell in cells)


def _as_listing(table: Table, target: str, sources: list[Source]) -> Table:
    own = folders.FILE if table.holds == "images" else folders.TEXT
    kinds = IMAGE_KINDS if table.holds == "images" else _WRITTEN
    if any(source.kind not in kinds or source.column != sources[0].column for source in sources):
        raise InputError(f"{table.name} holds {table.holds}, but the model needs other features.")
    frame = table.frame.with_columns(
        table.cells(own).alias(sources[0].column), table.cells(folders.LABEL).alias(target)
    )
    return replace(table, frame=frame)
