"""How a metric can be bounded: as a Minkowski length, after mapping each point somewhere."""

from typing import NamedTuple

import numpy as np

from nearkin.kernels.measure import Dense


class Mapped(NamedTuple):
    """The mapped points are values[picks]. NaN marks a point that has no place."""

    values: np.ndarray
    picks: np.ndarray
    # A Euclidean length by which each point may be moved so that lengths give the formula's
    # distances. It covers absolute rounding errors; relative ones are far below `Slack.fuzz`.
    error: float


class Geometry:
    """The points as they are. A greater length never means a smaller distance."""

    def __init__(self, p: float = 2.0) -> None:
        self.p = p

    def map(self, points: Dense, picks: np.ndarray) -> Mapped:
        return Mapped(points.values, picks, 0.0)

    def length(self, distances: np.ndarray) -> np.ndarray:
        """Return the length between mapped points that are at these distances."""
        return distances


def _in_order(values: np.ndarray, error: float) -> Mapped:
    return Mapped(values, np.arange(len(values), dtype=np.int32), error)


class Directions(Geometry):
    """Cosine distance is half the squared length between unit vectors."""

    def map(self, points: Dense, picks: np.ndarray) -> Mapped:
        unit, squares = points.summaries[picks].T
        with np.errstate(all="ignore"):
            directions = points.values[picks] * (unit / np.sqrt(squares))[:, None]
        # The formula's three sums and this map are each within (width / 8 + 8) roundings.
        formula_error = (directions.shape[1] + 64) * 2.0**-53
        return _in_order(directions, np.sqrt(2 * formula_error))

    def length(self, distances: np.ndarray) -> np.ndarray:
        return np.sqrt(2 * distances)
