"""The closed list of steps that prepare rows for the estimator. Each holds only plain data."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from nearkin.readers.cells import respelt_like
from nearkin.readers.errors import InputError, quoted
from nearkin.readers.images import find_images, read_grey_pixels
from nearkin.readers.table import Table


@dataclass(frozen=True)
class Number:
    """A column of numbers. A gap becomes `fill`."""

    column: str
    fill: float
    mean: float
    deviation: float

    def read(self, table: Table) -> np.ndarray:
        values, other_text = table.numbers(name := table.column(self.column))
        if len(other_text):
            at = int(other_text[0])
            raise InputError(
                f"{table.place(name, at)}: {quoted(table.cells[name][at])} is not a number."
            )
        return values

    def encode(self, values: np.ndarray) -> np.ndarray:
        return ((np.where(np.isnan(values), self.fill, values) - self.mean) / self.deviation)[
            :, None
        ]


@dataclass(frozen=True)
class Categories:
    """One 0/1 feature for each category, None being a gap. An unseen category has all zeros."""

    column: str
    categories: list[str | None]

    def read(self, table: Table) -> np.ndarray:
        known = [category for category in self.categories if category is not None]
        return respelt_like(table.text(table.column(self.column)), known).to_numpy()

    def encode(self, values: np.ndarray) -> np.ndarray:
        places = {category: place for place, category in enumerate(self.categories)}
        codes = np.fromiter((places.get(value, -1) for value in values), np.int64, len(values))
        return codes[:, None] == np.arange(len(self.categories))


@dataclass(frozen=True)
class GreyImage:
    """The image that a column names, as 200 × 150 grey pixels, standardised if there is a mean."""

    column: str
    mean: np.ndarray | None = None
    deviation: np.ndarray | None = None

    def read(self, table: Table, folder: Path, advance: Callable[[int], None]) -> np.ndarray:
        return read_grey_pixels(find_images(table, table.column(self.column), folder), advance)

    def encode(self, pixels: np.ndarray) -> np.ndarray:
        if self.mean is None or self.deviation is None:
            return pixels
        scaled = np.subtract(pixels, self.mean, dtype=np.float32)
        return np.divide(scaled, self.deviation.astype(np.float32), out=scaled)


Step = Number | Categories | GreyImage
STEPS: dict[str, type[Step]] = {"number": Number, "categories": Categories, "grey_image": GreyImage}


def side_by_side(blocks: list[np.ndarray]) -> np.ndarray:
    return np.hstack(blocks, dtype=np.float64)
