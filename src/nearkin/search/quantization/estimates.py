"""Judge from a sample what an engine would make of the rows, before one is built."""

from typing import NamedTuple

import numpy as np

from nearkin.kernels.tiles.differences import FloatDifferences
from nearkin.search import costs
from nearkin.search.quantization.packing import PackedPoints
from nearkin.search.rows.base import Rows
from nearkin.utils.sampling import sample

PROBES = 32  # the first points of a sample, which stand in for queries
_MOST_CLUSTERS = 256
_LEADERS = 16  # that are tried in one pass


class Clusters(NamedTuple):
    centers: np.ndarray
    share: float  # of the pairs, that is still to be scanned
    visits: float  # the clusters that a query cannot skip


def shuffled_sample(rows: Rows, count: int) -> np.ndarray:
    """Return the coordinates of some distinct rows."""
    picks = np.random.default_rng(0).permutation(sample(rows.distinct.positions, count))
    return rows.space.place(rows.points, picks).coordinates


def _sample_size(rows: Rows) -> int:
    return min(len(rows) // 8, 1024, (1 << 21) // rows.width)


def sampling_cycles(rows: Rows) -> float:
    return costs.SAMPLE.at(_sample_size(rows) * rows.width)


def _lengths(points: np.ndarray, others: np.ndarray) -> np.ndarray:
    return np.sqrt(PackedPoints(FloatDifferences(), others).estimates(points))


def _probed(rows: Rows) -> tuple[np.ndarray, np.ndarray] | None:
    """Return a sample, and the lengths from its probes to the rest, unless it is too small."""
    if len(points := shuffled_sample(rows, _sample_size(rows))) < 4 * PROBES:
        return None
    return points, _lengths(points[PROBES:], points[:PROBES])


def leaves_opened(rows: Rows) -> float:
    """Guess how much of a kd-tree a query opens.

    That depends on how many directions the rows vary in nearby, whatever the number of columns,
    and so does the number of points that are nearly as near as the nearest.
    """
    if (probed := _probed(rows)) is None:
        return len(rows.distinct.positions)
    points, from_probes = probed
    rivals = np.count_nonzero(from_probes <= 1.5 * from_probes.min(axis=0)) / PROBES
    return 3 + rivals * np.sqrt(len(rows.distinct.positions) / len(points))


def _centers(points: np.ndarray, reach: float) -> np.ndarray:
    """Each point that is still free takes the free ones within its reach."""
    centers: list[np.ndarray] = []
    while len(points) and len(centers) < _MOST_CLUSTERS:
        is_free = np.ones(len(points), bool)
        for leader, lengths in enumerate(_lengths(points, points[:_LEADERS]).T):
            if is_free[leader]:
                centers.append(points[is_free & (lengths <= reach)].mean(axis=0))
                is_free &= lengths > reach
        points = points[is_free]
    return np.array(centers[:_MOST_CLUSTERS])


def find_clusters(rows: Rows) -> Clusters | None:
    if (probed := _probed(rows)) is None:
        return None
    points, from_probes = probed
    spacing = np.median(from_probes.min(axis=0))
    # Rounding can make a whole cluster one point, whose spacing says nothing.
    reach = max(2.5 * spacing, 1e-5 * from_probes.max())
    if np.mean(from_probes <= reach) > 0.75:
        return None
    centers = _centers(points, reach)
    # Other rows, since a cluster that the sample missed widens the one nearest to it.
    lengths = _lengths(shuffled_sample(rows, 2 * len(points) + 1), centers)
    homes, radii = lengths.argmin(axis=1), np.zeros(len(centers))
    np.maximum.at(radii, homes, lengths.min(axis=1))
    reached = lengths[: 8 * PROBES] - 1.3 * radii <= spacing
    return Clusters(centers, reached[:, homes].mean(), reached.sum(axis=1).mean())
