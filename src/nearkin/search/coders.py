"""Turn placed points into the words of a tile, with a bound on what that loses."""

import numpy as np

from nearkin.kernels import tiles
from nearkin.kernels.codes import quantise
from nearkin.kernels.compiler import has_feature
from nearkin.kernels.scan import all_totals
from nearkin.kernels.tiles import ERROR, SCALE, Codes
from nearkin.search.arrays import aligned_zeros
from nearkin.search.rows import Rows

NO_STARTS = np.empty((0, 0), np.int32)


class Coder:
    """Float32 coordinates as they are. The base class of the narrower codes."""

    name = "float32"
    column_bytes = 4.0
    columns_per_cycle = 12.0

    def __init__(self, rows: Rows) -> None:
        self.space = rows.space
        self.tile: tiles.Tile = tiles.FloatDifferences(rows.space.norm)

    @classmethod
    def pair_cycles(cls, width: int) -> float:
        return 0.5 + width / cls.columns_per_cycle

    def roundings(self, width: int) -> int:
        """Return the number of float32 roundings in the tile's total."""
        return width

    def encode(self, coordinates: np.ndarray, errors: np.ndarray, as_queries: bool) -> Codes:
        """Code points that may already be off by the Euclidean lengths in `errors`."""
        facts = np.zeros((len(coordinates), 3), np.float32)
        facts[:, ERROR] = self.space.error_length(errors)
        return Codes(coordinates.view(np.uint8), facts, NO_STARTS)


class ShortCoder(Coder):
    """Each point on its own scale, so that one large row or heavy tails cost the others nothing."""

    name = "int16"
    column_bytes = 2.0
    columns_per_cycle = 23.0
    tile_class = tiles.ShortProducts

    def __init__(self, rows: Rows) -> None:
        self.space = rows.space
        self.tile = self._products = self.tile_class()

    def roundings(self, width: int) -> int:
        return 0  # The sums are integers, and `tiles.CANCELLATION` covers the rest.

    def encode(self, coordinates: np.ndarray, errors: np.ndarray, as_queries: bool) -> Codes:
        count, width = coordinates.shape
        codes = Codes(
            np.empty((count, int(width * self.column_bytes)), np.uint8),
            np.empty((count, 3), np.float32),
            np.empty((count, width // 64 + 1), np.int32),
        )
        quantise(self._products, coordinates, codes)
        # The kernel measured the error in float32. It also rounded each code × scale, by less
        # than `errors`, which is at least twice the rounding of the coordinates.
        measured = codes.facts[:, ERROR] * (1 + (width + 16) * 2.0**-24)
        codes.facts[:, ERROR] = self.space.error_length(measured + 2 * errors)
        if as_queries:
            codes.facts[:, SCALE] *= -2
        elif self._products.offset:
            np.add(codes.words, self._products.offset, out=codes.words)
        return codes


class ByteCoder(ShortCoder):
    name = "int8"
    column_bytes = 1.0
    columns_per_cycle = 43.0
    tile_class = tiles.ByteProducts


def coders_for(rows: Rows) -> list[type[Coder]]:
    """List the coders that suit the metric and the processor, the coarsest first."""
    return [ByteCoder, ShortCoder, Coder] if has_feature("avx2") else [ShortCoder, Coder]


def empty_panels(tile: tiles.Tile, count: int, point_bytes: float) -> np.ndarray:
    words = int(-(-point_bytes // tile.word))
    return aligned_zeros((-(-count // tile.rows), words * tile.word * tile.rows), np.uint8)


def interleave(tile: tiles.Tile, words: np.ndarray, panels: np.ndarray) -> None:
    """Lay out points, which must fill the panels, a word of each in turn."""
    target = panels.view(f"u{tile.word}").reshape(len(panels), -1, tile.rows)
    source = words.view(target.dtype).reshape(len(panels), tile.rows, -1)
    target[...] = source[:, :, : target.shape[1]].transpose(0, 2, 1)


def as_panels(tile: tiles.Tile, points: np.ndarray) -> np.ndarray:
    """Lay out a few float32 points as a tile's rows."""
    padded = np.zeros((len(points) + -len(points) % tile.rows, points.shape[1]), np.float32)
    padded[: len(points)] = points
    panels = empty_panels(tile, len(padded), 4 * points.shape[1])
    interleave(tile, padded, panels)
    return panels


def tile_totals(tile: tiles.Tile, points: np.ndarray, panels: np.ndarray) -> np.ndarray:
    """Return the tile's total between each float32 point and each lane of the panels."""
    count = len(points)
    if spare := -count % tile.queries:
        points = np.concatenate([points, np.zeros((spare, points.shape[1]), np.float32)])
    out = np.empty((len(points), len(panels) * tile.rows), np.float32)
    all_totals(tile, panels, Codes(points.view(np.uint8), out, NO_STARTS), out)
    return out[:count]
