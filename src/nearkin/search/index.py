"""The public search structure."""

from dataclasses import replace
from functools import partial
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy.sparse import issparse, vstack

from nearkin.kernels.collect import HIDDEN, Answers, scatter
from nearkin.kernels.ordering import Neighbours
from nearkin.search.arrays import Matrix, as_matrix, check_all, stored_rows
from nearkin.search.catalogue import resolve
from nearkin.search.collector import Goal
from nearkin.search.driver import Deliver, Queries, Search, Segment
from nearkin.search.encoding import encoding_for
from nearkin.search.rows import Rows
from nearkin.search.threads import spans, thread_count

ALGORITHMS = ("auto", "brute", "kd_tree", "ball_tree")
_SEGMENT_ROWS = 1 << 30  # Kernels number a segment's rows in 32 bits.


class Index:
    """Exact nearest-neighbour search.

    Distances are computed in float64 from the values given, and neighbours are ordered by
    (distance, id), where a row's id is its position in `X`. The answer does not depend on the
    engine, the number of threads or the size of a batch. Any number of threads may search at once.

    Parameters
    ----------
    X : array, sparse matrix or data frame of shape (rows, columns)
        The rows to search among.
    metric : str or function, default="euclidean"
        The distance; see the manual's page on metrics.
    p : float, default=2
        The exponent, for ``metric="minkowski"``.
    metric_params : dict, optional
        The metric's other parameters.
    algorithm : {"auto", "brute", "kd_tree", "ball_tree"}, default="auto"
        Accepted for compatibility. All give the same answer, so the fastest engine is used.
    n_jobs : int, optional
        The number of threads. None means every core that the process may use.
    copy : bool, default=True
        If False, a C-contiguous `X` is used in place, and must not change afterwards.

    Examples
    --------
    >>> index = Index([[0.0], [3.0], [1.0]])
    >>> index.search([[0.5]], k=2)
    (array([[0.5, 0.5]]), array([[0, 2]]))
    """

    def __init__(
        self,
        X: Any,
        metric: Any = "euclidean",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        algorithm: str = "auto",
        *,
        n_jobs: int | None = None,
        copy: bool = True,
    ) -> None:
        if algorithm not in ALGORITHMS:
            raise ValueError(f"algorithm must be one of {', '.join(ALGORITHMS)}, not {algorithm!r}")
        self.n_jobs, threads = n_jobs, thread_count(n_jobs)
        self._encoding = encoding_for(metric, X)
        values = self._matrix(X, "X")
        if values.shape[0] == 0:
            raise ValueError("X has no rows")
        self._metric = resolve(metric, p, metric_params, values, self._encoding)
        copy = copy and not isinstance(X, np.memmap)
        values = stored_rows(values, copy, partial(self._metric.domain.check, "X"), threads)
        parts = spans(values.shape[0], _SEGMENT_ROWS)
        self._segments = tuple(
            Segment(Rows(self._metric, block, np.arange(part.start, part.stop), threads))
            for part, block in zip(
                parts, [values[p] for p in parts] if parts[1:] else [values], strict=True
            )
        )

    def __len__(self) -> int:
        return sum(len(segment.rows) for segment in self._segments)

    def __repr__(self) -> str:
        shape = f"{len(self)} rows, {self._segments[0].rows.width} columns"
        return f"<Index of {shape}, {self._metric.name}>"

    def search(
        self, Q: Any = None, k: int = 10, allowed: Any = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Find each query's k nearest rows.

        Parameters
        ----------
        Q : array of shape (queries, columns), optional
            None makes each stored row a query, and leaves it out of its own neighbours.
        k : int, default=10
        allowed : boolean array of shape (rows,), optional
            The rows that may be found.

        Returns
        -------
        distances : float64 array of shape (queries, k)
        ids : int64 array of shape (queries, k)
        """
        queries = self._queries(Q)
        if allowed is not None:
            queries = self._only(allowed, queries)
        if (firsts := queries.first_twins(thread_count(self.n_jobs))) is None:
            return self._nearest(queries, k)
        is_first = firsts == np.arange(len(firsts))
        distances, ids = self._nearest(replace(queries, picks=np.flatnonzero(is_first)), k)
        lines = (np.cumsum(is_first) - 1)[firsts]
        return distances.take(lines, axis=0), ids.take(lines, axis=0)

    def search_stored(
        self, ids: Any, k: int = 10, groups: Any = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Like `search`, with the stored rows `ids` as the queries.

        Each is left out of its own neighbours. With `groups`, which has a label for every stored
        row, its whole group is.
        """
        ids = np.asarray(ids)
        if ids.ndim != 1 or (len(ids) and ids.dtype.kind not in "iu"):
            raise ValueError("ids must be a list of whole numbers")
        if len(ids) and not 0 <= ids.min() <= ids.max() < len(self):
            raise ValueError(f"ids must lie between 0 and {len(self) - 1}")
        return self._nearest(self._stored(ids.astype(np.int64), groups), k)

    def within(self, Q: Any, radius: float) -> tuple[np.ndarray, np.ndarray]:
        """Find all the rows within a radius of each query, the boundary included.

        `Q` is as in `search`. Each of the two results holds one sorted array for each query.
        """
        if not (isinstance(radius, Real) and radius >= 0):
            raise ValueError(f"radius must be a number of at least 0, not {radius!r}")
        queries = self._queries(Q)
        distances, ids = np.empty(len(queries), object), np.empty(len(queries), object)

        def deliver(numbers: np.ndarray, answers: Answers) -> None:
            edges = answers.starts.tolist()
            for out, found in zip((distances, ids), answers.neighbours, strict=True):
                found = found[: edges[-1]].copy()  # without the collector's spare room
                pieces = map(found.__getitem__, map(slice, edges, edges[1:]))
                out[numbers] = np.fromiter(pieces, object, len(edges) - 1)

        self._run(queries, Goal(radius=float(radius)), deliver)
        return distances, ids

    def _run(self, queries: Queries, goal: Goal, deliver: Deliver) -> None:
        Search(self._segments, queries, goal, thread_count(self.n_jobs)).run(deliver)

    def _nearest(self, queries: Queries, k: int) -> tuple[np.ndarray, np.ndarray]:
        if not isinstance(k, Integral) or isinstance(k, bool) or k < 1:
            raise ValueError(f"k must be a whole number of at least 1, not {k!r}")
        if k > (available := len(self) - queries.most_excluded()):
            others = "" if available == len(self) else f" of the {len(self)}, as some are left out"
            raise ValueError(
                f"k = {k} is too large: a query can find only {available} rows{others}"
            )
        distances, ids = np.empty((len(queries), k)), np.empty((len(queries), k), np.int64)

        def deliver(numbers: np.ndarray, answers: Answers) -> None:
            assert answers.starts[-1] == len(numbers) * k
            scatter(answers.neighbours, numbers, Neighbours(distances, ids))

        self._run(queries, Goal(int(k)), deliver)
        return distances, ids

    def _matrix(self, data: Any, name: str) -> Matrix:
        return as_matrix(self._encoding.encode(data, name) if self._encoding else data, name)

    def _queries(self, Q: Any) -> Queries:
        if Q is None:
            return self._stored(np.arange(len(self)), None)
        values, width = self._matrix(Q, "Q"), self._segments[0].rows.width
        if values.shape[1] != width:
            raise ValueError(f"Q has {values.shape[1]} columns, but the index has {width}")
        check_all(values, partial(self._metric.domain.check, "Q"), thread_count(self.n_jobs))
        return Queries(values)

    def _stored(self, ids: np.ndarray, groups: Any) -> Queries:
        if groups is None:
            tags = np.arange(len(self))
        elif np.shape(groups) == (len(self),):
            tags = np.unique(groups, return_inverse=True)[1].astype(np.int64)
        else:
            raise ValueError(f"groups must have one label for each of the {len(self)} rows")
        parts = [segment.rows.values for segment in self._segments]
        values = (
            parts[0]
            if len(parts) == 1
            else (vstack(parts) if issparse(parts[0]) else np.concatenate(parts))
        )
        return Queries(values, ids, tags[ids], tags)

    def _only(self, allowed: Any, queries: Queries) -> Queries:
        allowed = np.asarray(allowed)
        if allowed.dtype != bool or allowed.shape != (len(self),):
            raise ValueError(f"allowed must be {len(self)} booleans, one for each row")
        tags = np.arange(len(self)) if queries.row_tags is None else queries.row_tags
        return replace(queries, row_tags=np.where(allowed, tags, HIDDEN))
