"""Results as a table in a file, where the user's text stays text."""

import io
import json
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any

import narwhals.stable.v2 as nw
import polars as pl

from nearkin.readers.cells import would_run
from nearkin.readers.formats.sheets import set_cell
from nearkin.utils.atomic import replacing
from nearkin.utils.errors import InputError

_WRITERS = {
    **dict.fromkeys((".parquet", ".pq"), pl.DataFrame.write_parquet),
    **dict.fromkeys((".feather", ".arrow"), pl.DataFrame.write_ipc),
    **dict.fromkeys((".jsonl", ".ndjson"), pl.DataFrame.write_ndjson),
    ".json": pl.DataFrame.write_json,
}
TYPED_FORMATS = (*_WRITERS, ".xlsx")
_ONLY_AS_INPUT = (".npy", ".arff")
_UNWRITTEN = (".xls", ".ods", ".gz", ".bz2", ".xz", ".zip", ".npz", ".mat", ".libsvm")
_MOST_SHEET_ROWS = 1_048_575


def _as_text(cells: pl.Expr) -> pl.Expr:
    """An apostrophe stops a spreadsheet from running a cell as a formula."""
    return pl.when(would_run(cells)).then("'" + cells).otherwise(cells).name.keep()


def _flat(column: pl.Series) -> pl.Series:
    """Text files have no place for lists, records or bytes, so those are spelt out."""
    if column.dtype == pl.Binary:
        return column.bin.encode("hex")
    if column.dtype == pl.Duration:
        return column.dt.total_microseconds() / 1e6
    if column.dtype.is_numeric() or column.dtype.is_temporal() or column.dtype == pl.Boolean:
        return column
    if column.dtype in (pl.String, pl.Categorical, pl.Enum, pl.Null):
        return column.cast(pl.String)
    cells = (None if c is None else json.dumps(c, default=str) for c in column.to_list())
    return pl.Series(column.name, cells, pl.String)


def as_csv(frame: pl.DataFrame, separator: str = ",", header: Sequence[str] | None = None) -> bytes:
    """The header is written as a row, since it may repeat a name. An empty one is left out."""
    names = frame.columns if header is None else header
    frame = pl.DataFrame([*map(_flat, frame)])
    parts = [pl.DataFrame([names], orient="row"), frame] if names else [frame]
    safe = (part.with_columns(_as_text(pl.col(pl.String).replace("", None))) for part in parts)
    return b"".join(p.write_csv(separator=separator, include_header=False).encode() for p in safe)


def check_not_an_input(path: Path, inputs: Iterable[Any], option: str = "--out") -> None:
    """An input may also be a folder, whose files are all safe."""
    for source in (Path(each) for each in inputs if isinstance(each, str | PathLike)):
        if path.exists() and source.exists():
            is_inside = source.is_dir() and path.resolve().is_relative_to(source.resolve())
            if is_inside or path.samefile(source):
                raise InputError(f"Writing {path} would overwrite an input. Change {option}.")


def check_table_destination(out: str | PathLike[str] | None, inputs: Sequence[Any]) -> None:
    """Refuse a bad place before any time is spent."""
    if out is None:
        return
    check_not_an_input(path := Path(out), inputs)
    paths = [Path(each) for each in inputs if isinstance(each, str | PathLike)]
    folders = [each.resolve() for each in paths if each.is_dir()]
    if path.suffix == ".parquet" and any(map(path.resolve().is_relative_to, folders)):
        raise InputError(
            f"{path} is inside an input, where it would be read as data. Change --out."
        )
    if path.is_dir() or not path.absolute().parent.is_dir():
        raise InputError(f"--out must be a file in a folder that exists, and {path} is not.")
    if path.suffix.lower() in _UNWRITTEN:
        raise _cannot_write(path.suffix)


def _cannot_write(suffix: str) -> InputError:
    return InputError(f"--out cannot write {suffix}. Use .csv, .tsv, .xlsx, .jsonl or .parquet.")


def file_content(frame: pl.DataFrame, suffix: str, header: Sequence[str] | None = None) -> bytes:
    """Python is to write these bytes, since polars reports a full disk as one of its own errors."""
    if suffix in _ONLY_AS_INPUT:
        raise _cannot_write(suffix)
    if suffix not in TYPED_FORMATS:
        return as_csv(frame, "\t" if suffix == ".tsv" else ",", header)
    if "json" in suffix:
        frame = frame.with_columns(pl.col(pl.Binary).bin.encode("hex"))
    _WRITERS.get(suffix, _write_workbook)(frame, content := io.BytesIO())  # type: ignore[operator]
    return content.getvalue()


def write_table(frame: pl.DataFrame, out: str | PathLike[str]) -> None:
    content = file_content(frame, Path(out).suffix.lower())
    with replacing(Path(out)) as (staged,):
        staged.write_bytes(content)


def as_given_like(frame: pl.DataFrame, data: Any) -> Any:
    """Give pandas' users a frame with their index, and whole numbers that stay so beside a gap."""
    if not nw.dependencies.is_pandas_dataframe(data):
        return frame
    has_gaps = {c.name: "Int64" for c in frame if c.dtype.is_integer() and c.null_count()}
    exact = {name: frame[name].to_pandas(use_pyarrow_extension_array=True) for name in has_gaps}
    result = frame.to_pandas().assign(**exact).astype(has_gaps)
    return result.set_axis(data.index) if len(result) == len(data) else result


def write_parts(
    frames: Iterator[pl.DataFrame], suffix: str, write: Callable[[bytes], object]
) -> None:
    """Write frames of the same columns as one table. Text and Parquet hold only one at a time."""
    if suffix in (".jsonl", ".ndjson") or suffix not in TYPED_FORMATS:
        for place, frame in enumerate(frames):
            write(file_content(frame, suffix, () if place else None))
    elif suffix == ".parquet":
        from pyarrow import parquet

        first = next(frames).to_arrow()
        with tempfile.TemporaryFile() as file:
            with parquet.ParquetWriter(file, first.schema) as writer:
                for table in chain([first], (frame.to_arrow() for frame in frames)):
                    writer.write_table(table.cast(first.schema))
            file.seek(0)
            while block := file.read(1 << 24):
                write(block)
    else:
        write(file_content(pl.concat(frames), suffix))


def _write_workbook(frame: pl.DataFrame, file: io.BytesIO) -> None:
    import openpyxl

    if len(frame) > _MOST_SHEET_ROWS:
        raise InputError(f"A sheet holds {_MOST_SHEET_ROWS:,} rows, not {len(frame):,}.")
    frame = pl.DataFrame([*map(_flat, frame)]).with_columns(
        pl.col(pl.String).str.replace_all(r"[\x00-\x08\x0b\x0c\x0e-\x1f]", " "),
        pl.col(pl.Datetime(time_zone="*")).cast(pl.String),
    )
    book = openpyxl.Workbook()
    for i, row in enumerate([frame.columns, *frame.rows()], 1):
        for j, value in enumerate(row, 1):
            is_long = isinstance(value, int) and abs(value) > 10**15  # Excel would round it.
            set_cell(book.active.cell(i, j), str(value) if is_long else value)
    book.save(file)
