"""The coordinates that engines compute bounds in: mapped, centred, and scaled to about 1."""

from typing import Any, NamedTuple

import numpy as np

from nearkin.kernels.codes import place
from nearkin.kernels.measure import Dense
from nearkin.kernels.norms import Norm, Slack, SquareNorm
from nearkin.search.geometry import Geometry


class Placed(NamedTuple):
    """A point with an infinite norm is too far out to bound, and must always be measured."""

    coordinates: np.ndarray  # padded with zeros to a multiple of eight columns
    norms: np.ndarray  # Euclidean
    map_error: float

    def errors(self, roundings: float = 1) -> np.ndarray:
        """Bound the Euclidean length by which so many roundings can move each point."""
        return self.norms * (roundings * np.finfo(self.coordinates.dtype).eps) + self.map_error


def sample(positions: np.ndarray, count: int) -> np.ndarray:
    """Pick positions evenly but not periodically, the same ones each time."""
    if count >= len(positions):
        return positions
    golden = np.arange(count) * 0.6180339887498949 % 1
    return positions[
        ((np.arange(count) + golden) * (len(positions) / max(count, 1))).astype(np.intp)
    ]


class Space:
    """Centring comes first and is done in float64, so that an offset costs no precision."""

    def __init__(self, geometry: Geometry, points: Dense, positions: np.ndarray) -> None:
        self._geometry = geometry
        self.p = geometry.p
        self.norm: Norm = SquareNorm()
        count = max(25, min((1 << 19) // points.values.shape[1], len(positions) // 32, 255))
        mapped = geometry.map(points, sample(positions, count))
        values = mapped.values[mapped.picks].astype(np.float64)
        values[~np.isfinite(values)] = 0
        self.width = values.shape[1]
        # The median, so that one wild row or a code such as -9999 does not move the centre.
        self._centre = np.sort(values, axis=0)[len(values) // 2].copy()
        spreads = np.sort(np.abs(values - self._centre).max(axis=1))
        typical = spreads[len(spreads) * 9 // 10] or spreads[-1]
        self._scale = 2.0 ** int(np.clip(-np.frexp(typical)[1], -1000, 1000))
        # Totals of points within `far` of the centre stay finite in float32, and what vanishes
        # from a total by underflow is less than a length of `_floor`.
        self._far = 2.0**50
        self._floor = np.sqrt(self.width) * 2.0**-60

    def place(self, points: Dense, picks: np.ndarray, dtype: Any = np.float32) -> Placed:
        mapped = self._geometry.map(points, picks)
        coordinates = np.empty((len(picks), -(-self.width // 8) * 8), dtype)
        norms = np.empty(len(picks))
        place(mapped.values, mapped.picks, self._centre, self._scale, self._far, coordinates, norms)
        return Placed(coordinates, norms, mapped.error * self._scale)

    def error_length(self, euclidean: np.ndarray) -> np.ndarray:
        """Turn a bound on a Euclidean error into one in this space's norm."""
        return euclidean + self._floor

    def limits(self, distances: np.ndarray) -> np.ndarray:
        """Return the lengths in this space, as float32, of the metric's distances."""
        with np.errstate(over="ignore"):
            return (self._geometry.length(distances) * self._scale).astype(np.float32)

    def slack(self, roundings: float, unseen: float = 0.0) -> Slack:
        """Return the slack of lengths whose totals take this many float32 roundings.

        Thirty-two more cover the arithmetic on the bounds, and the formula's own rounding.
        """
        fuzz = (1 + 2.0**-23) ** (roundings + 32)
        return Slack(*np.array([self.p, fuzz, fuzz, unseen], np.float32))
