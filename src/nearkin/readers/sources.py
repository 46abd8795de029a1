"""Read whatever holds rows. A file is known by its content, and not by its name."""

import codecs
import re
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path, PurePosixPath
from typing import Any

from nearkin.readers.formats import archive, folders, frames, jsons, matrices, parquet, weka
from nearkin.readers.formats.decoding import as_text, encoding_of, is_npz, read_bytes
from nearkin.readers.formats.delimited import read_baskets, read_delimited
from nearkin.readers.formats.sheets import read_sheet
from nearkin.readers.media.images import EXTENSIONS
from nearkin.readers.options import ReadOptions
from nearkin.readers.table import Fills, Origin, Table
from nearkin.utils.containers.frames import as_frame
from nearkin.utils.errors import InputError

_BINARY = {
    rb"PAR1.*?\0": parquet.read_parquet,
    rb"ARROW1\0|\xff\xff\xff\xff": parquet.read_arrow,
    rb"\x93NUMPY": matrices.read_npy,
    rb"MATLAB 5": matrices.read_mat,
}
_UNREAD = {
    rb"MATLAB 7\.3": "a MATLAB 7.3 file",
    rb"\x89HDF": "an HDF5 file",
    rb"CDF[\x01\x02\x05]": "a NetCDF file",
    rb"SQLite format": "an SQLite database",
    rb"%PDF-": "a PDF document",
    rb"\x80[\x02-\x05]": "a pickle, and so a program",
    rb"RD[XA][23]\n|X\n\0\0": "an R data file",
    rb"\$FL[23]": "an SPSS file",
    rb"<stata_dta>|[\x71-\x73][\x01\x02]\x01\0": "a Stata file",
    rb"\0{12}\xc2\xea\x81\x60|HEADER RECORD\*": "a SAS file",
    rb"Obj\x01": "an Avro file",
    rb"ORC[\0-\x11]": "an ORC file",
    rb"FEA1": "a Feather file of version 1",
    rb"\x28\xb5\x2f\xfd": "a Zstandard archive",
    rb"7z\xbc\xaf|Rar!\x1a|.{257}ustar": "a 7z, RAR or tar archive",
    rb"(?i:\s*<\?xml|\s*<!doctype html|\s*<html)": "XML or HTML",
    rb'.{4}\0{4}\{"': "a saved model or other safetensors file",
    rb"%%MatrixMarket": "a Matrix Market file",
}


def read_table(
    source: Any,
    read_options: ReadOptions | None = None,
    only: str | None = None,
    for_rewriting: bool = False,
) -> Table:
    """Read a file, a folder or a data frame. `only` names a column that may be all there is."""
    read_options = read_options or ReadOptions()
    if isinstance(source, Table):
        return source
    if isinstance(source, str | PathLike):
        table = _read_path(Path(source), read_options, only)
    elif as_frame(source) is not None:
        table = frames.from_frame(source, "the frame")
    else:
        raise InputError(f"The data must be a path or a data frame, not a {type(source).__name__}.")
    origin = table.origin if for_rewriting else None  # It holds the whole file.
    return replace(table, decimal=read_options.decimal, dates=read_options.dates, origin=origin)


def read_list_or_table(source: Any, read_options: ReadOptions) -> Table:
    """In a .txt file with one column of words, the first line is one of them too."""
    table = read_table(source, read_options)
    is_txt = isinstance(source, str | PathLike) and Path(source).suffix.lower() == ".txt"
    if is_txt and read_options.header is None and len(table.columns) == 1:
        return read_table(source, replace(read_options, header=False))
    return table


def read_interactions(path: Path, read_options: ReadOptions) -> Table:
    """Read a table, or a file with a basket of items on each line."""
    table = _read_path(path, read_options, None, may_be_baskets=not read_options.header)
    return replace(table, decimal=read_options.decimal, origin=None)


def _read_path(
    path: Path, read_options: ReadOptions, only: str | None, may_be_baskets: bool = False
) -> Table:
    if path.is_dir():
        if parts := parquet.parts_of(path):
            return parquet.read_parts(parts, path.resolve().name)
        return folders.read_folder(path, read_options.encoding)
    if path.suffix[1:].lower() in EXTENSIONS and path.is_file():
        return folders.read_files(path.parent, [PurePosixPath(path.name)], "images", path.name)
    table = _read_content(read_bytes(path), path.name, read_options, only, may_be_baskets)
    return replace(table, folder=path.parent)


def _read_content(
    raw: bytes, name: str, read_options: ReadOptions, only: str | None, may_be_baskets: bool
) -> Table:
    for signature, read in _BINARY.items():
        if re.match(signature, raw[:1000], re.DOTALL):
            return read(raw, name)
    for signature, kind in _UNREAD.items():
        if re.match(signature, raw[:1000], re.DOTALL):
            raise InputError(
                f"{name} is {kind}, which nearkin does not read. Save it as CSV or Parquet."
            )
    if is_npz(raw):
        return matrices.read_npz(raw, name)
    if raw.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return read_sheet(raw, name, read_options.header, read_options.sheet)
    text = as_text(raw, name, encoding := read_options.encoding or encoding_of(raw, name))
    if jsons.is_json(text):
        return jsons.read_json(text, name)
    if weka.is_arff(text):
        return weka.read_arff(text, name)
    if archive.is_ts(text):
        return archive.read_ts(text, name)
    if matrices.is_libsvm(text):
        return matrices.read_libsvm(text, name)
    if may_be_baskets and (baskets := read_baskets(text, name)):
        return baskets
    table = read_delimited(text, name, read_options.header, only)
    assert table.origin
    start = codecs.getincrementaldecoder(encoding)().decode(raw[:1_000_000])
    newline = (re.findall("\r\n?|\n", start) or ["\n"])[0]
    rewrite = partial(_encoded, table.origin, encoding, newline)
    return replace(table, origin=table.origin._replace(rewrite=rewrite))


def _encoded(origin: Origin, encoding: str, newline: str, table: Table, fills: Fills) -> bytes:
    return origin.rewrite(table, fills).decode().replace("\n", newline).encode(encoding)
