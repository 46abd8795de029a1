"""One segment, with its ready engine bound to the arrays of one short path."""

from functools import partial

import numpy as np

from nearkin.kernels.codegen.binding import bind
from nearkin.kernels.single.verify import FAILED, Question, Verifier, search_listed
from nearkin.kernels.topk.collect import HIDDEN, NO_FILTER, UNTAGGED, Exclusion
from nearkin.kernels.topk.duplicates import NO_DUPLICATES, Duplicates, tag_sets
from nearkin.search import costs
from nearkin.search.engines.approximate.monitor import Context
from nearkin.search.engines.brute import BruteForce
from nearkin.search.engines.collector import NOTHING_EXCLUDED
from nearkin.search.execution.filters import mask_of
from nearkin.search.execution.tuning import depth_for
from nearkin.search.metrics.geometry import Lifted
from nearkin.search.planner import Plan, Planner
from nearkin.search.segments import Segment


def _exclusion(segment: Segment, duplicates: Duplicates | None) -> Exclusion:
    tags = NOTHING_EXCLUDED.row_tags if segment.live is None else segment.own_tags()
    if duplicates is not None and len(tags):
        tag_sets(duplicates, single := tags, tags := np.empty_like(single))
    return Exclusion(tags, np.array([UNTAGGED]), NO_FILTER, segment.ids)


def _filtered_tags(segment: Segment, allowed: np.ndarray) -> np.ndarray:
    mask = mask_of(allowed, max(len(allowed), int(segment.ids[-1]) + 1))
    return np.where(mask[segment.ids], segment.own_tags(), HIDDEN)


class Stage:
    def __init__(
        self, segment: Segment, planner: Planner, plan: Plan, question: Question, mapped: np.ndarray
    ) -> None:
        self.segment, self.planner, self.plan = segment, planner, plan
        self.recall, self._question = 1.0, question
        self._distances, geometry = question.held.neighbors.distances, planner.rows.metric.geometry
        self._lifted = geometry if isinstance(geometry, Lifted) else None
        self._unfiltered = Context.of(None, segment.live_share)
        rows, duplicates, single = planner.rows, plan.engine.duplicates, _exclusion(segment, None)
        plain = Verifier(question, rows.points, rows.ids, rows.ahead, NO_DUPLICATES, single, single)
        self.search_listed = bind(search_listed, plain, rows.ids, 0)
        if duplicates is not None:
            plain = plain._replace(duplicates=duplicates, proposed=_exclusion(segment, duplicates))
        self.single = plan.engine.single(plain, mapped)
        # One row of a set would speak for all in a filter.
        self.takes_filters = duplicates is None
        self.is_direct = isinstance(plan.engine, BruteForce)
        # With so much work, other threads gain more than Python costs.
        is_long = (
            rows.threads > 1 and plan.query_cycles > 2 * costs.CALL and plan.engine.splits_rows
        )
        self.can_search = bool(self.is_direct or self.single) and not (is_long and not plan.monitor)

    def filtered_cycles(self, share: float) -> float:
        """Guess the cost with a filter. An engine that skips rows can then skip fewer."""
        skips = self.plan.monitor or self.plan.engine.locates
        return 2 * self.plan.query_cycles / (max(share, 1e-9) ** 0.5 if skips else 1)

    def search_approximately(
        self, k: int, allowed: np.ndarray, share: float | None, map_error: float
    ) -> int:
        monitor, question = self.plan.monitor, self._question
        assert self.single and monitor
        context = self._unfiltered if share is None else Context.of(share, self.segment.live_share)
        stream = monitor.stream(context)
        effort, self.recall = stream.setting(depth_for(k, self.segment))
        count = self.single(allowed, np.inf, map_error, effort)
        if count == FAILED:
            return count
        nearest = self._distances.item(0)
        if self._lifted:
            nearest = self._lifted.relative_to_one(
                nearest, self.planner.rows.points, question.query
            )
        stream.note(nearest)
        stream.skip -= 1
        if stream.skip < 0:
            tags = partial(_filtered_tags, self.segment, allowed.copy())
            stream.keep(
                question.query.values.copy(), None, self.segment.own_tags if share is None else tags
            )
        return count
