"""Lay points out as the rows of a tile."""

import numpy as np

from nearkin.kernels.scan import all_totals
from nearkin.kernels.tiles import Codes, Tile
from nearkin.search.arrays import aligned_zeros

NO_STARTS = np.empty((0, 0), np.int32)


def empty_panels(tile: Tile, count: int, point_bytes: float) -> np.ndarray:
    words = int(-(-point_bytes // tile.word))
    return aligned_zeros((-(-count // tile.rows), words * tile.word * tile.rows), np.uint8)


def interleave(tile: Tile, words: np.ndarray, panels: np.ndarray) -> None:
    """Lay out points, which must fill the panels, a word of each in turn."""
    target = panels.view(f"u{tile.word}").reshape(len(panels), -1, tile.rows)
    source = words.view(target.dtype).reshape(len(panels), tile.rows, -1)
    target[...] = source[:, :, : target.shape[1]].transpose(0, 2, 1)


def as_panels(tile: Tile, points: np.ndarray) -> np.ndarray:
    """Lay out a few float32 points as a tile's rows."""
    padded = np.zeros((len(points) + -len(points) % tile.rows, points.shape[1]), np.float32)
    padded[: len(points)] = points
    panels = empty_panels(tile, len(padded), 4 * points.shape[1])
    interleave(tile, padded, panels)
    return panels


def tile_totals(tile: Tile, points: np.ndarray, panels: np.ndarray) -> np.ndarray:
    """Return the tile's total between each float32 point and each lane of the panels."""
    count = len(points)
    if spare := -count % tile.queries:
        points = np.concatenate([points, np.zeros((spare, points.shape[1]), np.float32)])
    out = np.empty((len(points), len(panels) * tile.rows), np.float32)
    all_totals(tile, panels, Codes(points.view(np.uint8), out, NO_STARTS), out)
    return out[:count]
