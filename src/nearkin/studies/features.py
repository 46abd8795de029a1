"""From rows to vectors. Whatever is learned here is learned from the training rows."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from nearkin.readers.errors import InputError, quoted
from nearkin.readers.images import read_grey_pixels
from nearkin.studies.columns import Column
from nearkin.studies.progress import Progress
from nearkin.studies.results import ColumnUse
from nearkin.studies.split import Split
from nearkin.studies.steps import Categories, GreyImage, Number, Step, side_by_side

_VALUES_PER_BLOCK = 2_000_000
# Beyond this, a sum of squares could overflow.
_LARGEST_VALUE = 1e140


class Prepared(NamedTuple):
    train: np.ndarray
    test: np.ndarray
    steps: tuple[Step, ...]


class Features(Protocol):
    def vectors(self, split: Split, scale: bool, progress: Progress) -> Prepared:
        """Learn the steps from the training rows, standardising if asked, and apply them."""


@dataclass(frozen=True)
class TableFeatures:
    columns: list[Column]

    def vectors(self, split: Split, scale: bool, progress: Progress) -> Prepared:
        steps, blocks = [], []
        for column in self.columns:
            assert column.values is not None
            if step := _learn(column.use, column.values, split.train, scale):
                steps.append(step)
                blocks.append(step.encode(column.values))
        if not steps:
            raise InputError("No feature has a value in any training row.")
        matrix = side_by_side(blocks)
        return Prepared(matrix[split.train], matrix[split.test], tuple(steps))


@dataclass(frozen=True)
class ImageFeatures:
    column: str
    paths: list[Path]

    def vectors(self, split: Split, scale: bool, progress: Progress) -> Prepared:
        # Read in the order of the split, so that both parts are views and nothing is copied.
        paths = [self.paths[row] for row in (*split.train, *split.test)]
        pixels = read_grey_pixels(paths, progress("Reading images", len(paths)))
        n_train = len(split.train)
        step = GreyImage(self.column, *(_mean_and_deviation(pixels[:n_train]) if scale else ()))
        pixels = step.encode(pixels)
        return Prepared(pixels[:n_train], pixels[n_train:], (step,))


def _learn(
    use: ColumnUse, values: np.ndarray, train: np.ndarray, scale: bool
) -> Number | Categories | None:
    if use.role == "category":
        # Not standardised: that would put a rare category far from everything.
        return Categories(use.name, list(dict.fromkeys(values[train].tolist())))
    if np.nanmax(np.abs(values)) > _LARGEST_VALUE:
        raise InputError(f"Column {quoted(use.name)} has values too large for a distance.")
    if np.isnan(values[train]).all():
        return None
    filled = Number(use.name, float(np.nanmedian(values[train])), 0.0, 1.0)
    if not scale:
        return filled
    mean, deviation = _mean_and_deviation(filled.encode(values[train]))
    return replace(filled, mean=mean.item(), deviation=deviation.item())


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
