"""The coordinates that engines compute bounds in: mapped, centred, and scaled to about 1."""

from typing import Any, NamedTuple

import numpy as np

from nearkin.kernels.bounds.frame import Frame, error_length, placed_length, placing_error
from nearkin.kernels.bounds.quantize import place
from nearkin.kernels.distance.points import Points
from nearkin.kernels.single.bounded import Placing
from nearkin.kernels.tiles.norms import ROUGH_POWER_FUZZ, AnyNorm, MaxNorm, Norm, Slack, SquareNorm
from nearkin.search.metrics.geometry import Geometry
from nearkin.utils.sampling import sample

_HIGHEST_POWER = 8  # Beyond it, powers leave float32 too soon, and the largest difference serves.


class Placed(NamedTuple):
    """A point with an infinite norm is too far out to bound, and must always be measured."""

    coordinates: np.ndarray  # padded with zeros to a multiple of eight columns
    norms: np.ndarray  # Euclidean
    map_error: float

    def errors(self, roundings: float = 1) -> np.ndarray:
        """Bound the Euclidean length by which so many roundings can move each point."""
        epsilon = roundings * float(np.finfo(self.coordinates.dtype).eps)
        return placing_error(self.norms, epsilon, self.map_error)


def typical_scale(sizes: np.ndarray) -> float:
    """Return the power of two that brings most of the sizes to about 1 or below."""
    sizes = np.sort(sizes)
    typical = sizes[len(sizes) * 9 // 10] or sizes[-1]
    return 2.0 ** int(np.clip(-np.frexp(typical)[1], -1000, 1000))


def can_bound(p: float, width: int) -> bool:
    """Say whether float32 is precise enough. To a small power, even a rounding error is large."""
    return _share_of_length_lost(p, width) < 0.1


def _share_of_length_lost(p: float, width: int) -> float:
    return width * 2.0 ** (-23 * p) if p < 1 else 0


class Space:
    """Centring comes first and is done in float64, so that an offset costs no precision."""

    def __init__(self, geometry: Geometry, points: Points, positions: np.ndarray) -> None:
        self.geometry = geometry
        self.p = p = geometry.p
        self.norm = {1.0: Norm(), 2.0: SquareNorm()}.get(p) or (
            MaxNorm() if p > _HIGHEST_POWER else AnyNorm()
        )
        count = max(25, min((1 << 19) // points.values.shape[1], len(positions) // 32, 255))
        mapped = geometry.map(points, sample(positions, count))
        values = mapped.values[mapped.picks].astype(np.float64)
        values[np.isinf(values)] = np.nan
        self.width = values.shape[1]
        # The median, so that one wild row or a code such as -9999 does not move the centre.
        middles = (len(values) - np.isnan(values).sum(axis=0)) // 2  # NaN sorts last.
        self.center = np.nan_to_num(np.sort(values, axis=0)[middles, np.arange(self.width)])
        self.center[-1] *= not geometry.is_lifted
        self.scale = typical_scale(np.fmax.reduce(np.abs(values - self.center), axis=1, initial=0))
        # Totals of points within `far` of the centre stay finite in float32, and what underflow
        # takes from a total or adds to it is less than a length of `floor`.
        power = 1 if p > _HIGHEST_POWER else p
        self.far = 2.0 ** (96 / max(power, 2))
        floor = (self.width * 2.0 ** (-120 * min(power, 1))) ** (1 / max(power, 1)) + 2.0**-60
        widening = float(self.width ** max(0, 1 / p - 1 / 2))
        self.frame = Frame(self.center, self.scale, self.far, widening, float(min(p, 1)), floor)
        # The largest difference falls short of a p-norm by at most this factor.
        self._shortfall = self.width ** (1 / p) if p > _HIGHEST_POWER else 1

    def place(self, points: Points, picks: np.ndarray, dtype: Any = np.float32) -> Placed:
        mapped = self.geometry.map(points, picks)
        coordinates = np.empty((len(picks), -(-self.width // 8) * 8), dtype)
        norms = np.empty(len(picks))
        place(mapped.values, mapped.picks, self.center, self.scale, self.far, coordinates, norms)
        return Placed(coordinates, norms, mapped.error * self.scale)

    def placing(self, mapped: np.ndarray, dtype: Any = np.float32) -> Placing:
        """Return what a kernel needs to place one mapped query."""
        coordinates, first = np.zeros((1, -(-self.width // 8) * 8), dtype), np.zeros(1, np.int32)
        factor, power = map(float, self.geometry.power_law or (np.nan, np.nan))
        epsilon = float(np.finfo(dtype).eps)
        return Placing(
            self.frame, mapped, first, coordinates, np.empty(1), epsilon, (factor, power)
        )

    def error_length(self, euclidean: np.ndarray) -> np.ndarray:
        """Turn a bound on a Euclidean error into one on the error in a length."""
        return error_length(self.frame, euclidean)

    def limits(self, distances: np.ndarray) -> np.ndarray:
        """Return the lengths in this space, as float32, of the metric's distances."""
        with np.errstate(over="ignore"):
            return placed_length(self.frame, self.geometry.length(distances)).astype(np.float32)

    def lifted(self, coordinates: np.ndarray) -> np.ndarray:
        """Return placed points with the last coordinate that they would have as rows."""
        lifted, last = coordinates.copy(), self.width - 1
        if self.geometry.is_lifted:
            squares = np.square(coordinates[:, :last] / self.scale + self.center[:last]).sum(axis=1)
            lifted[:, last] = self.scale * np.sqrt((1 - squares).clip(0))
        return lifted

    def slack(self, roundings: float, unseen: float = 0.0) -> Slack:
        """Return the slack of lengths whose totals take this many float32 roundings."""
        fuzz = rounding_fuzz(roundings)
        if isinstance(self.norm, AnyNorm):
            fuzz *= ROUGH_POWER_FUZZ * (1 + 2 * _share_of_length_lost(self.p, self.width))
        return Slack.of(fuzz, self.p, self._shortfall, unseen)


def rounding_fuzz(roundings: float) -> float:
    """Thirty-two more roundings cover the arithmetic on the bounds, and the formula's own."""
    return (1 + 2.0**-23) ** (roundings + 32)
