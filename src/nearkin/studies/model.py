"""What a study leaves behind: the preparation that it learned, and its estimator."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import polars as pl

from nearkin.readers.delimited import read_delimited
from nearkin.readers.errors import InputError
from nearkin.readers.table import Table
from nearkin.studies.steps import GreyImage, Step, side_by_side


def _as_table(data: Any) -> Table:
    if isinstance(data, str | PathLike):
        return read_delimited(Path(data))
    frame = nw.from_native(data, eager_only=True)
    cells = {
        str(series.name): pl.Series(
            [
                None if gap else str(cell).strip()
                for cell, gap in zip(series, series.is_null(), strict=True)
            ],
            dtype=pl.String,
        ).fill_null("")
        for series in frame.iter_columns()
    }
    rows = np.arange(1, len(frame) + 1)
    return Table("the frame", pl.DataFrame(cells), rows, rows, decimal="point")


@dataclass(frozen=True)
class StudyModel:
    """The model that a study tested. `estimator` predicts places in `labels`."""

    target: str
    labels: list[str]
    steps: tuple[Step, ...]
    estimator: Any

    def prepare(self, data: Any, images: str | PathLike[str] | None = None) -> np.ndarray:
        """Turn a file or a frame into the estimator's rows. Columns are matched by name."""
        table, first = _as_table(data), self.steps[0]
        if not isinstance(first, GreyImage):
            columns = (step for step in self.steps if not isinstance(step, GreyImage))
            return side_by_side([step.encode(step.read(table)) for step in columns])
        if images is None:
            raise InputError("This model reads images, so give their folder as `images`.")
        return first.encode(first.read(table, Path(images), lambda _: None))

    def predict(self, data: Any, images: str | PathLike[str] | None = None) -> np.ndarray:
        """Return a label for each row, spelt as in the training rows."""
        return np.array(self.labels)[self.estimator.predict(self.prepare(data, images))]
