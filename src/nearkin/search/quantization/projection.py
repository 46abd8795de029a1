"""Fewer columns. An orthogonal projection lengthens no difference, so it gives lower bounds."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from nearkin.kernels.bounds.quantize import add_neighbors
from nearkin.kernels.distance.points import Points
from nearkin.kernels.tiles.differences import FloatDifferences
from nearkin.kernels.tiles.products import FloatProducts
from nearkin.search import costs
from nearkin.search.quantization.estimates import PROBES, shuffled_sample
from nearkin.search.quantization.packing import PackedPoints
from nearkin.search.rows.base import Rows
from nearkin.search.rows.space import Space
from nearkin.utils.locks import cached_property
from nearkin.utils.threads import for_each, spans


class Projection:
    width: int
    cycles: float  # to project one point
    _roundings: float  # its rounding error, as a number of roundings of the whole point

    def __init__(self, space: Space) -> None:
        self._space = space

    def apply(self, coordinates: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def place(self, points: Points, picks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return projected coordinates, and bounds on their Euclidean errors."""
        parts, errors = [], []
        for start in range(0, len(picks), size := 4 * max(1, (1 << 15) // self._space.width)):
            placed = self._space.place(points, picks[start : start + size])
            parts.append(self.apply(placed.coordinates))
            errors.append(placed.errors(1 + self._roundings))
        return np.concatenate(parts), np.concatenate(errors)


class Averages(Projection):
    """Sum runs of 2ⁿ neighbouring columns. It costs almost nothing, and suits images and series."""

    def __init__(self, space: Space, halvings: int) -> None:
        super().__init__(space)
        # A sum of n differences is at most their 1-norm, and at most √n times their 2-norm. As a
        # Euclidean error counts √width times in the 1-norm, it covers the sums there too.
        self._halvings, self._roundings = halvings, halvings + 2
        self._factor = 2 ** (-halvings / 2) if space.p == 2 else 1.0
        self.width, self.cycles = -(-space.width // (8 << halvings)) * 8, space.width / 4

    def __str__(self) -> str:
        return f"{self.width} column averages"

    def apply(self, coordinates: np.ndarray) -> np.ndarray:
        out = np.empty((len(coordinates), self.width), np.float32)
        line = np.empty(self.width << self._halvings, np.float32)
        add_neighbors(coordinates, self._factor, line, out)
        return out


class Components(Projection):
    """Project on the columns of a basis, after a random rotation that evens them out for coding."""

    def __init__(self, space: Space, basis: np.ndarray) -> None:
        super().__init__(space)
        self._basis, self.width = basis, basis.shape[1]
        self.cycles = self.width * space.width / 14
        # Each of `width` outputs is a sum in runs, and is off by that many roundings of the norm.
        run = FloatProducts.run
        self._roundings = np.sqrt(self.width) * (run + space.width / run + 2)

    def __str__(self) -> str:
        return f"{self.width} principal components"

    @cached_property
    def _axes(self) -> PackedPoints:
        rotation = np.linalg.qr(np.random.default_rng(0).normal(size=(self.width, self.width)))[0]
        axes = rotation @ self._basis.T
        axes /= np.sqrt(max(1, np.linalg.eigvalsh(axes @ axes.T)[-1]))  # Nothing may get longer.
        return PackedPoints(FloatProducts(), axes)

    def apply(self, coordinates: np.ndarray) -> np.ndarray:
        return self._axes.estimates(coordinates)


class Family(NamedTuple):
    """Projections of several widths, proposed from a sample that comes back projected."""

    propose: Callable[[Rows, np.ndarray], Iterator[tuple[Projection, np.ndarray]]]
    powers: tuple[float, ...]  # the p of the norms that it bounds
    sample_rows: int
    sample_cycles: float  # for each value of the sample


def sample_size(rows: Rows, family: Family) -> int:
    return min(len(rows) // 4, family.sample_rows, (1 << 22) // rows.width)


def trials(rows: Rows, family: Family, k: int) -> Iterator[tuple[Projection, float]]:
    """Yield projections, each with a query's expected cost of the rows that it lets through.

    That is found by searching for a few probes among a sample of the rows.
    """
    if len(points := shuffled_sample(rows, sample_size(rows, family))) < 3 * PROBES:
        return
    expected = k * len(points) / len(rows.distinct.positions)
    rank = int(np.clip(expected, 1, len(points) // 4))
    bars = np.partition(_totals(rows.space, points), rank - 1, axis=1)[:, rank - 1 : rank]
    # Neighbours among all the rows are nearer than in the sample, and harder to single out.
    scale = k / rank * max(1, rank / expected) ** 0.3
    for projection, projected in family.propose(rows, points):
        survivors = scale * np.count_nonzero(_totals(rows.space, projected) <= bars) / PROBES
        yield projection, 2 * max(survivors - k, 0) * (rows.verify_cycles + 5 * costs.OFFER)


def _totals(space: Space, points: np.ndarray) -> np.ndarray:
    """From the probes, which come first, to the other points."""
    return PackedPoints(FloatDifferences(space.norm), points[:PROBES]).estimates(points[PROBES:]).T


def _energy(points: np.ndarray) -> float:
    return float(np.einsum("ij,ij->", points, points))


def _averages(rows: Rows, points: np.ndarray) -> Iterator[tuple[Projection, np.ndarray]]:
    space = rows.space

    def size(values: np.ndarray) -> float:
        return _energy(values) if space.p == 2 else float(np.abs(values).sum())

    whole = size(points)
    for halvings in range(1, 7):
        averages = Averages(space, halvings)
        if averages.width < 32 or size(projected := averages.apply(points)) < 0.6 * whole:
            return
        yield averages, projected


def _components(rows: Rows, points: np.ndarray) -> Iterator[tuple[Projection, np.ndarray]]:
    """Find the leading principal components with one step of subspace iteration."""
    space, known = rows.space, points[PROBES:]
    most = min(space.width // 2, len(known) // 4, 320) // 16 * 16
    if most < 16 or _is_spread_evenly(known[:256]):
        return
    times = partial(_product, threads=rows.threads)
    basis = _orthonormal(times(known.T, times(known, _orthonormal(known[:most].T))))
    scores = times(points, basis)
    order = np.linalg.eigh(times(scores[PROBES:].T, scores[PROBES:]))[1][:, ::-1]
    basis, scores = times(basis, order), times(scores, order)
    for width in (16, 32, 48, 64, 96, 128, 192, 256, 320):
        if width <= most:
            yield Components(space, basis[:, :width]), scores[:, :width]


def _product(left: np.ndarray, right: np.ndarray, threads: int) -> np.ndarray:
    """Multiply float32 matrices on the index's threads."""
    packed = PackedPoints(FloatProducts(), right.T)
    out = np.empty((len(left), right.shape[1]), np.float32)
    for_each(
        lambda some: np.copyto(out[some], packed.estimates(left[some])),
        spans(len(left), 48),
        threads,
    )
    return out


def _is_spread_evenly(points: np.ndarray) -> bool:
    """Say whether random pairs are about as near to orthogonal as they are in white noise."""
    products = (points @ points.T).astype(np.float64)
    norms = np.trace(products)
    np.fill_diagonal(products, 0)
    return _energy(products) * points.shape[1] <= 2 * norms**2


def _orthonormal(columns: np.ndarray) -> np.ndarray:
    """Dependent columns come out shorter than 1, which only loosens a bound."""
    wide = columns.astype(np.float64)
    products = wide.T @ wide
    products += (1e-13 * np.trace(products) + 1e-300) * np.eye(len(products))
    return (wide @ np.linalg.inv(np.linalg.cholesky(products)).T).astype(np.float32)


FAMILIES = (Family(_averages, (1, 2), 512, 10), Family(_components, (2,), 2048, 100))
