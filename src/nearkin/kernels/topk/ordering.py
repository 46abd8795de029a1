"""Selecting and sorting without branches, which on random data are mispredicted half the time.

Floats have the same order as their bits, but for negative ones, whose bits run backwards. So all of
this works on integers. No value may be -0.0, and no float32 may be negative.
The routines read up to `PADDING` elements beyond the ones that they are asked about.
"""

from typing import NamedTuple

import numpy as np
from numba import types

from nearkin.kernels.codegen.compiler import helper
from nearkin.kernels.codegen.emit import (
    BIT,
    F32,
    F64,
    I32,
    I64,
    Array,
    Buffer,
    Code,
    Value,
    Variable,
    emitted,
)

PADDING = 32
_RUN = 16


def _bits_of(values: Array, index: Value, lanes: int = 0) -> Value:
    return values.load(index, lanes, {F32: I32, F64: I64}[values.kind])


def _rising(bits: Value) -> Value:
    """Turn bits into integers in the order of their floats, or back."""
    return bits if bits.kind == I32 else (bits < 0).where(bits ^ (2**63 - 1), bits)


@emitted(lambda values, start, count, k: values.dtype)
def kth_or_above(code: Code, values: Array, start: Value, count: Value, k: Value) -> Value:
    """Return a value that at least k of values[start:start + count] do not exceed, and few more.

    Needs k ≤ count. A short list is ranked; a long one is bisected by counting.
    """
    stop, lanes = start + count, 2 * values.per_cache_line
    zero = _bits_of(values, start).like(0)
    infinite, k = code.constant(np.inf, values.kind).view(zero.kind), k.to(zero.kind)
    low, high = Variable(zero), Variable(infinite)

    lowest = zero if zero.kind == I32 else ~infinite

    def keys(at: Value, lanes: int = 0) -> Value:
        return _rising(_bits_of(values, at, lanes))

    def chunk(at: Value, filler: Value) -> Value:
        return code.first_lanes(stop - at, lanes).where(keys(at, lanes), filler)

    with code.when(count <= lanes):
        own, ranks = chunk(start, infinite), Variable(zero.spread(lanes))
        with code.loop(start, stop) as i:
            ranks.value += (own >= keys(i)).to(zero.kind)
        high.value = (ranks.value >= k).where(own, infinite).fold(Value.minimum)
    with code.when(count > lanes):
        least, most = Variable(infinite.spread(lanes)), Variable(lowest.spread(lanes))
        with code.loop(start, stop, lanes) as at:
            least.value = least.value.minimum(chunk(at, infinite))
            most.value = most.value.maximum(chunk(at, lowest))
        low.value, high.value = least.value.fold(Value.minimum), most.value.fold(Value.maximum)
        full = start + (count & -lanes)
        rest = chunk(full, infinite)
        with code.repeat_while(lambda: low.value < high.value):
            middle = low.value + ((high.value - low.value) >> 1)
            tally = Variable((rest <= middle).to(zero.kind))
            with code.loop(start, full, lanes) as at:
                tally.value += (keys(at, lanes) <= middle).to(zero.kind)
            below = tally.value.fold(Value.__add__)
            high.value = (below >= k).where(middle, high.value)
            low.value = (below <= k + (k >> 4)).where(middle + 1, low.value)
    return _rising(high.value).view(values.kind)


class Neighbors(NamedTuple):
    """Two parallel arrays."""

    distances: Buffer  # float64
    ids: Buffer  # int64


def _precedes(distance: Value, id_: Value, other_distance: Value, other_id: Value) -> Value:
    is_earlier = (id_ < other_id).to(I64)
    rising, falling = distance - is_earlier < other_distance, other_distance - is_earlier < distance
    return ((distance & other_distance) < 0).where(falling, rising)


def _sort_run(code: Code, source: Neighbors, start: Value, stop: Value, out: Neighbors) -> None:
    """Sort a short run by counting, for each element, the others that precede it."""
    distances, ids = _bits_of(source.distances, start, _RUN), source.ids.load(start, _RUN)
    ranks = Variable(ids.like(0))
    with code.loop(start, stop) as i:
        before = _precedes(_bits_of(source.distances, i), source.ids[i], distances, ids)
        ranks.value += before.to(I64)
    places = (ranks.value + start).spill()
    with code.loop(start, stop) as i:
        place = places[i - start]
        out.distances[place], out.ids[place] = source.distances[i], source.ids[i]


@emitted()
def merge(
    code: Code,
    left: Neighbors,
    left_start: Value,
    left_stop: Value,
    right: Neighbors,
    right_start: Value,
    right_stop: Value,
    out: Neighbors,
    out_start: Value,
) -> None:
    """Merge two sorted runs."""
    heads = Variable(left_start), Variable(right_start)
    tails = Variable(left_stop - 1), Variable(right_stop - 1)
    offset = out_start - left_start - right_start

    def take(i: Variable, j: Variable, step: int) -> None:
        """Move the lesser of two heads, or with a step of -1 the greater of two tails."""
        first = _bits_of(left.distances, i.value), left.ids[i.value]
        second = _bits_of(right.distances, j.value), right.ids[j.value]
        # Arithmetic, because LLVM would turn a choice into a branch.
        precedes = _precedes(*first, *second).to(I64)
        takes_first = precedes if step > 0 else 1 - precedes
        place = offset + i.value + j.value + int(step < 0)
        for array, one, other in zip(out, first, second, strict=True):
            array[place] = other ^ ((one ^ other) & (0 - takes_first))
        i.value += takes_first * step
        j.value += (1 - takes_first) * step

    # Each step waits for the one before, so working from both ends is nearly twice as fast.
    with code.loop(0, (left_stop - left_start).minimum(right_stop - right_start)):
        take(*heads, 1)
        take(*tails, -1)
    (i, j), (last_i, last_j) = heads, (tail.value for tail in tails)
    with code.repeat_while(lambda: (i.value <= last_i) & (j.value <= last_j)):
        take(i, j, 1)
    for source, start, last, other in ((left, i, last_i, j), (right, j, last_j, i)):
        with code.loop(start.value, last + 1) as n:
            place = offset + other.value + n
            out.distances[place], out.ids[place] = source.distances[n], source.ids[n]


def _is_sorted(code: Code, source: Neighbors, count: Value) -> Value:
    i = Variable(code.constant(1))

    def goes_on() -> Value:
        pair = [(_bits_of(source.distances, at), source.ids[at]) for at in (i.value - 1, i.value)]
        return (i.value < count) & ~_precedes(*pair[1], *pair[0])

    with code.repeat_while(goes_on):
        i.value += 1
    return i.value >= count


def _either(is_spare: Value, source: Neighbors, spare: Neighbors) -> Neighbors:
    return Neighbors(
        *(one.unless(is_spare, other) for one, other in zip(source, spare, strict=True))
    )


@emitted(types.boolean)
def sort_either(code: Code, source: Neighbors, count: Value, spare: Neighbors) -> Value:
    """Sort by (distance, id), and say whether the result is in `spare`."""
    is_spare = Variable(code.constant(1, BIT))
    with code.when(count > 4 * _RUN):  # A set of identical rows is in order already.
        is_spare.value = ~_is_sorted(code, source, count)
    with code.when(is_spare.value):
        with code.loop(0, count, _RUN) as start:
            _sort_run(code, source, start, (start + _RUN).minimum(count), spare)
        run = Variable(code.constant(_RUN))
        with code.repeat_while(lambda: run.value < count):
            runs, out = (
                _either(is_spare.value, source, spare),
                _either(is_spare.value, spare, source),
            )
            first = Variable(code.constant(0))
            with code.repeat_while(lambda: first.value < count):
                start = first.value
                middle, stop = ((start + run.value * n).minimum(count) for n in (1, 2))
                merge.emit(code, runs, start, middle, runs, middle, stop, out, start)
                first.value = stop
            run.value, is_spare.value = run.value * 2, ~is_spare.value
    return is_spare.value


def sorted_in(code: Code, source: Neighbors, count: Value, spare: Neighbors) -> Neighbors:
    """Sort, and return whichever of the two buffers holds the result."""
    return _either(sort_either.emit(code, source, count, spare), source, spare)


@helper
def sort(source: Neighbors, count: int, spare: Neighbors) -> Neighbors:
    """The same, for kernels."""
    return spare if sort_either(source, count, spare) else source
