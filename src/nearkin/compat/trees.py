"""scikit-learn's `KDTree` and `BallTree`, on an `Index`."""

from typing import Any, ClassVar

import numpy as np
from sklearn.neighbors import _ball_tree, _kd_tree
from sklearn.utils import check_array

from nearkin.compat.ranges import Ranges, pieces
from nearkin.estimators.base import unpacked_metric
from nearkin.search.index import Index
from nearkin.utils.checks import check_count
from nearkin.utils.docstrings import fill_docstring
from nearkin.utils.errors import InputError
from nearkin.utils.locks import cached_property


class _Tree:
    _kind: ClassVar[Any]  # scikit-learn's class

    def __init__(
        self,
        X: Any,
        leaf_size: int = 40,
        metric: Any = "minkowski",
        sample_weight: Any = None,
        **kwargs: Any,
    ) -> None:
        self.data = check_array(X, dtype=np.float64, order="C", copy=True)
        self.data.flags.writeable = False
        self.sample_weight = None if sample_weight is None else np.array(sample_weight, np.float64)
        self._given = check_count("leaf_size", leaf_size), metric, kwargs
        params = dict(kwargs)
        metric, params = unpacked_metric(
            params.pop("func") if metric == "pyfunc" else metric, params
        )
        self._ranges = Ranges(Index(self.data, metric, metric_params=params or None, copy=False))

    @cached_property
    def _original(self) -> Any:
        leaf_size, metric, params = self._given
        return self._kind(self.data, leaf_size, metric, self.sample_weight, **params)

    def __getattr__(self, name: str) -> Any:
        """Nodes and their statistics are those of scikit-learn's tree, built on first use."""
        if name.startswith("_") or not hasattr(self._kind, name):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return getattr(self._original, name)

    def _queries(self, X: Any) -> np.ndarray:
        X = X if type(X) is np.ndarray and X.ndim == 2 else check_array(X)
        if X.shape[1] != self.data.shape[1]:
            raise InputError("query data dimension must match training data dimension")
        return X

    def query(
        self,
        X: Any,
        k: int = 1,
        return_distance: bool = True,
        dualtree: bool = False,
        breadth_first: bool = False,
        sort_results: bool = True,
    ) -> Any:
        """Find each query's k nearest rows.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features)
            The queries.
        k : int, default=1
            The number of neighbours.
        return_distance : bool, default=True
            Whether to give the distances too.
        dualtree : bool, default=False
            Ignored.
        breadth_first : bool, default=False
            Ignored.
        sort_results : bool, default=True
            Ignored: neighbours are always ordered by distance, and then by row.

        Returns
        -------
        distances : ndarray of shape (n_queries, k)
            Only if `return_distance` is true.
        ids : ndarray of shape (n_queries, k)
            The neighbours' row numbers.

        Examples
        --------
        >>> from nearkin import KDTree
        >>> KDTree([[0.0], [3.0], [1.0]]).query([[2.5]], k=2)
        (array([[0.5, 1.5]]), array([[1, 2]]))
        """
        if k > len(self.data):
            raise InputError("k must be less than or equal to the number of training points")
        distances, ids = self._ranges.nearest(self._queries(X), k)
        return (distances, ids) if return_distance else ids

    def query_radius(
        self,
        X: Any,
        r: Any,
        return_distance: bool = False,
        count_only: bool = False,
        sort_results: bool = False,
    ) -> Any:
        """Find or count the rows within a radius of each query, the boundary included.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features)
            The queries.
        r : float or array-like of shape (n_queries,)
            One radius for all the queries, or one for each.
        return_distance : bool, default=False
            Whether to give the distances too.
        count_only : bool, default=False
            Whether to give only the number of rows.
        sort_results : bool, default=False
            With distances, the nearest row comes first in any case. Without, the lowest does.

        Returns
        -------
        ids : ndarray of shape (n_queries,)
            An array of row numbers for each query, or with `count_only` its length.
        distances : ndarray of shape (n_queries,)
            An array for each query, only if `return_distance` is true.

        Examples
        --------
        >>> from nearkin import KDTree
        >>> KDTree([[0.0], [3.0], [1.0]]).query_radius([[0.75]], r=1)[0]
        array([0, 2])
        """
        if count_only and return_distance:
            raise InputError("count_only and return_distance cannot both be true")
        if sort_results and not return_distance:
            raise InputError("return_distance must be True if sort_results is True")
        queries, radii = self._queries(X), np.asarray(r, np.float64)
        if radii.size > 1 and radii.shape != (len(queries),):
            raise InputError("r must be broadcastable to X.shape")
        radius: Any = radii if radii.size > 1 else radii.item()
        if count_only:
            return self._ranges.counts(queries, radius)
        if not return_distance:
            return pieces(*self._ranges.members(queries, radius))
        distances, ids = self._ranges.index.within(queries, radius)
        return ids, distances

    def two_point_correlation(self, X: Any, r: Any, dualtree: bool = False) -> np.ndarray:
        """Count the pairs of a query and a row that are within each radius.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features)
            The queries.
        r : array-like of shape (n_radii,)
            The radii, in any order.
        dualtree : bool, default=False
            Ignored.

        Returns
        -------
        counts : ndarray of shape (n_radii,)
            The number of pairs for each radius.

        Examples
        --------
        >>> from nearkin import KDTree
        >>> KDTree([[0.0], [3.0], [1.0]]).two_point_correlation([[0.0], [1.0]], [1, 2])
        array([4, 5])
        """
        if (radii := np.atleast_1d(np.asarray(r, np.float64))).ndim != 1:
            raise InputError("r must be a 1-dimensional array")
        return self._ranges.pair_counts(self._queries(X), radii)


@fill_docstring
class KDTree(_Tree):
    """scikit-learn's `KDTree`, with any of our metrics and on all the cores.

    %(tree)s

    Examples
    --------
    >>> from nearkin import KDTree
    >>> KDTree([[0.0], [3.0], [1.0]]).query_radius([[0.75], [9.0]], r=1, count_only=True)
    array([2, 0])
    """

    _kind = _kd_tree.KDTree
    valid_metrics = _kind.valid_metrics


@fill_docstring
class BallTree(_Tree):
    """scikit-learn's `BallTree`, with any of our metrics and on all the cores.

    %(tree)s

    Examples
    --------
    >>> from nearkin import BallTree
    >>> BallTree([[0.0, 0.0], [0.0, 1.0]], metric="haversine").query([[0.0, 0.75]])[1]
    array([[1]])
    """

    _kind = _ball_tree.BallTree
    valid_metrics = _kind.valid_metrics
