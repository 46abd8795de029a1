"""A metric, as the engines see it. `registry` makes one from a name and parameters."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import scipy

from nearkin.kernels.codegen.halves import for_kernels
from nearkin.kernels.distance.formulas import Cosine, Formula, Gower, NanEuclidean, Parameters
from nearkin.kernels.distance.measure import measure, summarize
from nearkin.kernels.distance.points import Dense, Points, Sequences, Sparse, Spread
from nearkin.search.metrics.capabilities import Capabilities
from nearkin.search.metrics.domains import Domain
from nearkin.search.metrics.geometry import Geometry
from nearkin.utils.containers.arrays import Matrix, is_sparse, matrix_blocks, query_rows
from nearkin.utils.containers.ragged import Ragged
from nearkin.utils.threads import for_each

NO_PARAMETERS = Parameters(np.empty((0, 0)), 0.0)
_WIDEST_SPREAD = 1 << 22


@dataclass(frozen=True, eq=False)
class Metric:
    name: str
    formula: Formula
    geometry: Geometry | None = None
    domain: Domain = field(default_factory=Domain)
    parameters: Parameters = NO_PARAMETERS
    relative_cost: float = 1  # the cost of the formula, with Euclidean distance as 1
    makes_dense: bool = False  # whether it expands sparse points to measure them
    params: dict[str, Any] = field(default_factory=dict)  # as the user would give them
    capabilities: Capabilities = field(default_factory=Capabilities)

    def as_queries(self, values: Matrix, rows: Matrix) -> Matrix:
        return query_rows(values, rows)

    def points(self, values: Matrix, threads: int = 1) -> Points:
        """Wrap a matrix for the kernels, with what the formula works out once for each point."""
        summaries = np.empty((values.shape[0], self.formula.summary_width))
        points: Points
        if isinstance(values, np.ndarray):
            points = Dense(for_kernels(values), summaries)
        else:
            parts = values.indices.astype(np.int32, copy=False), values.data
            if not values.nnz:  # Kernels read some element even where they ignore it.
                parts = np.zeros(1, np.int32), np.zeros(1, values.dtype)
            points = Sparse(values.indptr.astype(np.int64), *parts, values.shape[1], summaries)
        if self.formula.summary_width:
            blocks = matrix_blocks(values)
            for_each(lambda b: summarize(self.formula, points, b.start, b.stop), blocks, threads)
        return points

    def equidistant(self, points: Points) -> tuple[np.ndarray, float] | None:
        """Flag the points that are equally far from everything, if any are, and say how far."""
        if isinstance(self.formula, Cosine):  # A zero or constant row has no direction.
            flags, distance = points.summaries[:, 0] == 0, 1.0 - self.capabilities.is_signed
        elif isinstance(self.formula, Gower | NanEuclidean) and isinstance(points, Dense):
            flags, distance = np.isnan(points.values).all(axis=1), np.inf
        else:
            return None
        return (flags, distance) if flags.any() else None

    def measure(
        self, rows: Points, queries: Points, starts: np.ndarray, picks: np.ndarray, ahead: int
    ) -> np.ndarray:
        """Return the distances from each query q to the rows picks[starts[q]:starts[q + 1]]."""
        distances, asking = np.empty(starts[-1]), self._quickest_form(queries, starts[-1])
        measure(self.formula, self.parameters, rows, asking, starts, picks, ahead, distances)
        return distances

    def measure_within(
        self,
        rows: Points,
        queries: Points,
        starts: np.ndarray,
        picks: np.ndarray,
        ahead: int,
        cutoffs: np.ndarray,
    ) -> np.ndarray:
        """The same, except that a distance beyond its query's cutoff may be given as infinite."""
        return self.measure(rows, queries, starts, picks, ahead)

    def _quickest_form(self, queries: Points, pairs: int) -> Points | Spread:
        if not (self.formula.multiplies and isinstance(queries, Sparse)):
            return queries
        is_worth_it = queries.width < min(_WIDEST_SPREAD, 2000 * pairs)
        return Spread(queries, np.zeros(queries.width)) if is_worth_it else queries


def some_points(points: Points, members: np.ndarray) -> Points:
    if isinstance(points, Dense):
        return Dense(*(part.take(members, axis=0) for part in points))
    if isinstance(points, Sequences):
        some = Ragged(points.starts, points.values.reshape(-1, points.channels))[members]
        return Sequences(some.starts, some.values.reshape(-1), points.channels)
    lengths = np.diff(points.starts)[members]
    starts = np.append(0, np.cumsum(lengths))
    # One more cell, since kernels read some element even where they ignore it.
    cells = np.append(
        np.arange(starts[-1]) + (points.starts[members] - starts[:-1]).repeat(lengths), 0
    )
    return Sparse(
        starts, points.columns[cells], points.values[cells], points.width, points.summaries[members]
    )


class GivenDistances(Metric):
    """For precomputed distances, where a cell that a sparse matrix lacks is not 0 but infinite."""

    def as_queries(self, values: Matrix, rows: Matrix) -> Matrix:
        if is_sparse(values) == is_sparse(rows):
            return super().as_queries(values, rows)
        if is_sparse(values):
            full, listed = np.full(values.shape, np.inf), values.tocoo()
            full[listed.row, listed.col] = listed.data
            return full
        everything = scipy.sparse.csr_array(np.ones(values.shape))
        everything.data[:] = values.ravel()
        return everything
