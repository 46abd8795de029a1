"""Read a file that may be larger than memory, as one table after another."""

import bz2
import gzip
import lzma
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from nearkin.readers.formats import parquet
from nearkin.readers.formats.decoding import check_size
from nearkin.readers.options import ReadOptions
from nearkin.readers.table import Table, new_table
from nearkin.utils.errors import InputError

PART_BYTES = 1 << 24
_PART_CELLS = 2_000_000
_UNPACKERS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZ": bz2.open, b"\xfd7": lzma.open}
# Delimited text or JSON lines, in an encoding whose line ends are single bytes.
_HAS_LINES = re.compile(rb"(?s)(?!\s*[\[%@]|\s*\{\s*\n|PK|\xff\xfe|\xfe\xff)[^\0]*")

Read = Callable[[Any, ReadOptions], Table]


@contextmanager
def as_file(path: Path) -> Iterator[Path]:
    """Give a file for "-", which is standard input."""
    if str(path) != "-":
        yield path
        return
    with tempfile.TemporaryDirectory() as folder:
        with (copy := Path(folder, "standard input")).open("wb") as file:
            shutil.copyfileobj(sys.stdin.buffer, file)
        yield copy


def tables_in(path: Path, options: ReadOptions, read: Read) -> Iterator[Table]:
    """Yield the parts in order, with their rows numbered as in the whole."""
    done = 0
    for table in _parts(path, options, read):
        yield replace(table, rows=table.rows + done)
        done += len(table)


def _parts(path: Path, options: ReadOptions, read: Read) -> Iterator[Table]:
    if not path.is_file() or path.stat().st_size < PART_BYTES // 8:
        yield read(path, options)
        return
    with path.open("rb") as file:
        start = file.read(4)
    if start == b"PAR1":
        yield from (read(replace(t, folder=path.parent), options) for t in _parquet_parts(path))
        return
    with _UNPACKERS.get(start[:2], open)(path, "rb") as file:
        first = _whole_rows(file, path.name)
        if not (file.peek(1) and _HAS_LINES.fullmatch(first[:10_000]) and b"\n" in first):
            yield read(path, options)
        else:
            yield from _text_parts(path, file, first, options, read)


def _parquet_parts(path: Path) -> Iterator[Table]:
    with parquet.parquet_errors(path.name):
        lazy = pl.scan_parquet(path, glob=False)
        size = max(1, _PART_CELLS // len(lazy.collect_schema()) // 8)
        for start in range(0, lazy.select(pl.len()).collect().item(), size):
            frame = lazy.slice(start, size).collect()
            yield new_table(path.name, frame, range(start + 1, start + 1 + len(frame)))


def _whole_rows(file: Any, name: str) -> bytes:
    """Read a part that ends at the end of a line, and outside quotes if they close soon."""
    pieces = [file.read(PART_BYTES), file.readline()]
    is_open = sum(piece.count(b'"') - piece.count(b'\\"') for piece in pieces) % 2
    while is_open and len(pieces) < 10_000 and (line := file.readline()):
        pieces.append(line)
        is_open ^= line.count(b'"') % 2
    check_size(name, sum(map(len, pieces)))
    return b"".join(pieces)


def _text_parts(
    path: Path, file: Any, part: bytes, options: ReadOptions, read: Read
) -> Iterator[Table]:
    """Each later part gets the first one's header and decimal mark."""
    header, lines_before = b"", 0
    with tempfile.TemporaryDirectory() as folder:
        while part.strip(b" \r\n,;\t"):
            (copy := Path(folder, path.name)).write_bytes(header + part)
            try:
                table = read(copy, options)
            except InputError as error:
                where = f" (Add {lines_before:,} to the line's number.)" * bool(lines_before)
                raise InputError(f"{error}{where}") from error
            yield replace(
                table,
                lines=table.lines + lines_before,
                folder=path.parent,
                notes=() if header else table.notes,
            )
            if not lines_before:
                header = b"".join(part.splitlines(True)[: table.lines[0] - 1])
                options = replace(options, header=table.has_names, decimal=table.decimal_mark)
                lines_before -= header.count(b"\n")
            lines_before += part.count(b"\n")
            part = _whole_rows(file, path.name)
