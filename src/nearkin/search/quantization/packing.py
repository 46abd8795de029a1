"""Lay points out as the rows of a tile."""

from typing import SupportsFloat

import numpy as np

from nearkin.kernels.bounds.scan import all_estimates, seat_queries
from nearkin.kernels.tiles.base import METADATA, Codes, Tile
from nearkin.utils.containers.arrays import aligned_zeros

_NO_STARTS = np.empty((0, 0), np.int32)


def blank_codes(words: np.ndarray) -> Codes:
    """Wrap the words of some points, with no facts about them yet."""
    return Codes(words.view(np.uint8), np.zeros((len(words), METADATA), np.float32), _NO_STARTS)


def padded(codes: Codes, multiple: int) -> Codes:
    """Add points of zeros, to fill a last tile or panel."""
    if not (spare := -len(codes.words) % multiple):
        return codes
    return Codes(*(np.concatenate([a, np.zeros((spare, a.shape[1]), a.dtype)]) for a in codes))


def empty_panels(tile: Tile, count: int, point_bytes: float) -> Codes:
    panels, words = -(-count // tile.rows), int(-(-point_bytes // tile.word))
    return Codes(
        aligned_zeros((panels, words * tile.word * tile.rows), np.uint8),
        aligned_zeros((panels, METADATA, tile.rows), np.float32),
        _NO_STARTS,
    )


def fill_panels(tile: Tile, points: Codes, panels: Codes, first_row: int = 0) -> None:
    """Interleave points, which must fill whole panels, a word of each in turn."""
    some = slice(first_row // tile.rows, (first_row + len(points.words)) // tile.rows)
    count = some.stop - some.start
    target = panels.words[some].view(f"u{tile.word}").reshape(count, -1, tile.rows)
    source = points.words.view(target.dtype).reshape(count, tile.rows, -1)
    target[...] = source[:, :, : target.shape[1]].transpose(0, 2, 1)
    panels.metadata[some] = points.metadata.reshape(count, tile.rows, METADATA).transpose(0, 2, 1)


def seated(tile: Tile, codes: Codes) -> Codes:
    """Interleave each tile's queries."""
    count = len(codes.words) + -len(codes.words) % tile.queries
    out = Codes(*(np.zeros((count, each.shape[1]), each.dtype) for each in codes))
    seat_queries(tile, codes, out)
    return out


class PackedPoints:
    """A few points, ready to be compared with many others in full."""

    def __init__(self, tile: Tile, points: Codes | np.ndarray, p: SupportsFloat = 2.0) -> None:
        """Points are coded for the tile, or float32 coordinates."""
        codes = (
            points
            if isinstance(points, Codes)
            else blank_codes(np.ascontiguousarray(points, np.float32))
        )
        self._tile, self._p, self.count = tile, float(p), len(codes.words)
        self.panels = empty_panels(tile, self.count, codes.words.shape[1])
        fill_panels(tile, padded(codes, tile.rows), self.panels)

    def estimates(self, points: Codes | np.ndarray) -> np.ndarray:
        """Return the tile's estimates, with a line for each point and a column for each target."""
        codes = points if isinstance(points, Codes) else blank_codes(np.ascontiguousarray(points))
        queries = seated(self._tile, codes)
        out = np.empty((len(queries.words), len(self.panels.words) * self._tile.rows), np.float32)
        all_estimates(self._tile, self.panels, queries, self._p, out)
        return out[: len(codes.words), : self.count]
