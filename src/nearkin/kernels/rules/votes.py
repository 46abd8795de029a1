"""From neighbours to answers. docs/rules.md gives the same rules in words."""

from typing import NamedTuple

import numpy as np

from nearkin.kernels.codegen.compiler import helper, kernel
from nearkin.kernels.topk.ordering import Neighbors, sort

KERNELS = (
    "exponential",
    "gaussian",
    "triangular",
    "epanechnikov",
    "biweight",
    "triweight",
    "tricube",
    "cosine",
)
KINDS = (*KERNELS, "uniform", "distance", "similarity", "rank", "given")
EXPONENTIAL, GAUSSIAN, TRIANGULAR, EPANECHNIKOV, BIWEIGHT, TRIWEIGHT, TRICUBE, COSINE = range(
    len(KERNELS)
)
UNIFORM, DISTANCE, SIMILARITY, RANK, GIVEN = range(len(KERNELS), len(KINDS))
NO_CLASS = -1


class Neighborhoods(NamedTuple):
    """Query q has the neighbours starts[q]:stops[q], nearest first, and kernels of width scales[q].

    Moving the stops gives a smaller k without copying anything.
    """

    starts: np.ndarray
    stops: np.ndarray
    distances: np.ndarray
    ids: np.ndarray
    scales: np.ndarray


@kernel
def cut(whole: Neighborhoods, k: int, keeps_ties: bool, out: Neighborhoods) -> None:
    """Stop after k neighbours, or after those tied with the k-th. The (k + 1)-th is the scale."""
    for query in range(len(whole.starts)):
        start, end = whole.starts[query], whole.stops[query]
        stop, last = min(start + k, end), min(start + k, end - 1)
        while keeps_ties and stop < end and whole.distances[stop] == whole.distances[stop - 1]:
            stop += 1
        while last > start and whole.distances[last] == np.inf:
            last -= 1
        out.stops[query], out.scales[query] = stop, whole.distances[last]


@helper
def _kernel(kind: int, u: float) -> float:
    if kind == EXPONENTIAL:
        return np.exp(-6 * u)
    if kind == GAUSSIAN:
        return np.exp(-u * u / 2)
    if u >= 1:
        return 0.0
    if kind == COSINE:
        return np.cos(np.pi / 2 * u)
    base = 1 - (u if kind == TRIANGULAR else u * u * u if kind == TRICUBE else u * u)
    return base if kind <= EPANECHNIKOV else base * base if kind == BIWEIGHT else base * base * base


@helper
def _raised(base: float, power: float) -> float:
    square = base * base
    return (
        base
        if power == 1
        else square
        if power == 2
        else square * square
        if power == 4
        else base**power
    )


@kernel
def weigh(
    kind: int,
    power: float,
    neighborhoods: Neighborhoods,
    row_weights: np.ndarray,
    votes: np.ndarray,
) -> None:
    """Set each neighbour's vote. With GIVEN, `votes` already holds what a user's function said."""
    for query in range(len(neighborhoods.starts)):
        start, stop = np.uint64(neighborhoods.starts[query]), np.uint64(neighborhoods.stops[query])
        while stop > start and neighborhoods.distances[stop - np.uint64(1)] == np.inf:
            stop -= np.uint64(1)
            votes[stop] = 0  # An undefined distance gets no vote.
        if stop == start:
            continue
        nearest, scale, total, rank = (
            neighborhoods.distances[start],
            neighborhoods.scales[query],
            0.0,
            start,
        )
        # Only the ratios matter, so distances whose powers could overflow are rescaled.
        unit = 1.0 if 1e-15 < nearest < 1e15 and power <= 16 else nearest
        for i in range(start, stop):
            distance = neighborhoods.distances[i]
            if kind == UNIFORM:
                votes[i] = 1
            elif kind == DISTANCE:
                votes[i] = (
                    1 / _raised(distance / unit, power) if nearest > 0 else 1.0 * (distance == 0)
                )
            elif kind == SIMILARITY:
                votes[i] = _raised(max(0.0, 1 - distance), power)
            elif kind == RANK:
                rank = rank if distance == neighborhoods.distances[rank] else np.uint64(i)
                votes[i] = stop - rank
            elif kind != GIVEN:
                votes[i] = _kernel(kind, distance / scale if distance > 0 else 0.0)
            total += votes[i]
        if total == 0 or len(row_weights):
            for i in range(start, stop):
                vote = votes[i] if total > 0 else 1.0
                votes[i] = (
                    vote * row_weights[np.uint64(neighborhoods.ids[i])]
                    if len(row_weights)
                    else vote
                )


@helper
def _tally(
    neighborhoods: Neighborhoods,
    query: int,
    votes: np.ndarray,
    classes: np.ndarray,
    totals: np.ndarray,
) -> None:
    for i in range(np.uint64(neighborhoods.starts[query]), np.uint64(neighborhoods.stops[query])):
        totals[np.uint64(classes[np.uint64(neighborhoods.ids[i])])] += votes[i]


@kernel
def sum_votes(
    neighborhoods: Neighborhoods, votes: np.ndarray, classes: np.ndarray, out: np.ndarray
) -> None:
    """Add each query's votes, by the class of each row, to its line of `out`."""
    for query in range(len(out)):
        _tally(neighborhoods, query, votes, classes, out[query])


@kernel
def argmax_votes(
    neighborhoods: Neighborhoods,
    votes: np.ndarray,
    classes: np.ndarray,
    divisors: np.ndarray,
    nearest_wins: bool,
    alert_class: int,
    alert_count: int,
    totals: np.ndarray,
    out: np.ndarray,
) -> bool:
    """Give each query's winning class, or NO_CLASS, and say whether all have a winner.

    `totals` is scratch: a zero for each class.
    """
    are_decided = True
    for query in range(len(out)):
        _tally(neighborhoods, query, votes, classes, totals)
        winner, most, distance, alerts = np.int64(NO_CLASS), 0.0, 0.0, 0
        for i in range(
            np.uint64(neighborhoods.starts[query]), np.uint64(neighborhoods.stops[query])
        ):
            candidate = np.int64(classes[np.uint64(neighborhoods.ids[i])])
            # A class is judged at its nearest row. After that its total is 0, and cannot win.
            total = totals[np.uint64(candidate)] / divisors[np.uint64(candidate)]
            totals[np.uint64(candidate)] = 0
            if candidate == alert_class:
                alerts += neighborhoods.distances[i] < np.inf
                continue
            wins_tie = (candidate < winner) & (
                (not nearest_wins) | (neighborhoods.distances[i] == distance)
            )
            if (total > most) | ((total == most) & wins_tie):
                winner, most, distance = candidate, total, neighborhoods.distances[i]
        out[query] = alert_class if alerts >= alert_count else winner
        are_decided &= out[query] != NO_CLASS
    return are_decided


@kernel
def average(
    neighborhoods: Neighborhoods, votes: np.ndarray, targets: np.ndarray, out: np.ndarray
) -> None:
    """Give each query's weighted mean, or NaN if nobody votes."""
    for query in range(len(out)):
        total = weight = 0.0
        for i in range(
            np.uint64(neighborhoods.starts[query]), np.uint64(neighborhoods.stops[query])
        ):
            total += votes[i] * targets[np.uint64(neighborhoods.ids[i])]
            weight += votes[i]
        out[query] = total / weight


@kernel
def quantiles(
    neighborhoods: Neighborhoods,
    votes: np.ndarray,
    targets: np.ndarray,
    levels: np.ndarray,
    fresh: Neighbors,
    spare: Neighbors,
    out: np.ndarray,
) -> None:
    """Give the least target with each level's share of the vote at or below it; where that is
    exactly the level, the midpoint to the next."""
    for query in range(len(out)):
        count, weight = 0, 0.0
        for i in range(
            np.uint64(neighborhoods.starts[query]), np.uint64(neighborhoods.stops[query])
        ):
            slot = np.uint64(count)
            fresh.distances[slot], fresh.ids[slot] = (
                targets[np.uint64(neighborhoods.ids[i])] + 0.0,
                i,
            )
            count, weight = count + (votes[i] > 0), weight + votes[i]
        order = sort(fresh, count, spare).ids
        for j in range(len(levels)):
            spec, rounding = levels[j] * weight, 1e-13 * weight
            place, below = 0, votes[order[0]] if count else np.nan
            while below < spec - rounding and place < count - 1:
                place += 1
                below += votes[order[place]]
            low = targets[neighborhoods.ids[order[place]]] if count else np.nan
            if below <= spec + rounding and place < count - 1 and spec > 0:
                low = low / 2 + targets[neighborhoods.ids[order[place + 1]]] / 2
            out[query, j] = low
