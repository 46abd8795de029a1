"""The public search structure."""

from collections.abc import Callable
from copy import deepcopy
from functools import partial
from typing import Any

import numpy as np

from nearkin.kernels.topk.collect import Answers
from nearkin.search.changes import IndexChanges
from nearkin.search.engines.collector import QuerySpec
from nearkin.search.execution.queries import Stored
from nearkin.search.keys import Keys, check_key_count
from nearkin.search.local import LocalIndex
from nearkin.search.metrics.capabilities import capabilities_of
from nearkin.utils.checks import check_count
from nearkin.utils.containers.arrays import Matrix
from nearkin.utils.containers.devices import (
    is_dask,
    on_host,
)
from nearkin.utils.containers.sequences import as_given
from nearkin.utils.docstrings import fill_docstring
from nearkin.utils.errors import InputError


@fill_docstring
class Index(IndexChanges):
    """Nearest-neighbour search, exact unless you ask for less.

    Distances are computed in float64 from the values given, and neighbours are ordered by
    (distance, id), where a row's id is its position in `X`. An exact answer does not depend on the
    engine, the number of threads or the size of a batch. Any number of threads may search at once,
    and each sees the rows as they were before or after any change.

    Parameters
    ----------
    X : {array-like, sparse matrix, data frame, tensor} of shape (n_samples, n_features)
        The rows to search among, of which there may be none yet. Those of a Dask array or frame
        stay on the workers.
    metric : str or callable, default="euclidean"
        The distance between two rows. Its parameters are fixed here, the estimated ones too.

        %(metric_choices)s
    %(p)s
    %(metric_params)s
    %(algorithm)s
    %(recall)s
    %(n_jobs)s
    %(device)s
    copy : bool, default=True
        If False, a C-contiguous `X` is used in place, and must not change afterwards.
    memory_limit : int or str, default=None
        For an `np.memmap`, which is never copied: the bytes that a search may hold besides the
        queries and the answer, such as "2 GB", from 16 MB up. None means half of what is
        available. On a GPU, it is the bytes that rows may take there.
    random_state : int, default=0
        Seeds the clusters and hashes of approximate search.
    keys : array-like of str or int of shape (n_samples,), default=None
        Your own distinct names for the rows. Whatever gives or takes ids then gives or takes these.

    Attributes
    ----------
    ids : ndarray of shape (n_samples,)
        The ids or keys of the rows, oldest first. ``len(index)`` is their number.
    next_id : int
        The id of the next row to be added.
    n_columns : int
        The number of features, or of a series' channels.
    metric_name : str
        The name of the metric.
    metric_params : dict
        The metric's parameters, the estimated ones included.
    capabilities : Capabilities
        What the metric can do, such as taking categories or missing values.
    measured_recall : float
        The last search's recall, as measured on a sample of your queries; 1 if it was exact.
    plan : str
        The engines that the last search used, and where they ran.
    n_jobs : int or None
        The number of threads. It is the one attribute that may be set.
    device : str
        Where the index searches.
    memory_limit : int or None
        The limit that was given, in bytes.
    is_sharded : bool
        Whether the rows are spread over the workers of a Dask cluster.

    Examples
    --------
    >>> from nearkin import Index
    >>> index = Index([[0.0], [3.0], [1.0]])
    >>> index.search([[0.5]], k=2)
    (array([[0.5, 0.5]]), array([[0, 2]]))
    >>> index.remove([0])
    >>> index.add([[0.4]])
    array([3])
    """

    def __init__(
        self,
        X: Any,
        metric: Any = "euclidean",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        algorithm: str = "auto",
        recall: float = 1.0,
        n_jobs: int | None = None,
        device: str = "cpu",
        copy: bool = True,
        memory_limit: int | str | None = None,
        random_state: int = 0,
        keys: Any = None,
    ) -> None:
        settings = {
            "metric": metric, "p": p, "metric_params": metric_params, "algorithm": algorithm,
            "recall": recall, "n_jobs": n_jobs, "device": device, "memory_limit": memory_limit,
            "random_state": random_state,
        }  # fmt: skip
        if is_dask(X) and not capabilities_of(metric).sequences:
            if keys is not None:
                raise InputError("an index of Dask rows takes no keys")
            from nearkin.search.distributed.sharded import ShardedIndex

            self._backend = ShardedIndex(X, settings)
        else:
            self._backend = LocalIndex(X, copy, settings)
        if keys is not None:
            self._keys = Keys.empty()
            with self._keys.adding(keys) as given:
                check_key_count(len(given), len(self))

    def prepare(self, k: int = 10) -> None:
        """Build, compile and calibrate now, for calls of one query at a time.

        Without this, the index does that work in the background once such calls come, and answers
        them more slowly meanwhile. After it, `add`, `update` and `remove` keep the index prepared.

        Parameters
        ----------
        k : int, default=10
            The usual number of neighbours. Any other k may still be asked for.

        Examples
        --------
        >>> from nearkin import Index
        >>> index = Index([[0.0], [3.0], [1.0]], keys=["a", "b", "c"])
        >>> index.prepare(k=1)
        >>> index.search([[2.5]], k=1)[1].tolist()
        [['b']]
        """
        self._backend.prepare(check_count("k", k))
        if self._keys is not None:
            _ = self._keys.ids

    def _filter(self, allowed: Any) -> Any:
        if allowed is None or self._keys is None:
            return allowed
        return self._keys.filter_of(allowed, self.next_id)

    def rows(self, ids: Any) -> Matrix:
        """Return a copy of some stored rows, as numbers.

        Parameters
        ----------
        ids : array-like of shape (n_rows,)
            The ids or keys of the rows.

        Returns
        -------
        rows : ndarray or CSR matrix of shape (n_rows, n_features)
            The rows, in the order of `ids`. Categories appear as their codes. Series are padded
            with NaN, and the strings of "levenshtein" are strings.

        Examples
        --------
        >>> from nearkin import Index
        >>> Index([[0.0], [3.0], [1.0]]).rows([2, 1]).tolist()
        [[1.0], [3.0]]
        """
        rows = self._backend.rows(self._numbered(ids))
        return as_given(rows) if self.capabilities.sequences else rows

    @fill_docstring
    def search(
        self, Q: Any = None, k: int = 10, allowed: Any = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Find each query's k nearest rows.

        Parameters
        ----------
        Q : {array-like, sparse matrix, data frame} of shape (n_queries, n_features), default=None
            The queries. None makes each stored row a query, left out of its own neighbours.
            Queries on a GPU get tensors, and Dask queries get lazy Dask arrays.
        k : int, default=10
            The number of neighbours to find. If fewer rows can be found, there are fewer columns.
        %(allowed)s

        Returns
        -------
        distances : float64 ndarray of shape (n_queries, k)
            The distances to the neighbours, nearest first.
        ids : int64 ndarray of shape (n_queries, k)
            The neighbours' ids. Among equal distances, the lowest id comes first.

        Examples
        --------
        >>> from nearkin import Index
        >>> index = Index([[0.0], [3.0], [1.0]])
        >>> index.search([[2.5]], k=2)
        (array([[0.5, 1.5]]), array([[1, 2]]))
        >>> index.search([[2.5]], k=1, allowed=[True, False, True])
        (array([[1.5]]), array([[2]]))
        """
        if type(Q) is not np.ndarray and is_dask(Q) and not self.is_sharded:
            return self._lazily(partial(Index.search, k=k), Q, allowed)
        found = self._backend.search(Q, k, allowed if allowed is None else self._filter(allowed))
        return found if self._keys is None else (found[0], self._keys.of(found[1]))

    def search_stored(
        self, ids: Any, k: int = 10, groups: Any = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Find the k nearest rows to some of the stored rows, each left out of its own neighbours.

        Parameters
        ----------
        ids : array-like of shape (n_queries,)
            The ids or keys of the rows to use as queries.
        k : int, default=10
            The number of neighbours to find.
        groups : array-like of shape (next_id,), default=None
            A label for each id given out so far. A query then finds no row of its own group.
            If that leaves some query fewer than k rows, the whole answer has that many columns.

        Returns
        -------
        distances : float64 ndarray of shape (n_queries, k)
            The distances to the neighbours, nearest first.
        ids : int64 ndarray of shape (n_queries, k)
            The neighbours' ids. Among equal distances, the lowest id comes first.

        Examples
        --------
        >>> from nearkin import Index
        >>> index = Index([[0.0], [3.0], [1.0]])
        >>> index.search_stored([0], k=1)
        (array([[1.]]), array([[2]]))
        >>> index.search_stored([0], k=1, groups=[0, 1, 0])
        (array([[3.]]), array([[1]]))
        """
        return self.search(Stored(self._numbered(ids), groups), k)

    @fill_docstring
    def within(self, Q: Any, radius: float, allowed: Any = None) -> tuple[np.ndarray, np.ndarray]:
        """Find all the rows within a radius of each query. The answer is always exact.

        Parameters
        ----------
        Q : {array-like, sparse matrix, data frame} of shape (n_queries, n_features) or None
            The queries. None makes each stored row a query, left out of its own neighbours.
            Dask queries get lazy Dask arrays.
        radius : float
            The greatest distance of a neighbour. A row at exactly this distance is included.
        %(allowed)s

        Returns
        -------
        distances : ndarray of shape (n_queries,) of float64 arrays
            For each query, the distances to its neighbours, nearest first.
        ids : ndarray of shape (n_queries,) of int64 arrays
            For each query, its neighbours' ids, in the same order.

        Examples
        --------
        >>> from nearkin import Index
        >>> distances, ids = Index([[0.0], [3.0], [1.0]]).within([[0.75]], radius=1)
        >>> distances[0], ids[0]
        (array([0.25, 0.75]), array([2, 0]))
        """
        if type(Q) is not np.ndarray and is_dask(Q) and not self.is_sharded:
            return self._lazily(partial(Index.within, radius=radius), Q, allowed)
        found = self._backend.within(
            Q, radius, allowed if allowed is None else self._filter(allowed)
        )
        return found if self._keys is None else (found[0], self._keys.of(found[1]))

    @fill_docstring
    def count_within(self, Q: Any, radius: float, allowed: Any = None) -> np.ndarray:
        """Count the rows that `within` would find, without holding them all.

        Parameters
        ----------
        Q : {array-like, sparse matrix, data frame} of shape (n_queries, n_features) or None
            The queries. None makes each stored row a query, which does not count itself.
        radius : float
            The greatest distance of a row that is counted.
        %(allowed)s

        Returns
        -------
        counts : int64 ndarray of shape (n_queries,)
            The number of rows for each query.

        Examples
        --------
        >>> from nearkin import Index
        >>> Index([[0.0], [3.0], [1.0]]).count_within([[0.75], [9.0]], radius=1)
        array([2, 0])
        """
        if is_dask(Q) and not self.is_sharded:
            return self._lazily(partial(Index.count_within, radius=radius), Q, allowed)
        return self._backend.count_within(Q, radius, self._filter(allowed))

    def ids_within(self, Q: Any, radius: Any) -> tuple[np.ndarray, np.ndarray]:
        """Find the rows that `within` would, without their distances. This is for the trees.

        Parameters
        ----------
        Q : array-like of shape (n_queries, n_features)
            The queries.
        radius : float or ndarray of shape (n_queries,)
            One radius for all the queries, or one for each.

        Returns
        -------
        starts : int64 ndarray of shape (n_queries + 1,)
            Query q has the ids from ``starts[q]`` up to ``starts[q + 1]``.
        ids : int64 ndarray
            Each query's ids, in rising order.
        """
        return self._backend.ids_within(Q, radius)

    def pairs_within(self, radius: float) -> np.ndarray:
        """List each pair of stored rows that are within a radius of each other.

        Parameters
        ----------
        radius : float
            The greatest distance between the rows of a pair.

        Returns
        -------
        pairs : ndarray of shape (n_pairs, 2)
            Their ids or keys, with the older row first, in the order of the ids.

        Examples
        --------
        >>> from nearkin import Index
        >>> Index([[0.0], [3.0], [1.0]]).pairs_within(2).tolist()
        [[0, 2], [1, 2]]
        """
        return self._named(self._backend.pairs_within(radius))

    def _lazily(self, method: Callable[..., Any], Q: Any, allowed: Any) -> Any:
        from nearkin.search.distributed.blocks import example_of, mapped

        method = partial(method, allowed=deepcopy(on_host(allowed)))
        example, twin = method(self, example_of(Q)), self.__copy__()
        twin.n_jobs = self.n_jobs or 1  # Dask runs tasks side by side.
        return mapped(method, twin, Q, example)

    def check_room_within(self, Q: Any, radius: Any) -> None:
        """Refuse a radius search whose answer would not fit in memory.

        This is for the estimators, which collect the answer in parts. `within` checks for itself.

        Parameters
        ----------
        Q : {array-like, sparse matrix} of shape (n_queries, n_features)
            The queries.
        radius : float or ndarray of shape (n_queries,)
            One radius for all the queries, or one for each.

        Raises
        ------
        MemoryError
            If the answer would not fit.
        """
        self._backend.check_room_within(Q, radius)

    @fill_docstring
    def find(self, Q: Any, spec: QuerySpec, allowed: Any = None, coming: int = 0) -> Answers:
        """Search in the general form that the estimators use, with the answers in flat arrays.

        Parameters
        ----------
        Q : {array-like, sparse matrix, data frame} of shape (n_queries, n_features) or None
            The queries. None makes each stored row a query, left out of its own neighbours.
        spec : QuerySpec
            The number of neighbours, the radius, and whether to keep rows tied with the k-th.
        %(allowed)s
        coming : int, default=0
            The number of queries in the batches after this one, which helps to choose an engine.

        Returns
        -------
        answers : Answers
            Query q's neighbours, nearest first, are those from ``starts[q]`` up to
            ``starts[q + 1]`` in `neighbors`.
        """
        return self._backend.find(Q, spec, allowed, coming)
