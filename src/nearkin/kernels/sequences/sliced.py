"""Edit distance from one query to a block of strings, with one bit of a vector for each string.

The table is filled a cell at a time, by its steps up and down as in `edits`, within the band that
a cutoff leaves (Ukkonen 1985). Characters are known only by their bins, so this is a lower bound.

A block's strings are aligned at their ends. Before a string starts, nothing matches and the top
line does not rise, so those columns only repeat the first. All the strings then end on one
diagonal, along which the distance rises by 0 or 1 a cell.
"""

from typing import NamedTuple

import numpy as np

from nearkin.kernels.codegen.compiler import kernel
from nearkin.kernels.codegen.emit import BIT, I64, Array, Buffer, Code, Value, Variable, emitted
from nearkin.kernels.distance.points import Sequences

WORDS = 4
BLOCK = 64 * WORDS
BINS = 64
# A character sets one of eight planes for its bin's high bits, and one of eight for the low bits.
_LOW, _PRESENT, _PLANES = 8, 16, 17
_COUNTER_BITS = 17


class Planes(NamedTuple):
    """Block b has the columns firsts[b]:firsts[b + 1], and all its planes in turn."""

    firsts: Buffer
    bits: Buffer  # int64: `WORDS` for each column of each plane

    @classmethod
    def empty(cls, rising_lengths: np.ndarray) -> Planes:
        lasts = np.arange(0, len(rising_lengths), BLOCK) + BLOCK
        longest = rising_lengths[np.minimum(lasts, len(rising_lengths)) - 1]
        firsts = np.append(0, np.cumsum(longest, dtype=np.int64))
        return cls(firsts, np.zeros((firsts[-1] * _PLANES, WORDS), np.int64))


class Lines(NamedTuple):
    """One thread's scratch."""

    bins: Buffer  # uint8: of the query's characters
    steps: Buffer  # for each column, where the line so far does not rise, and where it falls
    counter: Buffer  # the bits of the distances, lowest first

    @classmethod
    def of(cls, longest: int, longest_query: int) -> Lines:
        steps, counter = (longest, 2, WORDS), (_COUNTER_BITS, WORDS)
        return cls(
            np.empty(longest_query, np.uint8),
            np.empty(steps, np.int64),
            np.empty(counter, np.int64),
        )


@kernel
def slice_strings(strings: Sequences, bins: np.ndarray, planes: Planes) -> None:
    for string in range(len(strings.starts) - 1):
        first, stop = planes.firsts[string // BLOCK], planes.firsts[string // BLOCK + 1]
        word, bit, end = (
            np.uint64(string // 64 % WORDS),
            1 << (string % 64),
            strings.starts[string + 1],
        )
        for i in range(strings.starts[string], end):
            own = np.int64(bins[strings.values[np.uint64(i)] & np.uint64(len(bins) - 1)])
            column = first * _PLANES + stop - first - (end - i)
            for plane in (own >> 3, _LOW + (own & 7), _PRESENT):
                planes.bits[np.uint64(column + plane * (stop - first)), word] |= bit


@emitted()
def keep_within(
    code: Code,
    planes: Planes,
    block: Value,
    shortest: Value,
    lines: Lines,
    n: Value,
    cutoff: Value,
    wanted: Array,
) -> None:
    """Clear the bits in `wanted` of the block's strings that are surely beyond the cutoff."""
    first = planes.firsts[block]
    m = planes.firsts[block + 1] - first
    alive, ones = Variable(wanted.load(0, WORDS)), code.constant(-1, I64, WORDS)

    def plane(number: Value | int, j: Value) -> Value:
        return planes.bits[first * _PLANES + m * number + j].load(0, WORDS)

    # The counter starts so high that it overflows at the first edit too many.
    room = cutoff - (n - m).maximum(0)
    width = 64 - code.call("llvm.ctlz.i64", I64, room | 1, code.constant(0, BIT))
    for bit in code.each(width):
        lines.counter[bit][0] = (((room >> bit) & 1) - 1).spread(WORDS)

    def count(edits: Value) -> None:
        carry = Variable(edits)
        for bit in code.each(width):
            held = lines.counter[bit].load(0, WORDS)
            lines.counter[bit][0], carry.value = held ^ carry.value, held & carry.value
        alive.value &= ~carry.value

    for j in code.each(m):
        lines.steps[j][0][0], lines.steps[j][1][0] = ~plane(_PRESENT, j), ~ones
    for j in code.each(m - n):
        count(plane(_PRESENT, j))
    left, right = (m - n + cutoff).maximum(0) >> 1, (n - shortest + cutoff).maximum(0) >> 1
    i = Variable(code.constant(0))
    with code.repeat_while(lambda: (i.value < n) & alive.value.differs(0).mask().differs(0)):
        own, diagonal = lines.bins[i.value].to(I64, False), i.value + m - n
        rises, falls = Variable(ones), Variable(~ones)

        def fill(j: Value) -> Value:
            level, fall = (lines.steps[j][side].load(0, WORDS) for side in (0, 1))
            up, down = rises.value, falls.value
            is_free = (plane(own >> 3, j) & plane((own & 7) + _LOW, j)) | fall | down
            lines.steps[j][0][0], lines.steps[j][1][0] = ~down & (is_free | up), up & is_free
            rises.value, falls.value = fall | (level & ~is_free), ~level & is_free
            return is_free

        with code.when(diagonal >= 0):
            with code.loop((diagonal - left).maximum(0), diagonal) as j:
                fill(j)
            count(~fill(diagonal))
        with code.loop((diagonal + 1).maximum(0), (diagonal + right + 1).minimum(m)) as j:
            fill(j)
        i.value += 1
    wanted[0] = alive.value
