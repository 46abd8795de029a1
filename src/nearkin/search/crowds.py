"""A step before an engine, for crowds of rows that differ but are all at distance 0.

Under cosine distance, all multiples of a row are such a crowd, and no bound can part them. But once
a query has k neighbours at 0, later rows cannot enter its answer, so the first rows may settle it.
"""

from dataclasses import replace

import numpy as np

from nearkin.search.batch import Batch, Engine
from nearkin.search.collector import Collector


def first_rows(count: int, k: int) -> int:
    """A crowd that so many rows do not settle is about as small as that, and cheap to measure."""
    return min(count, int(2 * np.sqrt(count * k)))


class CrowdsFirst(Engine):
    splits_rows = False

    def __init__(self, engine: Engine) -> None:
        self._engine, self.twins = engine, engine.twins
        self.batch_size, self.query_bytes = engine.batch_size, engine.query_bytes

    def search(self, batch: Batch) -> None:
        goal = batch.collector.goal
        first = Collector(goal, len(batch))
        probe = replace(batch, collector=first, twins=None, exclusion=batch.member_exclusion)
        probe.verify_all(batch.rows.positions[: first_rows(len(batch.rows), goal.k)])
        batch.bound_cycles += probe.survivor_cycles
        is_settled = first.cutoffs == 0
        batch.collector.absorb(first.of_some(is_settled), np.flatnonzero(is_settled))
        if not is_settled.all():
            with batch.only(np.flatnonzero(~is_settled)) as rest:
                self._engine.search(rest)
