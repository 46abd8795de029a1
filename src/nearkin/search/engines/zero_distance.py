"""Steps before an engine, for rows that tie, and that no bound can part.

Once a query has k neighbours at the least distance that it can have, later rows cannot enter its
answer, so the first rows may settle it. Under cosine distance, all multiples of a row are at 0 from
it, and a zero row is at 1 from everything.
"""

from dataclasses import replace

import numpy as np

from nearkin.search.engines.base import Batch, Engine
from nearkin.search.engines.candidates import (
    Candidate,
    Demand,
    Work,
)
from nearkin.search.engines.collector import EVERY, Collector
from nearkin.search.rows.base import Rows


def first_rows(count: int, k: int) -> int:
    """A tie that so many rows do not settle is about as small as that, and cheap to measure."""
    return min(count, int(4 * np.sqrt(count * k)))


def _settle(batch: Batch, least: float, most_rows: int) -> np.ndarray:
    """Answer and flag the queries that have k neighbours at `least` among the first rows."""
    k, first = batch.collector.spec.k, Collector(batch.collector.spec, len(batch))
    probe = replace(batch, collector=first, duplicates=None, exclusion=batch.member_exclusion)
    is_settled, start = np.zeros(len(batch), bool), 0
    while start < most_rows and not is_settled.all():
        stop = min(3 * start + 8 * k + 32, most_rows)
        with probe.only(np.flatnonzero(~is_settled)) as rest:
            rest.verify_all(np.arange(start, stop, dtype=np.int32))
        is_settled, start = (np.diff(first.answers.starts) == k) & (first.cutoffs <= least), stop
    is_settled |= most_rows == len(batch.rows)
    batch.bound_cycles += probe.survivor_cycles - batch.survivor_cycles
    batch.collector.absorb(first.of_some(is_settled), np.flatnonzero(is_settled))
    return is_settled


def _search_the_rest(engine: Engine, batch: Batch, is_settled: np.ndarray) -> None:
    if not is_settled.all():
        with batch.only(np.flatnonzero(~is_settled)) as rest:
            engine.search(rest)


def search(engine: Engine, batch: Batch) -> None:
    """Run an engine, but not on the queries that are equally far from every row."""
    (k, _, keeps_ties), found = batch.collector.spec, batch.rows.metric.equidistant(batch.queries)
    if found is None:
        return engine.search(batch)
    is_settled, distance = found
    is_in_reach = is_settled & (batch.collector.cutoffs >= distance)
    if k >= EVERY or keeps_ties:
        is_settled &= ~is_in_reach
    elif is_in_reach.any() and batch.share[0] == 0:
        with batch.only(np.flatnonzero(is_in_reach)) as some:
            _settle(some, distance, len(batch.rows))
    return _search_the_rest(engine, batch, is_settled)


class ZeroDistanceFirst(Engine):
    splits_rows = False

    def __init__(self, engine: Engine) -> None:
        self._engine, self.duplicates = engine, engine.duplicates
        self.batch_size, self.query_bytes = engine.batch_size, engine.query_bytes

    def search(self, batch: Batch) -> None:
        most = first_rows(len(batch.rows), batch.collector.spec.k)
        _search_the_rest(self._engine, batch, _settle(batch, 0, most))


def follow_ups(tried: Candidate, rows: Rows, demand: Demand, work: Work) -> list[Candidate]:
    """Offer to settle queries from the first rows, where an engine left many rows to verify."""
    can_tie = rows.metric.capabilities.ties_at_zero and not rows.is_sparse
    is_costly = work.survivor_cycles > 2 * first_rows(len(rows), demand.spec.k) * rows.verify_cycles
    if not (can_tie and is_costly) or tried.wrapper or demand.spec.keeps_ties:
        return []
    name = f"first rows and {tried.name}"
    hope = replace(tried, name=name, build_cycles=0, query_cycles=0)
    return [replace(hope, wrapper=ZeroDistanceFirst, joins=False)]
