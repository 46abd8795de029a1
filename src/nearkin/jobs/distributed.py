"""Predictions and neighbours on a Dask cluster, from folders of Parquet to folders of Parquet.

A file is a task. Workers read and write the files themselves, under the same paths as here.
"""

import logging
import warnings
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from nearkin.features.column_types import CONSTANT, EMPTY, ROW_NUMBER, ColumnUse
from nearkin.features.identifiers import is_row_number
from nearkin.features.options import FeatureOptions
from nearkin.features.roles import assign_roles, named_columns
from nearkin.jobs.neighbors import neighbor_lines
from nearkin.jobs.options import PredictOptions
from nearkin.jobs.predict import predict
from nearkin.readers.formats import parquet
from nearkin.readers.formats.frames import from_frame
from nearkin.readers.formats.parquet import Part
from nearkin.readers.options import ReadOptions
from nearkin.report.tables import check_not_an_input, file_content
from nearkin.search.distributed.blocks import Blocks, dask, distributed, lazy_like, shared, task
from nearkin.search.distributed.metric_params import ranges_over
from nearkin.search.execution.results import check_k_found
from nearkin.search.index import Index
from nearkin.studies.model import StudyModel
from nearkin.utils.atomic import staging_folder, swap
from nearkin.utils.errors import InputError, listed, quoted
from nearkin.utils.progress import no_progress

_PATIENCE = 10  # seconds, for the scheduler and then for a first worker
_ROWS_FOR_ROLES = 5000
_ROWS_FOR_COUNTERS = 10_000_000  # One worker holds so many of a column that may number the rows.
_PART = "nearkin-{:06}.parquet"


@contextmanager
def connected(address: str, out: Path | None, inputs: list[Path | None]) -> Iterator[Path]:
    """Give a folder to write into, which takes the place of `out` once all has gone well."""
    if out is None:
        raise InputError("With --scheduler, give a folder for the Parquet files with --out.")
    check_not_an_input(out := out.resolve(), inputs)
    if any(each and out.is_relative_to(each.resolve()) for each in inputs):
        raise InputError(f"{out} is inside an input, where it would be read as data. Change --out.")
    is_ours = out.is_dir() and all(path.match("nearkin-*.parquet") for path in out.iterdir())
    if out.exists() and not is_ours:
        raise InputError(f"--out must be a new or empty folder or an earlier result, not {out}.")
    with _client(address), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")  # The model is meant to travel.
        out.parent.mkdir(parents=True, exist_ok=True)
        try:
            with staging_folder(out.parent) as staging:
                (new := staging / "new").mkdir()
                yield new
                swap([(new, out)])
        except distributed.KilledWorker as error:
            raise InputError(f"Workers kept dying, perhaps for lack of memory: {error}") from error
        except CancelledError as error:
            raise InputError(f"The scheduler at {address} dropped the work: {error}") from error
        except KeyboardInterrupt:
            logging.disable()  # or Dask reports each task that it abandons
            raise


def _client(address: str) -> Any:
    try:
        client = distributed.Client(address, timeout=_PATIENCE)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {quoted(address)}: {error}") from error
    try:
        client.wait_for_workers(1, _PATIENCE)
    except TimeoutError as error:
        client.close()
        raise InputError(
            f"The scheduler at {address} has no workers. Start `dask worker`."
        ) from error
    return client


def _parts(source: Path) -> tuple[list[Part], list[int]]:
    """Return the files that have rows, and their lengths."""
    source = source.resolve(strict=True)
    parts = parquet.parts_of(source) if source.is_dir() else [Part(source, {})]
    lengths = dask.compute(*(task(Part.length, shared(part)) for part in parts))
    if not any(lengths):
        raise InputError(f"--scheduler reads .parquet files, and {source} has none with any rows.")
    return [part for part, n in zip(parts, lengths, strict=True) if n], [*filter(None, lengths)]


def _columns(part: Part) -> list[str]:
    return part.frame(most=0).columns


def _predict_part(
    model: StudyModel, part: Part, rows_before: int, options: tuple[Any, ...], out: Path
) -> None:
    columns, read_options, asked = options
    table = from_frame(part.frame(columns), part.path.name)
    marks = {"decimal": read_options and read_options.decimal, "usual_decimal": model.decimal}
    table = replace(table, rows=table.rows + rows_before, folder=part.path.parent, **marks)
    output = predict(model, model.read(table), asked, no_progress)
    out.write_bytes(file_content(output.frame, out.suffix))


def predict_parts(
    model: StudyModel,
    data: Path,
    read_options: ReadOptions | None,
    asked: PredictOptions,
    out: Path,
) -> None:
    (parts, lengths), model.estimator.n_jobs = _parts(data), 1
    columns = task(_columns, shared(parts[0])).compute()
    known, options = (
        shared(model),
        shared(
            (columns, read_options, replace(asked, images=asked.images and asked.images.resolve()))
        ),
    )
    each = enumerate(zip(map(shared, parts), np.cumsum([0, *lengths]).tolist(), strict=False))
    dask.compute(
        *(task(_predict_part, known, *part, options, out / _PART.format(i)) for i, part in each)
    )


def _first_uses(parts: list[Part], feature_options: FeatureOptions) -> dict[str, str]:
    """Return each column's role by the first rows, or else the doubt that they leave."""
    table = from_frame(parquet.concatenated(parts, _ROWS_FOR_ROLES), parts[0].path.name)
    named = named_columns(table, feature_options)

    def role(use: ColumnUse) -> str:
        values, is_number = table.numbers(use.name)[0], use.role == "number"
        if use.reason in (CONSTANT, EMPTY):  # Such text may be a category later on.
            return "text" if use.reason == CONSTANT and np.isnan(values).all() else CONSTANT
        is_named = use.name in named
        may_count = is_number and not is_named and len(np.unique(values // 1)) == len(values)
        return ROW_NUMBER if may_count or use.reason == ROW_NUMBER else use.role

    return {use.name: role(use) for use in assign_roles(table, feature_options, [], False).uses}


def _counts_rows(name: str, blocks: list[np.ndarray]) -> bool:
    return is_row_number(name, np.concatenate(blocks).ravel().astype(np.float64))


def _roles(
    parts: list[Part], lengths: list[int], feature_options: FeatureOptions
) -> dict[str, str]:
    """Settle each column's role as one machine would."""

    def first(rows: int) -> list[Part]:
        return parts[: np.searchsorted(np.cumsum(lengths), rows) + 1]

    roles = task(_first_uses, shared(first(_ROWS_FOR_ROLES)), shared(feature_options)).compute()
    if flat := [name for name, role in roles.items() if role == CONSTANT]:
        spans = ranges_over(_blocks(parts, flat))
        roles |= {name: "number" if n else "left out" for name, n in zip(flat, spans, strict=True)}
    for name in [name for name, role in roles.items() if role == ROW_NUMBER]:
        counts_rows = task(_counts_rows, name, _blocks(first(_ROWS_FOR_COUNTERS), [name]))
        roles[name] = "left out" if counts_rows.compute() else "number"
    return roles


def _numbers(part: Part, columns: list[str]) -> np.ndarray:
    frame = from_frame(part.frame(), name := part.path.name).frame
    if missing := [column for column in columns if column not in frame.columns]:
        raise InputError(f"{name} lacks the columns {listed(missing)}.")
    is_narrow = all(frame.schema[column] == pl.Float32 for column in columns)
    with parquet.parquet_errors(name):
        seconds = pl.col(pl.Duration).dt.total_microseconds() / 1e6
        frame = frame.with_columns(pl.col(pl.String).replace("", None), seconds)
        return frame[columns].cast(pl.Float32 if is_narrow else pl.Float64).to_numpy(order="c")


def _blocks(parts: list[Part], columns: list[str]) -> list[Any]:
    return [task(_numbers, shared(part), columns) for part in parts]


def _matrix(parts: list[Part], lengths: list[int], columns: list[str]) -> Any:
    return lazy_like(np.empty((0, len(columns))), Blocks(_blocks(parts, columns), list(lengths)))


def _write_neighbors(distances: np.ndarray, ids: np.ndarray, rows_before: int, out: Path) -> None:
    rows = rows_before + np.arange(1, len(ids) + 1)
    sides = {"row": pl.Series(rows)}, {"neighbor": pl.Series(ids.ravel() + 1)}
    out.write_bytes(file_content(neighbor_lines(*sides, distances), out.suffix))


def neighbor_parts(
    data: Path,
    queries: Path | None,
    k: int,
    metric: str | None,
    feature_options: FeatureOptions,
    device: str,
    out: Path,
) -> list[str]:
    """Return notes."""
    uses = _roles(*(parts := _parts(data)), feature_options)
    if others := [name for name, role in uses.items() if role not in ("number", "left out")]:
        raise InputError(
            f"With --scheduler, features must be numbers. Use --ignore on {listed(others)}."
        )
    columns = [name for name, role in uses.items() if role == "number"]
    index = Index(_matrix(*parts, columns), metric or "euclidean", device=device)
    found: Any = index.search(queries and _matrix(*_parts(queries), columns), k)
    check_k_found(k, found[0].shape[1])
    starts = np.cumsum([0, *found[0].chunks[0]]).tolist()
    each = zip(
        *(side.to_delayed(optimize_graph=False).ravel() for side in found), starts, strict=False
    )
    dask.compute(
        *(task(_write_neighbors, *part, out / _PART.format(i)) for i, part in enumerate(each))
    )
    unused = [name for name in uses if name not in columns]
    return [f"Not used as features: {listed(unused)}."] if unused else []
