"""The questions that every library's tree is asked, put to an `Index`."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from nearkin.rules.batches import batches
from nearkin.search.engines.collector import QuerySpec
from nearkin.search.index import Index

# A batch of pairs: the numbers of their queries, which never fall, their rows and their distances.
Pairs = tuple[np.ndarray, np.ndarray, np.ndarray]
_PAIRS_PER_COUNT = 15  # Measuring so many takes as long as counting for one query.


class Ranges:
    """Queries are a matrix. A radius is a number or one for each query, and never negative."""

    def __init__(self, index: Index) -> None:
        self.index = index

    def nearest(self, queries: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        return self.index.search(queries, k)

    def counts(self, queries: np.ndarray, radius: Any) -> np.ndarray:
        return self.index.count_within(queries, radius)

    def members(self, queries: np.ndarray, radius: Any) -> tuple[np.ndarray, np.ndarray]:
        if len(queries) == 1:  # This has a short path.
            ids = np.sort(self.index.within(queries, np.asarray(radius).item())[1][0])
            return np.array([0, len(ids)]), ids
        return self.index.ids_within(queries, radius)

    def own_pairs(self, rows: np.ndarray, radius: float) -> np.ndarray:
        return self.index.pairs_within(radius)

    def measured(self, queries: np.ndarray, radius: Any) -> Iterator[Pairs]:
        done = 0
        for some, found in batches(self.index, queries, QuerySpec(radius=radius)):
            numbers = np.arange(done, done := done + len(some)).repeat(found.stops - found.starts)
            yield numbers, found.ids[: len(numbers)], found.distances[: len(numbers)]

    def pair_counts(
        self,
        queries: np.ndarray,
        radii: np.ndarray,
        weights: tuple[np.ndarray, np.ndarray] | None = None,
    ) -> np.ndarray:
        """Count the pairs within each radius, or sum their queries' times their rows' weights."""
        edges, places = np.unique(radii, return_inverse=True)
        totals = np.zeros(len(edges), np.float64 if weights else np.int64)
        if not len(edges) or edges[-1] < 0:
            return totals[places]
        if not weights:
            totals[-1] = self.counts(queries, float(edges[-1])).sum()
            if totals[-1] >= _PAIRS_PER_COUNT * (len(edges) - 1) * len(queries):
                totals[:-1] = [
                    r >= 0 and self.counts(queries, r).sum() for r in edges[:-1].tolist()
                ]
                return totals[places]
        totals[:] = 0
        for numbers, ids, distances in self.measured(queries, float(edges[-1])):
            each = weights[0][numbers] * weights[1][ids] if weights else None
            totals += np.bincount(edges.searchsorted(distances), each, len(edges))
        return totals.cumsum()[places]


def pieces(starts: np.ndarray, flat: Any) -> np.ndarray:
    """Cut an array or a list into an array of objects."""
    parts = (flat[start:stop] for start, stop in pairwise(starts.tolist()))
    return np.fromiter(parts, object, len(starts) - 1)
