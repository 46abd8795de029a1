"""Choose each segment's engine, and build it only when the queries will repay that.

Each candidate starts with a hopeful cost. The planner builds the one that looks cheapest, replaces
the hope with the work counted on a few real queries, and goes on until the cheapest is one that it
has tried. It expects as many queries to come as have gone by, so that one query at a time also gets
an index in the end. It only compares: all that it knows of an engine is in a `Candidate`.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nearkin.search import costs
from nearkin.search.engines import registry
from nearkin.search.engines.approximate.base import Approximate
from nearkin.search.engines.approximate.ivf import Clustering, Ivf
from nearkin.search.engines.approximate.monitor import Monitor
from nearkin.search.engines.base import Engine
from nearkin.search.engines.brute import BruteForce
from nearkin.search.engines.candidates import Candidate, Deferred, Demand, SearchConfig, Work
from nearkin.search.rows.base import Distinct, Rows
from nearkin.utils.locks import lock_of

# Above this many values, two engines at once could break the promise on memory.
_ROOM_FOR_TWO = 1 << 23
# A call with at most so many queries never waits for a build: on any index, and on a prepared one.
FEW_QUERIES, _MANY_QUERIES = 4, 1000
_QUERIES_TO_DEDUPLICATE = 20  # Looking for identical rows costs about as much as a few queries.


_ready_cycles = ContextVar("ready_cycles", default=0.0)


@contextmanager
def ready_up_to(cycles: float) -> Iterator[None]:
    """Build no engine for a search that costs less than this with the one that is ready."""
    with _ready_cycles.set(cycles):
        yield


class Plan(NamedTuple):
    name: str
    engine: Engine
    query_cycles: float
    monitor: Monitor | None = None  # if the engine is approximate
    joins: bool = False


Pilot = Callable[[Plan], Work]


class Learned(NamedTuple):
    """What a saved index keeps of an approximate engine."""

    clustering: Clustering
    prior: np.ndarray | None


class Planner:
    def __init__(self, rows: Rows, config: SearchConfig, learned: Learned | None = None) -> None:
        self.rows, self.config, self._learned = rows, config, learned
        self._built: tuple[Candidate, Engine] | None = None
        self._queries_seen = 0  # since the last build
        self._plans: dict[tuple[float, ...], tuple[Plan, int]] = {}  # with their horizons
        self._monitor: Monitor | None = None  # of the last approximate engine that was built
        self._has_room_for_two = rows.is_sparse or len(rows) * rows.width <= _ROOM_FOR_TWO
        # The plan for a few queries, which needs no lock and no build. It is `direct` at first.
        self.ready = self._direct(None)
        if free := registry.without_build(rows, False):
            self.ready = Plan(free.name, free.build(), free.query_cycles)
        self.is_prepared = False  # If so, `ready` is never given up.

    def _direct(self, distinct: Distinct | None) -> Plan:
        cycles = len(self.rows) * (self.rows.measure_cycles + costs.REJECT_PAIR)
        return Plan("direct", BruteForce(distinct), cycles)

    @property
    def learned(self) -> Learned | None:
        monitor = self._monitor
        if monitor and isinstance(monitor.engine, Ivf):
            return Learned(monitor.engine.clustering, monitor.prior)
        return self._learned

    def plan(self, demand: Demand, pilot: Pilot) -> Plan:
        (k, radius, keeps_ties), recall, queries, coming, _, is_join = demand
        is_little = (queries + coming) * self.ready.query_cycles < _ready_cycles.get()
        if is_little or queries + coming <= self._most_for_ready():
            return self.ready
        key = (k.bit_length(), math.frexp(radius)[1], keeps_ties, recall, is_join)
        with lock_of(self):
            self._queries_seen += queries
            if key not in self._plans or self._queries_seen + coming > 3 * self._plans[key][1]:
                horizon = self._queries_seen + coming
                plan = self._cheapest(demand._replace(queries=horizon), pilot)
                self._plans[key] = plan, horizon
                self.ready = plan if self._is_bare() else self.ready
            return self._plans[key][0]

    def _is_bare(self) -> bool:
        return isinstance(self.ready.engine, BruteForce)

    def _has_room_beside_ready(self) -> bool:
        return self._has_room_for_two or self._is_bare() or self.ready.engine.is_small

    def _most_for_ready(self) -> float:
        if not self.is_prepared:
            return FEW_QUERIES
        return _MANY_QUERIES if self._has_room_beside_ready() else math.inf

    def plan_singles(self, demand: Demand, pilot: Pilot) -> Plan:
        """Return the plan that is to become `ready`."""
        with lock_of(self):
            return self._cheapest(demand, pilot)

    def _cheapest(self, demand: Demand, pilot: Pilot) -> Plan:
        rows, queries, neighbors = self.rows, demand.queries, float(demand.neighbors)
        if free := registry.without_build(rows, queries > _QUERIES_TO_DEDUPLICATE):
            return Plan(free.name, free.build(), free.query_cycles)
        best, best_cycles = None, self._direct(None).query_cycles
        if queries * best_cycles < costs.SETUP and demand.recall == 1 and not self._built:
            return self._direct(None)  # No build could repay even a look at the rows.
        untried, tried = registry.exact_candidates(rows, demand), set()
        known = self.learned and self.learned.clustering
        if demand.recall < 1 and (
            found := registry.approximate_candidate(rows, demand, self.config, known)
        ):
            if self.config.is_forced:
                return self._plan_for(found, found.query_cycles)
            untried.append(found)
        if self._built:
            untried.append(replace(self._built[0], build_cycles=0))

        def alone(offer: Candidate | Deferred) -> float:
            """Return what a query costs beyond its share of a batch, if it comes by itself."""
            if not demand.is_single or isinstance(offer, Deferred):
                return 0
            is_in_python = rows.has_space and (offer.wrapper is not None or not offer.has_single)
            return costs.CALL * is_in_python + costs.STREAM_BYTE * offer.streamed_bytes

        def in_use(offer: Candidate | Deferred, work: Work) -> float:
            is_joined = demand.is_join and offer.joins
            return sum((work.in_join() if is_joined else work)[:2])

        def total(offer: Candidate | Deferred) -> float:
            unavoidable = neighbors * (rows.verify_cycles + costs.COLLECT_NEIGHBOR) + alone(offer)
            hope = in_use(offer, Work(offer.query_cycles, 0, 0))
            # A join must not make a look at another engine seem dear.
            build = offer.build_cycles * (costs.JOIN_FACTORS[0] / 2 if demand.is_join else 1)
            return build + queries * (hope + unavoidable)

        kept = self._built
        while untried and total(offer := min(untried, key=total)) < queries * best_cycles:
            untried.remove(offer)
            if isinstance(offer, Deferred):
                untried.extend(offer.find())
            elif (offer.key, offer.wrapper) not in tried:
                tried.add((offer.key, offer.wrapper))
                if not self._has_room_for_two:
                    kept = None
                if demand.recall == 1 and queries * best_cycles < costs.PILOT:
                    return self._plan_for(offer, offer.query_cycles)
                work = pilot(self._plan_for(offer, 0))
                cycles, neighbors = in_use(offer, work), work.neighbors
                if cycles + alone(offer) < best_cycles:
                    best, best_cycles, kept = offer, cycles + alone(offer), self._built
                untried.extend(registry.follow_ups(offer, rows, demand, work))
        if best is None:
            is_long = queries > _QUERIES_TO_DEDUPLICATE and queries * best_cycles > costs.PILOT
            return self._direct(rows.distinct if is_long else None)
        self._built = kept or self._built
        return self._plan_for(best, best_cycles - alone(best))

    def _plan_for(self, candidate: Candidate, cycles: float) -> Plan:
        if self._built is None or self._built[0].key != candidate.key:
            self._built, self._queries_seen = None, 0
            self._plans.clear()
            if not (self.is_prepared or self._has_room_beside_ready()):
                self.ready = self._direct(None)
            if not self._has_room_for_two:
                self._learned, self._monitor = self.learned, None
            self._built = candidate, candidate.build()
        engine = self._built[1]
        if not isinstance(engine, Approximate):
            wrapped = candidate.wrapper(engine) if candidate.wrapper else engine
            return Plan(candidate.name, wrapped, cycles, joins=candidate.joins)
        if self._monitor is None or self._monitor.engine is not engine:
            prior = self.learned and self.learned.prior
            self._monitor = Monitor(engine, self.config.recall, prior)
        return Plan(candidate.name, engine, cycles, self._monitor)
