"""Turn points into the words of a tile, with a bound on what that loses."""

import math
from collections.abc import Callable
from statistics import NormalDist

import numpy as np

from nearkin.kernels.bounds.frame import code_error
from nearkin.kernels.bounds.quantize import Dither, Grid, narrow
from nearkin.kernels.codegen.targets import best_target
from nearkin.kernels.distance.points import Points
from nearkin.kernels.tiles import differences, products
from nearkin.kernels.tiles.base import CANCELLATION, ERROR, SQUARED_NORM, Codes, Tile
from nearkin.kernels.tiles.norms import Slack
from nearkin.kernels.tiles.vetting import vetted
from nearkin.search import costs
from nearkin.search.quantization.packing import blank_codes
from nearkin.search.quantization.projection import Projection
from nearkin.search.rows.base import Rows
from nearkin.utils.sampling import sample


class Quantizer:
    """All that a scan knows about the metric."""

    name: str
    column_bytes: float  # in a row's code

    tile: Tile
    width: int
    slack: Slack

    @classmethod
    def pair_cycles(cls, width: int) -> float:
        return costs.bound_pair(cls.name).at(width)

    def in_order(self, rows: Rows) -> np.ndarray:
        """Return the positions to index, with those that should share a panel together."""
        return rows.distinct.positions

    def encode(self, points: Points, picks: np.ndarray, as_queries: bool) -> Codes:
        raise NotImplementedError

    def limits(self, distances: np.ndarray) -> np.ndarray:
        """Return the lengths between codes that stand for the metric's distances."""
        raise NotImplementedError


class ScalarQuantizer(Quantizer):
    """Codes points by their place in the rows' space, projected or not."""

    sums_floats = False
    grid: Grid | Dither = Grid()

    def __init__(self, rows: Rows, projection: Projection | None) -> None:
        self.space, self._projection = rows.space, projection
        self.width = projection.width if projection else rows.space.width
        roundings = self.width if self.sums_floats else 0
        self.slack = rows.space.slack(roundings, np.inf if projection else 0)

    def limits(self, distances: np.ndarray) -> np.ndarray:
        return self.space.limits(distances)

    def _place(self, points: Points, picks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if self._projection:
            return self._projection.place(points, picks)
        placed = self.space.place(points, picks)
        return placed.coordinates, placed.errors()

    def encode(self, points: Points, picks: np.ndarray, as_queries: bool) -> Codes:
        coordinates, errors = self._place(points, picks)
        codes = self.narrow(coordinates, as_queries)
        measured = codes.metadata[:, ERROR]
        codes.metadata[:, ERROR] = code_error(self.space.frame, self.width, measured, errors)
        return codes

    def blank(self, coordinates: np.ndarray) -> Codes:
        """Return room for the codes of these points."""
        return blank_codes(np.empty(coordinates.shape, np.uint8))

    def narrow(self, coordinates: np.ndarray, as_queries: bool) -> Codes:
        narrow(self.tile, coordinates, self.grid, as_queries, codes := self.blank(coordinates))
        return codes


class Float32Quantizer(ScalarQuantizer):
    name, column_bytes = "float32", 4
    sums_floats = True

    def __init__(self, rows: Rows, projection: Projection | None) -> None:
        super().__init__(rows, projection)
        self.tile = differences.FloatDifferences(rows.space.norm)

    def narrow(self, coordinates: np.ndarray, as_queries: bool) -> Codes:
        return self.blank(coordinates)

    def blank(self, coordinates: np.ndarray) -> Codes:
        return blank_codes(coordinates)


class Int16Quantizer(ScalarQuantizer):
    """Each point on its own scale, so that one large row or heavy tails cost the others nothing."""

    name = "int16"
    column_bytes: float = 2
    tile: products.IntegerProducts
    tile_for: Callable[..., products.IntegerProducts] = staticmethod(products.short_products)

    def __init__(self, rows: Rows, projection: Projection | None) -> None:
        super().__init__(rows, projection)
        self.tile = vetted(self.tile_for)
        # A last coordinate that is 0 in every query adds to a row's norm, and to no product. As a
        # code it would be far larger than the others, and take their precision.
        self._skips_last = self.space.geometry.is_lifted and not projection
        self.width -= self._skips_last

    def blank(self, coordinates: np.ndarray) -> Codes:
        count, width = coordinates.shape
        codes = blank_codes(np.empty((count, width * math.ceil(self.column_bytes)), np.uint8))
        return codes._replace(starts=np.empty((count, width // 64 + 1), np.int32))

    def narrow(self, coordinates: np.ndarray, as_queries: bool) -> Codes:
        last = np.zeros(1)
        if self._skips_last:
            last, coordinates = coordinates[:, self.width].astype(np.float64), coordinates.copy()
            coordinates[:, self.width] = 0
        codes = super().narrow(coordinates, as_queries)
        if as_queries:
            return codes
        codes.metadata[:, SQUARED_NORM] += last**2 * (1 - CANCELLATION)
        if self.tile.offset:
            np.add(codes.words, self.tile.offset, out=codes.words)
        return codes


class Int8Quantizer(Int16Quantizer):
    name, column_bytes = "int8", 1.0
    tile_for: Callable[..., products.IntegerProducts] = staticmethod(products.byte_products)


class Int4Sketcher(Int8Quantizer):
    """For approximate search alone: a row's error is exceeded with a chance of `risk`."""

    name, column_bytes = "int4", 0.5
    tile_for = products.NibbleProducts

    def __init__(self, rows: Rows, risk: float, seed: int) -> None:
        super().__init__(rows, None)
        offsets = np.random.default_rng(seed).uniform(7, 8, self.space.width + 7)
        self.grid = Dither(offsets.astype(np.float32), -NormalDist().inv_cdf(risk))


class UniformQuantizer(ScalarQuantizer):
    """One grid for all points, since absolute differences cannot be rescaled afterwards."""

    name, column_bytes = "uint8", 1

    def __init__(self, rows: Rows, projection: Projection | None) -> None:
        super().__init__(rows, projection)
        space = rows.space
        if self.slack.p == 1:
            self.tile = vetted(differences.byte_differences, space.norm)
        else:
            self.tile = differences.ByteMaxima(space.norm)
        if rows.values.dtype == np.uint8 and not (
            projection or rows.metric.parameters.columns.size
        ):
            # Bytes are their own codes. The centre is one of them, so all this is exact.
            lows = np.pad(-space.center * space.scale, (0, -space.width % 8))
            self.grid = self._grid(lows.astype(np.float32), space.scale)
            return
        picks = sample(rows.distinct.positions, max(32, min(512, (1 << 20) // space.width)))
        ordered = np.sort(self._place(rows.points, picks)[0], axis=0)
        low, high = ordered[len(picks) // 100], ordered[-1 - len(picks) // 100]
        # Room for a normal distribution's tails, if there are tails. What lies beyond is error.
        widest = (high - low).max()
        span = min(1.7 * widest, widest + 4 * ((ordered[-1] - ordered[0]).max() - widest))
        step = float(np.float32(max(span / 255, 2.0**-40)))
        self.grid = self._grid((low + high) / 2 - np.float32(127 * step), step)

    def _grid(self, lows: np.ndarray, step: float) -> Grid:
        return Grid(lows, step, self.width * step * 2.0**-14)


def scalar_quantizers(rows: Rows) -> list[type[ScalarQuantizer]]:
    """List the quantizers that suit the metric and the processor, the coarsest first."""
    assert rows.metric.geometry is not None
    p, target = rows.metric.geometry.p, best_target()
    if p == 2:
        has_bytes = products.has_byte_products(target)
        return [Int8Quantizer, Int16Quantizer, Float32Quantizer][not has_bytes :]
    fits_int32 = rows.width < 1 << 23
    has_bytes = p == np.inf or (p == 1 and fits_int32 and differences.has_byte_differences(target))
    return [UniformQuantizer, Float32Quantizer][not has_bytes :]
