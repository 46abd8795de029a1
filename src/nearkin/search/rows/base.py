"""The rows of one segment, and what every engine needs to know about them."""

from typing import NamedTuple

import numpy as np

from nearkin.kernels.topk.duplicates import Duplicates
from nearkin.search import costs
from nearkin.search.metrics.base import GivenDistances, Metric
from nearkin.search.metrics.sequences import SequenceMetric
from nearkin.search.rows.duplicates import first_duplicates, sets_of
from nearkin.search.rows.space import Space, can_bound
from nearkin.utils.containers.arrays import Matrix, is_sparse
from nearkin.utils.locks import cached_property


class Distinct(NamedTuple):
    """The rows that an engine indexes. With `duplicates`, each stands for all rows identical to
    it."""

    positions: np.ndarray  # int32
    duplicates: Duplicates | None


class Rows:
    """Points, and their ids in rising order. Neither ever changes."""

    def __init__(self, metric: Metric, values: Matrix, ids: np.ndarray, threads: int) -> None:
        self.metric, self.values, self.ids, self.threads = metric, values, ids, threads
        self.points = metric.points(values, threads)
        if metric.geometry:
            self.points = metric.geometry.as_rows(self.points)
        self.width: int = values.shape[1]
        self.is_sparse = is_sparse(values)
        if isinstance(metric, SequenceMetric):
            self.row_bytes = values.values.nbytes // len(ids) + 8
            cycles = metric.cycles(len(values.values) / len(ids), self.width)
        elif self.is_sparse:
            cells = values.nnz / len(ids) + 1
            self.row_bytes = int(cells * (4 + values.dtype.itemsize))
            line = (
                costs.MEASURE_SPARSE_PRODUCT
                if metric.formula.multiplies
                else costs.MEASURE_SPARSE_MERGE
            )
            cycles = (
                line.at(cells)
                if metric.formula.skips_zeros
                else costs.MEASURE_SPARSE_DENSELY.at(self.width)
            )
        else:
            self.row_bytes = self.width * values.itemsize
            cycles = (costs.MEASURE_BYTES if values.itemsize == 1 else costs.MEASURE_FLOATS).at(
                self.width
            )
        if metric.makes_dense:
            self.row_bytes = 8 * self.width
        if metric.capabilities.is_precomputed and not self.is_sparse:
            self.row_bytes = 8  # A distance is one cell of the query, and no row is read.
        self.ahead = min(4 + 1024 // self.row_bytes, 24)  # the rows to fetch early
        is_dense = isinstance(values, np.ndarray)
        self.query_bytes = 16 * self.width if is_dense else 4 * self.row_bytes  # in a batch
        # One distance, with the row in the cache, and with the row fetched from memory.
        self.measure_cycles = cycles * metric.relative_cost
        self.verify_cycles = max(
            costs.FETCH_ROW.at(0) + self.measure_cycles, costs.FETCH_ROW.at(self.row_bytes)
        )
        # Whether `points` are also what these rows become when they are asked about.
        self.serve_as_queries = bool(
            metric.geometry
            and not (metric.geometry.is_lifted or self.is_sparse or values.dtype == np.float16)
        )
        p = metric.geometry.p if metric.geometry else 2
        self.norm_effort = 1 if p in (1, 2, np.inf) else costs.ROUGH_POWER_FACTOR
        # Whether distances can be bounded by lengths in a `space`.
        self.has_space = bool(metric.geometry) and not self.is_sparse and can_bound(p, self.width)

    def __reduce__(self) -> tuple[type, tuple[Metric, Matrix, np.ndarray, int]]:
        return Rows, (self.metric, self.values, self.ids, self.threads)

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def positions(self) -> np.ndarray:
        return np.arange(len(self), dtype=np.int32)

    def only(self, positions: np.ndarray) -> Rows:
        """Return the same rows for an engine that is to index only these distinct ones."""
        part = object.__new__(Rows)
        vars(part).update(vars(self), distinct=self.distinct._replace(positions=positions))
        vars(part).pop("space", None)
        return part

    @cached_property
    def are_bits(self) -> bool:
        """Say whether every value is 0 or 1, where that is quick to tell."""
        if self.is_sparse:
            return bool(np.isin(self.values.data, (0, 1)).all())
        return bool(self.values.dtype == np.uint8 and self.values.max() <= 1)

    @cached_property
    def space(self) -> Space:
        assert self.metric.geometry is not None
        return Space(self.metric.geometry, self.points, self.distinct.positions)

    @cached_property
    def distinct(self) -> Distinct:
        """Identical rows tie, so no bound can separate them. If they are common, index one each."""
        if isinstance(self.metric, GivenDistances):  # A query names its rows by their places.
            return Distinct(self.positions, None)
        positions, firsts = self.positions, first_duplicates(self.values, self.threads)
        if found := self.metric.equidistant(self.points):  # These tie too, whatever their values.
            firsts = positions.copy() if firsts is None else firsts
            firsts[found[0]] = found[0].argmax()
        if firsts is None:
            return Distinct(positions, None)
        return Distinct(positions[firsts == positions], sets_of(firsts))
