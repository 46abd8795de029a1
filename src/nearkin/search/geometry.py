"""How a metric can be bounded: as a Minkowski length, after mapping each point somewhere."""

from typing import NamedTuple

import numpy as np

from nearkin.kernels.points import Points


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

    def map(self, points: Points, picks: np.ndarray) -> Mapped:
        return Mapped(points.values, picks, 0.0)

    def length(self, distances: np.ndarray) -> np.ndarray:
        """Return the length between mapped points that are at these distances."""
        return distances


def _in_order(values: np.ndarray, error: float) -> Mapped:
    return Mapped(values, np.arange(len(values), dtype=np.int32), error)


class Scaled(Geometry):
    """Each column multiplied by its scale."""

    def __init__(self, p: float, scales: np.ndarray) -> None:
        super().__init__(p)
        self.scales = scales

    def map(self, points: Points, picks: np.ndarray) -> Mapped:
        scaled = points.values.take(picks, axis=0) * self.scales
        largest = max(scaled.max(), -scaled.min())
        return _in_order(scaled, largest * np.sqrt(len(self.scales)) * 2.0**-52)


class Squares(Geometry):
    """For distances that are squared lengths."""

    def map(self, points: Points, picks: np.ndarray) -> Mapped:
        return Mapped(points.values, picks, 2.0**-500)  # The formula's squares can underflow.

    def length(self, distances: np.ndarray) -> np.ndarray:
        return np.sqrt(distances)


class Whitened(Geometry):
    """Mahalanobis distance is Euclidean after a linear map."""

    def __init__(self, whitening: np.ndarray, centre: np.ndarray) -> None:
        super().__init__()
        self._whitening, self._centre = whitening, centre
        self._reach = np.linalg.norm(whitening, axis=0)

    def map(self, points: Points, picks: np.ndarray) -> Mapped:
        centred = points.values.take(picks, axis=0) - self._centre
        # Narrow rows go one by one, or BLAS would wake threads that then spin beside ours.
        whitened = (centred[:, None] if len(self._centre) <= 64 else centred) @ self._whitening.T
        whitened = whitened.reshape(len(centred), len(self._whitening))
        # The products cancel, here and in the formula, so errors go by the sizes of the terms.
        terms = np.einsum("ij,j->i", np.abs(centred, out=centred), self._reach).max()
        return _in_order(whitened, terms * (len(self._centre) + 8) * 2.0**-51)


class Directions(Geometry):
    """Cosine and correlation distance are half the squared length between unit vectors."""

    def map(self, points: Points, picks: np.ndarray) -> Mapped:
        squares, unit, *means = points.summaries[picks].T[:, :, None]
        with np.errstate(all="ignore"):
            if means:
                directions = (
                    points.values.take(picks, axis=0) * unit - means[0] - means[1]
                ) / np.sqrt(squares)
            else:
                directions = points.values.take(picks, axis=0) * (unit / np.sqrt(squares))
        # The formula's three sums and this map are each within (width / 8 + 8) roundings.
        formula_error = (directions.shape[1] + 64) * 2.0**-53
        return _in_order(directions, np.sqrt(2 * formula_error))

    def length(self, distances: np.ndarray) -> np.ndarray:
        return np.sqrt(2 * distances)


class Sphere(Geometry):
    """A chord grows with its arc. The points' summaries begin with their place on the sphere."""

    def map(self, points: Points, picks: np.ndarray) -> Mapped:
        return _in_order(points.summaries.take(picks, axis=0)[:, :3].copy(), 2.0**-48)

    def length(self, distances: np.ndarray) -> np.ndarray:
        return 2 * np.sin(np.minimum(distances, np.pi) / 2)
