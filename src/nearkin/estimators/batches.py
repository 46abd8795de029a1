"""Take queries through an index a batch at a time, so that memory does not follow their number."""

from collections.abc import Iterator
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from nearkin.estimators import neighbourhoods
from nearkin.kernels.votes import Neighbourhoods
from nearkin.search.collector import Goal
from nearkin.search.devices import GpuMatrix
from nearkin.search.index import Index
from nearkin.search.queries import Stored

BATCH_NEIGHBOURS = 1 << 21  # held at once while they are turned into answers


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
    if nw.dependencies.is_pyarrow_table(rows) or nw.dependencies.is_pyarrow_chunked_array(rows):
        wrapped = nw.from_native(rows, allow_series=True)
        return (wrapped[:, picks] if axis else wrapped[picks]).to_native()
    from sklearn.utils import _safe_indexing  # It is public, despite its name.

    return _safe_indexing(rows, picks, axis=axis)


def batches(
    index: Index, queries: Any, goal: Goal, allowed: Any = None, per_query: int = 0
) -> Iterator[tuple[Any, Neighbourhoods]]:
    """Yield some of the queries at a time, with their neighbours.

    `per_query` is the number of other values that the caller will hold for each.
    """
    count, start = count_rows(queries), 0
    # A radius or ties can take in every row, so such batches grow from a size that is safe.
    is_open = goal.k > len(index) or goal.keeps_ties
    size = max(1, BATCH_NEIGHBOURS // (per_query + (len(index) + 1 if is_open else goal.k)))
    while start < count:
        is_all = start == 0 and size >= count
        some = queries if is_all else some_rows(queries, slice(start, start + size))
        own = goal.of(slice(start, start + size))
        answers = index.find(some, own, allowed, max(0, count - start - size))
        yield some, neighbourhoods.from_answers(answers, own.radius)
        start += size
        if is_open:
            usual = per_query + 1 + answers.starts[-1] // count_rows(some)
            size = max(1, min(16 * size, BATCH_NEIGHBOURS // int(usual)))
