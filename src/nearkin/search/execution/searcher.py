"""One segment and its engine, made ready for one search's queries."""

from typing import Any

import numpy as np

from nearkin.kernels.distance.points import Points
from nearkin.kernels.topk.collect import UNTAGGED, Exclusion
from nearkin.kernels.topk.duplicates import tag_sets
from nearkin.search.engines import self_join, zero_distance
from nearkin.search.engines.approximate.base import Tuned
from nearkin.search.engines.approximate.evidence import Setting
from nearkin.search.engines.base import Batch
from nearkin.search.engines.collector import (
    NOTHING_EXCLUDED,
    Collector,
)
from nearkin.search.engines.scan import Scan
from nearkin.search.execution.queries import Queries
from nearkin.search.execution.tuning import stream_for
from nearkin.search.planner import Plan
from nearkin.search.rows.base import Rows
from nearkin.search.segments import Segment
from nearkin.utils.locks import cached_property

_EXACT_COST = 10  # of an approximate engine that searches exactly, about


class SegmentSearcher:
    """A segment with an engine, as one search meets it."""

    def __init__(
        self, queries: Queries, segment: Segment, plan: Plan, setting: Setting, rows: Rows
    ) -> None:
        self._queries, self._segment, self.rows = queries, segment, rows
        self.engine, self.query_cycles, self.recall = plan.engine, plan.query_cycles, setting.recall
        self.excludes = any(x is not None for x in (queries.tags, queries.row_tags, segment.live))
        if plan.monitor and setting.effort < np.inf:
            note = stream_for(plan.monitor, segment, queries).note
            self.engine = Tuned(plan.monitor.engine, setting.effort, note)
        elif plan.monitor:
            self.query_cycles *= _EXACT_COST
        self.positions: np.ndarray | None = None  # of the queries, if they are these rows

    def join(self, k: int, threads: int) -> None:
        """Bound all pairs now, for queries that are the rows."""
        assert isinstance(self.engine, Scan)
        tags, skips_own = self._row_tags[0] if self.excludes else None, self._queries.tags
        self.engine = self_join.SelfJoin(
            self.engine, self.rows, k, tags, skips_own is not None, threads
        )

    @cached_property
    def _row_tags(self) -> tuple[np.ndarray, np.ndarray]:
        """The tags of the rows that the engine proposes, and those of single rows."""
        proposed = single = self._segment.tags(self._queries.row_tags)
        if self.engine.duplicates is not None:
            tag_sets(self.engine.duplicates, single, proposed := np.empty_like(single))
        return proposed, single

    def points(self, values: Any) -> Points:
        return self.rows.metric.points(self.rows.metric.as_queries(values, self.rows.values))

    def search(
        self,
        points: Points,
        numbers: np.ndarray,
        collector: Collector,
        share: tuple[int, int] = (0, 1),
    ) -> Batch:
        proposed = single = NOTHING_EXCLUDED
        tags = self._queries.tags
        if self.excludes:
            own = np.full(len(numbers), UNTAGGED) if tags is None else tags[numbers]
            proposed, single = (Exclusion(each, own) for each in self._row_tags)
        batch = Batch(self.rows, points, collector, self.engine.duplicates, proposed, single, share)
        batch.positions = None if self.positions is None else self.positions[numbers]
        zero_distance.search(self.engine, batch)
        return batch
