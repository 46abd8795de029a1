"""Search short sparse rows by cosine, without the lists of a query's commonest columns.

As in MaxScore (Turtle and Flood 1995), the rare columns go first, and the rows that lead on those
give a cutoff. What the other columns can still add is bounded by Cauchy and Schwarz's inequality.
"""

from typing import NamedTuple

import numpy as np

from nearkin.kernels.bounds.inverted import Inverted, Lists
from nearkin.kernels.codegen.compiler import helper, kernel
from nearkin.kernels.codegen.emit import Buffer
from nearkin.kernels.distance.formulas import Formula, Parameters
from nearkin.kernels.distance.measure import distance_between
from nearkin.kernels.distance.points import Sparse
from nearkin.kernels.topk.collect import Exclusion, is_excluded
from nearkin.kernels.topk.leaders import Leaders, offer, propose, restart

MOST_COLUMNS = 256  # of a query, whose float32 scores are then within the margin
_MARGIN = 1e-4
_SHORT_LIST = 100  # It costs less to walk than one row does to measure.
_ENOUGH = 0.45  # of the cutoff's similarity. A floor on scores so high leaves few rows to measure.
_ENTRY_CYCLES, _MEASURE_CYCLES = 7, 600


class Scratch(NamedTuple):
    scores: Buffer  # float32, for each row; 0 between queries
    entries: Buffer  # int64: the query's, by the rising length of their lists
    probed: Buffer  # int64: rows
    leaders: Leaders
    is_done: Buffer  # for each query
    cycles: Buffer

    @classmethod
    def of(cls, rows: int, queries: int) -> Scratch:
        entries, probed = np.empty((2, MOST_COLUMNS), np.int64)
        scores, is_done = np.zeros(rows, np.float32), np.zeros(queries, bool)
        return cls(scores, entries, probed, Leaders.of(rows), is_done, np.zeros(1))


@helper
def _least_score(cutoff: float, walked: float, rest: float) -> float:
    """Return the score on the walked columns that a row needs, given both parts' sums of squares.

    A row of length 1 at an angle φ from the walked part has at most the similarity cos(φ − α) with
    the whole, where α is the angle between the two.
    """
    whole = np.sqrt(walked + rest)
    needed = min(max((1 - cutoff - _MARGIN) / whole, 0.0), 1.0) if whole else 0.0
    along = np.sqrt(walked) * needed - np.sqrt(max(rest, 0.0) * (1 - needed * needed))
    return np.sqrt(walked) * along / max(whole, _MARGIN) - _MARGIN


@helper
def _length(lists: Lists, queries: Lists, entry: int) -> int:
    return lists.starts[queries.members[entry] + 1] - lists.starts[queries.members[entry]]


@helper
def _order(scratch: Scratch, lists: Lists, queries: Lists, query: int) -> tuple[int, float]:
    """Return the number of the query's columns that some row has, and their sum of squares."""
    count, squares = 0, 0.0
    for entry in range(queries.starts[query], queries.starts[query + 1]):
        length, at = _length(lists, queries, entry), count
        if length > 0:
            while at > 0 and _length(lists, queries, scratch.entries[at - 1]) > length:
                scratch.entries[at] = scratch.entries[at - 1]
                at -= 1
            scratch.entries[at], count = entry, count + 1
            squares += np.float64(queries.weights[entry]) ** 2
    return count, squares


@helper
def _walk(scores: np.ndarray, lists: Lists, column: int, weight: float) -> np.int64:
    """Add a column's terms, and return the row of its list with the highest score."""
    best, leader = np.float32(-np.inf), np.uint32(0)
    for i in range(np.uint64(lists.starts[column]), np.uint64(lists.starts[column + 1])):
        row = np.uint32(lists.members[i])
        scores[row] = score = scores[row] + lists.weights[i] * weight
        if score > best:
            best, leader = score, row
    return np.int64(leader)


@kernel
def search(
    formula: Formula,
    parameters: Parameters,
    points: Sparse,
    rows: Inverted,
    asking: Sparse,
    queries: Lists,
    k: int,
    cutoffs: np.ndarray,
    exclusion: Exclusion,
    scratch: Scratch,
    first_query: int,
    starts: np.ndarray,
    out: np.ndarray,
) -> int:
    """Propose rows for the queries whose neighbours share columns with them, and flag those.

    Return the first query for which there was no room.
    """
    lists, scores, leaders = rows.lists, scratch.scores, scratch.leaders
    for query in range(first_query, len(cutoffs)):
        starts[query + 1] = starts[query]
        if queries.starts[query + 1] - queries.starts[query] > MOST_COLUMNS:
            continue
        count, rest = _order(scratch, lists, queries, query)
        cutoff, walked, steps, probes = cutoffs[query], 0.0, 0, 0
        restart(leaders, k)
        while steps < count:
            entry = scratch.entries[steps]
            length = _length(lists, queries, entry)
            if length > _SHORT_LIST and _least_score(cutoff, walked, rest) > _ENOUGH * abs(
                1 - cutoff
            ):
                break
            row = rows.positions[
                _walk(scores, lists, queries.members[entry], queries.weights[entry])
            ]
            square, steps = np.float64(queries.weights[entry]) ** 2, steps + 1
            walked, rest = walked + square, (rest - square) * (steps < count)
            is_new = not is_excluded(exclusion, query, row)
            for probe in range(probes):
                is_new &= scratch.probed[probe] != row
            if is_new:
                distance = distance_between(formula, parameters, points, row, asking, query)
                cutoff = offer(leaders, k, cutoff, row, distance, distance)
                scratch.probed[probes], probes = row, probes + 1
            scratch.cycles[0] += length * _ENTRY_CYCLES + is_new * _MEASURE_CYCLES
        restart(leaders, k)
        least = np.float32(max(_least_score(cutoff, walked, rest), _MARGIN))
        for step in range(steps):
            column = queries.members[scratch.entries[step]]
            for i in range(np.uint64(lists.starts[column]), np.uint64(lists.starts[column + 1])):
                place = np.uint32(lists.members[i])
                score, scores[place] = scores[place], 0
                if score >= least and not is_excluded(exclusion, query, rows.positions[place]):
                    row = rows.positions[place]
                    distance = distance_between(formula, parameters, points, row, asking, query)
                    cutoff = offer(leaders, k, cutoff, row, distance, distance)
                    least = np.float32(max(_least_score(cutoff, walked, rest), _MARGIN))
                    scratch.cycles[0] += _MEASURE_CYCLES
        if _least_score(cutoff, walked, rest) > _MARGIN:
            if not propose(leaders, k, cutoff, query, starts, out):
                return query
            scratch.is_done[query] = True
    return len(cutoffs)
