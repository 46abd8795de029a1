"""Samples that are the same on every run."""

import numpy as np


def sample(positions: np.ndarray | range, count: int) -> np.ndarray:
    """Pick positions evenly but not periodically, the same ones each time."""
    if count >= len(positions):
        return np.asarray(positions)
    steps = np.arange(count)
    places = (steps + steps * 0.6180339887498949 % 1) * (len(positions) / max(count, 1))
    chosen = places.astype(np.intp)
    return positions.start + chosen if isinstance(positions, range) else positions[chosen]
