"""Run a search, and put its batches together in the form that the caller wants."""

from numbers import Real
from typing import Any

import numpy as np

from nearkin.kernels.topk.collect import Answers, scatter_lists
from nearkin.kernels.topk.ordering import Neighbors
from nearkin.search.engines.collector import EVERY, QuerySpec
from nearkin.search.execution.driver import Search
from nearkin.search.metrics.capabilities import Capabilities
from nearkin.utils.checks import check_count
from nearkin.utils.containers.arrays import stored_rows
from nearkin.utils.errors import InputError
from nearkin.utils.memory import NEIGHBOR_BYTES, check_neighbors_fit, fits
from nearkin.utils.sampling import sample


def checked_radius(radius: Any, metric: Capabilities) -> Any:
    least = -np.inf if metric.is_signed else 0
    where = ""
    if isinstance(radius, np.ndarray) and radius.ndim == 1:
        if not len(wrong := np.flatnonzero(~(radius >= least))):
            return radius
        radius, where = radius[wrong[0]].item(), f" for query {wrong[0]}"
    if isinstance(radius, Real) and float(radius) >= least:
        return float(radius)
    wanted = "a number" + " of at least 0" * (least == 0)
    raise InputError(f"radius must be {wanted}, not {radius!r}{where}")


def checked_spec(spec: QuerySpec, metric: Capabilities, available: int) -> QuerySpec:
    """Cut k to the number of rows that every query can find."""
    k, radius = spec.k, checked_radius(spec.radius, metric)
    if isinstance(k, int) and k == EVERY:
        return QuerySpec(radius=radius)
    return QuerySpec(min(check_count("k", k), max(available, 0)), radius, spec.keeps_ties)


def check_k_found(k: int, found: int) -> None:
    """For callers that cannot do with a short answer."""
    if found < k:
        raise InputError(f"k = {k} is too large: a query can find only {found} rows")


def check_lists_fit(search: Search) -> None:
    """Where all the rows for every query would not fit, a sample tells how many will come."""
    queries, snapshot = search.queries, search.queries.searched
    metric, pairs = snapshot.settings.metric, len(queries) * snapshot.size
    if fits(NEIGHBOR_BYTES * pairs) or metric.capabilities.is_precomputed:
        return
    count = int(np.clip(2e6 / snapshot.no_rows.shape[1] / metric.relative_cost, 100, 20_000))
    count = 1000 if metric.capabilities.sequences else count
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
            pieces = map(found.__getitem__, map(slice, edges, edges[1:], strict=False))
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
