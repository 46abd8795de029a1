"""One query, the best neighbours found so far, and the step that measures and collects more."""

from typing import Any, NamedTuple

import numpy as np

from nearkin.kernels.codegen.binding import Layout, bound_state
from nearkin.kernels.codegen.compiler import helper, kernel
from nearkin.kernels.distance.formulas import Formula, Parameters
from nearkin.kernels.distance.measure import measure, summarize
from nearkin.kernels.distance.points import Dense, Points
from nearkin.kernels.topk.collect import Answers, Exclusion, Pairs, collect
from nearkin.kernels.topk.duplicates import Duplicates, expand
from nearkin.kernels.topk.ordering import Neighbors

ROOM = 4096  # for rows to verify at once, and for neighbours
FAILED = -1
_LARGEST_FACTOR = 1e100  # A shorter query may have no direction.


class Question(NamedTuple):
    formula: Formula
    parameters: Parameters
    largest: float  # of the values that the metric accepts
    query: Dense  # one float64 row
    direction: np.ndarray  # gets the query at unit length, unless it is empty
    goal: np.ndarray  # int64: k, and whether to keep ties
    cutoffs: np.ndarray
    held: Answers
    # Scratch.
    found: Pairs
    expanded: Pairs
    fresh: Neighbors
    spare: Neighbors
    merged: Answers


class Verifier(NamedTuple):
    """A question, with one segment's rows."""

    question: Question
    rows: Points
    ids: np.ndarray
    ahead: int
    duplicates: Duplicates  # empty, unless a proposed row stands for all that are identical to it
    proposed: Exclusion
    single: Exclusion


@kernel
def begin(layout: Layout, address: int, k: int, radius: float, keeps_ties: bool) -> bool:
    """Start on the query, and say whether its values are surely acceptable."""
    question, is_fine = bound_state(layout, address), True
    for j in range(question.query.values.shape[1]):
        is_fine &= abs(question.query.values[0, j]) <= question.largest
    summarize(question.formula, question.query, 0, 1)
    if len(question.direction):
        factor = question.query.summaries[0, 1] / np.sqrt(question.query.summaries[0, 0])
        is_fine &= factor < _LARGEST_FACTOR
        for j in range(question.query.values.shape[1]):
            question.direction[j] = question.query.values[0, j] * factor
    question.goal[0], question.goal[1] = k, keeps_ties
    question.cutoffs[0], question.held.starts[1] = radius, 0
    return is_fine


@helper
def with_filter(exclusion: Exclusion, allowed: np.ndarray) -> Exclusion:
    return Exclusion(exclusion.row_tags, exclusion.query_tags, allowed, exclusion.row_ids)


@kernel
def verify(verifier: Verifier, count: int) -> int:
    """Measure and collect the first rows in `found`. Return the number of neighbours held."""
    question, ids, exclusion = verifier.question, verifier.ids, verifier.single
    found, held, merged = question.found, question.held, question.merged
    k, keeps_ties, fresh, spare = (
        question.goal[0],
        question.goal[1] > 0,
        question.fresh,
        question.spare,
    )
    found.starts[1] = count
    measure(
        question.formula, question.parameters, verifier.rows, question.query, found.starts,
        found.rows, verifier.ahead, found.distances,
    )  # fmt: skip
    if len(verifier.duplicates.members):
        needed = expand(
            found, verifier.duplicates, exclusion, k, keeps_ties, question.cutoffs, fresh, spare,
            question.expanded,
        )  # fmt: skip
        if needed > ROOM:
            return FAILED
        found = question.expanded
    has_no_gaps = ids[-1] - ids[0] == len(ids) - 1
    collect(
        held, found, ids, has_no_gaps, exclusion, k, keeps_ties, question.cutoffs, fresh, spare,
        merged,
    )  # fmt: skip
    count = held.starts[1] = merged.starts[1]
    for i in range(count):
        held.neighbors.distances[i] = merged.neighbors.distances[i]
        held.neighbors.ids[i] = merged.neighbors.ids[i]
    return count if count <= ROOM else FAILED


@helper
def _position_of(ids: np.ndarray, wanted: int) -> Any:
    if ids[-1] - ids[0] == len(ids) - 1:
        return wanted - ids[0]
    low, high = 0, len(ids) - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if ids[middle] < wanted else (low, middle)
    return low if ids[low] == wanted else -1


@kernel
def search_listed(layout: Layout, address: int, listed: np.ndarray, next_id: int) -> int:
    """Verify the rows that have some ids, which must be sorted and below `next_id`.

    The state is a `Verifier` with no duplicates.
    """
    verifier = bound_state(layout, address)
    ids, rows, count, last = verifier.ids, verifier.question.found.rows, 0, -1
    for wanted in listed:
        if not max(last, 0) <= wanted < next_id:
            return FAILED
        if wanted != last and ids[0] <= wanted <= ids[-1]:
            rows[count] = position = _position_of(ids, wanted)
            count += position >= 0
            if count == ROOM:
                if verify(verifier, count) == FAILED:
                    return FAILED
                count = 0
        last = wanted
    return verify(verifier, count)
