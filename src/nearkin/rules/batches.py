"""Take queries through an index a batch at a time, so that memory does not follow their number."""

from collections.abc import Iterator
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from nearkin.kernels.rules.votes import Neighborhoods
from nearkin.rules import neighbor_lists
from nearkin.search.engines.collector import QuerySpec
from nearkin.search.execution.queries import Stored
from nearkin.search.index import Index
from nearkin.utils.containers.devices import GpuMatrix

BATCH_NEIGHBORS = 1 << 21  # held at once while they are turned into answers


def count_rows(rows: Any) -> int:
    if isinstance(rows, Stored):
        return len(rows.ids)
    return rows.shape[0] if hasattr(rows, "shape") else len(rows)


def some_rows(rows: Any, picks: slice | np.ndarray, axis: int = 0) -> Any:
    if isinstance(rows, Stored):
        return rows._replace(ids=rows.ids[picks])
    if isinstance(rows, GpuMatrix):
        return GpuMatrix(rows.tensor[picks])
    if type(rows) is np.ndarray and not axis:
        return rows[picks]
    if hasattr(rows, "iloc"):
        return rows.iloc[:, picks] if axis else rows.iloc[picks]
    if isinstance(
        wrapped := nw.from_native(rows, pass_through=True, allow_series=True),
        nw.DataFrame | nw.Series,
    ):
        return (wrapped[:, picks] if axis else wrapped[picks]).to_native()  # type: ignore[index]
    if hasattr(rows, "shape") or axis:
        rows = (
            rows.tocsr()
            if hasattr(rows, "tocsr")
            else rows
            if hasattr(rows, "shape")
            else np.asarray(rows)
        )
        return rows[:, picks] if axis else rows[picks]
    return (
        rows[picks] if isinstance(picks, slice) else [rows[i] for i in np.arange(len(rows))[picks]]
    )


def batches(
    index: Index, queries: Any, spec: QuerySpec, allowed: Any = None, per_query: int = 0
) -> Iterator[tuple[Any, Neighborhoods]]:
    """Yield some of the queries at a time, with their neighbours.

    `per_query` is the number of other values that the caller will hold for each.
    """
    count, start = count_rows(queries), 0
    # A radius or ties can take in every row, so such batches grow from a size that is safe.
    is_open = spec.k > len(index) or spec.keeps_ties
    size = max(1, BATCH_NEIGHBORS // (per_query + (len(index) + 1 if is_open else spec.k)))
    if not is_open and count == len(index) and count <= 3 * size:
        size = count  # These may be the rows themselves, which one self-join answers sooner.
    while start < count:
        is_all = start == 0 and size >= count
        some = queries if is_all else some_rows(queries, slice(start, start + size))
        own = spec.of(slice(start, start + size))
        answers = index.find(some, own, allowed, max(0, count - start - size))
        yield some, neighbor_lists.from_answers(answers, own.radius)
        start += size
        if is_open:
            usual = per_query + 1 + answers.starts[-1] // count_rows(some)
            size = max(1, min(16 * size, BATCH_NEIGHBORS // int(usual)))
