"""The metrics whose rows are series or strings."""

from dataclasses import dataclass

import numpy as np

from nearkin.kernels.distance.points import Points, Sequences
from nearkin.kernels.sequences import edits, warping
from nearkin.search.metrics.base import Metric
from nearkin.utils.containers.arrays import Matrix

_EXACT_LANES = 4


def longest_of(points: Sequences, picks: np.ndarray | slice = slice(None)) -> int:
    return int((points.starts[1:][picks] - points.starts[:-1][picks]).max(initial=1))


class SequenceMetric(Metric):
    def as_queries(self, values: Matrix, rows: Matrix) -> Matrix:
        return values

    def points(self, values: Matrix, threads: int = 1) -> Sequences:
        return Sequences(values.starts, values.values.reshape(-1), values.shape[1])

    def cycles(self, length: float, channels: int) -> float:
        """Return the cost of one distance between rows of this length."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False, kw_only=True)
class TimeWarping(SequenceMetric):
    window: float  # in steps or, below 1, as a share of the longer series

    def cycles(self, length: float, channels: int) -> float:
        steps = self.window * length if self.window < 1 else self.window
        return 50 + length * channels * (3 + 0.5 * min(2 * steps + 4, length))

    def measure(
        self, rows: Points, queries: Points, starts: np.ndarray, picks: np.ndarray, ahead: int
    ) -> np.ndarray:
        cutoffs = np.full(len(starts) - 1, np.inf)
        return self.measure_within(rows, queries, starts, picks, ahead, cutoffs)

    def measure_within(
        self,
        rows: Points,
        queries: Points,
        starts: np.ndarray,
        picks: np.ndarray,
        ahead: int,
        cutoffs: np.ndarray,
    ) -> np.ndarray:
        assert isinstance(rows, Sequences) and isinstance(queries, Sequences)
        longest = max(longest_of(rows, picks[: starts[-1]]), longest_of(queries))
        panel = warping.Panel.of(np.float64, _EXACT_LANES, longest, rows.channels)
        warping.measure(
            warping.Lanes(_EXACT_LANES, rows.channels > 1),
            panel,
            self.window,
            rows,
            queries,
            starts,
            picks,
            cutoffs,
            out := np.empty(starts[-1]),
        )
        return out


class EditDistance(SequenceMetric):
    def cycles(self, length: float, channels: int) -> float:
        return edits.compare_cycles(length, length)

    def measure(
        self, rows: Points, queries: Points, starts: np.ndarray, picks: np.ndarray, ahead: int
    ) -> np.ndarray:
        assert isinstance(rows, Sequences) and isinstance(queries, Sequences)
        texts = edits.Texts.of(longest_of(rows, picks[: starts[-1]]), queries)
        edits.measure(texts, rows, queries, starts, picks, out := np.empty(starts[-1]))
        return out
