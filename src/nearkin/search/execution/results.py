"""Run a search, and put its batches together in the form that the caller wants."""

from numbers import Integral, Real
from typing import Any

import numpy as np

from nearkin.kernels.topk.collect import Answers, scatter_lists
from nearkin.kernels.topk.ordering import Neighbors
from nearkin.search.engines.collector import EVERY, QuerySpec
from nearkin.search.execution.driver import Search
from nearkin.utils.arrays import stored_rows
from nearkin.utils.errors import InputError
from nearkin.utils.memory import NEIGHBOR_BYTES, check_neighbors_fit, fits
from nearkin.utils.sampling import sample


def checked_spec(available: int, size: int, k: Any, radius: Any, keeps_ties: bool) -> QuerySpec:
    """Every query can find `available` of the index's `size` rows."""
    is_each = isinstance(radius, np.ndarray) and radius.ndim == 1
    if not (np.all(radius >= 0) if is_each else isinstance(radius, Real) and float(radius) >= 0):
        raise InputError(f"radius must be a number of at least 0, not {radius!r}")
    radius = radius if is_each else float(radius)
    if k == EVERY:
        return QuerySpec(radius=radius)
    if not isinstance(k, Integral) or isinstance(k, bool) or k < 1:
        raise InputError(f"k must be a whole number of at least 1, not {k!r}")
    if int(k) > available:
        others = "" if available == size else f" of the {size}, as some are left out"
        raise InputError(
            f"k = {k} is too large: a query can find only {max(available, 0)} rows{others}"
        )
    return QuerySpec(int(k), radius, keeps_ties)


def check_lists_fit(search: Search) -> None:
    """Where all the rows for every query would not fit, a sample tells how many will come."""
    queries, snapshot = search.queries, search.queries.snapshot
    metric, pairs = snapshot.settings.metric, len(queries) * snapshot.size
    if fits(NEIGHBOR_BYTES * pairs) or metric.capabilities.is_precomputed:
        return
    count = int(np.clip(2e6 / snapshot.no_rows.shape[1] / metric.relative_cost, 100, 20_000))
    rows = snapshot.take(sample(snapshot.ids(), count))
    rows = stored_rows(rows, False, None, 1)
    some = metric.as_queries(queries.take(numbers := sample(range(len(queries)), 64)), rows)
    starts, picks = (
        np.arange(some.shape[0] + 1) * rows.shape[0],
        np.arange(rows.shape[0], dtype=np.int32),
    )
    distances = metric.measure(
        metric.points(rows), metric.points(some), starts, np.tile(picks, some.shape[0]), 0
    )
    # Each query may have met itself, and a few more hits may be luck.
    hits = np.count_nonzero(search.spec.of(numbers).radius >= distances.reshape(len(numbers), -1).T)
    check_neighbors_fit((hits - some.shape[0] - 3 * hits**0.5) / len(distances) * pairs)


def as_lists(search: Search) -> Neighbors:
    """One array for each query."""
    check_lists_fit(search)
    out = Neighbors(*(np.empty(len(search.queries), object) for _ in range(2)))

    def deliver(numbers: np.ndarray, answers: Answers) -> None:
        edges = answers.starts.tolist()
        for lists, found in zip(out, answers.neighbors, strict=True):
            found = found[: edges[-1]].copy()  # without the collector's spare room
            pieces = map(found.__getitem__, map(slice, edges, edges[1:]))
            lists[numbers] = np.fromiter(pieces, object, len(edges) - 1)

    search.run(deliver)
    return out


def as_flat(search: Search) -> Answers:
    """All the queries' neighbours, one after another."""
    count, (k, _, keeps_ties) = len(search.queries), search.spec
    if not (search.spec.has_radius or keeps_ties):
        return Answers(np.arange(count + 1) * k, Neighbors(*(m.ravel() for m in search.matrices())))
    parts, starts = [], np.zeros(count + 1, np.int64)

    def deliver(numbers: np.ndarray, answers: Answers) -> None:
        parts.append((numbers, answers))
        starts[numbers + 1] = np.diff(answers.starts)

    search.run(deliver)
    np.cumsum(starts, out=starts)
    whole = Neighbors(np.empty(starts[-1]), np.empty(starts[-1], np.int64))
    for numbers, answers in parts:
        scatter_lists(answers, starts[numbers], whole)
    return Answers(starts, whole)
