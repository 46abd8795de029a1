"""Run queries through the segments: in batches, on several threads, merging by (distance, id)."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cache, partial

import numpy as np

from nearkin.kernels.distance.points import Points
from nearkin.kernels.topk.collect import Answers, scatter
from nearkin.kernels.topk.ordering import Neighbors
from nearkin.search import costs
from nearkin.search.engines import self_join
from nearkin.search.engines.approximate.evidence import EXACT, Setting
from nearkin.search.engines.approximate.monitor import Monitor
from nearkin.search.engines.base import Engine
from nearkin.search.engines.candidates import Demand, Work
from nearkin.search.engines.collector import (
    EVERY,
    Collector,
    QuerySpec,
    Unmeasured,
)
from nearkin.search.execution.queries import Queries
from nearkin.search.execution.searcher import SegmentSearcher
from nearkin.search.execution.tuning import setting_for
from nearkin.search.metrics.base import some_points
from nearkin.search.planner import Plan
from nearkin.search.segments import Segment
from nearkin.utils.containers.arrays import row_blocks
from nearkin.utils.containers.devices import to_device
from nearkin.utils.memory import check_neighbors_fit
from nearkin.utils.sampling import sample
from nearkin.utils.threads import for_each, spans

WORKING_BYTES = 100 << 20  # for the batches on all threads together
_FEW_NEIGHBORS = 10_000  # NumPy copies these as fast, and needs no compiling.

Deliver = Callable[[np.ndarray, Answers], None]
Collect = Callable[[np.ndarray, Collector], None]


class Search:
    """One call's worth of work."""

    def __init__(
        self, queries: Queries, spec: QuerySpec, threads: int, working_bytes: int = WORKING_BYTES
    ) -> None:
        self.queries, self.spec, self.threads = queries, spec, threads
        self._working_bytes = working_bytes
        self.recall = 1.0  # the lowest that an engine has measured
        self.engines: dict[str, None] = {}  # the names of those used, in order
        self.place = "the CPU"
        self.coming = 0  # the queries of later calls, if those are known
        self._unmeasured: Callable[[np.ndarray], Unmeasured] | None = None

    def matrices(self, device_out: str | None = None) -> Neighbors:
        """Return one line of k neighbours for each query, in tensors if they have a home."""
        queries, k = self.queries, self.spec.k
        check_neighbors_fit(len(queries) * k)
        out = Neighbors(np.empty((len(queries), k)), np.empty((len(queries), k), np.int64))
        firsts, lines = queries.first_duplicates(self.threads), None
        if firsts is not None:
            lines = np.flatnonzero(firsts == np.arange(len(firsts)))
            self.queries = replace(queries, picks=lines)

        def deliver(numbers: np.ndarray, answers: Answers) -> None:
            assert answers.starts[-1] == len(numbers) * k
            places = numbers if lines is None else lines[numbers]
            if out.ids.size > _FEW_NEIGHBORS:
                return scatter(answers.neighbors, places, out)
            for matrix, found in zip(out, answers.neighbors, strict=True):
                matrix[places] = found[: len(places) * k].reshape(-1, k)

        self.run(deliver)
        if firsts is not None:
            for matrix in out:
                for block in row_blocks(*matrix.shape):
                    matrix[block] = matrix.take(firsts[block], axis=0)
        return to_device(out, device_out)

    def run(self, deliver: Deliver) -> None:
        """Call `deliver(query numbers, answers)` for each batch, from any thread."""
        self.collect(lambda numbers, collector: deliver(numbers, collector.answers))

    def collect(
        self, deliver: Collect, unmeasured: Callable[[np.ndarray], Unmeasured] | None = None
    ) -> None:
        """The same with each batch's collector, which may have a place for unmeasured rows."""
        self._unmeasured = unmeasured
        segments, count = self.queries.searched.segments, len(self.queries)
        if count == 0 or self.spec.k == 0:
            return
        if segments and all(segment.is_resident for segment in segments):
            with ExitStack() as stack:
                self._run_at_once([self._open(segment, stack) for segment in segments], deliver)
        else:
            self._run_in_turn(segments, deliver)

    def _open(self, segment: Segment, stack: ExitStack) -> SegmentSearcher:
        planner = stack.enter_context(segment.opened(self.queries.searched.settings))
        spec = self.spec
        # Audits say nothing about a radius, and rows that skip their groups are each a case apart.
        is_exact = spec.has_radius or self.queries.has_groups
        radius = np.median(spec.radius) if isinstance(spec.radius, np.ndarray) else spec.radius
        recall = 1.0 if is_exact else planner.config.recall
        positions = self._own_positions(segment)
        suits_join = partial(self_join.suits, planner.rows, spec, self._working_bytes)
        is_join = positions is not None and suits_join()
        spec = spec._replace(radius=radius)
        demand = Demand(spec, recall, len(self.queries), self.coming, is_join=is_join)

        @cache  # A pilot and then the search need one audit between them.
        def setting(monitor: Monitor | None) -> Setting:
            if monitor is None or is_exact:
                return EXACT
            return setting_for(monitor, segment, self.queries, spec.k, self.threads)

        def searcher(plan: Plan) -> SegmentSearcher:
            return SegmentSearcher(self.queries, segment, plan, setting(plan.monitor), planner.rows)

        plan = planner.plan(demand, lambda plan: self._pilot(searcher(plan)))
        stop, name = searcher(plan), plan.name
        stop.positions = positions
        if plan.joins and is_join and suits_join(plan.engine):
            stop.join(spec.k, self.threads)
            name = f"self-join by {name}"
        self.engines[name], self.recall = None, min(self.recall, stop.recall)
        return stop

    def _own_positions(self, segment: Segment) -> np.ndarray | None:
        """Return the queries' positions among the rows, if they are most of those."""
        searched = self.queries.searched
        if len(searched.segments) > 1 or searched.settings.memory_limit or not segment.is_resident:
            return None
        return self.queries.positions_in(segment, self_join.LEAST_SHARE)

    def plan_singles(self, segment: Segment, horizon: int) -> Plan:
        """Plan for so many queries like these, which will come one at a time."""
        planner = segment.planner(self.queries.snapshot.settings)

        def setting(plan: Plan) -> Setting:
            if plan.monitor is None:
                return EXACT
            return plan.monitor.calibrate(self.spec.k, segment.own_tags(), self.threads)

        def pilot(plan: Plan) -> Work:
            return self._pilot(
                SegmentSearcher(self.queries, segment, plan, setting(plan), planner.rows)
            )

        demand = Demand(self.spec, planner.config.recall, horizon, is_single=True)
        setting(plan := planner.plan_singles(demand, pilot))
        return plan

    def _run_at_once(self, stops: list[SegmentSearcher], deliver: Collect) -> None:
        count, threads = len(self.queries), self._threads_for(stops)
        size = min(self._batch_size(stop, threads) for stop in stops)
        if threads > 1 and count < 12 * threads and stops[0].engine.splits_rows:
            for span in spans(count, size):
                numbers = np.arange(span.start, span.stop)
                deliver(numbers, self._split_by_rows(stops, numbers, threads))
            return
        order, batches = np.arange(count), _even_batches(count, size, threads)
        if len(batches) > threads and stops[0].engine.locates:
            order = self._nearby_together(stops[0], order, batches, threads)

        def answer(batch: slice) -> None:
            deliver(order[batch], self._search([(stop, (0, 1)) for stop in stops], order[batch]))

        for_each(answer, batches, threads)

    def _run_in_turn(self, segments: Sequence[Segment], deliver: Collect) -> None:
        """A file's blocks take turns in memory, and every batch's answers wait for the last."""
        width = self.queries.snapshot.no_rows.shape[1]
        size = self._fitting(480, self._scratch_bytes(Engine) + 16 * width, self.threads)
        batches = [
            np.arange(b.start, b.stop) for b in _even_batches(len(self.queries), size, self.threads)
        ]
        held = [(numbers, self._collector(numbers)) for numbers in batches]

        def advance(stop: SegmentSearcher, batch: tuple[np.ndarray, Collector]) -> None:
            stop.search(stop.points(self.queries.take(batch[0])), *batch)
            batch[1].trim()

        for segment in segments:
            with ExitStack() as stack:
                for_each(partial(advance, self._open(segment, stack)), held, self.threads)
        while held:
            deliver(*held.pop())

    def _collector(self, numbers: np.ndarray) -> Collector:
        unmeasured = self._unmeasured(numbers) if self._unmeasured else None
        return Collector(self.spec.of(numbers), len(numbers), unmeasured)

    def _threads_for(self, stops: list[SegmentSearcher]) -> int:
        cycles = len(self.queries) * sum(stop.query_cycles for stop in stops)
        return int(min(self.threads, max(1, cycles // costs.WAKE_THREAD)))

    def _fitting(self, wanted: int, query_bytes: int, threads: int) -> int:
        return max(1, min(wanted, self._working_bytes // (threads * query_bytes)))

    def _scratch_bytes(self, engine: Engine | type[Engine], held: int = 1000) -> int:
        """`held` is a guess at the neighbours that a query with a radius has measured."""
        if self.spec.k < EVERY:
            return engine.query_bytes + self.spec.k * engine.neighbor_bytes
        return engine.query_bytes + held * Engine.neighbor_bytes

    def _batch_size(self, stop: SegmentSearcher, threads: int) -> int:
        engine, sweeps = stop.engine, self._unmeasured and stop.engine.sweeps and not stop.excludes
        query_bytes = self._scratch_bytes(engine, 80 if sweeps else 1000) + stop.rows.query_bytes
        return self._fitting(engine.batch_size, query_bytes, threads)

    def _search(
        self, work: list[tuple[SegmentSearcher, tuple[int, int]]], numbers: np.ndarray
    ) -> Collector:
        collector, (first, _) = self._collector(numbers), work[0]
        points: dict[np.dtype, Points] = {}
        if first.positions is not None and first.rows.serve_as_queries:
            points[first.rows.values.dtype] = some_points(
                first.rows.points, first.positions[numbers]
            )
        values = None if points else self.queries.take(numbers)
        for stop, share in work:
            if (dtype := stop.rows.values.dtype) not in points:
                points[dtype] = stop.points(values)
            stop.search(points[dtype], numbers, collector, share)
        return collector

    def _split_by_rows(
        self, stops: list[SegmentSearcher], numbers: np.ndarray, threads: int
    ) -> Collector:
        """With few queries, threads share the large segments, and take small ones whole."""
        work: list[list[tuple[SegmentSearcher, tuple[int, int]]]] = [[] for _ in range(threads)]
        for place, stop in enumerate(stops):
            if stop.engine.splits_rows and stop.query_cycles >= stops[0].query_cycles / 3:
                for thread in range(threads):
                    work[thread].append((stop, (thread, threads)))
            else:
                work[(place - 1) % threads].append((stop, (0, 1)))
        parts: list[Collector] = []
        for_each(lambda own: parts.append(self._search(own, numbers)), work, threads)
        for part in parts[1:]:
            parts[0].absorb(part.answers)
            if parts[0].unmeasured and part.unmeasured:
                parts[0].unmeasured.absorb(part.unmeasured)
        return parts[0]

    def _nearby_together(
        self, stop: SegmentSearcher, order: np.ndarray, batches: list[slice], threads: int
    ) -> np.ndarray:
        if stop.positions is not None and np.array_equal(stop.positions, stop.rows.positions):
            own = stop.engine.row_order()
            if own is not None and len(own) == len(order):
                return own.astype(order.dtype)
        keys = np.empty(len(order), np.uint16)

        def locate(batch: slice) -> None:
            keys[batch] = stop.engine.locate(stop.points(self.queries.take(order[batch])))

        locate(middle := batches[len(batches) // 2])
        if len(np.unique(keys[middle])) < 64 and np.mean(np.diff(keys[middle]) == 0) > 0.6:
            return order  # They are together already.
        for_each(locate, batches, threads)
        return np.argsort(keys, kind="stable")

    def _pilot(self, stop: SegmentSearcher) -> Work:
        count, rows = len(self.queries), stop.rows
        picks = sample(range(count), 8 * int(np.clip(count // 1500, 1, 4)))
        totals = []

        def run(part: slice) -> None:
            collector = self._collector(numbers := picks[part])
            batch = stop.search(stop.points(self.queries.take(numbers)), numbers, collector)
            totals.append((batch.bound_cycles, batch.survivor_cycles, collector.answers.starts[-1]))

        threads = self.threads if len(rows) * rows.width > 1 << 21 else 1
        size = min(4 * -(-len(picks) // (4 * threads)), self._batch_size(stop, threads))
        for_each(run, spans(len(picks), size), threads)
        return Work(*np.sum(totals, axis=0) / len(picks))


def _even_batches(count: int, size: int, threads: int) -> list[slice]:
    """Cut into equal batches of at most `size`, in a number that the threads share evenly."""
    rounds = -(-count // (size * threads))
    if threads > 1 and rounds < 4:  # Queries differ in cost, so smaller batches share better.
        rounds = max(rounds, min(4, count // (1000 * threads)))
    return spans(count, -(-count // (rounds * threads)))
