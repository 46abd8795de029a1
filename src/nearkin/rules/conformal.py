"""Conformal calibration: how wrong the votes are on rows that took no part in them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nearkin.utils.sampling import sample

_MOST_ROWS = 10_000  # More would move a coverage by well under 1%.
# An interval starts from the neighbours' quantiles for the nearest of these coverages.
USUAL_COVERAGES = np.array([0.2, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99])
USUAL_LEVELS = (1 + USUAL_COVERAGES[:, None] * [-1, 1]) / 2


class Calibration(NamedTuple):
    """For one output: the nonconformity scores of some held-out rows."""

    scores: np.ndarray  # a line for each row
    classes: np.ndarray  # each row's class number, or 0
    units: np.ndarray  # equal for rows that are not independent

    def thresholds(self, coverage: float, n_classes: int = 1, column: int = 0) -> np.ndarray:
        """For each class, return the score that a new row's stays at or below this often."""
        known = np.flatnonzero(~np.isnan(scores := self.scores[:, column]))
        known = known[np.lexsort((scores[known], self.classes[known]))]
        classes, units = self.classes[known], self.units[known]
        counts = np.bincount(classes, minlength=n_classes)
        pairs, sizes = np.unique(np.column_stack([classes, units]), axis=0, return_counts=True)
        # Kish's effective number of independent rows. A new one may fall in any of n + 1 gaps.
        worth = np.maximum(
            counts**2 / np.maximum(np.bincount(pairs[:, 0], sizes**2, n_classes), 1), 1
        )
        ranks = np.ceil(np.ceil((worth + 1) * coverage - 1e-9) / worth * counts - 1e-9).astype(int)
        places = np.where(
            (ranks > 0) & (ranks <= counts), np.cumsum(counts) - counts + ranks - 1, -1
        )
        return np.append(scores[known], np.inf)[places]


def pooled(folds: Sequence[Sequence[Calibration]]) -> list[Calibration]:
    return [
        Calibration(*map(np.concatenate, zip(*parts, strict=True)))
        for parts in zip(*folds, strict=True)
    ]


def calibration_rows(rows: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Return up to 10,000 of these rows for each class."""
    sizes = np.bincount(classes[rows])
    common = (
        sample(rows[classes[rows] == c], _MOST_ROWS) for c in np.flatnonzero(sizes > _MOST_ROWS)
    )
    return np.sort(np.concatenate([rows[sizes[classes[rows]] <= _MOST_ROWS], *common]))


def interval_misses(ends: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Return how far each target is outside its quantiles at each pair of `USUAL_LEVELS`."""
    return np.maximum(ends[:, 0::2] - truth[:, None], truth[:, None] - ends[:, 1::2])


def usual_place(coverage: float) -> int:
    return int(np.abs(USUAL_COVERAGES - coverage).argmin())
