"""Run queries through the segments: in batches, on several threads, merging by (distance, id)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from nearkin.kernels.collect import HIDDEN, UNTAGGED, Answers, Exclusion
from nearkin.kernels.points import Points
from nearkin.kernels.twins import tag_sets
from nearkin.search.arrays import Matrix, take_rows
from nearkin.search.batch import Batch, Engine
from nearkin.search.collector import EVERY, NOTHING_EXCLUDED, Collector, Goal
from nearkin.search.planner import Planner, Work
from nearkin.search.rows import Rows
from nearkin.search.space import sample
from nearkin.search.threads import for_each, spans
from nearkin.search.twins import first_twins

_WORKING_BYTES = 100 << 20  # for the batches on all threads together
_PLAIN_TYPES = (np.float64, np.float32, np.int64, np.uint8, np.bool_)
_THREAD_CYCLES = 600_000  # less work than this does not repay waking a thread


class Segment:
    """Rows that never change, with the engine built for them so far."""

    def __init__(self, rows: Rows) -> None:
        self.rows, self.planner = rows, Planner(rows)

    def __reduce__(self) -> tuple[type, tuple[Rows]]:
        return Segment, (self.rows,)  # Engines depend on the processor, and are built again.


@dataclass(frozen=True)
class Queries:
    """The rows of `values`, or only those in `picks`.

    A query skips the rows that have its tag, or HIDDEN. `row_tags` has a tag for each id; without
    it, a row's tag is its id.
    """

    values: Matrix
    picks: np.ndarray | None = None
    tags: np.ndarray | None = None
    row_tags: np.ndarray | None = None

    def __len__(self) -> int:
        return self.values.shape[0] if self.picks is None else len(self.picks)

    def first_twins(self, threads: int) -> np.ndarray | None:
        """If many queries repeat, return for each the first that must get the same answer."""
        is_plain = isinstance(self.values, np.ndarray) and self.values.dtype in _PLAIN_TYPES
        if is_plain and self.picks is None and 1000 < len(self) < 1 << 30:
            return first_twins(self.values, threads)
        return None

    def most_excluded(self) -> int:
        """Return the largest number of rows that any one query skips."""
        if self.row_tags is None:
            return int(self.tags is not None)
        sizes = np.bincount(self.row_tags - HIDDEN, minlength=len(self.row_tags) + 1)
        return int(
            sizes[0] + (0 if self.tags is None else sizes[self.tags - HIDDEN].max(initial=0))
        )

    def points(self, numbers: np.ndarray, rows: Rows) -> Points:
        picks = numbers if self.picks is None else self.picks[numbers]
        values = take_rows(self.values, picks)
        return rows.metric.points(rows.metric.as_queries(values, rows.values))


Deliver = Callable[[np.ndarray, Answers], None]


class Search:
    """One call's worth of work."""

    def __init__(
        self, segments: Sequence[Segment], queries: Queries, goal: Goal, threads: int
    ) -> None:
        self._segments, self._queries, self._goal, self._threads = segments, queries, goal, threads
        self._row_tags: dict[tuple[Rows, bool], tuple[np.ndarray, np.ndarray]] = {}

    def run(self, deliver: Deliver) -> None:
        """Call `deliver(query numbers, answers)` for each batch, from any thread."""
        count = len(self._queries)
        if count == 0:
            return
        plans = [s.planner.plan(self._goal, count, partial(self._pilot, s)) for s in self._segments]
        cycles = count * sum(plan.query_cycles for plan in plans)
        threads = int(min(self._threads, max(1, cycles // _THREAD_CYCLES)))
        engines = [plan.engine for plan in plans]
        size = self._batch_size(engines[0], threads)
        if threads > 1 and count < 12 * threads and all(e.splits_rows for e in engines):
            for span in spans(count, size):
                numbers = np.arange(span.start, span.stop)
                deliver(numbers, self._split_by_rows(engines, numbers, threads).answers)
            return
        # Equal batches, in a number that the threads share evenly.
        rounds = -(-count // (size * threads))
        if threads > 1 and rounds < 4:  # Queries differ in cost, so smaller batches share better.
            rounds = max(rounds, min(4, count // (1000 * threads)))
        batches = spans(count, -(-count // (rounds * threads)))
        order = np.arange(count)
        if rounds > 1 and engines[0].locates:
            order = self._nearby_together(engines[0], order, batches, threads)

        def answer(batch: slice) -> None:
            deliver(order[batch], self._search(engines, order[batch]).answers)

        for_each(answer, batches, threads)

    def _batch_size(self, engine: Engine, threads: int) -> int:
        k = self._goal.k if self._goal.k < EVERY else 1000
        query_bytes = engine.query_bytes + 300 * k + self._segments[0].rows.query_bytes
        return max(1, min(engine.batch_size, _WORKING_BYTES // (threads * query_bytes)))

    def _tags(self, rows: Rows, engine: Engine) -> tuple[np.ndarray, np.ndarray]:
        """Return the tags of the rows that an engine proposes, and those of single rows."""
        if (key := (rows, engine.twins is None)) not in self._row_tags:
            by_id = self._queries.row_tags
            proposed = single = rows.ids if by_id is None else by_id[rows.ids]
            if engine.twins is not None:
                tag_sets(engine.twins, single, proposed := np.empty_like(single))
            self._row_tags[key] = proposed, single
        return self._row_tags[key]

    def _batch(
        self, rows: Rows, engine: Engine, points: Points, numbers: np.ndarray, collector: Collector
    ) -> Batch:
        proposed = single = NOTHING_EXCLUDED
        tags = self._queries.tags
        if tags is not None or self._queries.row_tags is not None:
            own = np.full(len(collector.cutoffs), UNTAGGED) if tags is None else tags[numbers]
            proposed, single = (Exclusion(each, own) for each in self._tags(rows, engine))
        return Batch(rows, points, collector, engine.twins, proposed, single)

    def _search(
        self, engines: list[Engine], numbers: np.ndarray, share: tuple[int, int] = (0, 1)
    ) -> Collector:
        points = self._queries.points(numbers, self._segments[0].rows)
        collector = Collector(self._goal, len(points.summaries))
        for segment, engine in zip(self._segments, engines, strict=True):
            batch = self._batch(segment.rows, engine, points, numbers, collector)
            batch.share = share
            engine.search(batch)
        return collector

    def _split_by_rows(self, engines: list[Engine], numbers: np.ndarray, threads: int) -> Collector:
        parts: list[Collector] = []
        shares = [(part, threads) for part in range(threads)]
        for_each(lambda share: parts.append(self._search(engines, numbers, share)), shares, threads)
        for part in parts[1:]:
            parts[0].absorb(part)
        return parts[0]

    def _nearby_together(
        self, engine: Engine, order: np.ndarray, batches: list[slice], threads: int
    ) -> np.ndarray:
        keys = np.empty(len(order), np.uint16)

        def locate(batch: slice) -> None:
            keys[batch] = engine.locate(self._queries.points(order[batch], self._segments[0].rows))

        locate(middle := batches[len(batches) // 2])
        if len(np.unique(keys[middle])) < 64 and np.mean(np.diff(keys[middle]) == 0) > 0.6:
            return order  # They are together already.
        for_each(locate, batches, threads)
        return np.argsort(keys, kind="stable")

    def _pilot(self, segment: Segment, engine: Engine) -> Work:
        count = len(self._queries)
        picks = sample(np.arange(count), 8 * int(np.clip(count // 1500, 1, 4)))
        totals = []

        def run(part: slice) -> None:
            numbers = picks[part]
            points = self._queries.points(numbers, segment.rows)
            batch = self._batch(
                segment.rows, engine, points, numbers, Collector(self._goal, len(numbers))
            )
            engine.search(batch)
            totals.append(
                (batch.bound_cycles, batch.survivor_cycles, batch.collector.answers.starts[-1])
            )

        threads = self._threads if len(segment.rows) * segment.rows.width > 1 << 21 else 1
        size = min(4 * -(-len(picks) // (4 * threads)), self._batch_size(engine, threads))
        for_each(run, spans(len(picks), size), threads)
        return Work(*np.sum(totals, axis=0) / len(picks))
