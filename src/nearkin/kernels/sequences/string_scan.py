"""Propose the strings that may be nearest by edit distance.

Each character of the query that a row lacks takes an edit, and so does each by which the row is
longer. Rows are compared in rising order of that bound, until it passes the k-th distance.
"""

from typing import NamedTuple

import numpy as np
from numba import types

from nearkin.kernels.codegen.compiler import helper, kernel
from nearkin.kernels.codegen.emit import (
    I8,
    Array,
    Buffer,
    Code,
    Value,
    Variable,
    emitted,
    lowest_bit,
)
from nearkin.kernels.distance.points import Sequences
from nearkin.kernels.sequences.edits import LANES, Texts, compare, hold_query
from nearkin.kernels.sequences.leaders import Leaders, offer, propose, restart
from nearkin.kernels.topk.collect import Exclusion, excludes_any, is_excluded

BINS = 64  # Characters are counted in so many bins. Those that share one count as equal.
BLOCK = 64  # rows whose bounds are worked out together
_MOST = 255  # Counts and bounds stop here, which only lowers the bounds.
_TIE = 2.0**-31  # A row's position, times this, is added to its distance to order ties.


class Counted(NamedTuple):
    """Strings in rising order of length."""

    strings: Sequences
    positions: Buffer  # int32: where each is among the segment's rows
    firsts: Buffer  # for each length up to the longest + 1, the first string that is no shorter
    bins: Buffer  # uint8: of each code point, modulo its length
    counts: Buffer  # uint8: bins × strings, and a block to spare


class Scratch(NamedTuple):
    texts: Texts
    own_counts: Buffer  # uint8: the query's, by bin
    own_bins: Buffer  # int64: the bins that it has
    bounds: Buffer  # uint8: for each string
    leaders: Leaders
    work: Buffer  # the strings bounded so far, and the words × characters compared

    @classmethod
    def of(cls, counted: Counted, queries: Sequences) -> Scratch:
        return cls(
            Texts.of(len(counted.firsts), queries),
            np.empty(BINS, np.uint8),
            np.empty(BINS, np.int64),
            np.empty(counted.counts.shape[1], np.uint8),
            Leaders.of(len(counted.positions)),
            np.zeros(2),
        )


@kernel
def count_characters(counted: Counted) -> None:
    strings, last_bin = counted.strings, np.uint64(len(counted.bins) - 1)
    for row in range(np.uint64(len(counted.positions))):
        for i in range(
            np.uint64(strings.starts[row]), np.uint64(strings.starts[row + np.uint64(1)])
        ):
            own = counted.bins[strings.values[i] & last_bin]
            counted.counts[own, row] += counted.counts[own, row] < _MOST


@helper
def _count_query(scratch: Scratch, bins: np.ndarray, queries: Sequences, query: int) -> int:
    for own in range(BINS):
        scratch.own_counts[own] = 0
    used = 0
    for i in range(queries.starts[query], queries.starts[query + 1]):
        own = bins[queries.values[i] & (len(bins) - 1)]
        if scratch.own_counts[own] == 0:
            scratch.own_bins[used] = own
            used += 1
        scratch.own_counts[own] += scratch.own_counts[own] < _MOST
    return used


@emitted()
def _bound(
    code: Code,
    scratch: Scratch,
    counts: Array,
    used: Value,
    first: Value,
    stop: Value,
    longer: Value,
) -> None:
    """Bound some strings that are so many characters longer than the query, or shorter."""
    extra, apart = (each.minimum(_MOST).to(I8) for each in (longer.maximum(0), abs(longer)))
    with code.loop(first, stop, BLOCK) as at:
        bounds = Variable(extra.spread(BLOCK))
        for i in code.each(used):
            own = scratch.own_bins[i]
            wanted = scratch.own_counts[own].spread(BLOCK)
            lacking = wanted.apply("usub.sat", counts[own].load(at, BLOCK))
            bounds.value = bounds.value.apply("uadd.sat", lacking)
        bounds.value = bounds.value.apply("umax", apart)
        is_inside = code.vector(range(BLOCK), I8) < (stop - at).minimum(BLOCK).to(I8)
        scratch.bounds[at] = is_inside.where(bounds.value, scratch.bounds.load(at, BLOCK))


@emitted(types.int64)
def _between(code: Code, bounds: Array, at: Value, stop: Value, low: Value, high: Value) -> Value:
    """Return a bit for each string of a block whose bound is from low to high."""
    above = bounds.load(at, BLOCK) - low.to(I8)
    inside = code.constant(-1) >> (BLOCK - (stop - at).minimum(BLOCK))
    return above.apply("umin", (high - low).to(I8)).equals(above).mask() & inside


@kernel
def scan(
    scratch: Scratch,
    counted: Counted,
    queries: Sequences,
    exclusion: Exclusion,
    k: int,
    keeps_ties: bool,
    cutoffs: np.ndarray,
    most_work: float,
    first_query: int,
    starts: np.ndarray,
    out: np.ndarray,
) -> int:
    """Propose rows for each query in turn, and return the first query that was not finished."""
    texts, leaders, firsts, work = scratch.texts, scratch.leaders, counted.firsts, scratch.work
    longest, tie, last_work = len(firsts) - 2, 0.0 if keeps_ties else _TIE, work[1] + most_work
    excludes = excludes_any(exclusion)
    for query in range(first_query, len(cutoffs)):
        if work[1] > last_work:
            return query
        n = queries.starts[query + 1] - queries.starts[query]
        used = _count_query(scratch, counted.bins, queries, query)
        cutoff = np.floor(min(cutoffs[query], max(n, longest))) + 0.75
        hold_query(texts, queries, query, True)
        restart(leaders, k)
        low = filled = 0
        while low <= min(cutoff, _MOST):
            high = min(low + low // 6, int(cutoff))
            # A bound is at least the difference in length, so this takes in all up to `high`.
            reach = int(cutoff) if high >= _MOST else high
            for apart in range(low, reach + 1):
                for length in range(n - apart, n + apart + 1, max(2 * apart, 1)):
                    if 0 <= length <= longest:
                        first, stop = firsts[length], firsts[length + 1]
                        _bound(scratch, counted.counts, used, first, stop, length - n)
                        work[0] += (stop - first) * used
            at, stop = (
                firsts[min(max(n - reach, 0), longest + 1)],
                firsts[min(n + reach, longest) + 1],
            )
            high, found = min(high, _MOST), 0
            at -= BLOCK
            while True:
                while found == 0 and at + BLOCK < stop:
                    at += BLOCK
                    found = _between(scratch.bounds, at, stop, low, high)
                is_last = found == 0
                if not is_last:
                    string = np.uint64(at + lowest_bit(found))
                    found &= found - 1
                    row = counted.positions[string]
                    texts.rows[filled] = string
                    is_out = excludes and is_excluded(exclusion, query, row)
                    filled += (scratch.bounds[string] + row * tie <= cutoff) & (not is_out)
                if filled == LANES or (is_last and filled):
                    compare(texts, queries, query, counted.strings, filled)
                    work[1] += LANES * texts.lengths[filled - 1] * (1 + n // 64)
                    for lane in range(filled):
                        row = counted.positions[np.uint64(texts.rows[lane])]
                        key = texts.distances[lane] + row * tie
                        cutoff = offer(leaders, k, cutoff, row, key, key)
                    filled = 0
                if is_last:
                    break
            low = high + 1
        hold_query(texts, queries, query, False)
        if not propose(leaders, k, cutoff, query, starts, out):
            return query
    return len(cutoffs)
