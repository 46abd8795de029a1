"""Predictions and neighbours on a Dask cluster, from folders of Parquet to folders of Parquet.

A file is a task. Workers read and write the files themselves, under the same paths as here.
"""

import shutil
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import numpy as np
import polars as pl

from nearkin.jobs.comparing import neighbour_lines
from nearkin.jobs.predicting import predict
from nearkin.readers.errors import InputError, listed, quoted
from nearkin.readers.options import Reading
from nearkin.readers.sources import parquet_files
from nearkin.readers.typed import flattened, from_frame, parquet_errors
from nearkin.report.tables import check_not_an_input
from nearkin.search.cluster.blocks import (
    Blocks,
    blocks_of,
    dask,
    distributed,
    lazy_like,
    shared,
    task,
)
from nearkin.search.cluster.estimates import ranges_over
from nearkin.search.index import Index
from nearkin.studies.columns import CONSTANT, EMPTY, ROW_NUMBER
from nearkin.studies.model import StudyModel
from nearkin.studies.progress import no_progress
from nearkin.studies.roles import assign_roles
from nearkin.studies.settings import Featuring, Settings

_PATIENCE = 10  # seconds, for the scheduler and then for a first worker
_ROWS_FOR_ROLES = 5000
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
        staging = Path(mkdtemp(prefix=".nearkin-", dir=out.parent))
        try:
            (new := staging / "new").mkdir()
            yield new
            if out.exists():
                out.rename(staging / "old")
            new.rename(out)
        except distributed.KilledWorker as error:
            raise InputError(f"Workers kept dying, perhaps for lack of memory: {error}") from error
        finally:
            shutil.rmtree(staging, ignore_errors=True)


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


def _length(path: Path) -> int:
    with parquet_errors(path.name):
        return pl.scan_parquet(path, glob=False).select(pl.len()).collect().item()


def _parts(source: Path) -> tuple[list[Path], list[int]]:
    """Return the files that have rows, and their lengths."""
    paths = parquet_files(source.resolve()) if source.is_dir() else [source.resolve(strict=True)]
    lengths = dask.compute(*(task(_length, path) for path in paths))
    if not any(lengths):
        raise InputError(f"--scheduler reads Parquet files, and {source} has none with any rows.")
    return [path for path, n in zip(paths, lengths, strict=True) if n], [*filter(None, lengths)]


def _predict_part(
    model: StudyModel, path: Path, rows_before: int, options: tuple[Any, ...], out: Path
) -> None:
    reading, images, neighbours = options
    table = model.read(path, reading)
    table = replace(table, rows=table.rows + rows_before)
    predict(model, table, images, neighbours, no_progress).frame.write_parquet(out)


def predict_parts(
    model: StudyModel,
    data: Path,
    reading: Reading | None,
    images: Path | None,
    neighbours: int,
    out: Path,
) -> None:
    (paths, lengths), model.estimator.n_jobs = _parts(data), 1
    known, options = shared(model), shared((reading, images and images.resolve(), neighbours))
    each = enumerate(zip(paths, np.cumsum([0, *lengths]).tolist(), strict=False))
    dask.compute(
        *(task(_predict_part, known, *part, options, out / _PART.format(i)) for i, part in each)
    )


def _uses(path: Path, featuring: Featuring) -> dict[str, tuple[str, str]]:
    with parquet_errors(path.name):
        head = pl.read_parquet(path, n_rows=_ROWS_FOR_ROLES, glob=False)
    uses = assign_roles(
        table := from_frame(head, path.name), Settings(**vars(featuring)), [], False
    ).uses
    # Text that is constant so far may be a category later on.
    return {
        u.name: ("text" if u.reason == CONSTANT and u.name not in table.typed else u.role, u.reason)
        for u in uses
    }


def _numbers(path: Path, columns: list[str]) -> np.ndarray:
    with parquet_errors(path.name):
        frame = flattened(pl.read_parquet(path, glob=False), path.name)
        if missing := [name for name in columns if name not in frame.columns]:
            raise InputError(f"{path.name} lacks the columns {listed(missing)}.")
        is_narrow = all(frame.schema[name] == pl.Float32 for name in columns)
        frame = frame.with_columns(pl.col(pl.String).replace("", None))
        return frame[columns].cast(pl.Float32 if is_narrow else pl.Float64).to_numpy(order="c")


def _matrix(paths: list[Path], lengths: list[int], columns: list[str]) -> Any:
    tasks = [task(_numbers, path, columns) for path in paths]
    return lazy_like(np.empty((0, len(columns))), Blocks(tasks, list(lengths)))


def _write_neighbours(distances: np.ndarray, ids: np.ndarray, rows_before: int, out: Path) -> None:
    rows = rows_before + np.arange(1, len(ids) + 1)
    neighbour_lines(
        {"row": pl.Series(rows)}, {"neighbor": pl.Series(ids.ravel() + 1)}, distances
    ).write_parquet(out)


def neighbour_parts(
    data: Path,
    queries: Path | None,
    k: int,
    metric: str | None,
    featuring: Featuring,
    device: str,
    out: Path,
) -> list[str]:
    """Return notes. The first rows show the ids, and all the constants and row numbers."""
    paths, lengths = _parts(data)
    uses = task(_uses, paths[0], shared(featuring)).compute()
    if others := [name for name, (role, _) in uses.items() if role not in ("number", "left out")]:
        raise InputError(
            f"With --scheduler, features must be numbers. Use --ignore on {listed(others)}."
        )
    reasons = {name: why for name, (_, why) in uses.items() if why in (CONSTANT, EMPTY, ROW_NUMBER)}
    if reasons:
        cells = _matrix(paths, lengths, [*reasons])
        spans = ranges_over(blocks_of(cells).tasks)
        for (name, why), span in zip(reasons.items(), spans, strict=True):
            if 0 < span < (sum(lengths) - 1 if why == ROW_NUMBER else np.inf):
                uses[name] = "number", ""
    columns = [name for name, (role, _) in uses.items() if role == "number"]
    index = Index(_matrix(paths, lengths, columns), metric or "euclidean", device=device)
    found: Any = index.search(queries and _matrix(*_parts(queries), columns), k)
    starts = np.cumsum([0, *found[0].chunks[0]]).tolist()
    each = zip(
        *(side.to_delayed(optimize_graph=False).ravel() for side in found), starts, strict=False
    )
    dask.compute(
        *(task(_write_neighbours, *part, out / _PART.format(i)) for i, part in enumerate(each))
    )
    unused = [name for name in uses if name not in columns]
    return [f"Not used as features: {listed(unused)}."] if unused else []
