"""The public search structure."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from nearkin.kernels.topk.collect import Answers
from nearkin.search.backend import Backend
from nearkin.search.engines.collector import QuerySpec
from nearkin.search.execution.queries import Stored
from nearkin.search.local import LocalIndex
from nearkin.search.metrics.capabilities import Capabilities
from nearkin.search.segments import Snapshot
from nearkin.utils.arrays import Matrix
from nearkin.utils.devices import (
    is_dask,
    on_host,
)


class Index:
    """Nearest-neighbour search, exact unless you ask for less.

    Distances are computed in float64 from the values given, and neighbours are ordered by
    (distance, id), where a row's id is its position in `X`. An exact answer does not depend on the
    engine, the number of threads or the size of a batch. Any number of threads may search at once,
    and each sees the rows as they were before or after any change.

    Parameters
    ----------
    X : array, sparse matrix, data frame or tensor of shape (rows, columns)
        The rows to search among. Those of a Dask array or frame stay on the workers.
    metric : str or function, default="euclidean"
        The distance; see the manual's page on metrics.
    p : float, default=2
        The exponent, for ``metric="minkowski"``.
    metric_params : dict, optional
        The metric's other parameters. They are fixed here, the estimated ones too.
    algorithm : {"auto", "brute", "kd_tree", "ball_tree", "ivf", "lsh"}, default="auto"
        The exact ones all give the same answer, so the fastest engine is used. The last two are
        approximate, and so is ``"auto"`` if `recall` allows it and that is quicker.
    recall : float, default=1.0
        The share of the true neighbours to find, on average.
    n_jobs : int, optional
        The number of threads. None means every core that the process may use.
    device : {"cpu", "cuda", "cuda:N"}, default="cpu"
        Where to search. The answer is the same, and comes as tensors if the queries are on a GPU.
    copy : bool, default=True
        If False, a C-contiguous `X` is used in place, and must not change afterwards.
    memory_limit : int or str, optional
        For an `np.memmap`, which is never copied: the bytes that a search may hold besides the
        queries and the answer, such as ``"2 GB"``. By default, half of what is available.
        On a GPU, the bytes that rows may take there.
    random_state : int, default=0
        Seeds the approximate engines.

    Attributes
    ----------
    measured_recall : float
        The recall that the last search's engine reached on its sample; 1 if it was exact.
    plan : str
        The engines that the last search used, and where they ran.

    Examples
    --------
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
    ) -> None:
        settings = {
            "metric": metric, "p": p, "metric_params": metric_params, "algorithm": algorithm,
            "recall": recall, "n_jobs": n_jobs, "device": device, "memory_limit": memory_limit,
            "random_state": random_state,
        }  # fmt: skip
        self._backend: Backend
        if is_dask(X):
            from nearkin.search.distributed.sharded import ShardedIndex

            self._backend = ShardedIndex(X, settings)
        else:
            self._backend = LocalIndex(X, copy, settings)

    @classmethod
    def _on(cls, backend: Backend) -> "Index":
        index = object.__new__(cls)
        index._backend = backend
        return index

    def __copy__(self) -> "Index":
        """Return an index that shares these rows and engines, and changes on its own."""
        return self._on(self._backend.__copy__())

    def __len__(self) -> int:
        return len(self._backend)

    def __repr__(self) -> str:
        return f"<Index of {len(self)} rows, {self.n_columns} columns, {self.metric_name}>"

    @property
    def _snapshot(self) -> Snapshot:
        return self._backend.snapshot

    @property
    def n_jobs(self) -> int | None:
        return self._backend.n_jobs

    @n_jobs.setter
    def n_jobs(self, n_jobs: int | None) -> None:
        self._backend.n_jobs = n_jobs

    @property
    def measured_recall(self) -> float:
        return self._backend.measured_recall

    @property
    def plan(self) -> str:
        return self._backend.plan

    @property
    def is_sharded(self) -> bool:
        return self._backend.is_sharded

    @property
    def capabilities(self) -> Capabilities:
        return self._snapshot.settings.metric.capabilities

    @property
    def n_columns(self) -> int:
        return self._snapshot.no_rows.shape[1]

    @property
    def ids(self) -> np.ndarray:
        """The ids of the rows, in rising order: the order of the queries when `Q` is None."""
        return self._backend.ids()

    @property
    def next_id(self) -> int:
        """The id of the next row to be added. All lower ones have been given out."""
        return self._snapshot.next_id

    @property
    def device(self) -> str:
        return self._snapshot.settings.device

    @property
    def memory_limit(self) -> int | None:
        return self._snapshot.settings.memory_limit

    @property
    def metric_name(self) -> str:
        return self._snapshot.settings.metric.name

    @property
    def metric_params(self) -> dict[str, Any]:
        """The metric's parameters, the estimated ones included."""
        return dict(self._snapshot.settings.metric.params)

    def rows(self, ids: Any) -> Matrix:
        """Return a copy of some stored rows, as numbers."""
        return self._backend.rows(ids)

    def search(
        self, Q: Any = None, k: int = 10, allowed: Any = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Find each query's k nearest rows.

        Parameters
        ----------
        Q : array of shape (queries, columns), optional
            None makes each stored row a query, and leaves it out of its own neighbours.
            Dask queries get lazy Dask arrays.
        k : int, default=10
        allowed : boolean array of length `next_id`, optional
            For each id, whether its row may be found.

        Returns
        -------
        distances : float64 array of shape (queries, k)
        ids : int64 array of shape (queries, k)
        """
        if is_dask(Q) and not self.is_sharded:
            allowed = None if allowed is None else np.array(on_host(allowed))
            return self._lazily(partial(Index.search, k=k, allowed=allowed), Q)
        return self._backend.search(Q, k, allowed)

    def search_stored(
        self, ids: Any, k: int = 10, groups: Any = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Like `search`, with the stored rows `ids` as the queries.

        Each is left out of its own neighbours. With `groups`, which has a label for every id, its
        whole group is.
        """
        return self.search(Stored(ids, groups), k)

    def within(self, Q: Any, radius: float) -> tuple[np.ndarray, np.ndarray]:
        """Find all the rows within a radius of each query, the boundary included. It is exact.

        `Q` is as in `search`. Each of the two results holds one sorted array for each query.
        """
        if is_dask(Q) and not self.is_sharded:
            return self._lazily(partial(Index.within, radius=radius), Q)
        return self._backend.within(Q, radius)

    def _lazily(self, method: Callable[..., Any], Q: Any) -> Any:
        from nearkin.search.distributed.blocks import example_of, mapped

        example, twin = method(self, example_of(Q)), self.__copy__()
        twin.n_jobs = self.n_jobs or 1  # Dask runs tasks side by side.
        return mapped(method, twin, Q, example)

    def check_room_within(self, Q: Any, radius: Any) -> None:
        """For callers that collect the answer in parts: refuse one that would not fit."""
        self._backend.check_room_within(Q, radius)

    def find(self, Q: Any, spec: QuerySpec, allowed: Any = None, coming: int = 0) -> Answers:
        """The general form of `search` and `within`, for the estimators: answers in flat arrays.

        `coming` is the number of queries in the batches after this one, for the planner.
        """
        return self._backend.find(Q, spec, allowed, coming)

    def add(self, X: Any) -> np.ndarray:
        """Copy in more rows, and return their ids. No id is ever used twice."""
        return self._backend.add(X)

    def update(self, ids: Any, X: Any) -> None:
        """Replace the rows with these ids."""
        self._backend.update(ids, X)

    def remove(self, ids: Any) -> None:
        """Remove the rows with these ids. The other rows keep theirs."""
        self._backend.remove(ids)
