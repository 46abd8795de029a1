"""The public search structure."""

import numpy as np
from scipy.spatial.distance import cdist


class Index:
    def __init__(self, X: np.ndarray, metric: str = "euclidean", copy: bool = True) -> None:
        self._rows = np.array(X) if copy else np.asarray(X)
        self._metric = metric

    def __len__(self) -> int:
        return len(self._rows)

    def search(self, Q: np.ndarray, k: int = 10) -> tuple[np.ndarray, np.ndarray]:
        """Return the distances and ids of each query's k nearest rows."""
        return _nearest(cdist(Q, self._rows, self._metric), k)

    def search_stored(
        self, ids: np.ndarray, k: int = 10, groups: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Search with stored rows as the queries, leaving out each one, or its whole group."""
        groups = np.arange(len(self)) if groups is None else groups
        distances = cdist(self._rows[ids], self._rows, self._metric)
        distances[groups[ids, None] == groups] = np.inf
        return _nearest(distances, k)


def _nearest(distances: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    ids = np.argsort(distances, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(distances, ids, axis=1), ids
