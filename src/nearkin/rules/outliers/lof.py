"""The rule of the local outlier factor, with identical rows as one position."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nearkin.rules.batches import count_rows, some_rows
from nearkin.search.execution.queries import Stored
from nearkin.search.index import Index
from nearkin.utils.containers.arrays import row_blocks

USUAL_K = 20


@dataclass(frozen=True)
class ReachabilityDensities:
    """The first of some identical rows stands for them all, and the rest have multiplicity 0."""

    k: int
    multiplicities: np.ndarray
    k_distances: np.ndarray
    densities: np.ndarray

    @classmethod
    def of(
        cls, index: Index, distances: np.ndarray, ids: np.ndarray
    ) -> tuple[ReachabilityDensities, np.ndarray]:
        """Given each stored row's neighbours, also return each one's factor."""
        count, everyone = len(index), index.ids
        firsts = np.where(distances[:, 0] == 0, np.minimum(ids[:, 0], everyone), everyone)
        while (firsts[firsts] != firsts).any():  # With gaps, rows at 0 can form chains.
            firsts = firsts[firsts]
        sizes = np.bincount(firsts, minlength=count).astype(np.float64)
        positions = np.flatnonzero(sizes)
        k = max(1, min(ids.shape[1], len(positions) - 1))
        self, factors = cls(k, sizes, np.zeros(count), np.full(count, np.inf)), np.ones(count)
        if len(positions) == 1:
            return self, factors
        if len(positions) < count:
            distances, ids = distances[positions, :k], ids[positions, :k]
            again = (sizes[ids] == 0).any(axis=1) | (sizes[positions] > 1)
            distances[again], ids[again] = index.search(Stored(positions[again]), k, sizes > 0)
        duplicates = sizes[positions] - 1
        self.k_distances[positions] = own = np.where(distances < np.inf, distances, 0).max(axis=1)
        self.densities[positions] = own = self._density(distances, ids, duplicates, own)
        factors[positions] = self._factor(distances, ids, duplicates, own)
        return self, factors[firsts]

    def factors(self, index: Index, queries: Any) -> np.ndarray:
        """Return the factors of new rows."""
        allowed, parts = None if self.multiplicities.all() else self.multiplicities > 0, []
        for part in row_blocks(count_rows(queries), self.k // 16):
            distances, ids = index.search(some_rows(queries, part), self.k, allowed)
            parts.append(self._factor(distances, ids, 0, self._density(distances, ids, 0, 0)))
        return np.concatenate(parts)

    def _mean(
        self, distances: np.ndarray, ids: np.ndarray, values: np.ndarray, duplicates: Any, own: Any
    ) -> np.ndarray:
        """Average over the rows at the neighbouring positions, and a row's own duplicates."""
        with np.errstate(invalid="ignore"):
            if self.multiplicities.all() and distances[:, -1].max() < np.inf:
                return np.einsum("qk->q", values) / values.shape[1]
            weights = np.where(distances < np.inf, self.multiplicities[ids], 0)
            totals = np.where(weights > 0, weights * values, 0).sum(axis=1)
            return (totals + np.where(duplicates > 0, duplicates * own, 0)) / (
                weights.sum(axis=1) + duplicates
            )

    def _density(
        self, distances: np.ndarray, ids: np.ndarray, duplicates: Any, own_reach: Any
    ) -> np.ndarray:
        reaches = self.k_distances.take(ids)
        np.maximum(distances, reaches, out=reaches)
        with np.errstate(divide="ignore"):
            return 1 / self._mean(distances, ids, reaches, duplicates, own_reach)

    def _factor(
        self, distances: np.ndarray, ids: np.ndarray, duplicates: Any, density: np.ndarray
    ) -> np.ndarray:
        """A row with nothing to be compared with gets 1, like a usual row."""
        with np.errstate(invalid="ignore"):
            factors = (
                self._mean(distances, ids, self.densities.take(ids), duplicates, density) / density
            )
        return np.where(np.isnan(factors), 1, factors)
