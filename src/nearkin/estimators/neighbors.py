"""Neighbour search as an estimator."""

from typing import Any, Self

from nearkin.estimators.base import KNeighborsBase


class NearestNeighbors(KNeighborsBase):
    """Exact neighbour search, with the parameters of scikit-learn's class of this name."""

    def __init__(
        self,
        *,
        n_neighbors: int = 5,
        radius: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors, self.radius = n_neighbors, radius
        self.algorithm, self.leaf_size, self.n_jobs = algorithm, leaf_size, n_jobs
        self.metric, self.p, self.metric_params = metric, p, metric_params

    def fit(self, X: Any, y: Any = None) -> Self:
        """Copy the training rows."""
        self._checked_k(self.n_neighbors)
        self._fit_index(self._validated(X, reset=True))
        return self

    def radius_neighbors(
        self,
        X: Any = None,
        radius: float | None = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> Any:
        """Find the training rows within a radius, the boundary included. They are always sorted."""
        queries = self._queries(X)
        distances, ids = self._index.within(queries, self.radius if radius is None else radius)
        return (distances, ids) if return_distance else ids
