"""What the approximate engines share: each has one dial, which it sets against exact answers."""

from typing import NamedTuple

import numpy as np

from nearkin.kernels.distance.points import Points
from nearkin.kernels.topk.collect import Exclusion
from nearkin.kernels.topk.duplicates import tag_sets
from nearkin.search.engines.base import Batch, Engine
from nearkin.search.engines.collector import Collector, QuerySpec
from nearkin.search.rows.base import Rows
from nearkin.utils.sampling import sample
from nearkin.utils.threads import for_each, spans

CALIBRATION_QUERIES = 1000
_MOST_COPIES, _JUMP = 40, 1.25
_NEIGHBORS_JUDGED = 10  # of each query, spread over its ranks


class Setting(NamedTuple):
    effort: float
    recall: float  # as measured on the sample


class Approximate(Engine):
    """`search` is exact. `tuned` gives an engine that reaches a recall with less work."""

    knows_efforts = True  # False if `efforts_needed` is an estimate, which a search must confirm

    def __init__(self, rows: Rows, held_out: np.ndarray) -> None:
        """`held_out` are the positions of rows that the engine did not learn from."""
        self.rows, self.duplicates = rows, rows.distinct.duplicates
        self._sample = sample(held_out, CALIBRATION_QUERIES)
        self._settings: dict[tuple[int, float], Setting] = {}

    def search_with(self, batch: Batch, effort: float) -> None:
        raise NotImplementedError

    def least_effort(self, k: int) -> float:
        """Calibration searches `_MOST_COPIES` deeper than k, which must not add to the effort."""
        return 0

    def efforts_needed(self, queries: np.ndarray, neighbors: np.ndarray) -> np.ndarray:
        """Return the effort at which each stored query finds each of its neighbours (positions)."""
        raise NotImplementedError

    def tuned(self, k: int, recall: float) -> Engine:
        if recall == 1 or k > len(self.rows) // 20:
            return self
        if (k, recall) not in self._settings:
            self._settings[k, recall] = self._calibrate(k, recall)
        return _Tuned(self, self._settings[k, recall])

    def _calibrate(self, k: int, recall: float) -> Setting:
        distances, ids = self._answers(self, depth := k + _MOST_COPIES)
        # A stored row may have copies, exact or near, that a new query would not have. They are
        # too easy to find, so the neighbours before the last jump in distance are passed over.
        jumps = distances[:, 1 : _MOST_COPIES + 1] > _JUMP * distances[:, :_MOST_COPIES]
        copies = (jumps * np.arange(1, _MOST_COPIES + 1)).max(axis=1, keepdims=True)
        ranks = (np.arange(len(ids))[:, None] + np.arange(0, k, max(1, k // _NEIGHBORS_JUDGED))) % k
        judged = np.take_along_axis(ids, copies + ranks, axis=1)
        usable = distances[:, _MOST_COPIES] > 0
        if usable.mean() < 0.25:
            return Setting(np.inf, 1.0)
        needed = self.efforts_needed(self._sample, np.searchsorted(self.rows.ids, judged))[usable]

        def effort_for(share: float) -> float:
            effort = float(np.quantile(needed, min(share, 1), method="higher"))
            return max(effort, self.least_effort(k))

        def reached_with(effort: float) -> float:
            if self.knows_efforts:
                return float(np.mean(needed <= effort))
            found = self._answers(_Tuned(self, Setting(effort, 0)), depth)[1]
            return float(np.mean((judged[:, :, None] == found[:, None]).any(axis=2)[usable]))

        # The sample is a sample, so aim high enough that new queries fall at most 0.01 short.
        error = (needed <= effort_for(recall)).mean(axis=1).std() / np.sqrt(len(needed))
        aim = share = min(recall + max(1.8 * error, 3 * error - 0.01), 1)
        while share <= 1:
            if (reached := reached_with(effort := effort_for(share))) >= max(
                recall, aim - error / 2
            ):
                return Setting(effort, reached)
            share += aim - reached + error / 4 + 1e-4
        return Setting(np.inf, 1.0)

    def _answers(self, engine: Engine, k: int) -> tuple[np.ndarray, np.ndarray]:
        """Search for the sample's rows, each left out of its own neighbours."""
        rows, shape = self.rows, (len(self._sample), k)
        distances, ids, set_tags = np.empty(shape), np.empty(shape, np.int64), rows.ids
        if self.duplicates is not None:
            tag_sets(self.duplicates, rows.ids, set_tags := np.empty_like(rows.ids))

        def answer(part: slice) -> None:
            picks = self._sample[part]
            proposed, single = (Exclusion(tags, rows.ids[picks]) for tags in (set_tags, rows.ids))
            collector = Collector(QuerySpec(k), len(picks))
            engine.search(
                Batch(rows, self.stored(picks), collector, self.duplicates, proposed, single)
            )
            for out, found in zip((distances, ids), collector.answers.neighbors, strict=True):
                out[part] = found[: len(picks) * k].reshape(-1, k)

        for_each(answer, spans(len(self._sample), max(4, min(250, 20_000 // k))), rows.threads)
        return distances, ids

    def stored(self, positions: np.ndarray) -> Points:
        return self.rows.metric.points(self.rows.values.take(positions, axis=0))


class _Tuned(Engine):
    splits_rows = False

    def __init__(self, engine: Approximate, setting: Setting) -> None:
        self._engine, self._effort, self.recall = engine, setting.effort, setting.recall
        self.duplicates, self.batch_size = engine.duplicates, engine.batch_size

    def search(self, batch: Batch) -> None:
        if self._effort == np.inf:
            self._engine.search(batch)
        else:
            self._engine.search_with(batch, self._effort)
