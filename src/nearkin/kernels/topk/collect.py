"""Merge measured pairs into each query's answer, ordered by (distance, id)."""

from typing import NamedTuple

import numpy as np

from nearkin.kernels.codegen.compiler import helper, kernel
from nearkin.kernels.codegen.emit import Code, Value, emitted
from nearkin.kernels.topk.ordering import Neighbors, kth_or_above, merge, sort

HIDDEN = -1  # the tag of a row that no query may find
SHARED = -2  # the tag of a row that every query may find
UNTAGGED = -3  # the tag of a query that skips only hidden rows
NO_FILTER = np.empty(0, bool)


class Exclusion(NamedTuple):
    """A row is no neighbour of a query with the same tag. Any of the arrays may be empty."""

    row_tags: np.ndarray  # int64
    query_tags: np.ndarray  # int64
    # A filter as the user gave it, which takes no pass over the rows to apply.
    allowed: np.ndarray = NO_FILTER  # by id; those beyond its end are not allowed
    row_ids: np.ndarray = np.empty(0, np.int64)


class Pairs(NamedTuple):
    """Query q has the rows and distances in starts[q]:starts[q + 1]."""

    starts: np.ndarray  # int64
    rows: np.ndarray  # int32, positions in a segment
    distances: np.ndarray  # float64


class Answers(NamedTuple):
    """Query q has the sorted neighbours in starts[q]:starts[q + 1]."""

    starts: np.ndarray  # int64
    neighbors: Neighbors


@helper
def excludes_any(exclusion: Exclusion) -> bool:
    return len(exclusion.row_tags) + len(exclusion.allowed) > 0


@helper
def is_excluded(exclusion: Exclusion, query: int, row: int) -> bool:
    if len(exclusion.allowed):
        ids = exclusion.row_ids
        id_ = ids[0] + row if ids[-1] - ids[0] == len(ids) - 1 else ids[np.uint64(row)]
        if id_ >= len(exclusion.allowed) or not exclusion.allowed[np.uint64(id_)]:
            return True
    if len(exclusion.row_tags) == 0:
        return False
    tag = exclusion.row_tags[np.uint64(row)]
    return (tag == HIDDEN) | (tag == exclusion.query_tags[np.uint64(query)])


@kernel
def collect(
    held: Answers,
    found: Pairs,
    row_ids: np.ndarray,
    has_no_gaps: bool,
    exclusion: Exclusion,
    k: int,
    keeps_ties: bool,
    cutoffs: np.ndarray,
    fresh: Neighbors,
    spare: Neighbors,
    out: Answers,
) -> None:
    """Write the best k of `held` and `found` to `out`, and lower `cutoffs` to the k-th distance.

    A pair beyond its query's cutoff is dropped, so a radius is a first cutoff with no limit on k.
    `has_no_gaps` says that the ids count up one by one, which saves looking each one up.
    `fresh` and `spare` are scratch, each with room for one query's pairs.
    """
    one = np.uint64(1)
    for query in range(len(cutoffs)):
        start, stop, cutoff = found.starts[query], found.starts[query + 1], cutoffs[query]
        n = np.uint64(0)
        for i in range(np.uint64(start), np.uint64(stop)):
            if found.distances[i] <= cutoff and not is_excluded(exclusion, query, found.rows[i]):
                fresh.distances[n], fresh.ids[n] = found.distances[i], found.rows[i]
                n += one
        if np.int64(n) - k > max(k // 4, 6):
            cutoff = kth_or_above(fresh.distances, 0, np.int64(n), k)
            n, admitted = np.uint64(0), n
            for i in range(admitted):
                distance = fresh.distances[i]
                fresh.distances[n], fresh.ids[n] = distance, fresh.ids[i]
                n += np.uint64(distance <= cutoff)
        for i in range(n):
            row = fresh.ids[i]
            fresh.ids[i] = row_ids[0] + row if has_no_gaps else row_ids[np.uint64(row)]
        count = np.int64(n)
        ordered = sort(fresh, count, spare)

        first, last, place = held.starts[query], held.starts[query + 1], out.starts[query]
        merge(held.neighbors, first, last, ordered, 0, count, out.neighbors, place)
        end = place + count + last - first
        if end - place >= k:
            cut = place + k
            cutoffs[query] = out.neighbors.distances[cut - 1]
            while keeps_ties and cut < end and out.neighbors.distances[cut] == cutoffs[query]:
                cut += 1
            end = cut
        out.starts[query + 1] = end


@emitted()
def _prefetch(code: Code, out: Neighbors, line: Value) -> None:
    for array in out:
        array[line].prefetch(0)
        array[line].prefetch(array.shape[1] - 1)


@kernel
def scatter(found: Neighbors, lines: np.ndarray, out: Neighbors) -> None:
    """Copy answers of k neighbours each into the given lines of two matrices."""
    k = out.ids.shape[1]
    for i in range(len(lines)):
        _prefetch(out, lines[min(i + 8, len(lines) - 1)])
        line, start = np.uint64(lines[i]), np.uint64(i * k)
        for j in range(np.uint64(k)):
            out.distances[line, j], out.ids[line, j] = (
                found.distances[start + j],
                found.ids[start + j],
            )


@kernel
def scatter_lists(found: Answers, places: np.ndarray, out: Neighbors) -> None:
    """Copy each query's answer, whatever its length, to its place in two flat arrays."""
    for query in range(len(places)):
        place = np.uint64(places[query])
        for i in range(np.uint64(found.starts[query]), np.uint64(found.starts[query + 1])):
            out.distances[place], out.ids[place] = (
                found.neighbors.distances[i],
                found.neighbors.ids[i],
            )
            place += np.uint64(1)
