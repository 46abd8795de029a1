"""The user's own function as a metric. Nothing is assumed of it, so every pair is measured."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numba
import numpy as np
import scipy
from numba.extending import is_jitted

from nearkin.kernels.distance.points import Dense, Points, Sparse
from nearkin.search.metrics.base import Metric
from nearkin.utils.containers.arrays import Matrix, as_dense
from nearkin.utils.errors import InputError
from nearkin.utils.threads import stop_if_abandoned

_ROUNDING = 1e-6  # Formulas such as 1 − cos can fall this far below zero.


@lru_cache(maxsize=16)
def _compiled_loop(function: Any) -> Any:
    """A function that Numba takes as a value defeats its disk cache, so this loop is kept small."""

    @numba.njit(nogil=True)
    def loop(rows: Any, queries: Any, starts: Any, picks: Any, arguments: Any, out: Any) -> None:
        for query in range(len(starts) - 1):
            point = queries[query]
            for i in range(starts[query], starts[query + 1]):
                out[i] = function(point, rows[picks[i]], *arguments)

    return loop


def _matrix(points: Points) -> Matrix:
    if isinstance(points, Dense):
        return points.values
    assert isinstance(points, Sparse)
    shape = len(points.summaries), points.width
    return scipy.sparse.csr_matrix((points.values, points.columns, points.starts), shape)


def _own_copy(matrix: Matrix, dense: bool) -> Matrix:
    """Functions get float64, where narrow integers cannot wrap, and cannot alter the index."""
    copy = matrix.astype(np.float64)
    return as_dense(copy) if dense else copy


@dataclass(frozen=True, eq=False, kw_only=True)
class FunctionMetric(Metric):
    function: Callable[..., float]

    def measure(
        self, rows: Points, queries: Points, starts: np.ndarray, picks: np.ndarray, ahead: int
    ) -> np.ndarray:
        picks = picks[: starts[-1]]
        first = int(picks.min())
        is_compiled, distances = is_jitted(self.function), np.empty(len(picks))
        block = _own_copy(_matrix(rows)[first : int(picks.max()) + 1], is_compiled)
        points = _own_copy(_matrix(queries), is_compiled)
        if is_compiled:
            call = inspect.signature(self.function).bind(None, None, **self.params)
            call.apply_defaults()
            _compiled_loop(self.function)(
                block, points, starts, picks - first, call.args[2:], distances
            )
        else:
            others, function, params = list(block), self.function, self.params
            for query, point in enumerate(points):
                stop_if_abandoned()
                span = slice(starts[query], starts[query + 1])
                found = [
                    function(point, others[i], **params) for i in (picks[span] - first).tolist()
                ]
                distances[span] = np.ravel(found)
        if not distances.min() > 0:
            distances[np.isnan(distances)] = np.inf
            if (lowest := distances.min()) < -_ROUNDING:
                raise InputError(f"the metric {self.name} gave a negative distance, {lowest:g}")
            distances[distances <= 0] = 0
        return distances


@dataclass(frozen=True)
class AllowingNan:
    """Marks a function as a metric that takes rows with NaN."""

    function: Callable[..., float]

    def __call__(self, query: np.ndarray, row: np.ndarray) -> float:
        return self.function(query, row)
