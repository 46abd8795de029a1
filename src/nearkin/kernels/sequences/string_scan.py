"""Propose the strings that may be nearest by edit distance.

Each character of the query that a row lacks takes an edit, and so does each by which the row is
longer. Rows are compared in rising order of that bound, until it passes the k-th distance.
Where it leaves many of a block, those are first bounded together by `sliced`.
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
from nearkin.kernels.sequences.edits import LANES, Texts, compare, compare_cycles, hold_query
from nearkin.kernels.sequences.sliced import BINS, BLOCK, WORDS, Lines, Planes, keep_within
from nearkin.kernels.topk.collect import Exclusion, is_excluded
from nearkin.kernels.topk.leaders import Leaders, offer, propose, restart

RUN = 64  # rows whose counts are compared together
_MOST = 255  # Counts and bounds stop here, which only lowers the bounds.
_COUNT_CYCLES = 0.05
_WEAK = 200  # A bound is weak if it leaves over one row in so many.
_TIE = 2.0**-31  # A row's position, times this, is added to its distance to order ties.


class Counted(NamedTuple):
    """Strings in rising order of length."""

    strings: Sequences
    positions: Buffer  # int32: where each is among the segment's rows
    firsts: Buffer  # for each length up to the longest + 1, the first string that is no shorter
    bins: Buffer  # uint8: of each code point, modulo its length
    counts: Buffer  # uint8: bins × strings, and a run to spare
    planes: Planes
    earliest: Buffer  # int32: the lowest position in each block


class Scratch(NamedTuple):
    texts: Texts
    own_counts: Buffer  # uint8: the query's, by bin
    own_bins: Buffer  # int64: the bins that it has
    bounds: Buffer  # uint8: for each string
    leaders: Leaders
    lines: Lines
    chosen: Buffer  # int64: a bit for each string of a block
    work: Buffer  # the cycles so far, roughly

    @classmethod
    def of(cls, counted: Counted, queries: Sequences) -> Scratch:
        return cls(
            Texts.of(len(counted.firsts), queries),
            np.empty(BINS, np.uint8),
            np.empty(BINS, np.int64),
            np.empty(len(counted.positions) + BLOCK, np.uint8),
            Leaders.of(len(counted.positions)),
            Lines.of(len(counted.firsts), int(np.diff(queries.starts).max())),
            np.empty(WORDS, np.int64),
            np.zeros(1),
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
        scratch.lines.bins[i - queries.starts[query]] = own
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
    with code.loop(first, stop, RUN) as at:
        bounds = Variable(extra.spread(RUN))
        for i in code.each(used):
            own = scratch.own_bins[i]
            wanted = scratch.own_counts[own].spread(RUN)
            lacking = wanted.apply("usub.sat", counts[own].load(at, RUN))
            bounds.value = bounds.value.apply("uadd.sat", lacking)
        bounds.value = bounds.value.apply("umax", apart)
        is_inside = code.vector(range(RUN), I8) < (stop - at).minimum(RUN).to(I8)
        scratch.bounds[at] = is_inside.where(bounds.value, scratch.bounds.load(at, RUN))


@emitted(types.int64)
def _between(
    code: Code, bounds: Array, at: Value, span: tuple[Value, Value], level: tuple[Value, Value]
) -> Value:
    """Return a bit for each string of a run that is in the span, with a bound in the level."""
    (low, high), places = level, code.vector(range(RUN), I8)
    first, stop = ((end - at).maximum(0).minimum(RUN).to(I8) for end in span)
    above = bounds.load(at, RUN) - low.to(I8)
    is_level = above.apply("umin", (high - low).to(I8)).equals(above)
    return (is_level & (places >= first) & (places < stop)).mask()


@emitted(types.int64)
def _bits_set(code: Code, word: Value) -> Value:
    return word.apply("ctpop")


@helper
def _open(scratch: Scratch, counted: Counted, used: int, n: int, low: int, high: int) -> None:
    """Bound the strings whose lengths are from low to high away from the query's."""
    for length in range(max(n - high, 0), min(n + high + 1, len(counted.firsts) - 1)):
        if abs(length - n) >= low:
            first, stop = counted.firsts[length], counted.firsts[length + 1]
            _bound(scratch, counted.counts, used, first, stop, length - n)
            scratch.work[0] += (stop - first) * used * _COUNT_CYCLES


@helper
def _choose(
    scratch: Scratch,
    counted: Counted,
    block: int,
    span: tuple[int, int],
    level: tuple[int, int],
    n: int,
    cutoff: int,
) -> bool:
    """Flag in `scratch.chosen` a block's strings that are to be compared, and say if any may be."""
    count, starts = 0, counted.strings.starts
    for word in range(WORDS):
        scratch.chosen[word] = _between(scratch.bounds, block * BLOCK + word * RUN, span, level)
        count += _bits_set(scratch.chosen[word])
    if count > 4:
        m = counted.planes.firsts[block + 1] - counted.planes.firsts[block]
        shortest = starts[block * BLOCK + 1] - starts[block * BLOCK]
        cycles = 20 * (n + m) + 3 * n * min(cutoff + 1 + (m - shortest) // 2, m)
        if cycles < count * compare_cycles(n, m) and n - m <= cutoff:
            keep_within(counted.planes, block, shortest, scratch.lines, n, cutoff, scratch.chosen)
            scratch.work[0] += cycles
    return count > 0


@helper
def _rank(
    scratch: Scratch,
    counted: Counted,
    queries: Sequences,
    query: int,
    count: int,
    k: int,
    tie: float,
    cutoff: float,
) -> float:
    """Compare the strings in the first lanes, and return the new cutoff."""
    texts, n = scratch.texts, queries.starts[query + 1] - queries.starts[query]
    compare(texts, queries, query, counted.strings, count)
    scratch.work[0] += LANES * compare_cycles(n, texts.lengths[count - 1])
    for lane in range(count):
        row = counted.positions[np.uint64(texts.rows[lane])]
        key = texts.distances[lane] + row * tie
        cutoff = offer(scratch.leaders, k, cutoff, row, key, key)
    return cutoff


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
    longest, tie, last_work = len(firsts) - 2, 0.0 if keeps_ties else _TIE, work[0] + most_work
    for query in range(first_query, len(cutoffs)):
        if work[0] > last_work:
            return query
        n = queries.starts[query + 1] - queries.starts[query]
        used = _count_query(scratch, counted.bins, queries, query)
        cutoff = np.floor(min(cutoffs[query], max(n, longest))) + 0.75
        hold_query(texts, queries, query, True)
        restart(leaders, k)
        low = compared = opened = filled = 0
        while low <= min(cutoff, _MOST):
            # Once the bound leaves many rows, the cutoff is about as low as its order will get it.
            is_weak = compared > 2 * k + opened // _WEAK
            reach = high = min(low + low // 8, int(cutoff))
            if high >= _MOST or is_weak or k >= len(counted.positions):
                reach, high = int(cutoff), min(int(cutoff), _MOST)
            # A bound is at least the difference in length, so this takes in all up to `high`.
            _open(scratch, counted, used, n, low, reach)
            span = firsts[min(max(n - reach, 0), longest + 1)], firsts[min(n + reach, longest) + 1]
            blocks, opened = (
                range(span[0] // BLOCK, (span[1] + BLOCK - 1) // BLOCK),
                span[1] - span[0],
            )
            for block in blocks:
                # Rows that come after the k-th must beat it, and not only tie.
                most = int(np.floor(cutoff - counted.earliest[block] * tie))
                level = low, min(high, most)
                if most < low or not _choose(scratch, counted, block, span, level, n, most):
                    continue
                for word in range(WORDS):
                    chosen = scratch.chosen[word]
                    while chosen:
                        string = np.uint64(block * BLOCK + word * RUN + lowest_bit(chosen))
                        chosen &= chosen - 1
                        texts.rows[filled], row = string, counted.positions[string]
                        is_near = scratch.bounds[string] + row * tie <= cutoff
                        filled += is_near & (not is_excluded(exclusion, query, row))
                        if filled == LANES:
                            cutoff = _rank(scratch, counted, queries, query, filled, k, tie, cutoff)
                            compared, filled = compared + LANES, 0
            if filled:
                cutoff = _rank(scratch, counted, queries, query, filled, k, tie, cutoff)
            low, compared, filled = high + 1, compared + filled, 0
        hold_query(texts, queries, query, False)
        if not propose(leaders, k, cutoff, query, starts, out):
            return query
    return len(cutoffs)
