"""Build a kd-tree: split rows in two until the parts are leaves, then group them into wide nodes.

The binary tree is never stored. Splitting reorders the rows and records the depth of each cut at
its position, which is enough to group the leaves afterwards, and lets threads work on separate
ranges without sharing anything.
"""

import numpy as np
from numba import types

from nearkin.kernels.codegen.compiler import helper, kernel
from nearkin.kernels.codegen.compress import LANES, append_where
from nearkin.kernels.codegen.emit import I64, Array, Code, Value, Variable, emitted

LEAF = 32  # rows, at most
FAN_OUT = 16
# Beyond this depth a range is halved by position, so no tree of under 2³¹ rows is deeper than 127.
_DEEPEST_BY_VALUE = 96
MAX_DEPTH = 128


@helper
def _choose_split(
    points: np.ndarray, order: np.ndarray, start: int, stop: int, moments: np.ndarray
) -> tuple[int, float]:
    """Return the column that varies most in a sample of the range, and its mean there."""
    samples = min(12 + (stop - start) // 32, 128)
    stride, width = (stop - start) // samples, points.shape[1]
    origin = np.uint64(order[start])
    for j in range(width):
        moments[0, j] = moments[1, j] = 0
    for i in range(1, samples):
        row = np.uint64(order[np.uint64(start + i * stride)])
        for j in range(width):
            offset = points[row, j] - points[origin, j]
            moments[0, j] += offset
            moments[1, j] += offset * offset
    widest, most = 0, -1.0
    for j in range(width):
        spread = moments[1, j] * samples - moments[0, j] * moments[0, j]
        widest, most = (j, spread) if spread > most else (widest, most)
    return widest, points[origin, widest] + moments[0, widest] / samples


@emitted(types.int64)
def _partition(
    code: Code,
    points: Array,
    column: Value,
    pivot: Value,
    order: Array,
    spare: Array,
    start: Value,
    stop: Value,
) -> Value:
    """Move the rows below the pivot to the front, in order, and return where they end."""
    left, right, pivot = Variable(start), Variable(start), pivot.to(points.kind)
    full = stop - ((stop - start) & (LANES - 1))
    with code.loop(start, full, LANES) as i:
        is_left = code.vector_of([points[order[i + lane]][column] for lane in range(LANES)]) < pivot
        rows = order.load(i, LANES)
        left.value = append_where(is_left, left.value, [(order, rows)])
        right.value = append_where(~is_left, right.value, [(spare, rows)])
    # One at a time at the end, since the next range may belong to another thread.
    with code.loop(full, stop) as i:
        order[left.value] = spare[right.value] = row = order[i]
        is_left = (points[row][column] < pivot).to(I64)
        left.value, right.value = left.value + is_left, right.value + 1 - is_left
    with code.loop(start, right.value) as i:
        order[left.value + (i - start)] = spare[i]
    return left.value


@kernel
def split(
    points: np.ndarray,
    order: np.ndarray,
    spare: np.ndarray,
    start: int,
    stop: int,
    largest: int,
    cuts: np.ndarray,
    moments: np.ndarray,
    stack: np.ndarray,
) -> None:
    """Split order[start:stop] into parts of at most `largest` rows, marking them in `cuts`."""
    pending, stack[0] = 1, stop
    while pending:
        stop = stack[pending - 1]
        if stop - start <= largest:
            start, pending = stop, pending - 1
            continue
        depth = max(cuts[start], cuts[stop]) + 1
        middle = start
        if depth <= _DEEPEST_BY_VALUE:
            column, mean = _choose_split(points, order, start, stop, moments)
            middle = _partition(points, column, mean, order, spare, start, stop)
        if middle == start or middle == stop:  # noqa: SIM109 (a tuple compiles slowly)
            middle = (start + stop) // 2
        cuts[middle], stack[pending] = depth, middle
        pending += 1


@kernel
def group(depths: np.ndarray, starts: np.ndarray, stack: np.ndarray) -> int:
    """Gather items into the largest subtrees of at most FAN_OUT, and return how many there are.

    `depths` has the depth of the cut before each item. `starts` gets each group's first item.
    """
    groups, start, pending, stack[0] = 0, 0, 1, len(depths)
    while pending:
        stop = stack[pending - 1]
        if stop - start <= FAN_OUT:
            starts[groups] = start
            groups, start, pending = groups + 1, stop, pending - 1
            continue
        shallowest = start + 1
        for item in range(start + 2, stop):
            if depths[item] < depths[shallowest]:
                shallowest = item
        stack[pending] = shallowest
        pending += 1
    return groups


@kernel
def fill_leaves(
    points: np.ndarray, starts: np.ndarray, values: np.ndarray, boxes: np.ndarray
) -> None:
    """Store each leaf's points column by column, and its box as (low, high) for each column."""
    width = boxes.shape[1]
    for leaf in range(len(boxes)):
        first, count = np.uint64(starts[leaf] - starts[0]), starts[leaf + 1] - starts[leaf]
        slot = np.uint64(starts[leaf] * width)
        for j in range(width):
            low = high = points[first, j]
            for i in range(first, first + np.uint64(count)):
                values[slot] = value = points[i, j]
                low, high = (value if value < low else low), (value if value > high else high)
                slot += np.uint64(1)
            boxes[leaf, j, 0], boxes[leaf, j, 1] = low, high
