"""Radius searches that need no distances: counts, lists of ids, and pairs."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nearkin.kernels.topk.members import ID_BITS, scatter_members
from nearkin.search.engines.collector import Collector, Unmeasured
from nearkin.search.execution.driver import Search
from nearkin.search.execution.results import check_lists_fit
from nearkin.utils.threads import for_each


class Members(NamedTuple):
    """Query q has the rising ids in starts[q]:starts[q + 1]."""

    starts: np.ndarray
    ids: np.ndarray


def as_counts(search: Search) -> np.ndarray:
    """The number of each query's neighbours. At most a batch of them is held at a time."""
    counts = np.zeros(len(search.queries), np.int64)

    def deliver(numbers: np.ndarray, collector: Collector) -> None:
        unmeasured = collector.unmeasured.counts if collector.unmeasured else 0
        counts[numbers] = np.diff(collector.answers.starts) + unmeasured

    search.collect(deliver, lambda numbers: Unmeasured(len(numbers), None))
    return counts


def as_members(search: Search) -> Members:
    starts, parts = _in_batches(search, np.full(len(search.queries), -1))
    return Members(starts, _joined(starts, parts, np.empty(starts[-1], np.int64), search.threads))


def as_pairs(search: Search) -> np.ndarray:
    """Each pair of stored rows once, in rising order. The queries must be those rows."""
    search.queries, own = replace(search.queries, tags=None), search.queries.picks
    assert own is not None
    starts, parts = _in_batches(search, own)
    pairs = np.column_stack([own, own]).repeat(np.diff(starts), axis=0)
    _joined(starts, parts, pairs[:, 1], search.threads)
    return pairs


_Part = tuple[np.ndarray, Members]  # with the numbers of its queries


def _in_batches(search: Search, floors: np.ndarray) -> tuple[np.ndarray, list[_Part]]:
    """Find the ids above each query's floor. Also return where its list starts among all."""
    check_lists_fit(search)
    parts, starts = [], np.zeros(len(floors) + 1, np.int64)
    smallest = np.min_scalar_type(search.queries.snapshot.next_id)
    id_type = np.promote_types(smallest, np.uint32)

    def deliver(numbers: np.ndarray, collector: Collector) -> None:
        edges, measured = np.arange(len(numbers) + 1) << ID_BITS, collector.answers
        sizes, ids = np.diff(measured.starts), measured.neighbors.ids[: measured.starts[-1]]
        codes = (edges[:-1].repeat(sizes) | ids)[ids > floors[numbers].repeat(sizes)]
        codes = np.concatenate(
            [codes, *(collector.unmeasured.codes if collector.unmeasured else ())]
        )
        codes.sort()
        own_starts = codes.searchsorted(edges)
        codes &= (1 << ID_BITS) - 1
        parts.append((numbers, Members(own_starts, codes.astype(id_type))))
        starts[numbers + 1] = np.diff(own_starts)

    search.collect(deliver, lambda numbers: Unmeasured(len(numbers), floors[numbers]))
    return np.cumsum(starts), parts


def _joined(starts: np.ndarray, parts: list[_Part], out: np.ndarray, threads: int) -> np.ndarray:
    for_each(lambda part: scatter_members(*part[1], starts[part[0]], out), parts, threads)
    return out
