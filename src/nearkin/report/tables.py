"""Results as a table in a file, where the user's text stays text."""

import io
from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import polars as pl

from nearkin.storage.replacing import replacing
from nearkin.utils.errors import InputError

TYPED_FORMATS = (".parquet", ".jsonl", ".ndjson")
_FORMULA = r"(?s)^[=@+\-\t\r]."
# Signs and numbers such as '-1' and '++' are common labels, and a spreadsheet cannot run them.
_HARMLESS = r"^([+-]+|[+-]\p{Sc}?[\d.,]+([eE][+-]?\d+)? ?[%\p{Sc}]?)$"


def _as_text(cells: pl.Expr) -> pl.Expr:
    """An apostrophe stops a spreadsheet from running a cell as a formula."""
    would_run = cells.str.contains(_FORMULA) & ~cells.str.contains(_HARMLESS)
    return pl.when(would_run).then("'" + cells).otherwise(cells).name.keep()


def as_csv(frame: pl.DataFrame, separator: str = ",", header: Sequence[str] | None = None) -> bytes:
    """The header is written as a row, since it may repeat a name. An empty one is left out."""
    names = frame.columns if header is None else header
    parts = [pl.DataFrame([names], orient="row"), frame] if names else [frame]
    safe = (part.with_columns(_as_text(pl.col(pl.String).replace("", None))) for part in parts)
    return b"".join(p.write_csv(separator=separator, include_header=False).encode() for p in safe)


def check_not_an_input(path: Path, inputs: Iterable[Any]) -> None:
    """An input may also be a folder, whose files are all safe."""
    for source in (Path(each) for each in inputs if isinstance(each, str | PathLike)):
        if path.exists() and source.exists():
            is_inside = source.is_dir() and path.resolve().is_relative_to(source.resolve())
            if is_inside or path.samefile(source):
                raise InputError(f"Writing {path} would overwrite an input. Change --out.")


def check_table_destination(path: Path | None, inputs: Sequence[Path | None]) -> None:
    """Refuse a bad place before any time is spent."""
    if path is None:
        return
    check_not_an_input(path, inputs)
    folders = [each.resolve() for each in inputs if each and each.is_dir()]
    if path.suffix == ".parquet" and any(map(path.resolve().is_relative_to, folders)):
        raise InputError(
            f"{path} is inside an input, where it would be read as data. Change --out."
        )
    if path.is_dir() or not path.absolute().parent.is_dir():
        raise InputError(f"--out must be a file in a folder that exists, and {path} is not.")
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".gz", ".zip", ".json"):
        raise InputError(f"--out cannot write {path.suffix}. Use .csv, .tsv, .jsonl or .parquet.")


def file_content(frame: pl.DataFrame, suffix: str, header: Sequence[str] | None = None) -> bytes:
    """Python is to write these bytes, since polars reports a full disk as one of its own errors."""
    if suffix not in TYPED_FORMATS:
        return as_csv(frame, "\t" if suffix == ".tsv" else ",", header)
    (frame.write_parquet if suffix == ".parquet" else frame.write_ndjson)(content := io.BytesIO())
    return content.getvalue()


def write_table(frame: pl.DataFrame, path: Path, header: Sequence[str] | None = None) -> None:
    """Write Parquet, JSON lines, TSV or CSV, by the extension."""
    with replacing(path) as (staged,):
        staged.write_bytes(file_content(frame, path.suffix.lower(), header))
