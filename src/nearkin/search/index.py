"""The public search structure."""

from dataclasses import replace
from functools import partial
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse, vstack

from nearkin.kernels.collect import HIDDEN, Answers, scatter, scatter_lists
from nearkin.kernels.ordering import Neighbours
from nearkin.search.arrays import Matrix, as_matrix, check_all, row_blocks, stored_rows, take_rows
from nearkin.search.catalogue import resolve
from nearkin.search.collector import EVERY, Goal
from nearkin.search.driver import Deliver, Queries, Search, Segment
from nearkin.search.encoding import encoding_for
from nearkin.search.rows import Rows
from nearkin.search.threads import spans, thread_count

ALGORITHMS = ("auto", "brute", "kd_tree", "ball_tree")
_SEGMENT_ROWS = 1 << 30  # Kernels number a segment's rows in 32 bits.


class Stored(NamedTuple):
    """Stored rows as queries. Each skips itself or, with a label for every row, its whole group."""

    ids: Any
    groups: Any = None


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
        return self._nearest(self._queries(Q, allowed), k)

    def search_stored(
        self, ids: Any, k: int = 10, groups: Any = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Like `search`, with the stored rows `ids` as the queries.

        Each is left out of its own neighbours. With `groups`, which has a label for every stored
        row, its whole group is.
        """
        return self._nearest(self._queries(Stored(ids, groups), None), k)

    def within(self, Q: Any, radius: float) -> tuple[np.ndarray, np.ndarray]:
        """Find all the rows within a radius of each query, the boundary included.

        `Q` is as in `search`. Each of the two results holds one sorted array for each query.
        """
        goal, queries = Goal(radius=_checked_radius(radius)), self._queries(Q, None)
        distances, ids = np.empty(len(queries), object), np.empty(len(queries), object)

        def deliver(numbers: np.ndarray, answers: Answers) -> None:
            edges = answers.starts.tolist()
            for out, found in zip((distances, ids), answers.neighbours, strict=True):
                found = found[: edges[-1]].copy()  # without the collector's spare room
                pieces = map(found.__getitem__, map(slice, edges, edges[1:]))
                out[numbers] = np.fromiter(pieces, object, len(edges) - 1)

        self._run(queries, goal, deliver)
        return distances, ids

    def find(self, Q: Any, goal: Goal, allowed: Any = None) -> Answers:
        """The general form of `search` and `within`, for the estimators: answers in flat arrays.

        `Q` may also be `Stored`.
        """
        queries = self._queries(Q, allowed)
        if goal.k < EVERY and not goal.keeps_ties:
            found = (part.ravel() for part in self._nearest(queries, goal.k))
            return Answers(np.arange(len(queries) + 1) * goal.k, Neighbours(*found))
        if goal.k < EVERY:
            self._check_k(queries, goal.k)
        parts, starts = [], np.zeros(len(queries) + 1, np.int64)

        def deliver(numbers: np.ndarray, answers: Answers) -> None:
            parts.append((numbers, answers))
            starts[numbers + 1] = np.diff(answers.starts)

        self._run(queries, goal._replace(radius=_checked_radius(goal.radius)), deliver)
        np.cumsum(starts, out=starts)
        whole = Neighbours(np.empty(starts[-1]), np.empty(starts[-1], np.int64))
        for numbers, answers in parts:
            scatter_lists(answers, starts[numbers], whole)
        return Answers(starts, whole)

    def rows(self, ids: Any) -> Matrix:
        """Return a copy of some stored rows, as numbers."""
        return take_rows(self._values(), self._checked_ids(ids))

    @property
    def metric_name(self) -> str:
        return self._metric.name

    @property
    def metric_params(self) -> dict[str, Any]:
        """The metric's parameters, the estimated ones included."""
        return dict(self._metric.params)

    def _run(self, queries: Queries, goal: Goal, deliver: Deliver) -> None:
        Search(self._segments, queries, goal, thread_count(self.n_jobs)).run(deliver)

    def _check_k(self, queries: Queries, k: int) -> None:
        if not isinstance(k, Integral) or isinstance(k, bool) or k < 1:
            raise ValueError(f"k must be a whole number of at least 1, not {k!r}")
        if k > (available := len(self) - queries.most_excluded()):
            others = "" if available == len(self) else f" of the {len(self)}, as some are left out"
            raise ValueError(
                f"k = {k} is too large: a query can find only {available} rows{others}"
            )

    def _nearest(self, queries: Queries, k: int) -> tuple[np.ndarray, np.ndarray]:
        self._check_k(queries, k)
        distances, ids = np.empty((len(queries), k)), np.empty((len(queries), k), np.int64)
        firsts = queries.first_twins(thread_count(self.n_jobs))
        lines = None if firsts is None else np.flatnonzero(firsts == np.arange(len(firsts)))

        def deliver(numbers: np.ndarray, answers: Answers) -> None:
            assert answers.starts[-1] == len(numbers) * k
            scatter(
                answers.neighbours,
                numbers if lines is None else lines[numbers],
                Neighbours(distances, ids),
            )

        self._run(
            queries if lines is None else replace(queries, picks=lines), Goal(int(k)), deliver
        )
        if firsts is not None:
            for block in row_blocks(*ids.shape):
                distances[block], ids[block] = (
                    distances.take(firsts[block], 0),
                    ids.take(firsts[block], 0),
                )
        return distances, ids

    def _matrix(self, data: Any, name: str) -> Matrix:
        return as_matrix(self._encoding.encode(data, name) if self._encoding else data, name)

    def _values(self) -> Matrix:
        parts = [segment.rows.values for segment in self._segments]
        if len(parts) == 1:
            return parts[0]
        return vstack(parts) if issparse(parts[0]) else np.concatenate(parts)

    def _checked_ids(self, ids: Any) -> np.ndarray:
        ids = np.asarray(ids)
        if ids.ndim != 1 or (len(ids) and ids.dtype.kind not in "iu"):
            raise ValueError("ids must be a list of whole numbers")
        if len(ids) and not 0 <= ids.min() <= ids.max() < len(self):
            raise ValueError(f"ids must lie between 0 and {len(self) - 1}")
        return ids.astype(np.int64, copy=False)

    def _queries(self, Q: Any, allowed: Any) -> Queries:
        if Q is None or isinstance(Q, Stored):
            queries = self._stored(Q or Stored(np.arange(len(self))))
        else:
            queries, width = Queries(self._matrix(Q, "Q")), self._segments[0].rows.width
            if queries.values.shape[1] != width:
                raise ValueError(
                    f"Q has {queries.values.shape[1]} columns, but the index has {width}"
                )
            check_all(
                queries.values, partial(self._metric.domain.check, "Q"), thread_count(self.n_jobs)
            )
        if allowed is None:
            return queries
        allowed = np.asarray(allowed)
        if allowed.dtype != bool or allowed.shape != (len(self),):
            raise ValueError(f"allowed must be {len(self)} booleans, one for each row")
        tags = np.arange(len(self)) if queries.row_tags is None else queries.row_tags
        return replace(queries, row_tags=np.where(allowed, tags, HIDDEN))

    def _stored(self, stored: Stored) -> Queries:
        ids = self._checked_ids(stored.ids)
        if stored.groups is None:
            return Queries(self._values(), ids, ids)
        if np.shape(stored.groups) != (len(self),):
            raise ValueError(f"groups must have one label for each of the {len(self)} rows")
        tags = np.unique(stored.groups, return_inverse=True)[1].astype(np.int64)
        return Queries(self._values(), ids, tags[ids], tags)


def _checked_radius(radius: Any) -> float:
    if not (isinstance(radius, Real) and float(radius) >= 0):
        raise ValueError(f"radius must be a number of at least 0, not {radius!r}")
    return float(radius)
