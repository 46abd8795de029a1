"""What is searched for, and which rows each query must skip."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from nearkin.kernels.topk.collect import HIDDEN
from nearkin.search.execution.filters import checked_filter, count_of, ids_of, mask_of
from nearkin.search.metrics.encoding import as_numbers, with_vectors_for
from nearkin.search.rows.duplicates import first_duplicates
from nearkin.search.segments import Segment, Snapshot
from nearkin.utils.containers.arrays import Matrix, check_all, row_blocks, take_rows
from nearkin.utils.containers.categories import exact_array
from nearkin.utils.containers.devices import CPU
from nearkin.utils.errors import InputError

_PLAIN_TYPES = (np.float64, np.float32, np.int64, np.uint8, np.bool_)
_COPY_COST = 30  # to copy and encode a row, in scans of one


class Stored(NamedTuple):
    """Stored rows as queries. Each skips itself or, with a label for every id, its whole group."""

    ids: Any
    groups: Any = None


@dataclass(frozen=True)
class Queries:
    """The rows of `values`, or only those in `picks`. If `values` is None, `picks` are stored ids.

    A query skips the rows that have its tag, or HIDDEN. `row_tags` has a tag for each id; without
    it, a row's tag is its id. `subset` has copies of a filter's rows, if those are few.
    """

    snapshot: Snapshot
    values: Matrix
    picks: np.ndarray | None = None
    tags: np.ndarray | None = None
    row_tags: np.ndarray | None = None
    subset: Snapshot | None = None
    share: float | None = None  # of the ids, that a filter in `row_tags` allows
    has_groups: bool = False

    @property
    def searched(self) -> Snapshot:
        return self.subset or self.snapshot

    def __len__(self) -> int:
        return self.values.shape[0] if self.picks is None else len(self.picks)

    def take(self, numbers: np.ndarray) -> Matrix:
        picks = numbers if self.picks is None else self.picks[numbers]
        return self.snapshot.take(picks) if self.values is None else take_rows(self.values, picks)

    def first_duplicates(self, threads: int) -> np.ndarray | None:
        """If many queries repeat, return for each the first that must get the same answer."""
        return repeats_among(self.values, threads)

    def positions_in(self, segment: Segment, least_share: float) -> np.ndarray | None:
        """Return the queries' positions, if they are the segment's own rows and enough of them."""
        own, count = segment.values, len(segment.ids)
        if self.values is None:
            if self.picks is None or len(self) < least_share * count:
                return None
            positions = segment.positions_of(self.picks)
            return positions if positions.min() >= 0 else None
        if not (type(self.values) is type(own) is np.ndarray and self.values.shape == own.shape):
            return None
        if not all(_are_same(self.values[b], own[b]) for b in row_blocks(*own.shape)):
            return None
        return np.arange(count) if self.picks is None else self.picks

    def least_available(self) -> int:
        """Return the number of rows that every query can find."""
        searched = self.searched
        if self.row_tags is None:
            if self.tags is None or self.subset is None:
                return searched.size - (self.tags is not None)
            return searched.size - int(searched.are_live(self.tags).any())
        sizes = np.bincount(
            self.row_tags[searched.ids()] - HIDDEN, minlength=len(self.row_tags) + 1
        )
        own = 0 if self.tags is None else sizes[self.tags - HIDDEN].max(initial=0)
        return int(searched.size - sizes[0] - own)


def _are_same(one: np.ndarray, other: np.ndarray) -> bool:
    return np.array_equal(one, other) or np.array_equal(one, other, equal_nan=True)


def repeats_among(values: Any, threads: int) -> np.ndarray | None:
    """If many rows of an array repeat, return for each the first that is identical to it."""
    if isinstance(values, np.ndarray) and 1000 < len(values) < 1 << 30:
        return first_duplicates(values, threads) if values.dtype in _PLAIN_TYPES else None
    return None


def matrix_like(snapshot: Snapshot, data: Any, name: str) -> Matrix:
    """Turn the user's rows into numbers with the index's columns."""
    can = snapshot.settings.metric.capabilities
    values = as_numbers(snapshot.encoding, with_vectors_for(can, data), name)
    if can.sequences and not len(values):
        return snapshot.no_rows
    if values.shape[1] != (width := snapshot.no_rows.shape[1]):
        unit, hint = (
            ("channels", ". Put one series in a list") if can.sequences else ("columns", "")
        )
        raise InputError(f"{name} has {values.shape[1]} {unit}, but the index has {width}{hint}")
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
    return queries if allowed is None else _filtered(queries, checked_filter(allowed, snapshot))


def _filtered(queries: Queries, allowed: np.ndarray) -> Queries:
    snapshot, count = queries.snapshot, count_of(allowed)
    settings = snapshot.settings
    can_copy = settings.device == CPU and not settings.metric.capabilities.is_precomputed
    # A file's rows may not fit, and a copy must leave room for the index's own engine.
    can_copy &= all(segment.is_resident for segment in snapshot.segments) or count < 1000
    if can_copy and count * (4 + _COPY_COST / max(len(queries), 1)) <= snapshot.size:
        return replace(queries, subset=snapshot.only(np.unique(ids_of(allowed))))
    tags = np.arange(snapshot.next_id) if queries.row_tags is None else queries.row_tags
    tags = np.where(mask_of(allowed, snapshot.next_id), tags, HIDDEN)
    return replace(queries, row_tags=tags, share=count / max(snapshot.next_id, 1))


def _stored(snapshot: Snapshot, ids: np.ndarray, groups: Any) -> Queries:
    if groups is None:
        return Queries(snapshot, None, ids, ids)
    if np.shape(groups) != (snapshot.next_id,):
        raise InputError(
            f"groups must have {snapshot.next_id} labels, one for each id given so far"
        )
    tags = np.unique(exact_array(groups), return_inverse=True)[1].astype(np.int64)
    return Queries(snapshot, None, ids, tags[ids], tags, has_groups=True)
