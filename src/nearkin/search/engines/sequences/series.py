"""The engine for time warping. It reads the rows as they are stored, and so needs no build."""

from functools import partial

import numpy as np

from nearkin.kernels.codegen.targets import best_target
from nearkin.kernels.distance.points import Sequences
from nearkin.kernels.sequences.series_scan import Goal, Scratch, scan
from nearkin.kernels.sequences.warping import Lanes
from nearkin.search import costs
from nearkin.search.engines.base import Batch, Engine
from nearkin.search.engines.candidates import Candidate, Demand, Offers
from nearkin.search.metrics.sequences import TimeWarping, longest_of
from nearkin.search.rows.base import Rows
from nearkin.utils.threads import spans

_MOST_CELLS = 1e9  # between returns to Python, so that Ctrl-C is heard
_MOST_ROWS = 1 << 18  # at a time, which limits the scratch


class SeriesScan(Engine):
    batch_size = 512
    is_small = True

    def __init__(self, rows: Rows, only_distinct: bool = True) -> None:
        self._positions, self.duplicates = (
            rows.distinct if only_distinct else (rows.positions, None)
        )
        lengths = rows.values.lengths
        self._length_range = int(lengths.min()), int(lengths.max())

    def search(self, batch: Batch, goal: Goal | None = None) -> None:
        rows, queries, metric = batch.rows, batch.queries, batch.rows.metric
        assert isinstance(metric, TimeWarping) and isinstance(queries, Sequences)
        goal = goal or Goal(batch.collector.spec.k, metric.window, batch.collector.cutoffs)
        positions = self._positions[batch.part(len(self._positions))]
        lanes, longest = best_target().bits // 16, max(self._length_range[1], longest_of(queries))
        size = int(
            np.clip(20 * _MOST_CELLS / metric.cycles(longest, rows.width), lanes, _MOST_ROWS)
        )
        scratch = Scratch.of(lanes, min(size, len(positions)), longest, rows.width)
        for part in spans(len(positions), size):
            searched = rows.points, positions[part], self._length_range
            batch.verify_proposals(
                partial(
                    scan,
                    Lanes(lanes, rows.width > 1),
                    scratch,
                    goal,
                    *searched,
                    queries,
                    batch.exclusion,
                    _MOST_CELLS,
                )
            )
        batch.bound_cycles += scratch.work[0] * costs.WARP_CELL


def candidate(rows: Rows, only_distinct: bool = True) -> Candidate | None:
    if not isinstance(rows.metric, TimeWarping):
        return None
    build = partial(SeriesScan, rows, only_distinct)
    return Candidate("warping scan", SeriesScan, build, 0, len(rows) * rows.measure_cycles / 8)


def candidates(rows: Rows, demand: Demand) -> Offers:
    return [found] if (found := candidate(rows)) else []
