"""Sweep a kd-tree for the rows within a radius, where their distances are not wanted.

Bounds alone put most such rows inside for certain, and a count takes whole boxes of them at once.
Only the rows near the rim are left to be measured.
"""

from typing import NamedTuple

import numpy as np
from numba import types

from nearkin.kernels.bounds.candidates import total_surely_within, total_within
from nearkin.kernels.bounds.kd_build import FAN_OUT, LEAF
from nearkin.kernels.bounds.kd_search import Tree, leaf_totals
from nearkin.kernels.codegen.compiler import kernel
from nearkin.kernels.codegen.compress import append_where
from nearkin.kernels.codegen.emit import (
    F32,
    I64,
    Array,
    Buffer,
    Code,
    Value,
    Variable,
    emitted,
    lowest_bit,
)
from nearkin.kernels.tiles.norms import Norm, Slack

# What a query has found so far: its rows for certain, and the ends of two lists.
_COUNT, _CERTAIN, _DOUBTFUL = range(3)


class Sizes(NamedTuple):
    """How many rows there are, identical ones included. Both are int32."""

    of_points: Buffer  # in leaf order, with LEAF spare elements
    of_children: Buffer  # nodes × FAN_OUT


class Swept(NamedTuple):
    """Query q has its part of a list in starts[q]:starts[q + 1]."""

    counts: Buffer  # of the rows that are certainly inside
    floors: Buffer  # int32: those up to this position are not wanted. If empty, none are listed.
    certain_starts: Buffer
    certain: Buffer
    doubtful_starts: Buffer
    doubtful: Buffer


class _Reach(NamedTuple):
    inner: Buffer  # a total up to this is certainly inside
    outer: Buffer  # one beyond this is certainly not


@kernel
def add_up(tree: Tree, sizes: Sizes) -> None:
    """Fill in the children's sizes, which start as zeros."""
    for node in range(len(tree.children)):
        for lane in range(tree.children[node, 1]):
            child = tree.children[node, 0] + lane
            if node < tree.bottom_nodes:
                for i in range(tree.leaf_starts[child], tree.leaf_starts[child + 1]):
                    sizes.of_children[node, lane] += sizes.of_points[i]
            else:
                for i in range(FAN_OUT):
                    sizes.of_children[node, lane] += sizes.of_children[child, i]


@emitted(types.int64)
def _sweep_node(
    code: Code, norm: Norm, p: Value, tree: Tree, sizes: Sizes, node: Value, point: Array,
    reach: _Reach, only_counts: Value, found: Array,
) -> Value:  # fmt: skip
    """Count the children that lie inside, and return a bit for each that must be opened."""
    boxes = tree.boxes[node]
    near, far = (Variable(code.constant(0, boxes.kind, FAN_OUT)) for _ in range(2))
    with code.loop(0, boxes.shape[0]) as j:
        low, high = (boxes[j][side].load(0, FAN_OUT) - point[j] for side in range(2))
        near.value = norm.add(near.value, low.maximum(0).minimum(high), p.to(boxes.kind))
        far.value = norm.add(far.value, high.maximum(-low), p.to(boxes.kind))
    is_inside = (far.value.to(F32) <= reach.inner) & only_counts
    inside = is_inside.where(sizes.of_children[node].load(0, FAN_OUT), 0)
    found[_COUNT] = found[_COUNT] + inside.fold(Value.__add__).to(I64)
    is_child = code.first_lanes(tree.children[node][1], FAN_OUT)
    return ((near.value.to(F32) <= reach.outer) & is_child & ~is_inside).mask()


@emitted()
def _sweep_leaf(
    code: Code, norm: Norm, p: Value, tree: Tree, sizes: Sizes, leaf: Value, point: Array,
    reach: _Reach, floor: Value, out: Swept, found: Array,
) -> None:  # fmt: skip
    start, is_point, totals = leaf_totals(code, norm, p, tree, leaf, point)
    rows, is_inside = tree.positions.load(start, LEAF), totals <= reach.inner
    is_wanted = is_point & (rows > floor.to(rows.kind))
    inside = (is_wanted & is_inside).where(sizes.of_points.load(start, LEAF), 0)
    found[_COUNT] = found[_COUNT] + inside.fold(Value.__add__).to(I64)
    with code.when(out.floors.shape[0] > 0):
        chosen = is_wanted & is_inside
        found[_CERTAIN] = append_where(chosen, found[_CERTAIN], [(out.certain, rows)])
    is_doubtful = is_wanted & ~is_inside & (totals <= reach.outer)
    with code.when(is_doubtful.mask().differs(0), likely=False):
        found[_DOUBTFUL] = append_where(is_doubtful, found[_DOUBTFUL], [(out.doubtful, rows)])


@kernel
def sweep(
    norm: Norm,
    slack: Slack,
    tree: Tree,
    sizes: Sizes,
    queries: np.ndarray,
    errors: np.ndarray,
    limits: np.ndarray,
    query: int,
    out: Swept,
    waiting: np.ndarray,
    found: np.ndarray,
) -> tuple[int, int]:
    """Go on from `query` until a list is full. `waiting` and `found` are int64 scratch.

    Return the first query that is not done, and the number of leaves and nodes opened.
    """
    opened, only_counts = 0, len(out.floors) == 0
    found[_CERTAIN] = found[_DOUBTFUL] = 0
    while query < len(queries):
        point, floor = queries[query], -1 if only_counts else out.floors[query]
        reach = _Reach(
            np.float32(total_surely_within(norm, slack, limits[query], errors[query])),
            np.float32(total_within(norm, slack, limits[query], errors[query])),
        )
        found[_COUNT], waiting[0], count = 0, len(tree.boxes) - 1, 1
        while count:
            count -= 1
            node, opened = waiting[count], opened + 1
            lanes = _sweep_node(norm, slack.p, tree, sizes, node, point, reach, only_counts, found)
            while lanes:
                child, lanes = tree.children[node, 0] + lowest_bit(lanes), lanes & (lanes - 1)
                if node >= tree.bottom_nodes:
                    waiting[count], count = child, count + 1
                    continue
                room = min(len(out.certain) - found[_CERTAIN], len(out.doubtful) - found[_DOUBTFUL])
                if room < 2 * LEAF:
                    return query, opened
                _sweep_leaf(norm, slack.p, tree, sizes, child, point, reach, floor, out, found)
                opened += 1
        out.counts[query] = found[_COUNT]
        query += 1
        out.certain_starts[query], out.doubtful_starts[query] = found[_CERTAIN], found[_DOUBTFUL]
    return query, opened
