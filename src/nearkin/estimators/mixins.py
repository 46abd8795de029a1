"""The two ways to find neighbours: the k nearest, and all within a radius."""

from collections.abc import Iterator
from dataclasses import field
from typing import Any

import numpy as np

from nearkin.estimators.base import (
    NeighborsBase,
    answers_in_kind,
    check_mode,
    estimator_dataclass,
    on_snapshot,
)
from nearkin.kernels.rules.votes import Neighborhoods
from nearkin.rules import neighbor_lists
from nearkin.rules.batches import batches, count_rows
from nearkin.search.engines.collector import QuerySpec
from nearkin.search.execution.queries import Stored
from nearkin.search.execution.results import checked_radius
from nearkin.utils.checks import check_count
from nearkin.utils.containers.devices import is_dask, on_host
from nearkin.utils.docstrings import fill_docstring
from nearkin.utils.errors import InputError


@estimator_dataclass
class KNeighborsMixin(NeighborsBase):
    n_neighbors: int = field(default=5, kw_only=False)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if self.n_neighbors is not None:
            check_count("n_neighbors", self.n_neighbors)

    def _available(self, queries: Any) -> int:
        """Return the number of rows that every one of the queries can find."""
        rows = self._findable
        if not isinstance(queries, Stored):
            return rows
        return rows - (1 if queries.groups is None else int(np.bincount(queries.groups).max()))

    def _checked_k(self, queries: Any, n_neighbors: Any) -> int:
        k = check_count("n_neighbors", self.n_neighbors if n_neighbors is None else n_neighbors)
        if k > (available := self._available(queries)):
            count = "unknown" if is_dask(queries) else count_rows(queries)
            raise InputError(
                f"Expected n_neighbors <{'' if isinstance(queries, Stored) else '='} n_samples_fit,"
                f" but n_neighbors = {k}, n_samples_fit = {self.n_samples_fit_}, n_samples ="
                f" {count}. A query can find only {available} rows"
            )
        return k

    def _check_listed(self, neighborhoods: Neighborhoods, k: int) -> None:
        if (
            self._can.is_precomputed
            and np.isinf(neighborhoods.distances[neighborhoods.starts + k - 1]).any()
        ):
            raise InputError(
                f"{k} neighbors per sample are required, but the precomputed graph lists fewer for"
                " some. Use a smaller n_neighbors, or a graph with more neighbors"
            )

    def _nearest(self, queries: Any, k: int) -> Neighborhoods:
        neighborhoods = neighbor_lists.from_answers(
            self._index.find(queries, QuerySpec(k), self._allowed)
        )
        self._check_listed(neighborhoods, k)
        return neighborhoods

    @on_snapshot
    @fill_docstring
    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """Find each query's nearest training rows.

        Parameters
        ----------
        %(X_query_or_none)s
        n_neighbors : int, default=None
            The number of neighbours to find. None means the estimator's own.
        return_distance : bool, default=True
            If False, only `indices` is returned.

        Returns
        -------
        distances : ndarray of shape (n_queries, n_neighbors)
            The distances to the neighbours, nearest first.
        indices : ndarray of shape (n_queries, n_neighbors)
            The neighbours' row numbers. Among equal distances, the lowest number comes first.

        Examples
        --------
        >>> from nearkin import NearestNeighbors
        >>> NearestNeighbors(n_neighbors=2).fit([[0], [1], [5]]).kneighbors([[4]])
        (array([[1., 3.]]), array([[2, 1]]))
        """
        queries = self._queries(X)
        k = self._checked_k(queries, n_neighbors)
        distances, ids = self._index.search(queries, k, self._allowed)
        if self._can.is_precomputed:
            self._check_listed(neighbor_lists.from_matrices(*map(on_host, (distances, ids))), k)
        return (distances, ids) if return_distance else ids

    @on_snapshot
    @fill_docstring
    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Any:
        """Return the sparse graph that links each query to its nearest training rows.

        Parameters
        ----------
        %(X_query_or_none)s
        n_neighbors : int, default=None
            The number of neighbours of each query. None means the estimator's own.
        %(graph_mode)s

        Returns
        -------
        %(graph)s

        Examples
        --------
        >>> from nearkin import NearestNeighbors
        >>> model = NearestNeighbors(n_neighbors=2).fit([[0], [1], [5]])
        >>> model.kneighbors_graph([[4]], mode="distance").toarray()
        array([[0., 3., 1.]])
        """
        queries = self._queries(on_host(X))
        check_mode(mode)
        return self._graph([self._nearest(queries, self._checked_k(queries, n_neighbors))], mode)

    def _own_graph(self, k: int, mode: str) -> Any:
        """Link each training row to itself, however many duplicates it has, and to k − 1 others."""
        queries = self._queries(None)
        check_mode(mode)
        if self._checked_k(queries.ids, k) > 1:
            others = self._nearest(queries, k - 1)
        else:
            nobody = np.empty((len(queries.ids), 0))
            others = neighbor_lists.from_matrices(nobody, nobody.astype(np.int64))
        return self._graph([neighbor_lists.with_selves(others, queries.ids)], mode)


@estimator_dataclass
class RadiusNeighborsMixin(NeighborsBase):
    radius: float = field(default=1.0, kw_only=False)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if self.radius is not None:
            checked_radius(self.radius, self._can)

    def _within(self, queries: Any, radius: Any) -> Iterator[Neighborhoods]:
        """`radius` may also hold one radius for each query."""
        radii = np.asarray(self.radius if radius is None else radius, np.float64)
        if radii.size > 1 and radii.shape != (count_rows(queries),):
            raise InputError(f"radius must be one number or one for each query, not {radii.shape}")
        radius = radii if radii.size > 1 else radii.item()
        self._index.check_room_within(queries, radius)
        return (
            found
            for _, found in batches(self._index, queries, QuerySpec(radius=radius), self._allowed)
        )

    @answers_in_kind
    @fill_docstring
    def radius_neighbors(
        self,
        X: Any = None,
        radius: Any = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> Any:
        """Find the training rows within a radius of each query, the boundary included.

        Parameters
        ----------
        %(X_query_or_none)s
        radius : float or array-like of shape (n_queries,), default=None
            One radius for all the queries, or one for each. None means the estimator's own.
        return_distance : bool, default=True
            If False, only `indices` is returned.
        sort_results : bool, default=False
            Changes nothing, since the results are always sorted. True needs `return_distance`.

        Returns
        -------
        distances : ndarray of shape (n_queries,) of arrays
            For each query, the distances to its neighbours, nearest first.
        indices : ndarray of shape (n_queries,) of arrays
            For each query, its neighbours' row numbers. Among equal distances, the lowest number
            comes first.

        Examples
        --------
        >>> from nearkin import NearestNeighbors
        >>> model = NearestNeighbors(radius=3).fit([[0], [1], [5]])
        >>> distances, indices = model.radius_neighbors([[4]])
        >>> distances[0], indices[0]
        (array([1., 3.]), array([2, 1]))
        """
        queries = self._queries(X)
        if sort_results and not return_distance:
            raise InputError("return_distance must be True if sort_results is True.")
        if is_dask(queries):
            if np.ndim(radius):
                raise InputError("Dask queries take one radius for all")
            lazy = self._index.within(queries, self.radius if radius is None else radius)
            return lazy if return_distance else lazy[1]
        distances, ids = list[np.ndarray](), list[np.ndarray]()
        for neighborhoods in self._within(queries, radius):
            starts, stops = neighborhoods.starts.tolist(), neighborhoods.stops.tolist()
            pieces = list(map(slice, starts, stops, strict=True))
            ids.extend(map(neighborhoods.ids.__getitem__, pieces))
            distances.extend(
                map(neighborhoods.distances.__getitem__, pieces if return_distance else ())
            )
        found = tuple(np.fromiter(part, object, len(part)) for part in (distances, ids))
        return found if return_distance else found[1]

    @on_snapshot
    @fill_docstring
    def radius_neighbors_graph(
        self,
        X: Any = None,
        radius: Any = None,
        mode: str = "connectivity",
        sort_results: bool = False,
    ) -> Any:
        """Return the sparse graph that links each query to the training rows within a radius.

        Parameters
        ----------
        %(X_query_or_none)s
        radius : float or array-like of shape (n_queries,), default=None
            One radius for all the queries, or one for each. None means the estimator's own.
        %(graph_mode)s
        sort_results : bool, default=False
            Changes nothing, since the results are always sorted.

        Returns
        -------
        %(graph)s

        Examples
        --------
        >>> from nearkin import NearestNeighbors
        >>> model = NearestNeighbors(radius=3).fit([[0], [1], [5]])
        >>> model.radius_neighbors_graph([[4]]).toarray()
        array([[0., 1., 1.]])
        """
        queries = self._queries(on_host(X))
        check_mode(mode)
        return self._graph(list(self._within(queries, radius)), mode)

    def _own_radius_graph(self, radius: float, mode: str) -> Any:
        """Link each training row to itself and to the others within a radius."""
        queries, parts, done = self._queries(None), [], 0
        check_mode(mode)
        for others in self._within(queries, radius):
            parts.append(
                neighbor_lists.with_selves(others, queries.ids[done:][: len(others.starts)])
            )
            done += len(others.starts)
        return self._graph(parts, mode)
