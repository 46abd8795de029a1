"""What is searched for, and which rows each query must skip."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from nearkin.kernels.topk.collect import HIDDEN
from nearkin.search.rows.duplicates import first_duplicates
from nearkin.search.segments import Snapshot
from nearkin.utils.arrays import Matrix, as_matrix, check_all, take_rows
from nearkin.utils.categories import exact_array
from nearkin.utils.devices import on_host, unwrapped
from nearkin.utils.errors import InputError
from nearkin.utils.vectors import with_vectors_spread

_PLAIN_TYPES = (np.float64, np.float32, np.int64, np.uint8, np.bool_)


class Stored(NamedTuple):
    """Stored rows as queries. Each skips itself or, with a label for every id, its whole group."""

    ids: Any
    groups: Any = None


@dataclass(frozen=True)
class Queries:
    """The rows of `values`, or only those in `picks`. If `values` is None, `picks` are stored ids.

    A query skips the rows that have its tag, or HIDDEN. `row_tags` has a tag for each id; without
    it, a row's tag is its id.
    """

    snapshot: Snapshot
    values: Matrix
    picks: np.ndarray | None = None
    tags: np.ndarray | None = None
    row_tags: np.ndarray | None = None

    def __len__(self) -> int:
        return self.values.shape[0] if self.picks is None else len(self.picks)

    def take(self, numbers: np.ndarray) -> Matrix:
        picks = numbers if self.picks is None else self.picks[numbers]
        return self.snapshot.take(picks) if self.values is None else take_rows(self.values, picks)

    def first_duplicates(self, threads: int) -> np.ndarray | None:
        """If many queries repeat, return for each the first that must get the same answer."""
        return repeats_among(self.values, threads)

    def least_available(self) -> int:
        """Return the number of rows that every query can find."""
        if self.row_tags is None:
            return self.snapshot.size - (self.tags is not None)
        sizes = np.bincount(
            self.row_tags[self.snapshot.ids()] - HIDDEN, minlength=len(self.row_tags) + 1
        )
        own = 0 if self.tags is None else sizes[self.tags - HIDDEN].max(initial=0)
        return int(self.snapshot.size - sizes[0] - own)


def repeats_among(values: Any, threads: int) -> np.ndarray | None:
    """If many rows of an array repeat, return for each the first that is identical to it."""
    if isinstance(values, np.ndarray) and 1000 < len(values) < 1 << 30:
        return first_duplicates(values, threads) if values.dtype in _PLAIN_TYPES else None
    return None


def matrix_like(snapshot: Snapshot, data: Any, name: str) -> Matrix:
    """Turn the user's rows into numbers with the index's columns."""
    data = with_vectors_spread(unwrapped(data))
    values = as_matrix(snapshot.encoding.encode(data, name) if snapshot.encoding else data, name)
    if values.shape[1] != (width := snapshot.no_rows.shape[1]):
        raise InputError(f"{name} has {values.shape[1]} columns, but the index has {width}")
    return values


def checked_queries(snapshot: Snapshot, Q: Any, allowed: Any, threads: int) -> Queries:
    if Q is None:
        ids = snapshot.ids()
        queries = Queries(snapshot, None, ids, ids)
    elif isinstance(Q, Stored):
        queries = _stored(snapshot, snapshot.checked_ids(Q.ids), Q.groups)
    else:
        queries = Queries(snapshot, matrix_like(snapshot, Q, "Q"))
        check_all(queries.values, partial(snapshot.settings.metric.domain.check, "Q"), threads)
    if allowed is None:
        return queries
    allowed = checked_allowed(allowed, snapshot.next_id)
    tags = np.arange(snapshot.next_id) if queries.row_tags is None else queries.row_tags
    return replace(queries, row_tags=np.where(allowed, tags, HIDDEN))


def checked_allowed(allowed: Any, next_id: int) -> np.ndarray:
    allowed = np.asarray(on_host(allowed))
    if allowed.dtype != bool or allowed.shape != (next_id,):
        raise InputError(f"allowed must be {next_id} booleans, one for each id given so far")
    return allowed


def _stored(snapshot: Snapshot, ids: np.ndarray, groups: Any) -> Queries:
    if groups is None:
        return Queries(snapshot, None, ids, ids)
    if np.shape(groups) != (snapshot.next_id,):
        raise InputError(
            f"groups must have {snapshot.next_id} labels, one for each id given so far"
        )
    tags = np.unique(exact_array(groups), return_inverse=True)[1].astype(np.int64)
    return Queries(snapshot, None, ids, tags[ids], tags)
