"""Keep an index ready for single queries, without ever making one wait."""

import os
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from nearkin.kernels.single.verify import FAILED, ROOM
from nearkin.search import costs
from nearkin.search.engines.collector import EVERY, QuerySpec
from nearkin.search.execution.driver import Search
from nearkin.search.execution.queries import Queries
from nearkin.search.segments import Segment, Snapshot
from nearkin.search.serving.short_path import ShortPath, has_short_path
from nearkin.utils.containers.devices import CPU
from nearkin.utils.sampling import sample
from nearkin.utils.threads import in_background

MOST_K = ROOM // 8
_FOR_EVER = 10**7  # queries
_FIRST_LOOK, _CALLS_TO_COMPILE = 3, 48
_PLAIN = frozenset(map(np.dtype, ("f8", "f4", "f2", "i8", "i4", "i2", "i1", "u2", "u1", "?")))


class Server:
    """Its counts may miss a step under threads, which is harmless."""

    def __init__(self) -> None:
        self._calls, self._next_look = 0, _FIRST_LOOK
        self._horizon, self._k = 0, 10  # what the engines were planned for
        self._working_in: int | None = None  # a process, since a fork loses the thread
        self._is_compiled = False
        self.paths: list[ShortPath] = []  # that no thread is using

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Server, ()

    def __copy__(self) -> Server:
        copy = Server()
        vars(copy).update(vars(self), paths=[], _working_in=None)
        return copy

    def answer(
        self, snapshot: Snapshot, Q: Any, k: int, radius: float, keeps_ties: bool, allowed: Any
    ) -> tuple[ShortPath, int] | None:
        """Return a path with its number of neighbours. The caller puts it back in `paths`."""
        if not self._is_compiled or type(Q) is not np.ndarray or Q.dtype not in _PLAIN:
            return None
        try:
            path = self.paths.pop()
        except IndexError:
            path = ShortPath(snapshot)
        count = path.search(snapshot, Q, k, radius, keeps_ties, allowed)
        if count == FAILED:
            self.paths.append(path)
            return None
        self._calls += 1
        if self._calls >= self._next_look:
            self.count_call(snapshot, k)
        return path, count

    def count_call(self, snapshot: Snapshot, k: int) -> None:
        """Each time that the calls have grown fourfold, see whether a better engine would pay."""
        self._calls += 1
        if self._calls >= self._next_look and self._working_in != os.getpid():
            self._next_look, self._working_in = 4 * self._calls, os.getpid()
            self._horizon, self._k = 8 * self._calls, k if k < EVERY else 10
            in_background(self._look, snapshot)

    def _look(self, snapshot: Snapshot) -> None:
        try:
            with suppress(MemoryError):  # The queries go on as they were.
                self._make_ready(snapshot, snapshot.segments, self._horizon)
        finally:
            self._working_in = None

    def prepare(self, snapshot: Snapshot, k: int) -> None:
        self._horizon, self._k, self._next_look = _FOR_EVER, k, 1 << 62
        self._make_ready(snapshot, snapshot.segments, _FOR_EVER)

    def catch_up(self, snapshot: Snapshot) -> None:
        """Prepare what a change has made, before any query can see it."""
        if self._horizon:
            for segment in snapshot.segments:
                if "planner" not in segment.built:  # A small segment is soon merged away.
                    horizon = min(self._horizon, 100 * segment.size)
                    self._make_ready(snapshot, (segment,), horizon)

    def follow(self, snapshot: Snapshot) -> None:
        """Bind the idle paths to the rows as they are now."""
        for _ in range(len(self.paths)):
            try:
                path = self.paths.pop(0)
            except IndexError:
                return
            path.follow(snapshot)
            self.paths.append(path)

    def _make_ready(self, snapshot: Snapshot, segments: tuple[Segment, ...], horizon: int) -> None:
        if snapshot.settings.device != CPU:
            return
        is_prepared = self._horizon == _FOR_EVER
        compiles = (is_prepared or self._calls >= _CALLS_TO_COMPILE) and has_short_path(snapshot)
        path = None
        for segment in (each for each in segments if each.is_resident):
            planner = segment.planner(snapshot.settings)
            if (plan := planner.ready).query_cycles > costs.SHORTLIST * 4 or plan.monitor:
                ids = sample(segment.live_ids(), 8)
                spec = QuerySpec(max(1, min(self._k, segment.size - 1)))
                search = Search(Queries(snapshot, None, ids, ids), spec, snapshot.settings.threads)
                plan = search.plan_singles(segment, horizon)
            if compiles and not (self._is_compiled and plan is planner.ready):
                path = path or ShortPath(replace(snapshot, segments=()))
                path.stage_for(snapshot, segment, plan)
            planner.ready, planner.is_prepared = plan, planner.is_prepared or is_prepared
        if compiles and not self._is_compiled:
            self.paths.append(ShortPath(snapshot))
            self._is_compiled = True
