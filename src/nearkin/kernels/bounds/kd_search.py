"""Search a kd-tree by branch and bound, nearest box first.

A node holds the tight boxes of up to sixteen children, and a leaf up to thirty-two points, both
column by column, so that one pass of vector arithmetic bounds them all.
"""

from typing import NamedTuple

import numpy as np
from numba import types

from nearkin.kernels.bounds.candidates import prune, total_within
from nearkin.kernels.bounds.kd_build import FAN_OUT, LEAF
from nearkin.kernels.codegen.compiler import kernel
from nearkin.kernels.codegen.compress import append_where
from nearkin.kernels.codegen.emit import (
    F32,
    I32,
    I64,
    Array,
    Buffer,
    Code,
    Value,
    Variable,
    emitted,
)
from nearkin.kernels.tiles.norms import Norm, Slack
from nearkin.kernels.topk.collect import Exclusion, excludes_any, is_excluded
from nearkin.kernels.topk.ordering import PADDING

_VISITED = 2**31 - 1  # above the bits of any float32


class Tree(NamedTuple):
    """Nodes are numbered level by level from the bottom, so the root is the last."""

    boxes: Buffer  # nodes × columns × (low, high) × FAN_OUT
    children: Buffer  # nodes × (first, count): leaves for the bottom nodes, otherwise nodes
    bottom_nodes: int
    leaf_starts: Buffer
    values: Buffer  # flat, with LEAF spare elements at the end
    positions: Buffer  # the row in the segment of each point, with LEAF spare elements too


class TreeScratch(NamedTuple):
    path: np.ndarray  # int64: the node at each depth
    keys: np.ndarray  # int32, depth × FAN_OUT: the children still to visit
    totals: np.ndarray  # float32: one query's candidates


@emitted()
def _open_node(
    code: Code,
    norm: Norm,
    p: Value,
    tree: Tree,
    node: Value,
    queries: Array,
    query: Value,
    keys: Array,
    depth: Value,
) -> None:
    """Give each child a key: the bits of the total to its box, rounded down to hold its lane."""
    boxes, point = tree.boxes[node], queries[query]
    totals = Variable(code.constant(0, boxes.kind, FAN_OUT))
    with code.loop(0, boxes.shape[0]) as j:
        low, high = (boxes[j][side].load(0, FAN_OUT) for side in range(2))
        nearest = low.maximum(point[j]).minimum(high)
        totals.value = norm.add(totals.value, nearest - point[j], p.to(boxes.kind))
    key = (totals.value.to(F32).view(I32) & -FAN_OUT) | code.vector(range(FAN_OUT), I32)
    keys[depth][0] = code.first_lanes(tree.children[node][1], FAN_OUT).where(key, _VISITED)


@emitted(types.int64)
def _next_child(code: Code, keys: Array, depth: Value, limit: Value) -> Value:
    """Strike off the nearest child and return its lane, or -1 if none is within the limit."""
    waiting = keys[depth].load(0, FAN_OUT)
    nearest = waiting.fold(Value.minimum)
    keys[depth][0] = waiting.differs(nearest).where(waiting, _VISITED)
    within = (nearest & -FAN_OUT) <= limit.to(F32).view(I32)
    return within.where(nearest & (FAN_OUT - 1), -1).to(I64)


def leaf_totals(
    code: Code, norm: Norm, p: Value, tree: Tree, leaf: Value, point: Array
) -> tuple[Value, Value, Value]:
    """Return a leaf's start, the lanes that hold its points, and their float32 totals."""
    width, kind, start = tree.boxes.shape[1], tree.values.kind, tree.leaf_starts[leaf]
    count = tree.leaf_starts[leaf + 1] - start
    totals = Variable(code.constant(0, kind, LEAF))
    with code.loop(0, width) as j:
        column = tree.values.load(start * width + j * count, LEAF)
        totals.value = norm.add(totals.value, column - point[j], p.to(kind))
    return start, code.first_lanes(count, LEAF), totals.value.to(F32)


@emitted(types.int64)
def _open_leaf(
    code: Code,
    norm: Norm,
    p: Value,
    tree: Tree,
    leaf: Value,
    queries: Array,
    query: Value,
    limit: Value,
    out_totals: Array,
    out_rows: Array,
    first: Value,
    held: Value,
) -> Value:
    """Add the points within the limit to a query's candidates, and return how many it now has."""
    start, is_point, rounded = leaf_totals(code, norm, p, tree, leaf, queries[query])
    chosen, new = (rounded <= limit.to(F32)) & is_point, Variable(held)
    with code.when(chosen.mask().differs(0)):
        targets = (out_totals, rounded), (out_rows.after(first), tree.positions.load(start, LEAF))
        new.value = append_where(chosen, held, targets)
    return new.value


@kernel
def search(
    norm: Norm,
    slack: Slack,
    tree: Tree,
    queries: np.ndarray,
    errors: np.ndarray,
    limits: np.ndarray,
    k: int,
    exclusion: Exclusion,
    query: int,
    starts: np.ndarray,
    out: np.ndarray,
    scratch: TreeScratch,
) -> tuple[int, int]:
    """List the rows that may be among the k nearest, from `query` on, until `out` is full.

    `errors` covers a query and any row near it. Return the first query that is not done, and the
    number of leaves and nodes opened.
    """
    opened = 0
    while query < len(queries):
        error, first = errors[query], np.uint64(starts[query])
        limit = total_within(norm, slack, limits[query], error)
        held, tighten_at = np.uint64(0), np.int64(k)
        depth, node = 0, len(tree.boxes) - 1
        while depth >= 0:
            if node >= 0:
                scratch.path[depth] = node
                _open_node(norm, slack.p, tree, node, queries, query, scratch.keys, depth)
                node, opened = -1, opened + 1
            lane = _next_child(scratch.keys, depth, limit)
            if lane < 0:
                depth -= 1
            else:
                parent = np.uint64(scratch.path[np.uint64(depth)])
                child = tree.children[parent, 0] + lane
                if np.int64(parent) >= tree.bottom_nodes:
                    node, depth = child, depth + 1
                    continue
                if np.int64(first + held) + LEAF + PADDING > len(out):
                    return query, opened
                before, opened = held, opened + 1
                held = np.uint64(
                    _open_leaf(
                        norm,
                        slack.p,
                        tree,
                        child,
                        queries,
                        query,
                        limit,
                        scratch.totals,
                        out,
                        first,
                        held,
                    )
                )
                if excludes_any(exclusion):
                    added, held = held, before
                    for i in range(before, added):
                        scratch.totals[held], out[first + held] = scratch.totals[i], out[first + i]
                        held += np.uint64(not is_excluded(exclusion, query, out[first + i]))
            count = np.int64(held)
            if count >= tighten_at or (depth < 0 and count > k):
                held, limit = prune(norm, slack, error, k, limit, scratch.totals, count, out, first)
                tighten_at = np.int64(held) * 3 // 2 + 1
        query += 1
        starts[query] = first + held
    return query, opened


@kernel
def locate(
    norm: Norm, slack: Slack, tree: Tree, queries: np.ndarray, keys: np.ndarray, out: np.ndarray
) -> None:
    """Follow the nearest box down, and give the bottom node that each query reaches."""
    for query in range(len(queries)):
        node = len(tree.boxes) - 1
        while node >= tree.bottom_nodes:
            _open_node(norm, slack.p, tree, node, queries, query, keys, 0)
            node = tree.children[node, 0] + _next_child(keys, 0, np.float32(np.inf))
        out[query] = node
