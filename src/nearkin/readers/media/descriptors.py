"""An image's colours, textures and edges as a few hundred numbers. Nothing here is learned.

Saved models hold these numbers, so a change to them needs a new kind of step.
"""

from functools import cache

import numpy as np
from PIL import Image

from nearkin.readers.media.subject import subject_features

_SIDE = 128
_SCALES = 4  # each half as fine as the last
_RING_EDGES = [0.25, 0.5, 0.85]  # with the middle of a side at 1
_LEVELS = np.array([0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98])
_CELLS, _DIRECTIONS = 4, 8
# Brightness, red against green, and yellow against blue.
_OPPONENTS = np.array([[1 / 3, 1 / 3, 1 / 3], [1, -1, 0], [0.5, 0.5, -1]], np.float32)


@cache
def _rings(side: int) -> list[np.ndarray]:
    """Most pictures have their subject in the middle, and rings ignore how it is turned."""
    across = (np.arange(side) + 0.5) * 2 / side - 1
    rings = np.digitize(np.hypot(across[:, None], across), _RING_EDGES).ravel()
    return [np.flatnonzero(rings == ring) for ring in range(len(_RING_EDGES) + 1)]


def _percentiles(planes: np.ndarray) -> np.ndarray:
    flat, found = planes.reshape(len(planes), -1), []
    for ring in _rings(planes.shape[1]):
        ordered = flat.take(ring, axis=1)
        ordered.sort()
        found.append(ordered[:, (_LEVELS * len(ring)).astype(int)])
    return np.concatenate(found, axis=None)


def _halved(planes: np.ndarray) -> np.ndarray:
    planes = planes[:, ::2] + planes[:, 1::2]
    return (planes[:, :, ::2] + planes[:, :, 1::2]) / 4


def _edges(across: np.ndarray, down: np.ndarray) -> np.ndarray:
    """Return the strength of each direction in each cell of a grid, which describes a shape."""
    directions = (np.arctan2(down, across) * (_DIRECTIONS / np.pi) + _DIRECTIONS + 0.5).astype(int)
    cells = np.arange(len(down)) * _CELLS // len(down)
    bins = (cells[:, None] * _CELLS + cells) * _DIRECTIONS + directions % _DIRECTIONS
    strengths = np.bincount(bins.ravel(), np.hypot(across, down).ravel(), _CELLS**2 * _DIRECTIONS)
    return np.sqrt(strengths / (strengths.sum() + 1e-6))


def _planes(image: Image.Image) -> tuple[np.ndarray, np.ndarray]:
    square = np.asarray(image.resize((_SIDE, _SIDE), Image.Resampling.BILINEAR))
    rgb = np.ascontiguousarray(square.transpose(2, 0, 1), np.float32) / 255
    # In logarithms, the colour and strength of the light only shift the values.
    return rgb, np.einsum("oc,cyx->oyx", _OPPONENTS, np.log(rgb + 0.05))


def _by_rings(rgb: np.ndarray, planes: np.ndarray, first_scale: int) -> list[np.ndarray]:
    parts = [_percentiles(np.concatenate([_halved(rgb), _halved(planes)]))]
    for scale in range(_SCALES):
        if scale >= first_scale:
            middle = planes[:, 1:-1, 1:-1]
            left, right = planes[:, 1:-1, :-2], planes[:, 1:-1, 2:]
            above, below = planes[:, :-2, 1:-1], planes[:, 2:, 1:-1]
            across, down = right - left, below - above
            spots = 4 * middle - left - right - above - below
            parts.append(np.log(_percentiles(across * across + down * down) + 1e-5))
            parts.append(np.arcsinh(50 * _percentiles(spots)))
            parts += [_edges(across[0], down[0])] if scale == 2 else []
        planes = _halved(planes)
    return parts


def describe_finely(image: Image.Image) -> np.ndarray:
    """The descriptors of format 1, whose finest scales depend on how an image was compressed."""
    return np.concatenate(_by_rings(*_planes(image), 0), dtype=np.float32)


def describe(image: Image.Image) -> np.ndarray:
    """Leave out the fine detail of colour, which resizing and JPEG both change."""
    rgb, planes = _planes(image)
    brightness = _halved(planes[:1])
    grain = _halved(np.abs(planes[:1] - brightness.repeat(2, 1).repeat(2, 2)))
    parts = [*_by_rings(rgb, planes, 2), *subject_features(_halved(planes), grain)]
    return np.concatenate(parts, dtype=np.float32)
