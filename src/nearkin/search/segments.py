"""The contents of an index: segments that never change, so that a search needs no lock."""

import mmap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from typing import Any

import numpy as np

from nearkin.kernels.topk.collect import HIDDEN
from nearkin.search.engines.candidates import SearchConfig
from nearkin.search.gpu_limits import unfit_for_gpu
from nearkin.search.metrics.base import Metric
from nearkin.search.metrics.encoding import Encoding
from nearkin.search.planner import Planner
from nearkin.search.rows.base import Rows
from nearkin.utils.containers.arrays import (
    Matrix,
    as_matrix,
    check_all,
    stacked,
    stored_rows,
    take_rows,
)
from nearkin.utils.containers.devices import CPU, GpuMatrix, on_host
from nearkin.utils.errors import InputError
from nearkin.utils.locks import cached_property
from nearkin.utils.threads import spans

MOST_ROWS = 1 << 30  # in a segment, since kernels number them in 32 bits
_SMALL = 256  # A segment with fewer rows is merged with whatever follows it.
_GROWTH = 3  # So is one that is under this many times as large. A row is copied O(log n) times.


def id_array(ids: np.ndarray | range) -> np.ndarray:
    return np.arange(ids.start, ids.stop) if isinstance(ids, range) else ids


@dataclass(frozen=True)
class IndexSettings:
    """What every segment of an index shares."""

    metric: Metric
    config: SearchConfig
    threads: int
    device: str = CPU
    memory_limit: int | None = None

    def stored(self, values: Matrix, copy: bool) -> Matrix:
        """Check new rows and keep them: on the GPU alone, if that can search them all at once."""
        check = partial(self.metric.domain.check, "X")
        if self.device != CPU and not unfit_for_gpu(self.metric, values, self.config):
            from nearkin.search.gpu_memory import room_in_rows, to_gpu

            if len(values) <= room_in_rows(values, self.device, self.memory_limit):
                check(stored := GpuMatrix(to_gpu(values, self.device, self.threads, copy)), 0)
                return stored
        return stored_rows(on_host(values), copy, check, self.threads)


@dataclass(frozen=True, eq=False)
class Segment:
    """Checked rows with their ids, which rise, and a mask of those that have not been removed."""

    values: Matrix
    ids: np.ndarray
    live: np.ndarray | None = None
    # Versions that differ only in the mask share this, and so keep the engines built so far.
    built: dict[str, Any] = field(default_factory=dict)

    is_resident = True

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return type(self), (self.values, self.ids, self.live)  # Engines depend on the processor.

    @cached_property
    def size(self) -> int:
        return self.values.shape[0] if self.live is None else int(np.count_nonzero(self.live))

    @cached_property
    def live_share(self) -> float:
        return self.size / len(self.ids)

    def live_ids(self) -> np.ndarray:
        return id_array(self.ids) if self.live is None else id_array(self.ids)[self.live]

    def tags(self, by_id: np.ndarray | None) -> np.ndarray:
        """Return each row's tag: its id unless others are given, and HIDDEN if it is removed."""
        return self._own_tags if by_id is None else self._hiding(by_id[id_array(self.ids)])

    def own_tags(self) -> np.ndarray:
        return self.tags(None)

    @cached_property
    def _own_tags(self) -> np.ndarray:
        return self._hiding(self.ids)

    def _hiding(self, tags: np.ndarray) -> np.ndarray:
        return tags if self.live is None else np.where(self.live, tags, HIDDEN)

    def _guess_positions(self, ids: np.ndarray) -> np.ndarray:
        if self.ids[-1] - self.ids[0] == len(self.ids) - 1:
            return np.where((ids >= self.ids[0]) & (ids <= self.ids[-1]), ids - self.ids[0], -1)
        positions = np.minimum(np.searchsorted(self.ids, ids), len(self.ids) - 1)
        return np.where(self.ids[positions] == ids, positions, -1)

    def positions_of(self, ids: np.ndarray) -> np.ndarray:
        """Return each id's position here, or -1."""
        positions = self._guess_positions(ids)
        return positions if self.live is None else np.where(self.live[positions], positions, -1)

    def take(self, positions: np.ndarray) -> Matrix:
        return take_rows(self.values, positions)

    def release(self) -> None:
        """Give up any memory that reading the rows took."""

    def planner(self, settings: IndexSettings) -> Planner:
        if "planner" not in self.built:
            rows = Rows(settings.metric, on_host(self.values), self.ids, settings.threads)
            planner = Planner(rows, settings.config, self.built.get("learned"))
            self.built.setdefault("planner", planner)
        return self.built["planner"]

    @contextmanager
    def opened(self, settings: IndexSettings) -> Iterator[Planner]:
        yield self.planner(settings)


class FileBlock(Segment):
    """Part of a memory-mapped file, whose ids may be a `range`. It holds memory only while open."""

    is_resident = False

    def tags(self, by_id: np.ndarray | None) -> np.ndarray:
        return self._hiding(id_array(self.ids)) if by_id is None else super().tags(by_id)

    def take(self, positions: np.ndarray) -> Matrix:
        taken = super().take(positions)
        self.release()
        return taken

    def release(self) -> None:
        """Hand the pages back. They stay in the system's cache, but no longer count as ours."""
        owner = self.values
        while isinstance(owner.base, np.ndarray):
            owner = owner.base
        # Pages of a copy-on-write map may hold the user's changes.
        if getattr(owner, "mode", "c") != "c" and hasattr(owner.base, "madvise"):
            owner.base.madvise(mmap.MADV_DONTNEED)

    @contextmanager
    def opened(self, settings: IndexSettings) -> Iterator[Planner]:
        values = stored_rows(np.asarray(self.values), False, None, settings.threads)
        try:
            yield Planner(
                Rows(settings.metric, values, id_array(self.ids), settings.threads), SearchConfig()
            )
        finally:
            self.release()


def _merged(segments: Sequence[Segment], threads: int) -> Segment:
    """Return one segment of the live rows."""
    ids = np.concatenate([segment.live_ids() for segment in segments])
    values = stacked(
        [on_host(s.values) if s.live is None else s.take(np.flatnonzero(s.live)) for s in segments]
    )
    if (np.diff(ids) < 0).any():  # An updated row keeps its id.
        order = np.argsort(ids, kind="stable")
        ids, values = ids[order], take_rows(values, order)
    return Segment(stored_rows(values, False, None, threads), ids)


@dataclass(frozen=True, eq=False)
class Snapshot:
    """The rows of an index at one moment. A change makes new contents, and leaves these whole."""

    settings: IndexSettings
    encoding: Encoding | None
    no_rows: Matrix  # shows the width, and whether the rows are sparse
    segments: tuple[Segment, ...] = ()
    next_id: int = 0
    # What `next_id` has been. Later snapshots share the set and add to it.
    past_sizes: set[int] = field(default_factory=set)

    @cached_property
    def size(self) -> int:
        return sum(segment.size for segment in self.segments)

    def ids(self) -> np.ndarray:
        if self.size == self.next_id:
            return np.arange(self.size)
        ids = np.concatenate([np.empty(0, np.int64), *(s.live_ids() for s in self.segments)])
        ids.sort(kind="stable")
        return ids

    def are_live(self, ids: np.ndarray) -> np.ndarray:
        if self.size == self.next_id:
            return (ids >= 0) & (ids < self.next_id)
        found = (segment.positions_of(ids) >= 0 for segment in self.segments)
        return reduce(np.logical_or, found, np.zeros(len(ids), bool))

    def only(self, ids: np.ndarray) -> Snapshot:
        """Return copies of the live rows among some rising ids, to be searched exactly."""
        ids, settings = ids[self.are_live(ids)], replace(self.settings, config=SearchConfig())
        copies = [Segment(stored_rows(self.take(ids), False, None, 1), ids)] if len(ids) else []
        return replace(self, settings=settings, segments=tuple(copies))

    def checked_ids(self, ids: Any) -> np.ndarray:
        ids = np.atleast_1d(on_host(ids))
        if ids.ndim != 1 or (len(ids) and ids.dtype.kind not in "iu"):
            raise InputError("ids must be a list of whole numbers")
        ids = ids.astype(np.int64, copy=False)
        if not (is_known := self.are_live(ids)).all():
            missing = ids[is_known.argmin()]
            why = (
                "was removed"
                if 0 <= missing < self.next_id
                else f"is not between 0 and {self.next_id - 1}"
            )
            raise InputError(f"the id {missing} {why}")
        return ids

    def take(self, ids: np.ndarray) -> Matrix:
        """Return a copy of the rows with these checked ids."""
        if len(self.segments) == 1:
            (only,) = self.segments
            return only.take(ids if len(only.ids) == self.next_id else only.positions_of(ids))
        parts, places = [], []
        for segment in self.segments:
            positions = segment.positions_of(ids)
            if len(here := np.flatnonzero(positions >= 0)):
                parts.append(segment.take(positions[here]))
                places.append(here)
        return (
            take_rows(stacked(parts), np.argsort(np.concatenate(places))) if parts else self.no_rows
        )

    def with_rows(self, values: Matrix, ids: np.ndarray) -> Snapshot:
        """Add stored rows, whose ids rise and are not in use."""
        segments = list(self.segments)
        for part in spans(len(ids), MOST_ROWS):
            tail = [Segment(values[part] if len(ids) > MOST_ROWS else values, ids[part])]
            while segments and _joins(segments[-1], sum(segment.size for segment in tail)):
                tail.insert(0, segments.pop())
            segments.append(_merged(tail, self.settings.threads) if tail[1:] else tail[0])
        next_id = max(self.next_id, int(ids[-1]) + 1) if len(ids) else self.next_id
        return replace(self, segments=tuple(segments), next_id=next_id)

    def with_file(self, values: np.memmap, ids: Any, block_rows: int) -> Snapshot:
        """Check the rows of a memory-mapped file, and add them without copying."""
        blocks, check = [], partial(self.settings.metric.domain.check, "X")
        for part in spans(len(values), min(block_rows, MOST_ROWS)):
            blocks.append(FileBlock(values[part], ids[part]))
            check_all(as_matrix(blocks[-1].values, "X"), check, self.settings.threads, part.start)
            blocks[-1].release()
        return replace(
            self, segments=(*self.segments, *blocks), next_id=max(self.next_id, int(ids[-1]) + 1)
        )

    def without(self, ids: np.ndarray) -> Snapshot:
        """Remove the rows with these checked ids."""
        segments = []
        for segment in self.segments:
            positions = segment.positions_of(ids)
            if (positions >= 0).any():
                live = (
                    np.ones(len(segment.ids), bool) if segment.live is None else segment.live.copy()
                )
                live[positions[positions >= 0]] = False
                segment = replace(segment, live=live)
                # Removed rows cost time and memory, so they are cleared out once they are a fifth.
                if segment.is_resident and 0 < segment.size < 0.8 * len(live):
                    segment = _merged([segment], self.settings.threads)
            if segment.size:
                segments.append(segment)
        return replace(self, segments=tuple(segments))


def _joins(segment: Segment, later_rows: int) -> bool:
    is_small = segment.size < max(_SMALL, _GROWTH * later_rows)
    return segment.is_resident and is_small and segment.size + later_rows <= MOST_ROWS
