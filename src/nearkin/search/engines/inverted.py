"""The engines for sparse rows, which are never made dense."""

from dataclasses import replace
from functools import partial

import numpy as np
import scipy

from nearkin.kernels.bounds import inverted as kernels
from nearkin.kernels.bounds import max_score
from nearkin.kernels.bounds.inverted import BLOCK, CHUNK, Lists, Overlap
from nearkin.kernels.distance import formulas
from nearkin.kernels.distance.points import Points, Sparse
from nearkin.kernels.tiles.norms import Norm, Slack
from nearkin.search import costs
from nearkin.search.engines.base import Batch, Engine
from nearkin.search.engines.candidates import (
    Candidate,
    Demand,
    Offers,
)
from nearkin.search.metrics.base import some_points
from nearkin.search.quantization.binary import boolean_formula
from nearkin.search.rows.base import Rows
from nearkin.search.rows.space import rounding_fuzz, typical_scale
from nearkin.utils.containers.arrays import Matrix, aligned_zeros, row_blocks
from nearkin.utils.threads import for_each, spans

_SMALLEST, _LARGEST = 2.0**-60, 2.0**45  # weights; their products and sums stay normal in float32
_SHORT_ROW = 80  # values


def overlap_for(rows: Rows) -> Overlap | None:
    formula = rows.metric.formula
    if counted := boolean_formula(rows):
        return kernels.CountedOverlap(counted) if rows.width < 1 << 23 else None
    if type(formula) in (
        formulas.Euclidean,
        formulas.SquaredEuclidean,
        formulas.Cosine,
        formulas.InnerProduct,
    ):
        return Overlap()
    return kernels.AbsoluteOverlap() if isinstance(formula, formulas.Manhattan) else None


def _sums(values: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Sum each point's values."""
    sums, has_any = np.zeros(len(starts) - 1), starts[1:] > starts[:-1]
    sums[has_any] = np.add.reduceat(values[: starts[-1]], starts[:-1][has_any], dtype=np.float64)
    return sums


class InvertedIndex(Engine):
    """Totals are the metric's distances (squared if Euclidean) times `_unit`."""

    batch_size = 480
    splits_rows = False

    def __init__(self, rows: Rows) -> None:
        overlap = overlap_for(rows)
        assert overlap is not None
        self._overlap, self._metric = overlap, rows.metric
        self._is_cosine = isinstance(rows.metric.formula, formulas.Cosine)
        self._counts = isinstance(overlap, kernels.CountedOverlap)
        self._power = 2 if type(overlap) is Overlap else 1
        self._scale = 1.0
        if not (self._is_cosine or self._counts):
            some = np.abs(self._weighted(rows.points, rows.values.nnz // 1000 + 1))
            self._scale = typical_scale(np.append(some, 0).astype(np.float64))
        positions, self.duplicates = rows.distinct
        points = rows.points if self.duplicates is None else some_points(rows.points, positions)
        by_column, sizes = self._by_column(rows, points)

        keys = self._order_keys(sizes)
        order = np.argsort(np.where(sizes < np.inf, keys, np.inf), kind="stable").astype(np.int32)
        places, members = (
            np.argsort(order).astype(np.int32),
            by_column.indices.astype(np.int32, copy=False),
        )
        if not np.array_equal(order, np.arange(len(order))):
            for part in spans(len(members), 1 << 20):
                members[part] = places[members[part]]
        # Rows that do not fit come last. The kernel passes over them, and they are all measured.
        order, strays = np.split(order, [np.count_nonzero(sizes < np.inf)])
        self._strays = positions[strays]
        # Equal counts give equal distances, but equal sums of other values need not.
        ties = self._is_cosine or self._counts
        tie_ends = (
            np.searchsorted(keys[order], keys[order], "right")
            if ties
            else np.arange(len(order)) + 1
        )

        lists = Lists(by_column.indptr.astype(np.int64), members, by_column.data)
        padded = np.zeros(len(sizes) + -len(sizes) % BLOCK, np.float32)
        padded[: len(order)] = sizes[order]
        self._common_numbers, common = _common_columns(lists, len(padded))
        self._inverted = kernels.Inverted(
            lists,
            common,
            padded,
            positions[order],
            tie_ends.astype(np.int32),
            np.float32(rows.width),
        )

    def _by_column(self, rows: Rows, points: Points) -> tuple[Matrix, np.ndarray]:
        """Return the rows' weights, compressed by column, and their sizes."""
        assert isinstance(points, Sparse)
        count, entries = len(points.summaries), points.starts[-1]
        weights, sizes = np.empty(entries, np.float32), np.empty(count)

        def embed(block: slice) -> None:
            starts = points.starts[block.start : block.stop + 1]
            cells = slice(starts[0], starts[-1])
            part = Sparse(
                starts - starts[0],
                points.columns[cells],
                points.values[cells],
                0,
                points.summaries[block],
            )
            weights[cells], sizes[block] = self._embed(part)

        for_each(embed, row_blocks(count, entries // (8 * count)), rows.threads)
        # Hashed features can have far more columns than entries.
        columns = points.columns[:entries]
        self._columns = np.unique(columns) if rows.width > 2 * entries + 1000 else None
        width = rows.width if self._columns is None else len(self._columns) + 1
        parts = weights, self._renumbered(columns), points.starts.astype(rows.values.indptr.dtype)
        return scipy.sparse.csr_array(parts, (count, width)).tocsc(), sizes

    def _weighted(self, points: Points, step: int = 1) -> np.ndarray:
        assert isinstance(points, Sparse)
        cells, scales = slice(0, points.starts[-1], step), self._metric.parameters.columns
        return (
            points.values[cells] * scales[0, points.columns[cells]]
            if len(scales)
            else points.values[cells]
        )

    def _embed(self, points: Points) -> tuple[np.ndarray, np.ndarray]:
        """Return float32 weights, and each point's size, which is infinite if it does not fit."""
        assert isinstance(points, Sparse)
        values, lengths = self._weighted(points), np.diff(points.starts)
        with np.errstate(all="ignore"):
            if self._counts:
                return (weights := (values != 0).astype(np.float32)), _sums(weights, points.starts)
            if self._is_cosine and self._metric.geometry:
                squares, unit, *_ = points.summaries.T
                factors = np.where(squares > 0, unit / np.sqrt(squares), 0)
                values, sizes = (
                    values * np.repeat(factors, lengths),
                    np.where(factors < self._metric.geometry.largest_factor, 1, np.inf),
                )
            else:
                values = np.multiply(values, self._scale, dtype=np.float64)
                sizes = _sums(np.abs(values) ** self._power, points.starts)
                sizes[~(sizes < _LARGEST**self._power)] = np.inf
            weights = values.astype(np.float32)
        sizes_of_weights = np.abs(weights)
        weights[~((sizes_of_weights >= _SMALLEST) & (sizes_of_weights <= _LARGEST))] = _SMALLEST
        return weights, sizes

    def _order_keys(self, sizes: np.ndarray) -> np.ndarray:
        """Return what a row's distance depends on, and grows with, when it shares no column."""
        if isinstance(self._overlap, kernels.CountedOverlap):
            grows = self._overlap.formula.name in ("hamming", "rogerstanimoto")
            return sizes if grows else np.minimum(sizes, 1)
        return sizes

    def _renumbered(self, columns: np.ndarray) -> np.ndarray:
        if self._columns is None:
            return columns
        places = np.searchsorted(self._columns, columns)
        is_known = np.append(self._columns, -1)[places] == columns
        return np.where(is_known, places, len(self._columns)).astype(np.int32)

    def _limits(self, distances: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            if self._metric.geometry is not None:
                distances = (self._metric.geometry.length(distances) * self._scale) ** self._power
            return distances.astype(np.float32)

    def search_by_rare_columns(self, batch: Batch) -> np.ndarray:
        """Answer and flag the queries for which `max_score` is enough."""
        points, metric = batch.queries, self._metric
        assert isinstance(points, Sparse)
        weights, sizes = self._embed(points)
        if len(self._strays) or not (sizes < np.inf).all():
            return np.zeros(len(batch), bool)
        queries = Lists(points.starts, self._renumbered(points.columns[: len(weights)]), weights)
        scratch = max_score.Scratch.of(len(self._inverted.sizes), len(batch))
        rows = metric.formula, metric.parameters, batch.rows.points, self._inverted
        goal = batch.collector.spec.k, batch.collector.cutoffs, batch.exclusion
        batch.verify_proposals(partial(max_score.search, *rows, points, queries, *goal, scratch))
        batch.bound_cycles += scratch.cycles[0]
        return scratch.is_done

    def search(self, batch: Batch) -> None:
        batch.verify_all(self._strays)
        points = batch.queries
        assert isinstance(points, Sparse)
        weights, sizes = self._embed(points)
        # A total over n shared columns is off by at most n + 8 roundings of the two sizes together,
        # and a row's size is at most twice the query's plus twice the total.
        roundings = 0 if self._counts else np.diff(points.starts) + 8
        errors = np.minimum(sizes, 2.0**100) * roundings * 2.0**-22
        errors += (1 + np.sqrt(sizes)) * 2.0**-40  # for weights that were raised to _SMALLEST
        if isinstance(self._metric.formula, formulas.SquaredEuclidean):
            errors += (
                min(self._scale * 2.0**-500, 2.0**60) ** 2
            )  # The formula's squares can underflow.
        if isinstance(self._metric.formula, formulas.Hamming):  # A 2 differs from a 1.
            errors += _sums(~np.isin(points.values, (0, 1)), points.starts) / points.width
        fuzz = rounding_fuzz(2 * int(np.max(roundings)))
        slack = Slack.of(fuzz)
        columns = self._renumbered(points.columns[: len(weights)])
        numbers = self._common_numbers[columns]
        queries = kernels.SparseQueries(
            _only(Lists(points.starts, numbers, weights), numbers >= 0),
            _only(Lists(points.starts, columns, weights), numbers < 0),
            np.where(sizes < np.inf, sizes, 0).astype(np.float32),
            (errors * fuzz).astype(np.float32),
            self._limits(batch.cutoffs()),
        )
        k, _, keeps_ties = batch.collector.spec
        count = len(self._inverted.sizes)
        group = (
            max(1, min(len(batch), 24, (1 << 20) // max(count, 1)))
            if len(queries.common.members)
            else 1
        )

        def propose(done: int, starts: np.ndarray, rows: np.ndarray) -> int:
            scratch = kernels.InvertedScratch(
                aligned_zeros((group, count), np.float32),
                np.zeros(count // CHUNK, np.uint8),
                np.empty(CHUNK, np.float32),
                np.empty(len(rows), np.float32),
            )
            scratch.scores.fill(-0.0)
            reached, cycles = kernels.search(
                self._overlap, Norm(), slack, self._inverted, queries, k, keeps_ties,
                batch.exclusion, batch.member_exclusion, done, starts, rows, scratch,
            )  # fmt: skip
            batch.bound_cycles += cycles
            return reached

        batch.verify_proposals(propose)


class RareColumnsFirst(Engine):
    batch_size = 1024
    splits_rows = False

    def __init__(self, engine: Engine) -> None:
        assert isinstance(engine, InvertedIndex)
        self._engine, self.duplicates = engine, engine.duplicates

    def search(self, batch: Batch) -> None:
        if len(left := np.flatnonzero(~self._engine.search_by_rare_columns(batch))):
            with batch.only(left) as rest:
                self._engine.search(rest)


def _only(lists: Lists, wanted: np.ndarray) -> Lists:
    starts = np.append(0, np.cumsum(wanted))[lists.starts]
    return Lists(starts, lists.members[wanted], lists.weights[wanted])


def _common_columns(lists: Lists, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Write out the commonest columns in full, in at most half the room that the lists take.

    Return each column's number among them, or -1, and the blocks.
    """
    lengths = np.diff(lists.starts)
    common = np.flatnonzero(lengths > count // 8 + 16)
    common = common[np.argsort(-lengths[common])][: len(lists.members) // max(count, 1)]
    numbers = np.full(len(lengths), -1, np.int32)
    numbers[common] = np.arange(len(common))
    blocks = aligned_zeros((count // BLOCK, len(common), BLOCK), np.float32)
    for number, column in enumerate(common):
        entries, line = slice(*lists.starts[column : column + 2]), np.zeros(count, np.float32)
        line[lists.members[entries]] = lists.weights[entries]
        blocks[:, number] = line.reshape(-1, BLOCK)
    return numbers, blocks


def candidates(rows: Rows, demand: Demand) -> Offers:
    if not rows.is_sparse or rows.metric.capabilities.is_precomputed or overlap_for(rows) is None:
        return []
    build = costs.SETUP + costs.INVERT_VALUE * rows.values.nnz
    whole = Candidate(
        "inverted index", InvertedIndex, partial(InvertedIndex, rows), build, len(rows)
    )
    is_short = rows.values.nnz < _SHORT_ROW * len(rows)
    if not (is_short and type(rows.metric.formula) is formulas.Cosine):
        return [whole]
    name, hope = "inverted index of rare columns", len(rows) / 10 + costs.SHORTLIST
    return [whole, replace(whole, name=name, query_cycles=hope, wrapper=RareColumnsFirst)]
