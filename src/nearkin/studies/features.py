"""From rows to vectors. Whatever is learned here is learned from the training rows."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from nearkin.readers.errors import InputError, quoted
from nearkin.readers.images import read_grey_pixels
from nearkin.studies.columns import Column
from nearkin.studies.progress import Progress
from nearkin.studies.split import Split

_VALUES_PER_BLOCK = 2_000_000
# Beyond this, a sum of squares could overflow.
_LARGEST_VALUE = 1e140


class Features(Protocol):
    def vectors(
        self, split: Split, scale: bool, progress: Progress
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the training and the test matrix, standardised if `scale` says so."""


@dataclass(frozen=True)
class TableFeatures:
    columns: list[Column]

    def vectors(
        self, split: Split, scale: bool, progress: Progress
    ) -> tuple[np.ndarray, np.ndarray]:
        blocks = [_encoded(column, split.train, scale) for column in self.columns]
        matrix = np.hstack(blocks, dtype=np.float64)
        return matrix[split.train], matrix[split.test]


@dataclass(frozen=True)
class ImageFeatures:
    paths: list[Path]

    def vectors(
        self, split: Split, scale: bool, progress: Progress
    ) -> tuple[np.ndarray, np.ndarray]:
        # Read in the order of the split, so that both parts are views and nothing is copied.
        paths = [self.paths[row] for row in (*split.train, *split.test)]
        pixels = read_grey_pixels(paths, progress("Reading images", len(paths)))
        n_train = len(split.train)
        if scale:
            mean, deviation = _mean_and_deviation(pixels[:n_train])
            pixels = np.subtract(pixels, mean, dtype=np.float32)
            pixels /= deviation.astype(np.float32)
        return pixels[:n_train], pixels[n_train:]


def _encoded(column: Column, train: np.ndarray, scale: bool) -> np.ndarray:
    assert column.values is not None
    values = column.values[:, None]
    if column.use.role == "category":
        # Not standardised: that would put a rare category far from everything.
        return values == np.unique(values[train])
    if np.nanmax(np.abs(values)) > _LARGEST_VALUE:
        raise InputError(f"Column {quoted(column.use.name)} has values too large for a distance.")
    if np.isnan(values[train]).all():
        return np.zeros_like(values)
    values = np.where(np.isnan(values), np.nanmedian(values[train]), values)
    if not scale:
        return values
    mean, deviation = _mean_and_deviation(values[train])
    return (values - mean) / deviation


def _mean_and_deviation(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Work in blocks, since `np.std` would make a float64 copy of all the images."""
    mean = rows.mean(axis=0, dtype=np.float64)
    squares = np.zeros_like(mean)
    for block in np.array_split(rows, 1 + rows.size // _VALUES_PER_BLOCK):
        centred = block - mean
        squares += np.einsum("ij,ij->j", centred, centred)
    # Rounding gives a constant a tiny deviation, and dividing by that would magnify noise.
    varies = (rows.min(axis=0) < rows.max(axis=0)) & (squares > 0)
    return mean, np.where(varies, np.sqrt(squares / len(rows)), 1.0)
