"""Read new rows so that their columns have the names that a study's data had."""

import re
from dataclasses import replace
from os import PathLike
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from nearkin.features.extract import IMAGE_KINDS, TEXT_KINDS, Source
from nearkin.features.series import (
    FORMS,
    has_label_first,
    held_series,
    is_list_of_numbers,
    with_series_held,
)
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
    if (series := next((s for s in sources if s.kind in FORMS), None)) is not None:
        table = _with_series(table, columns, target, series, all(s.kind in FORMS for s in sources))
        if held_series(table):
            return table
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
        + " For series of other lengths, study with --metric dtw."
        * (series is not None)
    )


def _with_series(
    table: Table, columns: list[str], target: str, source: Source, is_alone: bool
) -> Table:
    """Series may have other lengths than in training, unless their steps go by name."""
    is_archive = not table.has_names and (columns[0] == target or target not in columns)
    has_lists = source.column in table.given.columns and is_list_of_numbers(table, source.column)
    if is_alone and not (held_series(table) or has_lists) and (is_archive or not source.detail):
        is_as_wide = len(table.columns) == len(columns) > len(source.columns) and is_archive
        is_whole = is_as_wide and not np.any(table.numbers(table.columns[0])[0] % 1)
        table = with_series_held(table, source.column, is_whole or has_label_first(table))
    # An archive's file has no name for its labels.
    is_unnamed = held_series(table) and target not in ("", *table.columns)
    return (
        table.renamed({folders.LABEL: target})
        if is_unnamed and folders.LABEL in table.columns
        else table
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
