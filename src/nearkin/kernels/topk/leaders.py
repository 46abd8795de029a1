"""The rows that may still be among one query's nearest, each with bounds on its distance."""

from typing import NamedTuple

import numpy as np

from nearkin.kernels.codegen.compiler import helper
from nearkin.kernels.codegen.emit import Buffer
from nearkin.kernels.topk.ordering import PADDING, kth_or_above


class Leaders(NamedTuple):
    counts: Buffer  # how many there are, and how many there will be at the next pruning
    rows: Buffer  # int32
    floors: Buffer
    ceilings: Buffer

    @classmethod
    def of(cls, room: int) -> Leaders:
        floors, ceilings = np.empty((2, room + 4 * PADDING))
        return cls(np.zeros(2, np.int64), np.empty(room, np.int32), floors, ceilings)


@helper
def restart(leaders: Leaders, k: int) -> None:
    leaders.counts[0], leaders.counts[1] = 0, k


@helper
def _prune(leaders: Leaders, k: int, cutoff: float) -> float:
    count, kept = leaders.counts[0], 0
    if count >= k:
        cutoff = min(cutoff, kth_or_above(leaders.ceilings, 0, count, k))
    for i in range(count):
        leaders.rows[kept], leaders.ceilings[kept] = leaders.rows[i], leaders.ceilings[i]
        leaders.floors[kept] = floor = leaders.floors[i]
        kept += floor <= cutoff
    leaders.counts[0], leaders.counts[1] = kept, kept + 1 + kept // 8
    return cutoff


@helper
def offer(leaders: Leaders, k: int, cutoff: float, row: int, floor: float, ceiling: float) -> float:
    """Keep a row unless it is beyond the cutoff, and return the new cutoff."""
    if floor > cutoff:
        return cutoff
    at = leaders.counts[0]
    leaders.rows[at], leaders.floors[at], leaders.ceilings[at] = row, floor, ceiling
    leaders.counts[0] = at + 1
    return _prune(leaders, k, cutoff) if at + 1 >= leaders.counts[1] else cutoff


@helper
def propose(
    leaders: Leaders, k: int, cutoff: float, query: int, starts: np.ndarray, out: np.ndarray
) -> bool:
    """Write a query's rows after those of the last, if there is room."""
    _prune(leaders, k, cutoff)
    if starts[query] + leaders.counts[0] > len(out):
        return False
    for i in range(leaders.counts[0]):
        out[starts[query] + i] = leaders.rows[i]
    starts[query + 1] = starts[query] + leaders.counts[0]
    return True
