"""Metrics by name: each is a formula, its parameters, and a geometry to bound it in."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nearkin.kernels import formulas
from nearkin.kernels.measure import Dense, measure, summarise
from nearkin.search.arrays import row_blocks
from nearkin.search.geometry import Directions, Geometry
from nearkin.search.threads import for_each

_ANY_FINITE = float(np.finfo(np.float64).max)


@dataclass(frozen=True, eq=False)
class Metric:
    name: str
    formula: formulas.Formula
    geometry: Geometry | None = None
    parameters: np.ndarray = field(default_factory=lambda: np.empty((0, 0)))
    largest: float = _ANY_FINITE  # a value beyond this could make the formula overflow

    def points(self, values: np.ndarray, threads: int = 1) -> Dense:
        """Attach what the formula works out once for each point."""
        points = Dense(values, np.empty((len(values), self.formula.summary_width)))
        if self.formula.summary_width:
            blocks = row_blocks(*values.shape)
            for_each(lambda b: summarise(self.formula, points, b.start, b.stop), blocks, threads)
        return points

    def measure(
        self, rows: Dense, queries: Dense, starts: np.ndarray, picks: np.ndarray
    ) -> np.ndarray:
        """Return the distances from each query q to the rows picks[starts[q]:starts[q + 1]]."""
        distances = np.empty(starts[-1])
        measure(self.formula, self.parameters, rows, queries, starts, picks, distances)
        return distances


def resolve(metric: Any, p: float, params: dict[str, Any] | None, values: np.ndarray) -> Metric:
    if metric == "cosine":
        return Metric("cosine", formulas.Cosine(), Directions())
    if metric in ("euclidean", "l2") or (metric == "minkowski" and p == 2):
        largest = 6e153 / np.sqrt(values.shape[1])
        return Metric("euclidean", formulas.Euclidean(), Geometry(), largest=largest)
    raise ValueError(f"unknown metric {metric!r}; the choices are cosine and euclidean")
