"""Build a kd-tree: split rows in two until the parts are leaves, then group them into wide nodes.

The binary tree is never stored. Splitting reorders the rows and records the depth of each cut at
its position, which is enough to group the leaves afterwards, and lets threads work on separate
ranges without sharing anything.
"""

import numpy as np

from nearkin.kernels.compiler import helper, kernel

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
            left = right = np.uint64(start)
            for i in range(np.uint64(start), np.uint64(stop)):
                order[left] = spare[right] = row = order[i]
                is_left = np.uint64(points[np.uint64(row), np.uint64(column)] < mean)
                left += is_left
                right += np.uint64(1) - is_left
            for i in range(right - np.uint64(start)):
                order[left + i] = spare[np.uint64(start) + i]
            middle = int(np.int64(left))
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
