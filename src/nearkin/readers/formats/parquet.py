"""Parquet and Arrow files, alone or as the parts of a folder."""

import io
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from urllib.parse import unquote

import numpy as np
import polars as pl

from nearkin.readers.formats.decoding import check_size
from nearkin.readers.formats.folders import files_below
from nearkin.readers.table import Fills, Origin, Table, check_shape, new_table
from nearkin.utils.errors import InputError, listed
from nearkin.utils.memory import check_fits

_EXTENSIONS = (".parquet", ".parq", ".pq")
_NO_KEY = "__HIVE_DEFAULT_PARTITION__"


@contextmanager
def parquet_errors(name: str, kind: str = "Parquet") -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise InputError(f"{name} cannot be read as {kind}: {error}") from error


class Part(NamedTuple):
    path: Path
    keys: dict[str, str | None]  # A subfolder called key=value gives its files a column.

    def scan(self) -> pl.LazyFrame:
        lazy = pl.scan_parquet(self.path, glob=False, hive_partitioning=False)
        own = lazy.collect_schema()
        return lazy.with_columns(
            pl.lit(v, pl.String).alias(k) for k, v in self.keys.items() if k not in own
        )

    def length(self) -> int:
        with parquet_errors(self.path.name):
            return self.scan().select(pl.len()).collect().item()

    def frame(self, columns: Sequence[str] | None = None, most: int | None = None) -> pl.DataFrame:
        """Parts may hold the same `columns` in another order."""
        with parquet_errors(self.path.name):
            frame = self.scan().slice(0, most).collect()
        if columns is not None and (odd := set(columns) ^ set(frame.columns)):
            raise InputError(
                f"{self.path.name} has different columns from the rest: {listed(sorted(odd))}."
            )
        return frame if columns is None else pl.DataFrame([frame[name] for name in columns])


def parts_of(folder: Path) -> list[Part]:
    """Return a folder's parts in the order of their numbers, so that part 2 comes before 10."""

    def part(file: PurePosixPath) -> Part:
        keys = (name.split("=", 1) for name in file.parts[:-1] if "=" in name)
        return Part(folder / file, {k: None if v == _NO_KEY else unquote(v) for k, v in keys})

    files = [file for file in files_below(folder) if file.suffix.lower() in _EXTENSIONS]
    files.sort(key=lambda file: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(file)))
    return [*map(part, files)]


def concatenated(parts: Sequence[Part], most: int | None = None) -> pl.DataFrame:
    """Read some parts, or `most` rows of each, as one frame."""
    first = parts[0].frame(most=most)
    others = [part.frame(first.columns, most) for part in parts[1:]]
    with parquet_errors(parts[0].path.parent.name):
        return pl.concat([first, *others], how="vertical_relaxed")


def read_parts(parts: Sequence[Part], name: str) -> Table:
    with parquet_errors(name):
        _check_unpacked(name, sum(map(Part.length, parts)), parts[0].scan().collect_schema())
    return _checked_table(concatenated(parts), name, None)


def read_parquet(raw: bytes, name: str) -> Table:
    with parquet_errors(name):
        lazy = pl.scan_parquet(raw)
        _check_unpacked(name, lazy.select(pl.len()).collect().item(), lazy.collect_schema())
        frame = lazy.collect()
    return _checked_table(frame, name, Origin(_EXTENSIONS, partial(_rewritten, raw)))


def read_arrow(raw: bytes, name: str) -> Table:
    origin = Origin((".arrow", ".feather"), partial(_rewritten, raw))
    with parquet_errors(name, "Arrow"):
        if not raw.startswith(b"ARROW1"):
            return _checked_table(pl.read_ipc_stream(raw), name, origin)
        lazy = pl.scan_ipc(raw)
        _check_unpacked(name, lazy.select(pl.len()).collect().item(), lazy.collect_schema())
        return _checked_table(lazy.collect(), name, origin)


def _check_unpacked(name: str, rows: int, schema: pl.Schema) -> None:
    """A small file may stand for a huge table, which its footer tells before it is unpacked."""
    check_shape(name, rows, len(schema))
    widths = (4 * np.prod(getattr(dtype, "shape", 2)) for dtype in schema.dtypes())
    check_size(name, size := rows * int(sum(widths)))
    check_fits(2 * size, name, "Read a part of it.")


def _checked_table(frame: pl.DataFrame, name: str, origin: Origin | None) -> Table:
    """A text that repeats is held once, until it is used."""
    sizes = (
        column.str.len_bytes().cast(pl.Int64).sum() for column in frame.select(pl.col(pl.String))
    )
    check_size(name, int(sum(sizes)))
    return new_table(name, frame, origin=origin)


def _rewritten(raw: bytes, table: Table, fills: Fills) -> bytes:
    """PyArrow keeps the exact types, and pandas' index, where polars would not."""
    import pyarrow as pa
    from pyarrow import compute, ipc, parquet

    is_parquet, source = raw.startswith(b"PAR1"), pa.BufferReader(raw)
    opened = ipc.open_file if raw.startswith(b"ARROW1") else ipc.open_stream
    whole = parquet.read_table(source) if is_parquet else opened(source).read_all()
    for j, column in enumerate(table.filled(fills)):
        if column.name in fills:
            old = whole.column(j).combine_chunks()
            if pa.types.is_dictionary(old.type):
                values = column.cast(pl.String) if not column.dtype.is_numeric() else column
                plain = pa.array(values.to_list())
                codes = compute.index_in(plain, old.dictionary.cast(plain.type))
                new = pa.DictionaryArray.from_arrays(
                    codes.cast(old.type.index_type), old.dictionary, ordered=old.type.ordered
                )
            else:
                new = column.to_arrow().cast(old.type, safe=False)
            whole = whole.set_column(j, whole.field(j).with_nullable(True), new)
    content = io.BytesIO()
    if is_parquet:
        parquet.write_table(whole, content)
    else:
        with ipc.new_file(content, whole.schema) as writer:
            writer.write_table(whole)
    return content.getvalue()
