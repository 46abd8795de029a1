"""The public search structure."""

import re
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from numbers import Integral, Real
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from nearkin.kernels.topk.collect import Answers
from nearkin.search.engines.candidates import APPROXIMATE, SearchConfig, check_suits
from nearkin.search.engines.collector import EVERY, QuerySpec
from nearkin.search.execution import results
from nearkin.search.execution.driver import Search
from nearkin.search.execution.queries import Stored, checked_queries, matrix_like
from nearkin.search.metrics.encoding import Encoding, encoding_for
from nearkin.search.metrics.registry import resolve
from nearkin.search.segments import IndexSettings, Snapshot, id_array
from nearkin.utils.arrays import Matrix, as_matrix, check_all, is_mapped, query_rows, take_rows
from nearkin.utils.devices import (
    checked_device,
    in_step,
    is_dask,
    on_host,
    output_device,
    to_device,
    unwrapped,
)
from nearkin.utils.errors import InputError
from nearkin.utils.locks import lock_of
from nearkin.utils.memory import NEIGHBOR_BYTES, available_bytes, fits
from nearkin.utils.threads import thread_count
from nearkin.utils.vectors import with_vectors_spread

ALGORITHMS = ("auto", "brute", "kd_tree", "ball_tree", *APPROXIMATE)
_LEAST_MEMORY = 16_000_000

Result = TypeVar("Result")


def _checked_config(algorithm: Any, recall: Any, seed: Any) -> SearchConfig:
    if algorithm not in ALGORITHMS:
        raise InputError(f"algorithm must be one of {', '.join(ALGORITHMS)}, not {algorithm!r}")
    if not (isinstance(recall, Real) and 0 < float(recall) <= 1):
        raise InputError(f"recall must be a number above 0 and at most 1, not {recall!r}")
    if algorithm in APPROXIMATE and recall == 1:
        raise InputError(f"algorithm={algorithm!r} is approximate, so it needs a recall below 1")
    if not isinstance(seed, Integral) or seed < 0:
        raise InputError(f"random_state must be a whole number of at least 0, not {seed!r}")
    return SearchConfig(algorithm, float(recall), int(seed))


def _checked_bytes(limit: Any) -> int | None:
    size = limit
    if isinstance(limit, str) and (match := re.fullmatch(r"([\d.]+) *([MGT])(I?)B", limit.upper())):
        size = float(match[1]) * (1024 if match[3] else 1000) ** (2 + "MGT".index(match[2]))
    if limit is not None and not (isinstance(size, Real) and _LEAST_MEMORY <= float(size) < np.inf):
        raise InputError(
            f"memory_limit must be bytes or text such as '2 GB', from 16 MB up: {limit!r}"
        )
    return None if limit is None else int(size)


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

    _output_device: str | None = None  # where the answers go if the stored rows are the queries

    def __new__(cls, X: Any = None, *_: Any, **__: Any) -> "Index":
        if not is_dask(X):
            return object.__new__(cls)
        from nearkin.search.distributed.sharded import ShardedIndex

        return object.__new__(ShardedIndex)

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
        self._fill(X, copy, settings)

    def _fill(self, X: Any, copy: bool, settings: dict[str, Any]) -> None:
        self._output_device, X = output_device(X), with_vectors_spread(unwrapped(X))
        encoding = encoding_for(settings["metric"], X)
        values = as_matrix(encoding.encode(X, "X") if encoding else X, "X")
        if (count := values.shape[0]) == 0:
            raise InputError("X has no rows")
        self._start(values, encoding, **settings)
        self._take_in(X if is_mapped(X) else values, range(count), copy, count)

    def _start(
        self,
        values: Matrix,
        encoding: Encoding | None,
        device: str,
        metric: Any,
        p: float,
        metric_params: Any,
        algorithm: str,
        recall: float,
        n_jobs: int | None,
        memory_limit: Any,
        random_state: int,
    ) -> None:
        """Fix the settings, estimating some from `values`, and start with no rows."""
        config = _checked_config(algorithm, recall, random_state)
        resources = thread_count(n_jobs), checked_device(device), _checked_bytes(memory_limit)
        self.n_jobs, self.measured_recall, self.plan = n_jobs, 1.0, "no search yet"
        settings = IndexSettings(
            resolve(metric, p, metric_params, values, encoding), config, *resources
        )
        check_suits(config, settings.metric, values)
        no_rows = values[:0] if sparse.issparse(values) else np.empty((0, values.shape[1]))
        self._snapshot = Snapshot(settings, encoding, no_rows)

    def _take_in(
        self, values: Matrix, ids: np.ndarray | range, copy: bool, total_rows: int
    ) -> None:
        """Add first rows. A file is searched in blocks if all the rows would not fit in memory."""
        is_file = is_mapped(values)
        values, snapshot = values if is_file else as_matrix(values, "X"), self._snapshot
        if values.shape != (len(ids), snapshot.no_rows.shape[1]) or sparse.issparse(
            values
        ) != sparse.issparse(snapshot.no_rows):
            raise InputError("the rows do not match their ids or the index")
        if is_file and self.metric_name != "precomputed":
            limit = self.memory_limit or available_bytes() // 2
            # A row is held once, with its codes or its place in a tree, and some bookkeeping.
            row_bytes = values.shape[1] * (values.itemsize + 1.5 * max(values.itemsize, 4)) + 100
            if (block_rows := max(1, int(0.6 * limit / row_bytes))) < total_rows:
                self._snapshot = snapshot.with_file(values, ids, block_rows)
                return
        values = np.asarray(values) if is_file else values
        self._snapshot = _with_rows(snapshot, values, id_array(ids), copy and not is_file)

    def __copy__(self) -> "Index":
        """Return an index that shares these rows and engines, and changes on its own."""
        twin = object.__new__(type(self))
        twin.__dict__.update(self.__dict__)
        return twin

    def __len__(self) -> int:
        return self._snapshot.size

    def __repr__(self) -> str:
        return f"<Index of {len(self)} rows, {self.n_columns} columns, {self.metric_name}>"

    @property
    def n_columns(self) -> int:
        return self._snapshot.no_rows.shape[1]

    @property
    def ids(self) -> np.ndarray:
        """The ids of the rows, in rising order: the order of the queries when `Q` is None."""
        return self._snapshot.ids()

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
        snapshot = self._snapshot
        return snapshot.take(snapshot.checked_ids(ids))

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
        if is_dask(Q):
            allowed = None if allowed is None else np.array(on_host(allowed))
            return self._lazily(partial(Index.search, k=k, allowed=allowed), Q)
        device_out = self._output_device_of(Q)
        distances, ids = self._answer(
            lambda search: search.matrices(device_out), Q, QuerySpec(k), allowed
        )
        return distances, ids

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
        if is_dask(Q):
            return self._lazily(partial(Index.within, radius=radius), Q)
        distances, ids = self._answer(results.as_lists, Q, QuerySpec(EVERY, radius), None)
        return to_device((distances, ids), self._output_device_of(Q))

    def _lazily(self, method: Callable[..., Any], Q: Any) -> Any:
        from nearkin.search.distributed.blocks import example_of, mapped

        example, twin = method(self, example_of(Q)), self.__copy__()
        twin.n_jobs = self.n_jobs or 1  # Dask runs tasks side by side.
        return mapped(method, twin, Q, example)

    def _output_device_of(self, Q: Any) -> str | None:
        return self._output_device if Q is None else output_device(Q)

    def check_room_within(self, Q: Any, radius: Any) -> None:
        """For callers that collect the answer in parts: refuse one that would not fit."""
        count = len(Q.ids) if isinstance(Q, Stored) else np.shape(Q)[0]
        if not fits(NEIGHBOR_BYTES * len(self) * count):
            self._answer(results.check_lists_fit, Q, QuerySpec(EVERY, radius), None)

    def find(self, Q: Any, spec: QuerySpec, allowed: Any = None, coming: int = 0) -> Answers:
        """The general form of `search` and `within`, for the estimators: answers in flat arrays.

        `coming` is the number of queries in the batches after this one, for the planner.
        """
        return self._answer(results.as_flat, Q, spec, allowed, coming)

    def _answer(
        self,
        form: Callable[[Search], Result],
        Q: Any,
        spec: QuerySpec,
        allowed: Any,
        coming: int = 0,
    ) -> Result:
        threads = thread_count(self.n_jobs)
        queries = checked_queries(self._snapshot, Q, allowed, threads)
        if isinstance(spec.radius, np.ndarray) and spec.radius.shape not in ((), (len(queries),)):
            raise InputError("radius must be one number, or one for each query")
        spec = results.checked_spec(queries.least_available(), len(self), *spec)
        search = results.new_search(queries, spec, threads)
        search.coming = coming
        result, self.measured_recall = form(search), search.recall
        self.plan = f"{' and '.join(search.engines) or 'nothing'} on {search.place}"
        return result

    def add(self, X: Any) -> np.ndarray:
        """Copy in more rows, and return their ids. No id is ever used twice."""
        with self._changing():
            snapshot, values = self._new_rows(X)
            ids = snapshot.next_id + np.arange(values.shape[0])
            self._snapshot = _with_rows(snapshot, values, ids.copy())
        return ids

    def update(self, ids: Any, X: Any) -> None:
        """Replace the rows with these ids."""
        ids, X = in_step(ids, X)
        with self._changing():
            (snapshot, values), ids = self._new_rows(X), self._snapshot.checked_ids(ids)
            if len(ids) != values.shape[0]:
                raise InputError(f"there are {len(ids)} ids for {values.shape[0]} rows")
            rising, order = np.unique(ids, return_index=True)
            if len(rising) < len(ids):
                raise InputError("ids lists the same row more than once")
            check_all(values, partial(snapshot.settings.metric.domain.check, "X"), 1)
            self._snapshot = _with_rows(snapshot.without(ids), take_rows(values, order), rising)

    def remove(self, ids: Any) -> None:
        """Remove the rows with these ids. The other rows keep theirs."""
        with self._changing():
            self._snapshot = self._snapshot.without(self._snapshot.checked_ids(ids))

    def _changing(self) -> AbstractContextManager[Any]:
        if self.metric_name == "precomputed":
            raise InputError("an index of precomputed distances cannot change")
        return lock_of(self)

    def _new_rows(self, X: Any) -> tuple[Snapshot, Matrix]:
        snapshot, X = self._snapshot, with_vectors_spread(X)
        if snapshot.encoding:
            snapshot = replace(snapshot, encoding=snapshot.encoding.extended(X))
        values = matrix_like(snapshot, X, "X")
        is_alike = sparse.issparse(values) == sparse.issparse(snapshot.no_rows)
        return snapshot, values if is_alike else query_rows(on_host(values), snapshot.no_rows)


def _with_rows(snapshot: Snapshot, values: Matrix, ids: np.ndarray, copy: bool = True) -> Snapshot:
    return snapshot.with_rows(snapshot.settings.stored(values, copy), ids) if len(ids) else snapshot
