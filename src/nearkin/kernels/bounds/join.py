"""Bound each pair of rows once, for the lists of both: a self-join.

Rows are known by their places in a random order. A row's list holds every row so far whose lower
bound is within its limit, and that is all that exactness rests on: the limit itself is a guess,
which the caller checks against the measured neighbours.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import types

from nearkin.kernels.bounds.candidates import keep_within
from nearkin.kernels.bounds.scan import length_bounds
from nearkin.kernels.codegen.binding import Layout, bound_state
from nearkin.kernels.codegen.compiler import helper, kernel
from nearkin.kernels.codegen.emit import F32, Code, Value, Variable, emitted, lowest_bit
from nearkin.kernels.tiles.base import (
    ERROR,
    SCALE,
    SQUARED_NORM,
    Codes,
    Tile,
    compare,
    norm_of,
    queries_per_tile,
    rows_per_panel,
)
from nearkin.kernels.tiles.norms import Slack, power
from nearkin.kernels.topk.collect import Exclusion, is_excluded
from nearkin.kernels.topk.ordering import kth_or_above

GIVEN_UP = np.float32(-1)  # the limit of a row whose list has overflowed
_FEWEST_FREE = 8  # A list with less room than this after pruning would be pruned all the time.


class Lists(NamedTuple):
    """A line or a number for each place. The lines have a spare one after them."""

    places: np.ndarray  # int32
    lower: np.ndarray  # float32
    counts: np.ndarray  # int32
    prune_at: np.ndarray  # int32
    limits: np.ndarray  # float32
    reach: np.ndarray  # float32: a limit as the tile takes it


class Join(NamedTuple):
    """The rows in each form that a join needs."""

    tile: Tile
    slack: Slack
    panels: Codes
    queries: Codes  # interleaved
    # The pairs that pass the tile are bounded again with these, unless `fine_tile` is None.
    fine_tile: Any
    fine_slack: Slack
    fine: Codes  # a line for each row
    exclusion: Exclusion  # by place
    size: int  # Later places only fill the last tile.


@emitted(types.float32)
def _fine_total(code: Code, join: Join, one: Value, other: Value, total: Value) -> Value:
    tile, (words, facts, _) = join.fine_tile, join.fine
    if tile is None:
        return total
    sums, stride = Variable(tile.zeros(code)), tile.rows * tile.word
    with code.loop(0, words.shape[1], stride) as j:
        both = words[one].load(j, stride), words[other].load(j, stride)
        sums.value = tile.step(sums.value, *both, total)
    # Both are coded as queries, so each scale includes a -2.
    dots = sums.value.fold(Value.__add__).to(F32) * (facts[other][SCALE] * -0.5)
    return dots.times_plus(facts[one][SCALE], facts[one][SQUARED_NORM] + facts[other][SQUARED_NORM])


@helper
def _prune(join: Join, lists: Lists, place: int, rank: int) -> None:
    """Lower a row's limit to about the true length of the `rank`-th on its list."""
    count, limit, slack = np.int64(lists.counts[place]), lists.limits[place], join.fine_slack
    capacity, norm = lists.lower.shape[1], norm_of(join.tile)
    if count >= rank:
        # A near row has about the same error and norm as this one.
        error = np.float32(2.5) * join.fine.metadata[place, ERROR]
        norms = np.float32(2.5) * join.fine.metadata[place, SQUARED_NORM]
        length = kth_or_above(lists.lower[place], 0, count, rank) * slack.fuzz + error
        total = power(norm, length, slack.p)
        limit = min(limit, length_bounds(norm, slack, total, error, norms)[1])
    count = keep_within(lists.lower[place], lists.places[place], 0, count, limit)
    if count > capacity - _FEWEST_FREE:
        count, limit = np.int64(0), GIVEN_UP
    lists.counts[place], lists.limits[place] = count, limit
    lists.prune_at[place] = min(max(count, np.int64(rank)) * 3 // 2 + 6, capacity)
    lists.reach[place] = max(limit, 0) * join.slack.fuzz + join.queries.metadata[place, ERROR]


@helper
def _offer(join: Join, lists: Lists, place: int, other: int, lower: float, rank: int) -> None:
    # A list always has room for one more, and a branch on the bound would often be mispredicted.
    count = np.uint64(lists.counts[place])
    lists.places[place, count], lists.lower[place, count] = other, lower
    is_kept = (lower <= lists.limits[place]) & (not is_excluded(join.exclusion, place, other))
    lists.counts[place] += is_kept
    if lists.counts[place] >= lists.prune_at[place]:
        _prune(join, lists, place, rank)


@kernel
def join_blocks(
    layout: Layout,
    address: int,
    one: tuple[int, int],
    other: tuple[int, int],
    visit: int,
    rank: int,
    totals: np.ndarray,
    masks: np.ndarray,
) -> None:
    """Offer the rows of two ranges of places to each other, or those of one range to themselves.

    The ranges hold whole tiles. `visit` rows of the second stay in the cache as the first passes.
    It is bound to a `Join` and its `Lists`.
    """
    join, lists = bound_state(layout, address)
    tile, facts, slack = join.tile, join.fine.metadata, join.fine_slack
    height, width = queries_per_tile(tile), rows_per_panel(tile)
    for start in range(other[0], other[1], visit):
        for first in range(one[0], one[1], height):
            for panel in range(start // width, min(start + visit, other[1]) // width):
                found = compare(
                    tile, join.panels, panel, panel, join.queries, first, lists.reach, lists.reach,
                    slack.p, totals, masks,
                )  # fmt: skip
                while found:
                    offset = lowest_bit(found)
                    found &= found - 1
                    query, mask = np.uint64(first + offset), masks[offset]
                    while mask:
                        lane = lowest_bit(mask)
                        mask &= mask - 1
                        row = np.uint64(panel * width + lane)
                        if max(query, row) >= np.uint64(join.size):
                            break
                        total = _fine_total(join, query, row, totals[offset, lane])
                        error = facts[query, ERROR] + facts[row, ERROR]
                        lower = length_bounds(norm_of(tile), slack, total, error, error)[0]
                        _offer(join, lists, query, row, lower, rank)
                        if one[0] != other[0]:
                            _offer(join, lists, row, query, lower, rank)


@kernel
def finish(join: Join, lists: Lists, start: int, stop: int, k: int) -> None:
    """Cut some rows' lists to what their k nearest need."""
    for place in range(start, stop):
        _prune(join, lists, np.uint64(place), k)


@kernel
def take(
    lines: np.ndarray,
    counts: np.ndarray,
    places: np.ndarray,
    positions: np.ndarray,
    starts: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write the positions of the rows on the lists of some places, one list after another."""
    for query, place in enumerate(places):
        for i in range(counts[place]):
            out[starts[query] + i] = positions[lines[place, i]]
