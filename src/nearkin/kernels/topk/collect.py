"""Merge measured pairs into each query's answer, ordered by (distance, id)."""

from typing import NamedTuple, cast

import numpy as np
from numba import types

from nearkin.kernels.codegen.compiler import kernel, shared
from nearkin.kernels.codegen.emit import BIT, I64, Array, Buffer, Code, Value, Variable, emitted
from nearkin.kernels.topk.ordering import Neighbors, kth_or_above, merge, sorted_in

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

    starts: Buffer  # int64
    rows: Buffer  # int32, positions in a segment
    distances: Buffer  # float64


class Answers(NamedTuple):
    """Query q has the sorted neighbours in starts[q]:starts[q + 1]."""

    starts: Buffer  # int64
    neighbors: Neighbors


@shared
def excludes_any(exclusion: Exclusion) -> bool:
    return len(exclusion.row_tags) + len(exclusion.allowed) > 0


@emitted(types.boolean)
def is_excluded(code: Code, exclusion: Exclusion, query: Value, row: Value) -> Value:
    row, is_out = row.to(I64), Variable(code.constant(0, BIT))
    row_tags, query_tags, allowed, ids = cast(tuple[Array, ...], exclusion)
    with code.when(allowed.shape[0] > 0):
        id_, last = Variable(ids[0] + row), ids.shape[0] - 1
        with code.when((ids[last] - ids[0]).differs(last)):
            id_.value = ids[row]
        is_known = id_.value < allowed.shape[0]
        is_out.value = ~is_known | allowed[is_known.where(id_.value, 0)].equals(0)
    with code.when(row_tags.shape[0] > 0):
        is_out.value |= row_tags[row].equals(HIDDEN) | row_tags[row].equals(query_tags[query])
    return is_out.value


def _admit(
    code: Code,
    found: Pairs,
    query: Value,
    exclusion: Exclusion,
    k: Value,
    cutoff: Value,
    fresh: Neighbors,
) -> Value:
    """Copy a query's pairs that may be among its best k, and return their number."""
    n = Variable(code.constant(0))
    with (
        code.loop(found.starts[query], found.starts[query + 1]) as i,
        code.when(found.distances[i] <= cutoff),
        code.when(~is_excluded.emit(code, exclusion, query, found.rows[i])),
    ):
        fresh.distances[n.value], fresh.ids[n.value] = found.distances[i], found.rows[i].to(I64)
        n.value += 1
    with code.when(n.value - k > (k >> 2).maximum(6)):
        admitted, n.value = n.value, code.constant(0)
        kth = kth_or_above.emit(code, fresh.distances, code.constant(0), admitted, k)
        for i in code.each(admitted):
            distance = fresh.distances[i]
            fresh.distances[n.value], fresh.ids[n.value] = distance, fresh.ids[i]
            n.value += (distance <= kth).to(I64)
    return n.value


@emitted()
def _collect(
    code: Code,
    held: Answers,
    found: Pairs,
    row_ids: Array,
    has_no_gaps: Value,
    exclusion: Exclusion,
    k: Value,
    keeps_ties: Value,
    cutoffs: Array,
    fresh: Neighbors,
    spare: Neighbors,
    out: Answers,
) -> None:
    """Every search waits for this to compile, which is quickest if Numba has nothing to infer."""
    with code.loop(0, cutoffs.shape[0]) as query:
        count = _admit(code, found, query, exclusion, k, cutoffs[query], fresh)
        with code.when(has_no_gaps), code.loop(0, count) as i:
            fresh.ids[i] += row_ids[0]
        with code.when(~has_no_gaps), code.loop(0, count) as i:
            fresh.ids[i] = row_ids[fresh.ids[i]]
        ordered, zero = sorted_in(code, fresh, count, spare), code.constant(0)
        first, last, place = held.starts[query], held.starts[query + 1], out.starts[query]
        merge.emit(code, held.neighbors, first, last, ordered, zero, count, out.neighbors, place)
        end = place + count + last - first
        cut, distances = Variable(end.minimum(place + k)), out.neighbors.distances
        with code.when(end - place >= k):
            cutoffs[query] = kth = distances[cut.value - 1]
            with code.repeat_while(
                lambda: keeps_ties & (cut.value < end) & distances[cut.value].equals(kth)
            ):
                cut.value += 1
        out.starts[query + 1] = cut.value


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
    _collect(
        held, found, row_ids, has_no_gaps, exclusion, k, keeps_ties, cutoffs, fresh, spare, out
    )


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
