"""Give a tile the fastest target on which its instructions do what their definitions say.

A wrong sum would lose neighbours without a sign. Most targets are run by users on processors,
emulators and compilers that the tests never meet.
"""

import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from nearkin.kernels.codegen import targets
from nearkin.kernels.codegen.compiler import kernel, passes_once
from nearkin.kernels.tiles.base import METADATA, Codes, Tile, store_estimates

_STEPS = 70  # more than most runs
_MOST_QUERY_BYTES = 16  # in a step


@kernel
def _estimate_twice(
    tile: Tile, portable: Tile, rows: Codes, queries: Codes, out: np.ndarray, expected: np.ndarray
) -> None:
    store_estimates(tile, rows, 0, queries, 0, 1.0, out)
    store_estimates(portable, rows, 0, queries, 0, 1.0, expected)


def agrees_with_definitions(tile: Tile) -> bool:
    """Compare the two on a small block of random codes."""
    random = np.random.default_rng(0)
    highest = 16 if tile.word == 1 else 256  # Words of one byte are places in a table.
    rows = Codes(
        random.integers(highest, size=(1, _STEPS * tile.word * tile.rows), dtype=np.uint8),
        np.full((1, METADATA, tile.rows), 1 << 12, np.float32),
        np.empty((0, 0), np.int32),
    )
    queries = Codes(
        random.integers(256, size=(tile.queries, _STEPS * _MOST_QUERY_BYTES), dtype=np.uint8),
        np.full((tile.queries, METADATA), 1 << 12, np.float32),
        random.integers(1 << 16, size=(tile.queries, _STEPS), dtype=np.int32),
    )
    both = np.empty((2, tile.queries, tile.rows), np.float32)
    _estimate_twice(tile, replace(tile, target=tile.target.emulated()), rows, queries, *both)
    return np.array_equal(both[0], both[1], equal_nan=True)


@cache
def _is_sound(tile: Tile) -> bool:
    if tile.target.is_emulated or not tile.target.instructions:
        return True
    if not (is_sound := passes_once(repr(tile), partial(agrees_with_definitions, tile))):
        message = f"{tile.target} gives wrong sums on this machine, so slower instructions are used"
        warnings.warn(message, RuntimeWarning, stacklevel=1)
    return is_sound


def vetted[T: Tile](make: Callable[..., T], *arguments: Any) -> T:
    """Return `make(*arguments, target=...)` for the first target that passes."""
    tiles = (make(*arguments, target=target) for target in targets.usable_targets())
    return next(filter(_is_sound, tiles))
