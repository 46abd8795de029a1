"""Each series' nearest other series under many warping windows, for little more than one search.

A distance never rises as the window widens (Tan, Herrmann and Webb 2021). So a search between two
windows starts with the narrower one's distance as its cutoff and the wider one's bounds as its
floors, and a query with one answer at both needs no search at all.
"""

from copy import copy
from dataclasses import replace

import numpy as np

from nearkin.kernels.sequences.series_scan import Goal
from nearkin.kernels.topk.collect import Exclusion
from nearkin.search.engines.base import Batch
from nearkin.search.engines.collector import Collector, QuerySpec
from nearkin.search.engines.sequences.series import SeriesScan
from nearkin.search.metrics.base import some_points
from nearkin.search.metrics.registry import resolve
from nearkin.search.metrics.sequences import TimeWarping
from nearkin.search.rows.base import Rows
from nearkin.utils.containers.ragged import Ragged
from nearkin.utils.threads import for_each, spans

_MOST_FLOORS = 1 << 19  # of a batch, at each depth


def nearest_by_window(
    series: Ragged, windows: np.ndarray, queries: np.ndarray, groups: np.ndarray, threads: int
) -> np.ndarray:
    """Return, for each of the rising windows, each query's nearest row of another group."""
    metric = resolve("dtw", 2, None, series, None)
    assert isinstance(metric, TimeWarping)
    metric.domain.check("X", series, 0)
    rows = Rows(metric, series, np.arange(len(series)), threads)
    engine, shape = SeriesScan(rows, only_distinct=False), (len(windows), len(queries))
    distances, nearest = np.empty(shape), np.empty(shape, np.int64)

    def search(place: int, some: np.ndarray, floors: np.ndarray, reaches: np.ndarray) -> None:
        own, collector = copy(rows), Collector(QuerySpec(1), len(some))
        own.metric = replace(metric, window=(window := float(windows[place])))
        collector.cutoffs[:] = reaches * (1 + 1e-9)
        skipped, points = (
            Exclusion(groups, groups[queries[some]]),
            some_points(rows.points, queries[some]),
        )
        goal = Goal(1, window, collector.cutoffs, floors, reaches if floors.size else reaches[:0])
        engine.search(Batch(own, points, collector, None, skipped, skipped), goal)
        distances[place, some], nearest[place, some] = (
            part[: len(some)] for part in collector.answers.neighbors
        )

    def between(low: int, high: int, some: np.ndarray, floors: np.ndarray) -> None:
        """Both ends have their answers, and `floors` are those of the wider."""
        distances[low + 1 : high, some] = distances[high, some]
        nearest[low + 1 : high, some] = nearest[high, some]
        differs = (distances[low, some] != distances[high, some]) | (
            nearest[low, some] != nearest[high, some]
        )
        if high - low > 1 and differs.any():
            some, floors = some[differs], floors[differs]
            middle, raised = (low + high) // 2, floors.copy()
            search(middle, some, raised, distances[low, some])
            between(middle, high, some, floors)
            between(low, middle, some, raised)

    def answer(batch: slice) -> None:
        some, low, reaches = np.arange(batch.start, batch.stop), 0, np.inf
        # Narrow windows are cheap, and their distances let the wide ones skip most cells.
        for high in sorted({0, len(windows) // 20, len(windows) // 6, len(windows) - 1}):
            floors = np.zeros((len(some), len(series))) if high else np.empty((0, 0))
            search(high, some, floors, np.full(len(some), reaches))
            if high:
                between(low, high, some, floors)
            low, reaches = high, distances[high, some]

    size = max(1, min(-(-len(queries) // threads), _MOST_FLOORS // len(series)))
    for_each(answer, spans(len(queries), size), threads)
    return nearest
