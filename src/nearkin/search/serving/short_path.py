"""Answer one query with no planning and no allocation. A short path serves one thread at a time."""

from typing import Any

import numpy as np

from nearkin.kernels.codegen.binding import bind
from nearkin.kernels.distance.points import Dense
from nearkin.kernels.single.verify import FAILED, ROOM, Question, begin
from nearkin.kernels.topk.collect import NO_FILTER, Answers, Pairs
from nearkin.kernels.topk.ordering import PADDING, Neighbors
from nearkin.search.engines.collector import EVERY
from nearkin.search.execution.filters import checked_filter, count_of, ids_of, mask_of
from nearkin.search.metrics.base import Metric
from nearkin.search.metrics.domains import Domain
from nearkin.search.metrics.encoding import ColumnOrder
from nearkin.search.metrics.geometry import Directions
from nearkin.search.planner import Plan
from nearkin.search.segments import Segment, Snapshot
from nearkin.search.serving.stage import Stage
from nearkin.utils.containers.devices import CPU
from nearkin.utils.locks import cached_property

_FIRST, _ID = np.zeros(1, np.int32), np.dtype(np.int64)


def has_short_path(snapshot: Snapshot) -> bool:
    return (
        snapshot.settings.metric.geometry is not None
        and snapshot.settings.device == CPU
        and isinstance(snapshot.no_rows, np.ndarray)
        and isinstance(snapshot.encoding, ColumnOrder | None)
        and all(segment.is_resident for segment in snapshot.segments)
    )


def _question(metric: Metric, width: int) -> Question:
    def neighbors() -> Neighbors:
        return Neighbors(np.empty(2 * ROOM + PADDING), np.empty(2 * ROOM + PADDING, np.int64))

    def pairs() -> Pairs:
        return Pairs(np.zeros(2, np.int64), np.empty(ROOM, np.int32), np.empty(ROOM))

    query = Dense(np.ones((1, width)), np.ones((1, metric.formula.summary_width)))
    # The commonest map is left to the kernel. A correlation's summary has means besides.
    geometry = metric.geometry
    assert geometry is not None
    only_scales = isinstance(geometry, Directions) and (
        geometry.is_lifted or metric.formula.summary_width == 2
    )
    direction = np.zeros(geometry.width_for(width) * only_scales)
    held, merged = (Answers(np.zeros(2, np.int64), neighbors()) for _ in range(2))
    return Question(
        metric.formula, metric.parameters, float(metric.domain.largest), query, direction,
        np.zeros(2, np.int64), np.zeros(1), held, pairs(), pairs(), neighbors(), neighbors(),
        merged,
    )  # fmt: skip


class ShortPath:
    """After `search`, the neighbours are at the start of `distances` and `ids`."""

    def __init__(self, snapshot: Snapshot) -> None:
        metric = snapshot.settings.metric
        assert metric.geometry is not None
        self._question = question = _question(metric, snapshot.no_rows.shape[1])
        self._begin, self._query = bind(begin, question, 0, 0.0, False), question.query.values
        self.distances, self.ids = question.held.neighbors
        self._geometry, mapped = metric.geometry, metric.geometry.map(question.query, _FIRST)
        self._must_map = metric.geometry.copies and not len(question.direction)
        self._mapped = np.array(mapped.values) if self._must_map else self._query
        if len(question.direction):
            self._mapped = question.direction[np.newaxis]
        self._map_error = mapped.error
        self._check = None if type(metric.domain) is Domain else metric.domain.check
        self._stages: list[Stage] = []
        self.follow(snapshot)

    def stage_for(self, snapshot: Snapshot, segment: Segment, plan: Plan) -> Stage:
        planner = segment.planner(snapshot.settings)
        return Stage(segment, planner, plan, self._question, self._mapped)

    def follow(self, snapshot: Snapshot) -> None:
        """Bind the segments and the plans that are new."""
        known, stages = {stage.segment: stage for stage in self._stages}, []
        for segment in snapshot.segments:
            stage, plan = known.get(segment), segment.planner(snapshot.settings).ready
            is_current = stage and stage.plan is plan
            stages.append(
                stage if stage and is_current else self.stage_for(snapshot, segment, plan)
            )
        self._stages, self.snapshot, self.recall = stages, snapshot, 1.0
        self._can_search = all(stage.can_search for stage in stages)
        self._takes_filters = self._can_search and all(stage.takes_filters for stage in stages)
        vars(self).pop("_most_listed", None)
        names = dict.fromkeys(stage.plan.name for stage in stages)
        self.plan = self._usual_plan = f"{' and '.join(names) or 'nothing'} on the CPU"

    def search(
        self,
        snapshot: Snapshot,
        Q: np.ndarray,
        k: int,
        radius: float,
        keeps_ties: bool,
        allowed: Any,
    ) -> int:
        """Return the number of neighbours, or FAILED if the driver must answer, or refuse."""
        if snapshot is not self.snapshot:
            self.follow(snapshot)
        for stage in self._stages:
            if stage.planner.ready is not stage.plan:
                self.follow(snapshot)
        if Q.shape != self._query.shape or not (self._can_search or allowed is not None):
            return FAILED
        self._query[...] = Q
        if not self._begin(k, radius, keeps_ties):
            return FAILED
        if self._check:
            self._check("Q", Q, 0)
        self.recall, self.plan = 1.0, self._usual_plan
        if allowed is None:
            return self._through_engines(k, radius, NO_FILTER, None)
        is_plain = type(allowed) is np.ndarray and allowed.dtype == _ID and allowed.ndim == 1
        if is_plain and len(allowed) < self._most_listed and allowed.flags.carray:
            if (count := self._listed(allowed)) != FAILED:  # The ids were in order, and in range.
                return count
            self._begin(k, radius, keeps_ties)
        return self._filtered(k, radius, checked_filter(allowed, snapshot))

    @cached_property
    def _most_listed(self) -> float:
        """The number of allowed rows up to which measuring them all is the quickest way."""
        share, stages = 1.0, self._stages
        listing = sum(s.segment.size * s.planner.rows.verify_cycles for s in stages)
        while share * listing > sum(stage.filtered_cycles(share) for stage in stages):
            share /= 1.25
        return share * self.snapshot.next_id

    def _filtered(self, k: int, radius: float, allowed: np.ndarray) -> int:
        if (count := count_of(allowed)) <= self._most_listed:
            return self._listed(ids_of(allowed))
        if not self._takes_filters:
            return FAILED
        total = self.snapshot.next_id
        mask = allowed if allowed.dtype == bool else mask_of(allowed, total)
        return self._through_engines(k, radius, mask, count / total)

    def _listed(self, ids: np.ndarray) -> int:
        count, self.plan = FAILED, "direct on the CPU"
        for stage in self._stages:
            if (count := stage.search_listed(ids, self.snapshot.next_id)) == FAILED:
                break
        return count

    def _through_engines(
        self, k: int, radius: float, allowed: np.ndarray, share: float | None
    ) -> int:
        map_error, count = self._map_error, 0
        if self._must_map:
            mapped = self._geometry.map(self._question.query, _FIRST)
            self._mapped[...], map_error = mapped.values, mapped.error
        for stage in self._stages:
            if stage.single is None:
                ids = stage.segment.ids
                if share is not None:
                    ids = ids[: ids.searchsorted(len(allowed))]
                    ids = ids[allowed[ids]]
                count = stage.search_listed(ids, self.snapshot.next_id)
            elif k == EVERY:
                count = stage.single(allowed, self._length(radius, stage), map_error, np.inf)
            elif stage.plan.monitor:
                count = stage.search_approximately(k, allowed, share, map_error)
                self.recall = min(self.recall, stage.recall)
            else:
                count = stage.single(allowed, np.inf, map_error, np.inf)
            if count == FAILED:
                break
        return count

    def _length(self, radius: Any, stage: Stage) -> Any:
        if self._geometry.is_lifted:
            rows, query = stage.planner.rows.points, self._question.query
            radius = self._geometry.relative(radius, rows, query)[0]
        return self._geometry.length(radius)
