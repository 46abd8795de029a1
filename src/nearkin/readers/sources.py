"""Read whatever holds rows. A file is known by its content, and not by its name."""

from dataclasses import replace
from os import PathLike
from pathlib import Path, PurePosixPath
from typing import Any

import polars as pl

from nearkin.readers import folders, parquet, typed
from nearkin.readers.contents import as_text, read_bytes
from nearkin.readers.delimited import read_delimited
from nearkin.readers.images import EXTENSIONS
from nearkin.readers.options import Reading
from nearkin.readers.sheets import read_sheet
from nearkin.readers.table import Table
from nearkin.search.encoding import as_frame
from nearkin.utils.errors import InputError

_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_table(source: Any, reading: Reading | None = None, only: str | None = None) -> Table:
    """Read a file, a folder or a data frame. `only` names a column that may be all there is."""
    reading = reading or Reading()
    if isinstance(source, Table):
        return source
    if isinstance(source, str | PathLike):
        table = _read_path(Path(source), reading, only)
    elif as_frame(source) is not None:
        table = typed.from_frame(source, "the frame")
    else:
        raise InputError(f"The data must be a path or a data frame, not a {type(source).__name__}.")
    return replace(table, decimal=reading.decimal, dates=reading.dates)


def _read_path(path: Path, reading: Reading, only: str | None) -> Table:
    if path.is_dir():
        if parts := parquet.parts_of(path):
            return typed.from_frame(parquet.joined(parts), path.resolve().name)
        return folders.read_folder(path)
    if path.suffix[1:].lower() in EXTENSIONS and path.is_file():
        return folders.read_files(path.parent, [PurePosixPath(path.name)], "images", path.name)
    raw, name = read_bytes(path), path.name
    if raw.startswith(b"PAR1") and b"\0" in raw:
        with parquet.parquet_errors(name):
            frame = pl.read_parquet(raw)
        table = typed.from_frame(frame, name)
    elif raw.startswith(_WORKBOOKS):
        table = read_sheet(raw, name, reading.header, reading.sheet)
    else:
        text, raw = as_text(raw, name), b""
        is_json = typed.is_json(text)
        table = (
            typed.read_json(text, name)
            if is_json
            else read_delimited(text, name, reading.header, only)
        )
    return replace(table, folder=path.parent)
