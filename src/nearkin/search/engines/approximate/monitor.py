"""Keep an approximate engine at its recall, by auditing some of the queries that it is asked.

A batch is audited before it is answered. Queries that come a few at a time are audited afterwards,
in the background, and are searched exactly until enough of them have been. When queries drift away
from the rows, all that is known is dropped.
"""

import math
import os
from collections.abc import Callable
from itertools import groupby
from typing import NamedTuple

import numpy as np

from nearkin.search.engines.approximate.base import Approximate, Audit
from nearkin.search.engines.approximate.drift import Drift
from nearkin.search.engines.approximate.evidence import EXACT, LEAST_DEPTH, Evidence, Setting
from nearkin.utils.locks import lock_of
from nearkin.utils.sampling import sample
from nearkin.utils.threads import in_background

SMALLEST_BATCH = 64
_DEPTH = 64  # of the audits that serve any k to come
_WIDEST_GAP, _AUDITED = 512, 16  # So many of every so many single queries are audited in the end.
_WELL_KNOWN = 200  # audited queries
_MOST_CONTEXTS = 64


class Context(NamedTuple):
    """What one kind of query shows says little about another, so each has its own evidence."""

    filter_level: int  # 0 with no filter, and then one more each time that it allows half as much
    removal_level: int
    are_stored: bool = False

    @classmethod
    def of(
        cls, allowed_share: float | None, live_share: float, are_stored: bool = False
    ) -> Context:
        level = 0 if allowed_share is None else 1 - round(math.log2(max(allowed_share, 1e-9)))
        return cls(level, int(50 * (1 - live_share)), are_stored)


class _Waiting(NamedTuple):
    values: np.ndarray
    tags: np.ndarray | None
    row_tags: Callable[[], np.ndarray]


class Stream:
    """The queries of one context. Its counts may miss a step under threads, which is harmless."""

    def __init__(self, engine: Approximate, evidence: Evidence, drift: Drift) -> None:
        self._engine, self.evidence, self._drift = engine, evidence, drift
        self.skip = 0  # the queries to let by before the next is kept for an audit
        self._gap, self._depth, self._largest_k = 8, _DEPTH, len(engine.rows) // 20
        self._waiting: list[_Waiting] = []
        self._auditing_in: int | None = None  # a process, since a fork loses the thread

    def setting(self, k: int) -> Setting:
        if k > self._largest_k:
            return EXACT
        if k > self._depth:
            self._depth, self._gap, self.skip = 1 << (k - 1).bit_length(), 32, 0
        return self.evidence.setting(k)

    def note(self, nearest: float) -> None:
        """Take the distance from a query to the nearest row that was found."""
        if self._drift.is_alarmed_by(nearest):
            with lock_of(self):
                self.evidence, self._drift = Evidence(self.evidence.recall), Drift()
                self._waiting, self._gap, self.skip = [], 32, 0

    def keep(
        self, values: np.ndarray, tags: np.ndarray | None, row_tags: Callable[[], np.ndarray]
    ) -> None:
        """Take queries for the next audit, once `skip` has run out."""
        wanted = _AUDITED if self._gap == _WIDEST_GAP else min(self._gap, 32)
        self.skip = (self._gap // wanted - 1) * len(values)
        self._waiting = waiting = [*self._waiting[-31:], _Waiting(values, tags, row_tags)]
        if sum(len(each.values) for each in waiting) >= wanted and self._auditing_in != os.getpid():
            self._auditing_in, self._waiting = os.getpid(), []
            in_background(self._audit, waiting, self._depth, self._drift)

    def _audit(self, waiting: list[_Waiting], depth: int, drift: Drift) -> None:
        try:
            parts = []
            for row_tags, alike in groupby(waiting, lambda each: each.row_tags):
                values, tags, _ = zip(*alike, strict=True)
                own = None if tags[0] is None else np.concatenate(tags)
                parts.append(self._engine.audit(np.vstack(values), depth, row_tags(), own, 1))
            if reached := min(part.needed.shape[1] for part in parts):
                drift.learn(np.concatenate([part.nearest for part in parts]))
                self._learn(np.vstack([part.needed[:, :reached] for part in parts]), drift)
        finally:
            self._auditing_in = None

    def _learn(self, audit: np.ndarray, drift: Drift) -> None:
        with lock_of(self):
            if drift is not self._drift:  # These queries came before an alarm.
                return
            self.evidence = evidence = self.evidence.with_audit(audit, LEAST_DEPTH)
        known = evidence.count(audit.shape[1]) + (evidence.prior is not None) * _WELL_KNOWN // 2
        widest = _WIDEST_GAP if known >= _WELL_KNOWN else 32 if known < 64 else 128
        self._gap, self.skip = 32 if evidence.is_doubtful else min(4 * self._gap, widest), 0

    def audit_batch(self, count: int, k: int, audit: Callable[[np.ndarray, int], Audit]) -> None:
        """Audit a share of a batch, and more of it while too little is known about such queries."""
        if k > self._largest_k:
            return
        order, done = np.random.default_rng(0).permutation(count), 0
        enough = int(np.clip(min(max(count // 10, 500), 200_000 // k), SMALLEST_BATCH, 1000))
        size = max(
            enough - self.evidence.count(k), min(count // 100, enough), min(count // 10, 48), 16
        )
        while done < count and size > 0:
            needed, nearest = audit(np.sort(order[done : done + size]), max(k, LEAST_DEPTH))
            if needed.shape[1] < k:
                return
            for distance in nearest[:64].tolist():
                self.note(distance)
            self._drift.learn(nearest)
            with lock_of(self):
                self.evidence = self.evidence.with_audit(needed, k)
            done += size
            more = min(done, enough - done) * self.evidence.is_doubtful
            size = max(enough - self.evidence.count(k), more)


class Monitor:
    def __init__(self, engine: Approximate, recall: float, prior: np.ndarray | None = None) -> None:
        self.engine, self._recall, self.prior = engine, recall, prior
        self._streams: dict[Context, Stream] = {}
        self._usual: np.ndarray | None = None  # the nearest distances of the prior's rows
        if prior is not None:
            rows, picks = engine.rows, sample(engine.held_out, 400)
            self._usual = engine.first_guesses(rows.values[picks], rows.ids[picks])

    def stream(self, context: Context) -> Stream:
        if (stream := self._streams.get(context)) is None:
            if len(self._streams) > _MOST_CONTEXTS:
                self._streams = {}
            prior, usual = (None, None) if context.filter_level else (self.prior, self._usual)
            stream = Stream(self.engine, Evidence(self._recall, prior), Drift(usual))
            stream = self._streams.setdefault(context, stream)
        return stream

    def calibrate(self, k: int, row_tags: np.ndarray, threads: int) -> Setting:
        """Audit stored rows, which lets the first of the user's queries go a long way."""
        rows, depth = self.engine.rows, min(max(k + k // 4, _DEPTH), len(row_tags) // 20)
        if self.prior is None or self.prior.shape[1] < depth:
            picks = sample(self.engine.held_out, max(SMALLEST_BATCH, 200_000 // depth))
            audit = self.engine.audit(rows.values[picks], depth, row_tags, rows.ids[picks], threads)
            (self.prior, self._usual), self._streams = audit, {}
        return Evidence(self._recall, self.prior).expected(min(k, self.prior.shape[1]))
