"""Propose the series that may be nearest under time warping.

Keogh's envelope bounds every row from below. In rising order of that, the rows that are left are
warped in float32, which bounds them from both sides.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import types

from nearkin.kernels.codegen.compiler import helper, kernel
from nearkin.kernels.codegen.emit import F64, Array, Buffer, Code, Value, Variable, emitted
from nearkin.kernels.distance.points import Sequences
from nearkin.kernels.sequences.warping import Lanes, Panel, set_query, warp, window_between
from nearkin.kernels.topk.collect import Exclusion, is_excluded
from nearkin.kernels.topk.leaders import Leaders, offer, propose, restart
from nearkin.kernels.topk.ordering import PADDING, kth_or_above

_VECTOR = 8
_LARGEST_TOTAL = 1e37  # Beyond this, a float32 total may have overflowed.


class Scratch(NamedTuple):
    panel: Panel
    envelope: Buffer  # the highest value in reach of each step, and minus the lowest
    waiting: Buffer  # int32: the rows that are yet to be warped
    floors: Buffer  # of those rows' totals
    leaders: Leaders
    work: Buffer  # the cells so far, at most

    @classmethod
    def of(cls, lanes: int, rows: int, longest: int, channels: int) -> Scratch:
        return cls(
            Panel.of(np.float32, lanes, longest, channels),
            np.empty((2, 3 * longest * channels + 2 * _VECTOR)),
            np.empty(rows, np.int32),
            np.empty(rows + 4 * PADDING),
            Leaders.of(rows),
            np.zeros(1),
        )


class Goal(NamedTuple):
    """A narrower window never gives a shorter distance, so floors can be kept for the next one."""

    k: int
    window: float
    cutoffs: Buffer
    floors: Buffer = np.empty((0, 0))  # queries × rows, which the scan reads and raises
    reaches: Buffer = np.empty(0)  # for each query, how far to raise them at least


class _Scaling(NamedTuple):
    """Rounding to float32 moves each difference by a share of itself, which `fuzz` covers along
    with the sums, and by 2⁻²³ of the query's scaled value. `error` covers that for any path."""

    scale: Any
    error: Any
    fuzz: Any


@helper
def _floor(scaling: _Scaling, total: float) -> float:
    root = np.sqrt(min(total, _LARGEST_TOTAL))
    return max(root / scaling.fuzz - scaling.error, 0.0) / scaling.scale


@helper
def _ceiling(scaling: _Scaling, total: float) -> float:
    root = np.sqrt(total) if total < _LARGEST_TOTAL else np.inf
    return (root + scaling.error) * scaling.fuzz / scaling.scale


@helper
def _total_within(scaling: _Scaling, distance: float) -> float:
    total = ((distance * scaling.scale + scaling.error) * scaling.fuzz) ** 2
    return total if total < _LARGEST_TOTAL else np.inf


@helper
def _center(panel: Panel, queries: Sequences, query: int, longest: int) -> _Scaling:
    """Place the query around 0 and within 1 of it, so that an offset costs no precision."""
    first, stop, channels = queries.starts[query], queries.starts[query + 1], queries.channels
    spread = 0.0
    for c in range(channels):
        low, high = np.inf, -np.inf
        for i in range(first, stop):
            value = queries.values[i * channels + c]
            low, high = min(low, value), max(high, value)
        spread = max(spread, high - low)
        for j in range(longest):
            panel.center[j * channels + c] = (low + high) / 2
    scale = math.ldexp(1.0, min(-math.frexp(spread)[1], 1000))
    set_query(panel, queries, query, scale)
    path = stop - first + longest
    return _Scaling(
        scale, 2.0**-22 * np.sqrt(path * channels), 1 + (path + channels + 64) * 2.0**-24
    )


@emitted()
def _widen(code: Code, line: Array, count: Value, shift: Value) -> None:
    with code.loop(0, count, _VECTOR) as j:
        line[j] = line.load(j, _VECTOR).maximum(line.load(j + shift, _VECTOR))


@helper
def _envelop(envelope: np.ndarray, queries: Sequences, query: int, longest: int, w: int) -> None:
    """The reach of each step doubles until it spans 2 w + 1 steps."""
    channels = queries.channels
    first, stop = queries.starts[query] * channels, queries.starts[query + 1] * channels
    for side in range(2):
        line, sign, spanned = envelope[side], 1 - 2 * side, 1
        for j in range(np.uint64((longest + 2 * w) * channels + _VECTOR)):
            line[j] = -np.inf
        for j in range(np.uint64(stop - first)):
            line[np.uint64(w * channels) + j] = sign * queries.values[np.uint64(first) + j]
        while spanned < 2 * w + 1:
            more = min(spanned, 2 * w + 1 - spanned)
            spanned += more
            _widen(line, (longest + 2 * w + 1 - spanned) * channels, more * channels)
        for c in range(channels):  # Every path starts with both first steps.
            line[c] = sign * queries.values[first + c]


@emitted(types.float64)
def _outside(
    code: Code, envelope: Array, values: Array, first: Value, stop: Value, scale: Value
) -> Value:
    """Sum the squares of how far a row's values lie outside the envelope."""
    totals = Variable(code.constant(0, F64, _VECTOR))
    arrays = values.between(first, stop), envelope[0], envelope[1]
    for _, _, (x, high, minus_low) in code.vectors(arrays, _VECTOR):
        gap = (x - high).maximum(-minus_low - x).maximum(0) * scale
        totals.value = gap.times_plus(gap, totals.value)
    return totals.value.fold(Value.__add__)


@helper
def _keogh(
    envelope: np.ndarray, queries: Sequences, query: int, rows: Sequences, row: int, scale: float
) -> float:
    channels = rows.channels
    last, own_last = (
        (rows.starts[row + 1] - 1) * channels,
        (queries.starts[query + 1] - 1) * channels,
    )
    total = _outside(envelope, rows.values, rows.starts[row] * channels, last, scale)
    for c in range(channels):  # Every path ends with both last steps.
        total += ((rows.values[last + c] - queries.values[own_last + c]) * scale) ** 2
    return total


@helper
def _bring_forward(scratch: Scratch, first: int, stop: int, wanted: int, most: float) -> int:
    """Move about so many rows with the lowest floors to the front, and return where they end."""
    floors, rows, left = scratch.floors, scratch.waiting, 0
    for i in range(np.uint64(first), np.uint64(stop)):
        left += floors[i] <= most
    if left <= wanted:
        return stop
    level, end = kth_or_above(floors, first, stop - first, wanted), first
    for i in range(np.uint64(first), np.uint64(stop)):
        j, is_low = np.uint64(end), floors[i] <= level
        floors[i], floors[j], rows[i], rows[j] = floors[j], floors[i], rows[j], rows[i]
        end += is_low
    return end


@kernel
def scan(
    shape: Lanes,
    scratch: Scratch,
    goal: Goal,
    rows: Sequences,
    positions: np.ndarray,
    length_range: tuple[int, int],
    queries: Sequences,
    exclusion: Exclusion,
    most_work: float,
    first_query: int,
    starts: np.ndarray,
    out: np.ndarray,
) -> int:
    """Propose some of the rows at `positions`, and return the first query that was not finished."""
    panel, leaders, (shortest, longest) = scratch.panel, scratch.leaders, length_range
    lanes, remembers, last_work = (
        len(panel.rows),
        len(goal.reaches) > 0,
        scratch.work[0] + most_work,
    )
    for query in range(first_query, len(goal.cutoffs)):
        if scratch.work[0] > last_work:
            return query
        n, cutoff = queries.starts[query + 1] - queries.starts[query], goal.cutoffs[query]
        scaling, count = _center(panel, queries, query, longest), 0
        w = max(window_between(goal.window, n, shortest), window_between(goal.window, n, longest))
        _envelop(scratch.envelope, queries, query, max(n, longest), w)
        most = _total_within(scaling, cutoff)
        for row in positions:
            known = goal.floors[query, row] if remembers else 0.0
            if known <= cutoff and not is_excluded(exclusion, query, row):
                total = _keogh(scratch.envelope, queries, query, rows, row, scaling.scale)
                if remembers:
                    goal.floors[query, row] = max(known, _floor(scaling, total))
                    total = max(total, (known * scaling.scale) ** 2)
                scratch.waiting[count], scratch.floors[count] = row, total
                count += total <= most
        scratch.work[0] += 4 * len(positions) * longest * rows.channels
        restart(leaders, goal.k)
        at = sorted_end = 0
        while at < count:
            filled, most = 0, _total_within(scaling, cutoff)
            while filled < lanes and at < count:
                if at == sorted_end:
                    sorted_end = _bring_forward(
                        scratch, at, count, max(3 * at, lanes, goal.k), most
                    )
                panel.rows[filled] = scratch.waiting[at]
                filled += scratch.floors[at] <= most
                at += 1
            if not filled:
                break
            reach = max(cutoff, goal.reaches[query]) if remembers else cutoff
            limit = _total_within(scaling, reach)
            warp(shape, panel, n, rows, filled, goal.window, scaling.scale, limit, 1.0)
            scratch.work[0] += lanes * n * min(2 * w + 1, longest) * rows.channels
            for lane in range(filled):
                row, total = panel.rows[lane], np.float64(panel.totals[lane])
                floor = _floor(scaling, total) if total <= limit else reach
                if total <= limit:
                    cutoff = offer(leaders, goal.k, cutoff, row, floor, _ceiling(scaling, total))
                if remembers:
                    goal.floors[query, row] = max(goal.floors[query, row], floor)
        if not propose(leaders, goal.k, cutoff, query, starts, out):
            return query
        goal.cutoffs[query] = cutoff
    return len(goal.cutoffs)
