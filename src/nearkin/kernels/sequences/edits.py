"""The edit distance from one query to several strings, by Myers' bit-parallel method (1999).

A column of the table is held as its steps up and down, one bit for each character of the query. A
longer query goes a word at a time, and hands the steps along its last line to the next word.
"""

from typing import NamedTuple

import numpy as np

from nearkin.kernels.codegen.compiler import helper, kernel, shared
from nearkin.kernels.codegen.emit import I64, Buffer, Code, Value, Variable, emitted
from nearkin.kernels.distance.points import Sequences

LANES = 8
_WORD = 64


class Texts(NamedTuple):
    """One thread's scratch, all int64."""

    rows: Buffer  # the row in each lane
    lengths: Buffer
    distances: Buffer
    masks: Buffer  # for each code point, its places in a word of the query; the last has none
    matches: Buffer  # characters × lanes: their masks
    carries: Buffer  # characters × lanes: 1 for a step up, and 2 for one down

    @classmethod
    def of(cls, longest: int, queries: Sequences) -> Texts:
        codes = int(queries.values.max(initial=0)) + 2
        shapes = LANES, LANES, LANES, codes, (longest, LANES), (longest, LANES)
        return cls(*(np.zeros(shape, np.int64) for shape in shapes))


@shared
def compare_cycles(n: float, m: float) -> float:
    """Return the cost of one pair, with a query of n characters and a row of m."""
    return 30 + 3 * m * (1 + n // _WORD)


@emitted()
def _add_word(code: Code, texts: Texts, longest: Value, bits: Value, is_alone: Value) -> None:
    """Add to each distance the steps down the last column, for `bits` characters of the query."""
    lengths = texts.lengths.load(0, LANES)
    rises, falls = Variable(lengths.like(-1)), Variable(lengths.like(0))

    def advance(j: Value, rise_in: Value | int, fall_in: Value | int) -> Value:
        up, down, equal = rises.value, falls.value, texts.matches[j].load(0, LANES)
        vertical, equal = equal | down, equal | fall_in
        horizontal = (((equal & up) + up) ^ up) | equal
        rise, fall = down | ~(horizontal | up), up & horizontal
        carry = (rise >> (_WORD - 1)) | ((fall >> (_WORD - 1)) << 1)
        rise, fall, is_inside = (rise << 1) | rise_in, (fall << 1) | fall_in, lengths > j
        rises.value = is_inside.where(fall | ~(vertical | rise), up)
        falls.value = is_inside.where(rise & vertical, down)
        return carry

    with code.when(is_alone):
        for j in code.each(longest):
            advance(j, 1, 0)
    with code.when(~is_alone):
        for j in code.each(longest):
            carry = texts.carries[j].load(0, LANES)
            texts.carries[j][0] = advance(j, carry & 1, carry >> 1)
    used = code.constant(-1, I64) >> (_WORD - bits)
    ups, downs = ((steps.value & used).apply("ctpop") for steps in (rises, falls))
    texts.distances[0] = texts.distances.load(0, LANES) + ups - downs


@helper
def _mark(texts: Texts, codes: np.ndarray, first: int, stop: int, bit: int) -> None:
    for i in range(first, stop):
        texts.masks[codes[i]] = (texts.masks[codes[i]] | 1 << (i - first)) * bit


@helper
def hold_query(texts: Texts, queries: Sequences, query: int, is_held: bool) -> None:
    """Call this before and after a query's comparisons. One of a single word is marked once."""
    first, stop = queries.starts[query], queries.starts[query + 1]
    if stop - first <= _WORD:
        _mark(texts, queries.values, first, stop, is_held)


@helper
def compare(texts: Texts, queries: Sequences, query: int, rows: Sequences, count: int) -> None:
    """Set the distances to the first `count` of `texts.rows`."""
    first, stop, longest = queries.starts[query], queries.starts[query + 1], 0
    for lane in range(count):
        row = np.uint64(texts.rows[lane])
        length = rows.starts[row + np.uint64(1)] - rows.starts[row]
        texts.lengths[lane] = texts.distances[lane] = length
        longest = max(longest, length)
    is_alone, absent = stop - first <= _WORD, np.uint64(len(texts.masks) - 1)
    for j in range(0 if is_alone else longest):
        for lane in range(LANES):
            texts.carries[j, lane] = 1
    for word in range(first, stop, _WORD):
        end = min(word + _WORD, stop)
        if not is_alone:
            _mark(texts, queries.values, word, end, 1)
        for lane in range(np.uint64(count)):
            at = np.uint64(rows.starts[np.uint64(texts.rows[lane])])
            for j in range(np.uint64(texts.lengths[lane])):
                texts.matches[j, lane] = texts.masks[min(np.uint64(rows.values[at + j]), absent)]
        _add_word(texts, longest, end - word, is_alone)
        if not is_alone:
            _mark(texts, queries.values, word, end, 0)


@kernel
def measure(
    texts: Texts,
    rows: Sequences,
    queries: Sequences,
    starts: np.ndarray,
    picks: np.ndarray,
    out: np.ndarray,
) -> None:
    """Set out[i] to the distance from query q to row picks[i], for i in starts[q]:starts[q + 1]."""
    for query in range(len(starts) - 1):
        hold_query(texts, queries, query, True)
        for first in range(starts[query], starts[query + 1], LANES):
            count = min(LANES, starts[query + 1] - first)
            for lane in range(count):
                texts.rows[lane] = picks[first + lane]
            compare(texts, queries, query, rows, count)
            for lane in range(count):
                out[first + lane] = texts.distances[lane]
        hold_query(texts, queries, query, False)
