"""Parquet files, alone or as the parts of a folder."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from urllib.parse import unquote

import polars as pl

from nearkin.readers.folders import files_below
from nearkin.utils.errors import InputError, listed

_EXTENSIONS = (".parquet", ".parq", ".pq")


@contextmanager
def parquet_errors(name: str) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise InputError(f"{name} cannot be read as Parquet: {error}") from error


class Part(NamedTuple):
    path: Path
    keys: dict[str, str]  # A subfolder called key=value gives its files a column.

    def scan(self) -> pl.LazyFrame:
        lazy = pl.scan_parquet(self.path, glob=False, hive_partitioning=False)
        own = lazy.collect_schema()
        return lazy.with_columns(pl.lit(v).alias(k) for k, v in self.keys.items() if k not in own)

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
        return Part(folder / file, {key: unquote(value) for key, value in keys})

    files = [file for file in files_below(folder) if file.suffix.lower() in _EXTENSIONS]
    files.sort(key=lambda file: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(file)))
    return [*map(part, files)]


def joined(parts: Sequence[Part], most: int | None = None) -> pl.DataFrame:
    """Read some parts, or `most` rows of each, as one frame."""
    first = parts[0].frame(most=most)
    others = [part.frame(first.columns, most) for part in parts[1:]]
    with parquet_errors(parts[0].path.parent.name):
        return pl.concat([first, *others], how="vertical_relaxed")
