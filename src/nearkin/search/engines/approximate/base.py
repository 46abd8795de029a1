"""What the approximate engines share: a dial for effort, and a way to learn what it should be."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nearkin.kernels.distance.points import Points
from nearkin.kernels.topk.collect import UNTAGGED, Exclusion
from nearkin.kernels.topk.duplicates import tag_sets
from nearkin.search.engines.base import Batch, Engine
from nearkin.search.engines.collector import NOTHING_EXCLUDED, Collector, QuerySpec
from nearkin.search.rows.base import Rows
from nearkin.utils.threads import for_each, spans


class Audit(NamedTuple):
    needed: np.ndarray  # the efforts: a line for each query, a column for each rank
    nearest: np.ndarray  # each query's least distance, as bounds take it


class Approximate(Engine):
    """`search` is exact, and `search_with` does less."""

    def __init__(self, rows: Rows, held_out: np.ndarray) -> None:
        """`held_out` are the positions of some rows that the engine did not learn from."""
        self.rows, self.duplicates, self.held_out = rows, rows.distinct.duplicates, held_out

    def search_with(self, batch: Batch, effort: float) -> None:
        raise NotImplementedError

    def efforts_needed(self, queries: Points, neighbors: np.ndarray) -> np.ndarray:
        """Return the effort at which each query finds each of its neighbours (positions)."""
        raise NotImplementedError

    def first_guesses(self, values: np.ndarray, tags: np.ndarray | None) -> np.ndarray:
        """Return the distance of the nearest row that the least effort finds, as bounds take it."""
        own = NOTHING_EXCLUDED if tags is None else Exclusion(self.rows.ids, tags)
        proposed = own if self.duplicates is None else NOTHING_EXCLUDED
        collector = Collector(QuerySpec(1), len(values))
        batch = Batch(self.rows, self.points(values), collector, self.duplicates, proposed, own)
        self.search_with(batch, 0)
        return batch.cutoffs()

    def points(self, values: np.ndarray) -> Points:
        return self.rows.metric.points(self.rows.metric.as_queries(values, self.rows.values))

    def audit(
        self,
        values: np.ndarray,
        depth: int,
        row_tags: np.ndarray,
        tags: np.ndarray | None,
        threads: int,
    ) -> Audit:
        """Search exactly. There are fewer than `depth` ranks if a query can find no more rows."""
        nearest = np.empty(len(values))
        rows, set_tags, parts = self.rows, row_tags, {}
        own = np.full(len(values), UNTAGGED) if tags is None else tags
        if self.duplicates is not None:
            tag_sets(self.duplicates, row_tags, set_tags := np.empty_like(row_tags))

        def judge(part: slice) -> None:
            queries = self.points(values[part])
            collector = Collector(QuerySpec(depth), len(queries.values))
            proposed, single = (Exclusion(each, own[part]) for each in (set_tags, row_tags))
            self.search(batch := Batch(rows, queries, collector, self.duplicates, proposed, single))
            nearest[part] = batch.nearest()
            starts, (_, ids) = collector.answers
            found = ids[starts[:-1, None] + np.arange(np.diff(starts).min())]
            parts[part.start] = self.efforts_needed(queries, np.searchsorted(rows.ids, found))

        size = max(4, min(250, 20_000 // depth, -(-len(values) // threads)))
        for_each(judge, spans(len(values), size), threads)
        reached = min(part.shape[1] for part in parts.values())
        needed = [parts[start][:, :reached] for start in sorted(parts)]
        return Audit(np.vstack(needed, dtype=np.float32), nearest)


class Tuned(Engine):
    splits_rows = False

    def __init__(self, engine: Approximate, effort: float, note: Callable[[float], object]) -> None:
        """`note` is told some of the queries' nearest distances."""
        self._engine, self._effort, self._note = engine, effort, note
        self.duplicates, self.batch_size = engine.duplicates, engine.batch_size

    def search(self, batch: Batch) -> None:
        self._engine.search_with(batch, self._effort)
        for distance in batch.nearest()[:: 1 + len(batch) // 32].tolist():
            self._note(distance)
