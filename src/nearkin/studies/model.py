"""What a study leaves behind: the preparation that it learned, and its estimator."""

import warnings
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from nearkin.features.alignment import read_matching
from nearkin.features.extract import Values
from nearkin.features.pipeline import notes_on, read_for, sources_of, transformed
from nearkin.features.steps.base import Step
from nearkin.readers.options import DecimalMark, ReadOptions
from nearkin.readers.table import Table
from nearkin.utils.arrays import Matrix
from nearkin.utils.progress import Progress, no_progress

Folder = str | PathLike[str] | None


@dataclass(frozen=True)
class StudyModel:
    """The model that a study tested.

    `estimator` predicts places in `labels` or, if there are none, quantities.
    """

    target: str
    labels: list[str]
    steps: tuple[Step, ...]
    estimator: Any
    columns: list[str] = field(default_factory=list)  # of the training file
    rows: np.ndarray | None = None  # for each of the estimator's rows, its number in that file
    decimal: DecimalMark | None = None  # the mark in that file
    label_type: str | None = None  # as in `Table.type_of`

    def read(self, data: Any, read_options: ReadOptions | None = None) -> Table:
        sources = sources_of(self.steps)
        table = read_matching(
            data, read_options or ReadOptions(), self.columns, self.target, sources
        )
        return table if table is data else replace(table, usual_decimal=self.decimal)

    def values(self, data: Any, images: Folder = None, progress: Progress = no_progress) -> Values:
        folder = None if images is None else Path(images)
        return read_for(self.steps, self.read(data), folder, progress, self.estimator.device)

    def prepare(self, data: Any, images: Folder = None) -> Matrix:
        """Turn a file, a folder or a frame into the estimator's rows. Columns go by name."""
        values = self.values(data, images)
        for note in notes_on(self.steps, values):
            warnings.warn(note, stacklevel=3)
        return transformed(self.steps, values)

    def answer(self, matrix: Matrix) -> np.ndarray:
        answers = self.estimator.predict(matrix)
        return np.array(self.labels)[answers] if self.labels else answers

    def predict(self, data: Any, images: Folder = None) -> np.ndarray:
        """Return a quantity for each row, or a label of the training rows' spelling and type."""
        answers = self.answer(self.prepare(data, images))
        if self.labels and self.label_type in ("int", "float", "bool"):
            return (
                answers == "True" if self.label_type == "bool" else answers.astype(self.label_type)
            )
        return answers
