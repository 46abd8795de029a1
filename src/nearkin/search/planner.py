"""Choose the device and each segment's engine, and build that only when the queries will repay it.

A GPU that the user asked for takes every search that it can. On the processor, each option starts
with a hopeful cost. The planner builds the one that looks cheapest, replaces the hope with the work
counted on a few real queries, and goes on until the cheapest is one that it has tried. It expects
as many queries to come as have gone by, so that one query at a time also gets an index in the end.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from scipy import sparse

from nearkin.kernels.distance.formulas import Cosine
from nearkin.search.engines.base import Engine
from nearkin.search.engines.brute import BruteForce
from nearkin.search.engines.candidates import (
    Candidate,
    Deferred,
    SearchConfig,
    approximate_option,
    options,
)
from nearkin.search.engines.collector import EVERY, QuerySpec
from nearkin.search.engines.zero_distance import ZeroDistanceFirst, first_rows
from nearkin.search.metrics.base import Metric
from nearkin.search.rows.base import Rows
from nearkin.utils.arrays import Matrix
from nearkin.utils.locks import lock_of

# Above this many values, two engines at once could break the promise on memory.
_ROOM_FOR_TWO = 1 << 23
_WORTH_A_PILOT = 3e7  # cycles: if measuring every pair takes fewer, no engine can waste many
_MOST_GPU_K = 1024
_MOST_GPU_COLUMNS = 1 << 20


def unfit_for_gpu(metric: Metric, rows: Matrix, config: SearchConfig, k: int = 1) -> str | None:
    """Name what the GPU engine does not take about a search, if anything."""
    if sparse.issparse(rows):
        return "sparse rows"
    if metric.geometry is None or metric.geometry.p not in (1, 2):
        return f"the metric {metric.name}"
    if rows.shape[1] > _MOST_GPU_COLUMNS:
        return f"more than {_MOST_GPU_COLUMNS:,} columns"
    if config.is_forced:
        return f"algorithm={config.algorithm!r}"
    if k > _MOST_GPU_K + 1:  # Estimators ask for one more, to scale their kernels.
        return "a radius" if k >= EVERY else f"k above {_MOST_GPU_K:,}"
    return None


class Work(NamedTuple):
    """Averages for one query."""

    bound_cycles: float
    survivor_cycles: float
    neighbors: float


class Plan(NamedTuple):
    name: str
    engine: Engine
    query_cycles: float


Pilot = Callable[[Engine], Work]


class Demand(NamedTuple):
    spec: QuerySpec
    recall: float
    queries: int
    coming: int = 0  # the queries that the caller will send next


class Planner:
    def __init__(self, rows: Rows, config: SearchConfig) -> None:
        self.rows, self.config = rows, config
        self._built: tuple[Candidate, Engine] | None = None
        self._queries_seen = 0  # since the last build
        self._plans: dict[tuple[float, ...], tuple[Plan, int]] = {}  # with their horizons

    def plan(self, demand: Demand, pilot: Pilot) -> Plan:
        (k, radius, keeps_ties), recall, queries, coming = demand
        key = (k.bit_length() if recall == 1 else k, math.frexp(radius)[1], keeps_ties, recall)
        with lock_of(self):
            self._queries_seen += queries
            if key not in self._plans or self._queries_seen + coming > 3 * self._plans[key][1]:
                horizon = self._queries_seen + coming
                plan = self._cheapest(demand._replace(queries=horizon), pilot)
                self._plans[key] = plan, horizon
            return self._plans[key][0]

    def _cheapest(self, demand: Demand, pilot: Pilot) -> Plan:
        rows, (spec, recall, queries, _) = self.rows, demand
        neighbors: float = spec.k if spec.k < EVERY else 10
        best, best_cycles = None, len(rows) * (rows.measure_cycles + 5)
        untried, tried = options(rows, int(neighbors), queries), set()
        if recall < 1 and (approximate := approximate_option(rows, self.config)):
            if self.config.is_forced:
                return Plan(
                    approximate.name,
                    self._engine(approximate).tuned(spec.k, recall),
                    approximate.query_cycles,
                )
            untried.append(approximate)
        if self._built:
            untried.append(replace(self._built[0], build_cycles=0))

        def total(option: Candidate | Deferred) -> float:
            unavoidable = neighbors * (rows.verify_cycles + 200)
            return option.build_cycles + queries * (option.query_cycles + unavoidable)

        kept = self._built
        while untried and total(option := min(untried, key=total)) < queries * best_cycles:
            untried.remove(option)
            if isinstance(option, Deferred):
                untried.extend(filter(None, [option.follow()]))
            elif option.name not in tried:
                tried.add(option.name)
                if not rows.is_sparse and len(rows) * rows.width > _ROOM_FOR_TWO:
                    kept = None
                if recall == 1 and queries * best_cycles < _WORTH_A_PILOT:
                    return Plan(option.name, self._engine(option), option.query_cycles)
                engine = self._engine(option).tuned(spec.k, recall)
                (bound, survivors, neighbors), has_zero_ties = self._tried(engine, spec, pilot)
                if bound + survivors < best_cycles:
                    best, best_cycles, kept = (
                        (option, has_zero_ties),
                        bound + survivors,
                        self._built,
                    )
                if option.finer:
                    hope = 1.85 * bound + option.drops_columns * survivors / 2
                    untried.append(replace(option.finer, query_cycles=hope))
                del engine  # before the next is built
        if best is None:
            # Looking for identical rows costs about as much as a few queries.
            is_long = queries > 20 and queries * best_cycles > _WORTH_A_PILOT
            return Plan("direct", BruteForce(rows.distinct if is_long else None), best_cycles)
        self._built = kept or self._built
        chosen, has_zero_ties = best
        name, engine = chosen.name, self._engine(chosen).tuned(spec.k, recall)
        if has_zero_ties:
            name, engine = f"first rows and {name}", ZeroDistanceFirst(engine)
        return Plan(name, engine, best_cycles)

    def _tried(self, engine: Engine, spec: QuerySpec, pilot: Pilot) -> tuple[Work, bool]:
        """Return an engine's work, and whether that is with `ZeroDistanceFirst`."""
        work, rows = pilot(engine), self.rows
        can_crowd = isinstance(rows.metric.formula, Cosine) and not rows.is_sparse
        is_costly = work.survivor_cycles > 2 * first_rows(len(rows), spec.k) * rows.verify_cycles
        if can_crowd and is_costly and engine.recall == 1 and not spec.keeps_ties:
            with_crowds = pilot(ZeroDistanceFirst(engine))
            if sum(with_crowds) < 0.8 * sum(work):
                return with_crowds, True
        return work, False

    def _engine(self, option: Candidate) -> Engine:
        if self._built is None or self._built[0].name != option.name:
            self._built, self._queries_seen = None, 0
            self._plans.clear()
            self._built = option, option.build()
        return self._built[1]
