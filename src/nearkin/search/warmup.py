"""Run every engine that suits an index once, so that its code is compiled and kept on disk."""

from collections.abc import Iterator
from math import inf

import numpy as np

from nearkin.search.engines.candidates import Deferred, Demand
from nearkin.search.engines.collector import QuerySpec
from nearkin.search.engines.registry import exact_candidates
from nearkin.search.index import Index
from nearkin.search.planner import Plan, ready_up_to
from nearkin.search.rows.base import Rows

_MANY = 20_000  # neighbours


def every_plan(rows: Rows) -> Iterator[Plan]:
    """Build each exact engine that the planner could choose. The cost calls for all threads."""
    for offer in exact_candidates(rows, Demand(QuerySpec(10), 1.0, 10**6)):
        candidate = next(iter(offer.find()), None) if isinstance(offer, Deferred) else offer
        while candidate:
            engine = candidate.build()
            engine = candidate.wrapper(engine) if candidate.wrapper else engine
            yield Plan(candidate.name, engine, 1e9, joins=candidate.joins)
            candidate = candidate.finer


def compile_engines(index: Index) -> None:
    """The index must have one segment and two rows or more. It is left with the last engine."""
    snapshot, k = index._snapshot, min(10, len(index) - 1)
    planner = snapshot.segments[0].planner(snapshot.settings)
    queries = index.rows(index.ids[:64])
    for plan in (planner.ready, *every_plan(planner.rows)):
        planner.ready = plan
        with ready_up_to(inf):
            radius = float(index.search(queries, k)[0][:, -1].min())
            index.within(queries, radius)
            index.count_within(queries, radius)
            if plan.joins:
                index.search(None, k)
    index.search(index.rows(np.resize(index.ids, _MANY // k)), k)  # Large answers have a kernel.
