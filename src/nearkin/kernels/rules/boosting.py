"""Gradient-boosted trees on binned columns, with a vector in each node.

A node sends a row to its second child if the row's bin is in its mask of 256 bits, which serves
thresholds and sets of categories alike.
"""

from typing import Any, NamedTuple

import numpy as np

from nearkin.kernels.codegen.compiler import helper, kernel

BINS = 256
_PENALTY = 3.0  # L2, on a node's value
_CATEGORY_PRIOR = 10.0


class Forest(NamedTuple):
    """Trees of equally many nodes, each with its root first. A leaf's `children` is 0."""

    columns: np.ndarray  # int32, trees × nodes
    children: np.ndarray  # the first of two, uint8
    masks: np.ndarray  # uint64, trees × nodes × 4
    steps: np.ndarray  # float32, trees × nodes × outputs: a node's value less its parent's


class Growth(NamedTuple):
    """Scratch for one tree."""

    histograms: np.ndarray  # nodes × columns × bins × (count, hessian, gradients)
    spans: np.ndarray  # of each node's rows
    gains: np.ndarray
    values: np.ndarray
    sums: np.ndarray  # 2 × (count, hessian, gradients)
    keys: np.ndarray
    order: np.ndarray
    spare: np.ndarray


@helper
def _is_in(mask: np.ndarray, cell: Any) -> Any:
    level = np.uint64(cell)
    return np.int64(mask[level >> np.uint64(6)] >> (level & np.uint64(63)) & np.uint64(1))


@helper
def _child(forest: Forest, tree: int, node: int, row: np.ndarray) -> int:
    level = np.uint64(row[np.uint32(forest.columns[tree, node])])
    bit = forest.masks[tree, node, level >> np.uint64(6)] >> (level & np.uint64(63)) & np.uint64(1)
    return np.uint64(forest.children[tree, node]) + bit


@helper
def _fill_histogram(
    binned: np.ndarray,
    sizes: np.ndarray,
    columns: np.ndarray,
    rows: np.ndarray,
    stats: np.ndarray,
    out: np.ndarray,
) -> None:
    width = stats.shape[1]
    for j in range(len(columns)):
        cells, counts = binned[columns[j]], out[j]
        for level in range(sizes[columns[j]]):
            for s in range(width):
                counts[level, s] = 0
        if width == 3:  # One output is by far the commonest, and worth unrolling.
            for row in rows:
                at = np.uint32(row)
                level = cells[at]
                counts[level, 0] += np.float32(1)
                counts[level, 1] += stats[at, 1]
                counts[level, 2] += stats[at, 2]
            continue
        for row in rows:
            line, own = counts[cells[np.uint32(row)]], stats[np.uint32(row)]
            for s in range(width):
                line[s] += own[s]


@helper
def _order_bins(
    counts: np.ndarray, size: int, is_category: bool, output: int, growth: Growth
) -> int:
    """List the bins that have rows: in order, or for categories by one output's mean gradient."""
    used = 0
    for level in range(size):
        if counts[level, 0] > 0.5:
            place = used
            if is_category:
                key = counts[level, 2 + output] / (counts[level, 0] + _CATEGORY_PRIOR)
                while place and growth.keys[place - 1] > key:
                    growth.keys[place], growth.order[place] = (
                        growth.keys[place - 1],
                        growth.order[place - 1],
                    )
                    place -= 1
                growth.keys[place] = key
            growth.order[place] = level
            used += 1
    return used


@helper
def _find_split(
    forest: Forest, tree: int, node: int, sizes: np.ndarray, is_category: np.ndarray,
    columns: np.ndarray, noise: np.ndarray, least: int, growth: Growth,
) -> None:  # fmt: skip
    """Set a node's value, and its best split with that split's gain."""
    total, left, width = growth.sums[0], growth.sums[1], growth.sums.shape[1]
    whole = 0.0
    for s in range(width):
        total[s] = 0
        for level in range(sizes[columns[0]]):
            total[s] += growth.histograms[node, 0, level, s]
    for s in range(2, width):
        growth.values[node, s - 2] = total[s] / (total[1] + _PENALTY)
        whole += total[s] ** 2 / (total[1] + _PENALTY)
    growth.gains[node] = 0
    for j in range(len(columns) if total[0] >= 2 * least else 0):
        column, counts = columns[j], growth.histograms[node, j]
        used = _order_bins(
            counts, sizes[column], is_category[column], (tree + node) % (width - 2), growth
        )
        for s in range(width):
            left[s] = 0
        best, cut = 0.0, -1
        # Trying only some thresholds, at a random offset, makes the sum of the trees smoother.
        stride = 1 if is_category[column] else 1 + used // 6
        trial = int(noise[node, j] * stride)
        for place in range(used - 1):
            for s in range(width):
                left[s] += counts[growth.order[place], s]
            if place < trial or left[0] < least or total[0] - left[0] < least:
                continue
            trial, ours, theirs = place + stride, 0.0, 0.0
            for s in range(2, width):
                ours, theirs = ours + left[s] ** 2, theirs + (total[s] - left[s]) ** 2
            gain = ours / (left[1] + _PENALTY) + theirs / (total[1] - left[1] + _PENALTY) - whole
            if gain > best:
                best, cut = gain, place
        if is_category[column]:  # A free choice among many categories gains something by luck.
            best /= 1 + used / 16
        if best > growth.gains[node]:
            growth.gains[node], forest.columns[tree, node] = best, column
            _set_mask(forest.masks[tree, node], growth.order, cut, used, is_category[column])


@helper
def _set_mask(mask: np.ndarray, order: np.ndarray, cut: int, used: int, is_category: bool) -> None:
    for word in range(4):
        mask[word] = 0
    first = cut + 1 if is_category else (order[cut] + order[cut + 1]) // 2 + 1
    for place in range(first, used if is_category else BINS):
        level = order[place] if is_category else place
        mask[level >> 6] |= np.uint64(1) << np.uint64(level & 63)


@kernel
def grow(
    forest: Forest, tree: int, binned: np.ndarray, sizes: np.ndarray, is_category: np.ndarray,
    columns: np.ndarray, rows: np.ndarray, stats: np.ndarray, noise: np.ndarray, least: int,
    learning_rate: float, growth: Growth,
) -> None:  # fmt: skip
    """Grow a tree on some rows and columns, best leaf first. `binned` is column by column."""
    spans, histograms, nodes = growth.spans, growth.histograms, 1
    spans[0, 0], spans[0, 1], parent, small = 0, len(rows), -1, 0
    while True:
        _fill_histogram(
            binned,
            sizes,
            columns,
            rows[spans[small, 0] : spans[small, 1]],
            stats,
            histograms[small],
        )
        large = 2 * nodes - 3 - small
        for j in range(len(columns) if parent >= 0 else 0):
            for level in range(sizes[columns[j]]):
                for s in range(stats.shape[1]):
                    histograms[large, j, level, s] = (
                        histograms[parent, j, level, s] - histograms[small, j, level, s]
                    )
        for node in range(max(0, nodes - 2), nodes):
            _find_split(forest, tree, node, sizes, is_category, columns, noise, least, growth)
            for output in range(stats.shape[1] - 2):
                above = growth.values[parent, output] if parent >= 0 else 0.0
                forest.steps[tree, node, output] = learning_rate * (
                    growth.values[node, output] - above
                )
        parent = 0
        for node in range(nodes):
            parent = node if growth.gains[node] > growth.gains[parent] else parent
        if nodes == len(spans) or not growth.gains[parent] > 1e-9:
            return
        growth.gains[parent], forest.children[tree, parent] = 0, nodes
        cells, mask = binned[forest.columns[tree, parent]], forest.masks[tree, parent]
        start, stop = spans[parent, 0], spans[parent, 1]
        middle, moved = start, 0
        for row in rows[start:stop]:
            is_right = _is_in(mask, cells[row])
            rows[middle], growth.spare[moved] = row, row
            middle, moved = middle + 1 - is_right, moved + is_right
        for place in range(moved):
            rows[middle + place] = growth.spare[place]
        spans[nodes, 0], spans[nodes, 1], spans[nodes + 1, 0], spans[nodes + 1, 1] = (
            start,
            middle,
            middle,
            stop,
        )
        small, nodes = nodes + (middle - start > moved), nodes + 2


@kernel
def add_paths(forest: Forest, first: int, last: int, binned: np.ndarray, out: np.ndarray) -> None:
    """Add each row's steps through some trees to out[row, column], or to its only column."""
    is_by_column = np.uint32(out.shape[1] > 1)
    for start in range(0, len(binned), 64):  # A few rows at a time, while a tree is in the cache.
        for tree in range(first, last):
            for row in range(start, min(start + 64, len(binned))):
                node, cells = np.uint64(0), binned[row]
                for output in range(0 if is_by_column else out.shape[2]):
                    out[row, 0, output] += forest.steps[tree, 0, output]
                while forest.children[tree, node]:
                    column = np.uint32(forest.columns[tree, node]) * is_by_column
                    node = _child(forest, tree, node, cells)
                    for output in range(out.shape[2]):
                        out[row, column, output] += forest.steps[tree, node, output]


@kernel
def class_gradients(
    odds: np.ndarray, classes: np.ndarray, weights: np.ndarray, stats: np.ndarray, right: np.ndarray
) -> None:
    """Write the cross-entropy's statistics, and the probability of each row's own class.

    Two classes have one column of `odds`, that of the second against the first.
    """
    first = np.int64(odds.shape[1] == 1)
    for row in range(len(odds)):
        total, largest = np.float32(first), np.float32(0)
        for j in range(odds.shape[1]):
            total, largest = total + odds[row, j], max(largest, odds[row, j])
        scale, own = -weights[row] / total, classes[row] - first
        for j in range(odds.shape[1]):
            stats[row, 2 + j] = scale * odds[row, j]
        if own >= 0:
            stats[row, 2 + own] += weights[row]
        right[row] = (odds[row, own] if own >= 0 else 1) / total
        # One hessian for all the outputs: the likeliest class's, which is the largest.
        stats[row, 1] = weights[row] * (largest / total) * ((total - largest) / total)
