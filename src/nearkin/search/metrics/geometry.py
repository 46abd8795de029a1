"""How a metric can be bounded: as a Minkowski length, after mapping each point somewhere.

The maps take NumPy arrays, or tensors on a GPU.
"""

from typing import NamedTuple

import numpy as np

from nearkin.kernels.distance.points import Points
from nearkin.utils.containers.arrays import take_rows
from nearkin.utils.containers.devices import namespace


class Mapped(NamedTuple):
    """The mapped points are values[picks]. NaN marks a point that has no place."""

    values: np.ndarray
    picks: np.ndarray
    # A Euclidean length by which each point may be moved so that lengths give the formula's
    # distances. It covers absolute rounding errors; relative ones are far below `Slack.fuzz`.
    error: float


class Geometry:
    """The points as they are. A greater length never means a smaller distance."""

    copies = False  # whether `map` makes new values
    largest_factor = np.inf  # A point that must be scaled by so much has no place.
    is_lifted = False  # whether rows get a last coordinate, which is 0 in every query
    # (a, b) if the length is (a · distance)ᵇ, which a kernel can work out for itself.
    power_law: tuple[float, float] | None = (1, 1)

    def __init__(self, p: float = 2.0) -> None:
        self.p = p

    def map(self, points: Points, picks: np.ndarray) -> Mapped:
        return Mapped(points.values, picks, 0.0)

    def length(self, distances: np.ndarray) -> np.ndarray:
        """Return the length between mapped points that are at these distances."""
        return distances

    def width_for(self, columns: int) -> int:
        """Return the number of a mapped point's coordinates."""
        return columns + self.is_lifted

    def as_rows(self, points: Points) -> Points:
        """Make some points the rows of a segment, and not queries."""
        return points

    def relative(self, distances: np.ndarray, rows: Points, queries: Points) -> np.ndarray:
        """Turn a distance from each query into one that `length` takes."""
        return distances


def _in_order(values: np.ndarray, error: float) -> Mapped:
    xp = namespace(values)
    return Mapped(values, xp.arange(len(values), dtype=xp.int32, device=values.device), error)


def _beside(points: Points, constants: np.ndarray) -> np.ndarray:
    return namespace(points.values).asarray(constants, device=points.values.device)


class Scaled(Geometry):
    """Each column multiplied by its scale."""

    copies = True

    def __init__(self, p: float, scales: np.ndarray) -> None:
        super().__init__(p)
        self.scales = scales

    def map(self, points: Points, picks: np.ndarray) -> Mapped:
        scaled = take_rows(points.values, picks) * _beside(points, self.scales)
        largest = float(max(scaled.max(), -scaled.min()))
        return _in_order(scaled, largest * np.sqrt(len(self.scales)) * 2.0**-52)


class Squares(Geometry):
    """For distances that are squared lengths."""

    power_law = (1, 0.5)

    def map(self, points: Points, picks: np.ndarray) -> Mapped:
        return Mapped(points.values, picks, 2.0**-500)  # The formula's squares can underflow.

    def length(self, distances: np.ndarray) -> np.ndarray:
        return np.sqrt(distances)


class Whitened(Geometry):
    """Mahalanobis distance is Euclidean after a linear map."""

    copies = True

    def __init__(self, whitening: np.ndarray, center: np.ndarray) -> None:
        super().__init__()
        self._whitening, self._center = whitening, center
        self._reach = np.linalg.norm(whitening, axis=0)

    def width_for(self, columns: int) -> int:
        return len(self._whitening)

    def map(self, points: Points, picks: np.ndarray) -> Mapped:
        xp, lines = namespace(points.values), _beside(points, self._whitening)
        centered = take_rows(points.values, picks) - _beside(points, self._center)
        # Narrow rows go one by one, or BLAS would wake threads that then spin beside ours.
        whitened = (centered[:, None] if len(self._center) <= 64 else centered) @ lines.T
        whitened = whitened.reshape(len(centered), len(self._whitening))
        # The products cancel, here and in the formula, so errors go by the sizes of the terms.
        terms = xp.einsum("ij,j->i", xp.abs(centered, out=centered), _beside(points, self._reach))
        return _in_order(whitened, float(terms.max()) * (len(self._center) + 8) * 2.0**-51)


class Directions(Geometry):
    """Cosine and correlation distance are half the squared length between unit vectors."""

    copies = True
    power_law: tuple[float, float] | None = (2, 0.5)

    def map(self, points: Points, picks: np.ndarray) -> Mapped:
        squares, unit, *means = take_rows(points.summaries, picks).T[:, :, None]
        values, norms = take_rows(points.values, picks), namespace(squares).sqrt(squares)
        with np.errstate(all="ignore"):
            if means:
                directions = (values * unit - means[0] - means[1]) / norms
            else:
                directions = values * (unit / norms)
        # The formula's three sums and this map are each within (width / 8 + 8) roundings.
        formula_error = (directions.shape[1] + 64) * 2.0**-53
        return _in_order(directions, np.sqrt(2 * formula_error))

    def length(self, distances: np.ndarray) -> np.ndarray:
        return np.sqrt(2 * distances)


class Lifted(Directions):
    """Inner products as cosines (Bachrach and others, 2014).

    With M the longest row's norm, a row x goes to (x / M, √(1 − ‖x‖² / M²)) and a query q to
    (q / ‖q‖, 0). Both are unit vectors, and their cosine is x·q / (M ‖q‖).
    """

    is_lifted, power_law = True, None
    largest_factor = 1e140  # Products of shorter points underflow in the formula, and then tie.

    def as_rows(self, points: Points) -> Points:
        """Give every row the longest one's summary, and its own last coordinate."""
        summaries, xp = points.summaries, namespace(points.summaries)
        norms = xp.sqrt(summaries[:, 0]) / summaries[:, 1]
        if norms[longest := int(norms.argmax())] > 0:
            summaries[:, 2] = xp.sqrt(1 - (norms / norms[longest]) ** 2)
        summaries[:, :2] = 1 * summaries[longest, :2]
        return points

    def _factors(self, summaries: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            factors = summaries[:, 1] / namespace(summaries).sqrt(summaries[:, 0])
        factors[factors >= self.largest_factor] = np.nan
        return factors

    def map(self, points: Points, picks: np.ndarray) -> Mapped:
        summaries, xp = take_rows(points.summaries, picks), namespace(points.summaries)
        scaled = take_rows(points.values, picks) * self._factors(summaries)[:, None]
        lifted = xp.concatenate([scaled, summaries[:, 2:]], axis=1)
        # As for a cosine, and as much again for the last coordinate and for `relative`.
        return _in_order(lifted, np.sqrt((lifted.shape[1] + 64) * 2.0**-50))

    def relative(self, distances: np.ndarray, rows: Points, queries: Points) -> np.ndarray:
        factors = self._factors(rows.summaries[:1]) * self._factors(queries.summaries)
        with np.errstate(over="ignore"):
            return np.nan_to_num(1 + distances * factors, nan=np.inf, posinf=np.inf).clip(0)

    def relative_to_one(self, distance: float, rows: Points, query: Points) -> float:
        """The same without NumPy, for one query that has a direction."""
        squares = rows.summaries.item(0, 0) * query.summaries.item(0, 0)
        units = rows.summaries.item(0, 1) * query.summaries.item(0, 1)
        return 1 + distance * units / squares**0.5 if squares else np.inf


class Sphere(Geometry):
    """A chord grows with its arc. The points' summaries begin with their place on the sphere."""

    copies, power_law = True, None

    def width_for(self, columns: int) -> int:
        return 3

    def map(self, points: Points, picks: np.ndarray) -> Mapped:
        places = take_rows(points.summaries, picks)[:, :3]
        return _in_order(namespace(places).asarray(places, copy=True), 2.0**-48)

    def length(self, distances: np.ndarray) -> np.ndarray:
        return 2 * np.sin(np.minimum(distances, np.pi) / 2)
