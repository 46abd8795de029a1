"""The engine that skips whole regions: a kd-tree."""

from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from nearkin.kernels.bounds import kd_search as kernels
from nearkin.kernels.bounds.frame import tree_error
from nearkin.kernels.bounds.kd_build import FAN_OUT, LEAF, MAX_DEPTH, fill_leaves, group, split
from nearkin.kernels.bounds.kd_sweep import Sizes, Swept, add_up, sweep
from nearkin.kernels.distance.points import Points
from nearkin.kernels.single.bounded import TreeSearch, search_tree
from nearkin.kernels.single.verify import ROOM, Verifier
from nearkin.kernels.topk.duplicates import NO_DUPLICATES
from nearkin.kernels.topk.members import encode_members
from nearkin.search import costs
from nearkin.search.engines.base import Batch, Engine, Single, bound_search
from nearkin.search.engines.candidates import (
    Candidate,
    Deferred,
    Demand,
    Offers,
)
from nearkin.search.engines.collector import Unmeasured
from nearkin.search.metrics.geometry import Whitened
from nearkin.search.quantization import estimates
from nearkin.search.rows.base import Rows
from nearkin.utils.containers.arrays import aligned_zeros, row_blocks
from nearkin.utils.locks import cached_property
from nearkin.utils.threads import for_each


def open_cycles(rows: Rows, dtype: Any) -> float:
    """The cost of one leaf or node."""
    return costs.OPEN_NODE.at(rows.space.width * np.dtype(dtype).itemsize * rows.norm_effort)


class KdTree(Engine):
    batch_size = 8192
    query_bytes, neighbor_bytes = 200, 100
    splits_rows = False

    def __init__(self, rows: Rows, dtype: Any) -> None:
        self._space, self.duplicates, self._dtype = rows.space, rows.distinct.duplicates, dtype
        self._map_error = 0.0
        order, cuts, self._strays, kept = self._split(rows)
        self._tree = self._assemble(rows, order, cuts, kept) if len(order) else None
        self.locates = self._tree is not None
        self.sweeps = self.locates and not rows.space.geometry.is_lifted
        # A row at length L from a query has a norm within √width · L of the query's, so its
        # rounding error is the query's plus a share of L, which joins the relative slack.
        self._slack = rows.space.slack(2 * rows.space.width)
        self._open_cycles = open_cycles(rows, dtype)

    def _split(self, rows: Rows) -> tuple[np.ndarray, np.ndarray, np.ndarray, Any]:
        """Return the rows in leaf order, the depth of each cut, the rows with no place, and the
        points by position if those are narrow enough to keep."""
        positions, width = rows.distinct.positions, self._space.width
        points, has_place = (
            np.empty((len(positions), width), self._dtype),
            np.empty(len(positions), bool),
        )
        map_errors = []

        def place_block(block: slice) -> None:
            placed = self._space.place(rows.points, positions[block], self._dtype)
            points[block], has_place[block] = placed.coordinates[:, :width], placed.norms < np.inf
            map_errors.append(placed.map_error)

        for_each(place_block, row_blocks(*points.shape), rows.threads)
        self._map_error = max(map_errors)
        strays = positions[~has_place]
        order = np.arange(len(positions), dtype=np.int32)
        order = order[has_place] if len(strays) else order
        spare, cuts = np.empty_like(order), np.zeros(len(order) + 1, np.uint8)

        def split_part(part: tuple[int, int], largest: int = LEAF) -> None:
            scratch = np.empty((2, width), self._dtype), np.empty(MAX_DEPTH + 1, np.int64)
            split(points, order, spare, *part, largest, cuts, *scratch)

        def parts() -> list[tuple[int, int]]:
            edges = [0, *np.flatnonzero(cuts > 0).tolist(), len(order)]
            return list(pairwise(edges))

        # Each round makes enough parts to keep more threads busy in the next.
        early = [share for share in (0.4, 0.2) if share * rows.threads > 1]
        for share in (0.75, *early, 0.25 / rows.threads):
            largest = max(int(len(order) * share), 1 << 13)
            for_each(partial(split_part, largest=largest), parts(), rows.threads)
        for_each(split_part, parts(), rows.threads)
        if positions is not rows.positions:
            return positions[order], cuts, strays, None
        return order, cuts, strays, points if points[0].nbytes <= 32 else None

    def _assemble(self, rows: Rows, order: np.ndarray, cuts: np.ndarray, kept: Any) -> kernels.Tree:
        width = self._space.width
        leaf_starts = np.concatenate([[0], np.flatnonzero(cuts > 0), [len(order)]])
        values = np.zeros(len(order) * width + LEAF, self._dtype)
        boxes = np.empty((len(leaf_starts) - 1, width, 2), self._dtype)

        def fill(leaves: slice) -> None:
            starts = leaf_starts[leaves.start : leaves.stop + 1]
            picks = order[starts[0] : starts[-1]]
            if kept is None:  # Placing the rows again saves holding two copies of them.
                points = self._space.place(rows.points, picks, self._dtype).coordinates
            else:
                points = kept.take(picks, axis=0)
            fill_leaves(points, starts, values, boxes[leaves])

        for_each(fill, row_blocks(len(boxes), max(width, 8) * LEAF // 2), rows.threads)
        return kernels.Tree(
            *_nodes(boxes, cuts[leaf_starts[:-1]]), leaf_starts, values, np.pad(order, (0, LEAF))
        )

    def row_order(self) -> np.ndarray | None:
        return self._tree and self._tree.positions[:-LEAF]

    def locate(self, queries: Points) -> np.ndarray:
        assert self._tree is not None
        count = len(queries.values)
        placed = self._space.place(queries, np.arange(count, dtype=np.int32), self._dtype)
        nodes, keys = np.empty(count, np.int64), np.empty((1, FAN_OUT), np.int32)
        kernels.locate(self._space.norm, self._slack, self._tree, placed.coordinates, keys, nodes)
        return ((nodes << 16) // self._tree.bottom_nodes).astype(np.uint16)

    def search(self, batch: Batch) -> None:
        batch.verify_all(self._strays)
        if self._tree is None:
            return
        count, k = len(batch), batch.collector.spec.k
        placed = self._space.place(batch.queries, np.arange(count, dtype=np.int32), self._dtype)
        errors = tree_error(self._space.frame, self._slack, placed.errors() + self._map_error)
        errors = errors.astype(np.float32)
        limits, unmeasured = self._space.limits(batch.cutoffs()), batch.collector.unmeasured
        # A count takes whole boxes, and cannot leave rows out of them.
        may_sweep = unmeasured and not (unmeasured.floors is None and len(batch.exclusion.row_tags))
        if unmeasured and may_sweep and self.sweeps:
            return self._sweep(batch, unmeasured, (placed.coordinates, errors, limits))

        def propose(done: int, starts: np.ndarray, rows: np.ndarray) -> int:
            reached, opened = kernels.search(
                self._space.norm, self._slack, self._tree, placed.coordinates, errors, limits, k,
                batch.exclusion, done, starts, rows, _scratch(len(rows)),
            )  # fmt: skip
            batch.bound_cycles += opened * self._open_cycles
            return reached

        batch.verify_proposals(propose)

    @cached_property
    def _sizes(self) -> Sizes:
        assert self._tree is not None
        of_points = np.ones(len(self._tree.positions), np.int32)
        if self.duplicates is not None:
            of_points = np.diff(self.duplicates.spans[self._tree.positions]).ravel()
        sizes = Sizes(of_points, np.zeros((len(self._tree.children), FAN_OUT), np.int32))
        add_up(self._tree, sizes)
        return sizes

    def _sweep(self, batch: Batch, unmeasured: Unmeasured, queries: tuple[np.ndarray, ...]) -> None:
        ids, floors, room = batch.rows.ids, np.empty(0, np.int32), 2 * LEAF
        if unmeasured.floors is not None:
            floors, room = np.full(len(batch), -1, np.int32), room + max(len(ids), 1 << 20)
            if self.duplicates is None:  # A set's first row may be below a floor, and others above.
                floors += ids.searchsorted(unmeasured.floors, "right")
        certain, scratch = np.empty(room, np.int32), np.empty((2, MAX_DEPTH * FAN_OUT), np.int64)

        def propose(done: int, starts: np.ndarray, rows: np.ndarray) -> int:
            counts, certain_starts = np.zeros(len(batch), np.int64), np.zeros_like(starts)
            out = Swept(counts, floors, certain_starts, certain, starts, rows)
            reached, opened = sweep(
                self._space.norm,
                self._slack,
                self._tree,
                self._sizes,
                *queries,
                done,
                out,
                *scratch,
            )
            batch.bound_cycles += opened * self._open_cycles
            unmeasured.counts += counts
            if unmeasured.floors is not None:
                listed = encode_members(
                    certain_starts[: reached + 1], certain, self.duplicates or NO_DUPLICATES,
                    batch.member_exclusion, ids, unmeasured.floors,
                    codes := np.empty(counts.sum(), np.int64),
                )  # fmt: skip
                unmeasured.codes.append(codes[:listed])
            return reached

        batch.verify_proposals(propose)

    def single(self, verifier: Verifier, mapped: np.ndarray) -> Single | None:
        if self._tree is None or len(self._strays):
            return None
        state = TreeSearch(
            verifier, self._space.placing(mapped, self._dtype), self._space.norm, self._slack,
            self._tree, float(self._map_error), np.empty(1, np.float32), np.empty(1, np.float32),
            _scratch(ROOM),
        )  # fmt: skip
        return bound_search(search_tree, state)


def _scratch(room: int) -> kernels.TreeScratch:
    keys = np.empty((MAX_DEPTH, FAN_OUT), np.int32)
    return kernels.TreeScratch(np.empty(MAX_DEPTH, np.int64), keys, np.empty(room, np.float32))


def _nodes(boxes: np.ndarray, depths: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
    """Group leaves into nodes, and those into more nodes, up to one root."""
    levels: list[tuple[np.ndarray, np.ndarray]] = []
    first_item = nodes = 0
    while not levels or len(boxes) > 1:
        starts = np.empty(len(boxes), np.int64)
        starts = starts[: group(depths, starts, np.empty(MAX_DEPTH + 1, np.int64))]
        counts = np.diff(starts, append=len(boxes))
        # Spare lanes repeat the last child, which leaves the node's own box as it is.
        lanes = starts[:, None] + np.minimum(np.arange(FAN_OUT), counts[:, None] - 1)
        inner = boxes[lanes.T]
        levels.append((inner.transpose(1, 2, 3, 0), np.column_stack([first_item + starts, counts])))
        boxes = np.stack([inner[..., 0].min(axis=0), inner[..., 1].max(axis=0)], axis=-1)
        depths, first_item, nodes = depths[starts], nodes, nodes + len(starts)
    level_boxes, children = zip(*levels, strict=True)
    all_boxes = aligned_zeros((nodes, *level_boxes[0].shape[1:]), boxes.dtype)
    return np.concatenate(level_boxes, out=all_boxes), np.concatenate(children), len(children[0])


def candidates(rows: Rows, demand: Demand) -> Offers:
    if not rows.has_space:
        return []
    width, mapping = rows.width, rows.measure_cycles * isinstance(rows.metric.geometry, Whitened)
    per_row = max(costs.BUILD_NARROW_TREE.at(width), costs.BUILD_WIDE_TREE.at(width))
    build = costs.SETUP + len(rows) * (per_row + mapping)
    at_best = costs.TREE_QUERY_AT_BEST.at(min(width, 8) * rows.norm_effort)

    def tree(dtype: Any, query: float, finer: Candidate | None = None) -> Candidate:
        name = f"{np.dtype(dtype)} kd-tree"
        return Candidate(
            name,
            (KdTree, dtype),
            partial(KdTree, rows, dtype),
            build,
            query,
            finer,
            has_single=True,
        )

    is_small = rows.values.itemsize == 8 or len(rows) * width < 1 << 24
    finer = tree(np.float64, 2 * at_best) if is_small else None
    if width <= 8:
        return [tree(np.float32, at_best, finer)]

    def find() -> list[Candidate]:
        # A sample overrates the leaves to open, so the hope is no worse than a scan of floats.
        opening = estimates.leaves_opened(rows) * open_cycles(rows, np.float32)
        query = min(opening, 1.5 * len(rows) * costs.bound_pair("float32").per_column * width)
        # Whatever the guess, a pilot is worth a build that is a trifle beside the search.
        return [
            tree(np.float32, query, finer),
            replace(tree(np.float32, at_best, finer), build_cycles=31 * build),
        ]

    return [Deferred(find, build + 3 * estimates.sampling_cycles(rows), at_best)]
