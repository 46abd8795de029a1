"""Choose each segment's engine, and build it only when the queries will repay that.

Each candidate starts with a hopeful cost. The planner builds the one that looks cheapest, replaces
the hope with the work counted on a few real queries, and goes on until the cheapest is one that it
has tried. It expects as many queries to come as have gone by, so that one query at a time also gets
an index in the end. It only compares: all that it knows of an engine is in a `Candidate`.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from nearkin.search import costs
from nearkin.search.engines import registry
from nearkin.search.engines.base import Engine
from nearkin.search.engines.brute import BruteForce
from nearkin.search.engines.candidates import Candidate, Deferred, Demand, SearchConfig, Work
from nearkin.search.rows.base import Rows
from nearkin.utils.locks import lock_of

# Above this many values, two engines at once could break the promise on memory.
_ROOM_FOR_TWO = 1 << 23

Pilot = Callable[[Engine], Work]


class Plan(NamedTuple):
    name: str
    engine: Engine
    query_cycles: float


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
        rows, queries, neighbors = self.rows, demand.queries, float(demand.neighbors)
        best, best_cycles = None, len(rows) * (rows.measure_cycles + costs.REJECT_PAIR)
        untried, tried = registry.exact_candidates(rows, demand), set()
        if demand.recall < 1 and (
            found := registry.approximate_candidate(rows, demand, self.config)
        ):
            if self.config.is_forced:
                return Plan(found.name, self._engine(found, demand), found.query_cycles)
            untried.append(found)
        if self._built:
            untried.append(replace(self._built[0], build_cycles=0))

        def total(offer: Candidate | Deferred) -> float:
            unavoidable = neighbors * (rows.verify_cycles + costs.COLLECT_NEIGHBOR)
            return offer.build_cycles + queries * (offer.query_cycles + unavoidable)

        kept = self._built
        while untried and total(offer := min(untried, key=total)) < queries * best_cycles:
            untried.remove(offer)
            if isinstance(offer, Deferred):
                untried.extend(offer.find())
            elif (offer.key, offer.wrapper) not in tried:
                tried.add((offer.key, offer.wrapper))
                if not rows.is_sparse and len(rows) * rows.width > _ROOM_FOR_TWO:
                    kept = None
                if demand.recall == 1 and queries * best_cycles < costs.PILOT:
                    return Plan(offer.name, self._engine(offer, demand), offer.query_cycles)
                work = pilot(self._engine(offer, demand))
                cycles, neighbors = work.bound_cycles + work.survivor_cycles, work.neighbors
                if cycles < best_cycles:
                    best, best_cycles, kept = offer, cycles, self._built
                untried.extend(registry.follow_ups(offer, rows, demand, work))
        if best is None:
            # Looking for identical rows costs about as much as a few queries.
            is_long = queries > 20 and queries * best_cycles > costs.PILOT
            return Plan("direct", BruteForce(rows.distinct if is_long else None), best_cycles)
        self._built = kept or self._built
        return Plan(best.name, self._engine(best, demand), best_cycles)

    def _engine(self, candidate: Candidate, demand: Demand) -> Engine:
        if self._built is None or self._built[0].key != candidate.key:
            self._built, self._queries_seen = None, 0
            self._plans.clear()
            self._built = candidate, candidate.build()
        engine = self._built[1].tuned(demand.spec.k, demand.recall)
        return candidate.wrapper(engine) if candidate.wrapper else engine
