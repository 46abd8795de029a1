"""A chosen model: the steps that it learned, its voters, and what calibrates and explains a
vote."""

import warnings
from copy import copy
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from nearkin.features.alignment import read_matching
from nearkin.features.extract import Values
from nearkin.features.pipeline import notes_on, read_for, sources_of, transformed, transformed_row
from nearkin.features.steps.base import Step
from nearkin.features.steps.imputation import Imputed
from nearkin.readers.cells import fold, respelt_like
from nearkin.readers.formats.frames import from_records
from nearkin.readers.options import DecimalMark, ReadOptions
from nearkin.readers.table import Table
from nearkin.rules import conformal
from nearkin.rules.calibration import Calibrator
from nearkin.rules.conformal import Calibration
from nearkin.utils.checks import check_between
from nearkin.utils.containers.arrays import Matrix
from nearkin.utils.containers.categories import check_same_type, is_missing
from nearkin.utils.errors import InputError, listed
from nearkin.utils.progress import Progress, no_progress

Folder = str | PathLike[str] | None
_LONGEST_SHOWN = 200


def cells_of(table: Table, column: str, as_numbers: bool) -> np.ndarray:
    """Return a column to show beside a voter, which is empty if the table lacks it."""
    try:
        name = table.named(column)
    except InputError:
        return np.full(len(table), np.nan if as_numbers else None)
    if as_numbers:
        return table.numbers(name)[0]
    return table.text(name).str.slice(0, _LONGEST_SHOWN).to_numpy().astype(object)


@dataclass(frozen=True)
class StudyModel:
    """`estimator` predicts places in `labels` or, if there are none, quantities.

    The names of these fields are those in a saved file. A change makes a new model.
    """

    target: str
    labels: list[str]
    steps: tuple[Step, ...]
    estimator: Any
    columns: list[str] = field(default_factory=list)  # of the training file
    rows: Any = None  # for each of the estimator's rows, its number in that file, or -1 if removed
    decimal: DecimalMark | None = None  # the mark in that file
    label_type: str | None = None  # as in `Table.type_of`
    classes: Any = None  # the labels as Python gave them
    calibrator: dict[str, Any] | None = None
    calibration: dict[str, Any] | None = None
    importances: dict[str, float] = field(default_factory=dict)
    # For each of the estimator's rows: what names it, and its cells in the columns that matter.
    ids: dict[str, np.ndarray] = field(default_factory=dict)
    cells: dict[str, np.ndarray] = field(default_factory=dict)
    next_row: int = 0

    def __post_init__(self) -> None:
        if self.rows is None:
            return
        count, is_classes = self.estimator._index.next_id, hasattr(self.estimator, "classes_")
        lengths = {len(each) for each in (self.rows, *self.ids.values(), *self.cells.values())}
        if lengths != {count} or (is_classes and self.estimator.classes_.max() >= len(self.labels)):
            raise InputError("the rows or the labels do not match the estimator")

    @property
    def first_free_row(self) -> int:
        """The number that the next new row gets. Files of format 1 have no `next_row`."""
        return max(self.next_row, int(self.rows.max()) + 1)

    def read(self, data: Any, read_options: ReadOptions | None = None) -> Table:
        if isinstance(data, dict | list):
            data = from_records(data)
        table = read_matching(
            data, read_options or ReadOptions(), self.columns, self.target, sources_of(self.steps)
        )
        return table if table is data else replace(table, usual_decimal=self.decimal)

    def values(self, data: Any, images: Folder = None, progress: Progress = no_progress) -> Values:
        folder = None if images is None else Path(images)
        return read_for(self.steps, self.read(data), folder, progress, self.estimator.device)

    def prepare(self, data: Any, images: Folder = None) -> Matrix:
        """Turn rows in any form into the estimator's. Columns go by name."""
        row = data[0] if isinstance(data, list) and len(data) == 1 else data
        if isinstance(row, dict) and (matrix := transformed_row(self.steps, row)) is not None:
            return matrix
        values = self.values(data, images)
        for note in [*self._lacking(data), *notes_on(self.steps, values)]:
            warnings.warn(note, stacklevel=3)
        return transformed(self.steps, values)

    def _lacking(self, data: Any) -> list[str]:
        """One dict that lacks a column is refused. In a list it would pass for a missing value."""
        if not isinstance(data, list):
            return []
        needed = {fold(source.column): source.column for source in sources_of(self.steps)}
        shapes = ({fold(str(name)) for name in names} for names in set(map(tuple, data)))
        lacking = {needed[name] for shape in shapes for name in needed.keys() - shape}
        return [f"Some rows lack {listed(sorted(lacking))}, taken as missing."] * bool(lacking)

    def typed_labels(self) -> np.ndarray:
        """Return the labels in the training rows' spelling and type."""
        if self.classes is not None:
            return self.classes
        labels = np.array(self.labels)
        if self.label_type == "bool":
            return labels == "True"
        return labels.astype(self.label_type) if self.label_type in ("int", "float") else labels

    def probabilities(self, matrix: Matrix) -> np.ndarray:
        """Return a column for each label, at the classes' real rates."""
        model, shares = self.estimator, np.zeros((matrix.shape[0], len(self.labels)))
        shares[:, model.classes_] = own = model.predict_proba(matrix)
        if self.calibrator is None:  # Then only the class weights can be undone.
            shares[:, model.classes_] = own * model._class_votes[0].divisors
            return shares / shares.sum(axis=1, keepdims=True)
        chances = self._calibrated(shares)
        if model.class_weight is None and model.alert_class is None:
            # Where calibration would just overturn the vote, the two classes are left level.
            rows = np.flatnonzero(chances.argmax(axis=1) != shares.argmax(axis=1))
            voted, likelier = (each[rows].argmax(axis=1) for each in (shares, chances))
            excess = np.maximum(chances[rows] - chances[rows, voted][:, None], 0)
            level = (chances[rows, voted] + chances[rows, likelier]) / 2
            chances[rows] = np.minimum(chances[rows], level[:, None] * (excess > 0) + (excess == 0))
            chances[rows, voted] = level * (1 + 1e-9)
            chances[rows] /= chances[rows].sum(axis=1, keepdims=True)
        return chances

    def _calibrated(self, shares: np.ndarray) -> np.ndarray:
        assert self.calibrator is not None
        calibrator, model = Calibrator(**self.calibrator), self.estimator
        if model.class_weight and np.ndim(calibrator.floor):
            # A balanced vote magnifies a class that came later, by as much as it is smaller.
            sizes, is_late = np.zeros(len(self.labels)), calibrator.floor == 0
            sizes[model.classes_] = model._class_votes[0].sizes
            shares = shares * np.where(is_late, sizes / max(np.median(sizes[~is_late]), 1), 1)
        return calibrator(shares)

    def sets(self, matrix: Matrix, coverage: float) -> np.ndarray:
        model, found = self.estimator, np.zeros((matrix.shape[0], len(self.labels)))
        if self.calibration is None or self.calibrator is None:
            found[:, model.classes_] = model.predict_set(matrix, coverage)
            return found > 0
        found[:, model.classes_] = model.predict_proba(matrix)
        thresholds = Calibration(**self.calibration).thresholds(
            check_between("coverage", coverage, 0, 1), len(self.labels)
        )
        chances = self._calibrated(found)
        return (-chances <= thresholds + 1e-12) & (chances > 0)

    def intervals(self, matrix: Matrix, coverage: float) -> np.ndarray:
        if self.calibration is None:
            return self.estimator.predict_interval(matrix, coverage)
        usual = conformal.usual_place(check_between("coverage", coverage, 0, 1))
        margin = max(0, Calibration(**self.calibration).thresholds(coverage, 1, usual)[0])
        ends = self.estimator.predict_quantiles(matrix, conformal.USUAL_LEVELS[usual])
        predicted = self.estimator.predict(matrix)
        return np.column_stack(
            [np.minimum(ends[:, 0] - margin, predicted), np.maximum(ends[:, 1] + margin, predicted)]
        )

    def explained(self, matrix: Matrix) -> dict[str, np.ndarray]:
        """Return columns with a line for each query and voter."""
        frame = self.estimator.explain(matrix)
        found = {name: frame[name].to_numpy() for name in frame.columns}
        voters = found["neighbor"]
        found["neighbor"] = voters + 1 if self.rows is None else self.rows[voters]
        if self.labels:
            found |= {name: self.typed_labels()[found[name]] for name in ("label", "prediction")}
        elif getattr(self.estimator, "aggregate", None) == "linear":
            means = np.bincount(found["query"], found["share"] * found["label"])
            found["local_linear"] = found["prediction"] - means[found["query"]]
        for name, cells in (self.ids | self.cells).items():
            found[f"{name} (column)" if name in found else name] = cells[voters]
        return found

    def with_rows(self, values: Values, y: np.ndarray) -> StudyModel:
        """Return a model in which these rows vote too. Nothing is learned again."""
        if len(y) != len(values):
            raise InputError(f"there are {len(y)} targets for {len(values)} rows")
        grown, targets = self._with_labels(y) if self.labels else (self, quantities(y))
        estimator = copy(grown.estimator).partial_fit(transformed(self.steps, values), targets)
        first = self.first_free_row

        def longer(columns: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
            return {
                name: np.append(
                    old, cells_of(values.table, name, old.dtype.kind == "f")[values.positions]
                )
                for name, old in columns.items()
            }

        rows = np.append(self.rows, first + np.arange(len(y)))
        changes: dict[str, Any] = {"ids": longer(self.ids), "cells": longer(self.cells)}
        return replace(grown, estimator=estimator, rows=rows, next_row=first + len(y), **changes)

    def _with_labels(self, y: np.ndarray) -> tuple[StudyModel, np.ndarray]:
        """Return each row's class number, and the model with any new classes at the end."""
        known, cells = self.typed_labels(), y.tolist()
        if any(map(is_missing, cells)):
            raise InputError("a label is missing")
        if self.classes is None and all(isinstance(cell, str) for cell in cells):
            if self.label_type in ("int", "float", "bool") and not all(map(_is_number_like, cells)):
                raise InputError(
                    f"the labels are of type {self.label_type}, and {listed(cells, 1)} are not"
                )
            known, cells = (
                np.array(self.labels),
                respelt_like(pl.Series(cells), self.labels).to_list(),
            )
        elif self.classes is None and self.label_type is None:  # A file's 1 is pandas' 1.
            cells = respelt_like(pl.Series([*map(str, cells)]), self.labels).to_list()
            if strange := sorted({*cells} - {*self.labels}) * (
                not all(map(_is_number_like, self.labels))
            ):
                raise InputError(
                    f"the labels are of type str, but {listed(strange)} is of type {y.dtype}"
                )
        places = {label: place for place, label in enumerate(known.tolist())}
        new = [cell for cell in dict.fromkeys(cells) if cell not in places]
        check_same_type(places, new, "the labels")
        places |= {cell: place for place, cell in enumerate(new, len(places))}
        calibrator = self.calibrator
        if calibrator and new:
            # No held-out row speaks for a new class, so it has a chance only where it has votes.
            floors, offsets = np.broadcast_arrays(calibrator["floor"], calibrator["offsets"])
            calibrator = calibrator | {
                "floor": np.append(floors, np.zeros(len(new))),
                "offsets": np.append(offsets, [np.median(offsets)] * len(new)),
            }
        classes = None if self.classes is None else np.append(self.classes, new) if new else known
        grown = replace(
            self, labels=[*self.labels, *map(str, new)], classes=classes, calibrator=calibrator
        )
        return grown, np.array([places[cell] for cell in cells])

    def without_rows(self, rows: Any) -> StudyModel:
        """Return a model that has forgotten some rows, given by their numbers."""
        rows = np.atleast_1d(rows)
        if rows.dtype == bool:
            raise InputError("give the numbers of the rows to remove, and not a mask")
        if len(unknown := rows[~np.isin(rows, self.rows[self.rows >= 0])]):
            raise InputError(f"the model has no row {listed(unknown.tolist())}")
        is_gone = np.isin(self.rows, rows)
        if (left := int(((self.rows >= 0) & ~is_gone).sum())) < self.estimator.n_neighbors:
            raise InputError(
                f"that would leave {left} rows, for {self.estimator.n_neighbors} neighbours"
            )

        def blanked(columns: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
            return {
                n: np.where(is_gone, np.array(np.nan if c.dtype.kind == "f" else None), c)
                for n, c in columns.items()
            }

        return replace(
            self,
            estimator=copy(self.estimator).remove(np.flatnonzero(is_gone)),
            steps=tuple(s.without(is_gone) if isinstance(s, Imputed) else s for s in self.steps),
            rows=np.where(is_gone, -1, self.rows),
            next_row=self.first_free_row,
            ids=blanked(self.ids),
            cells=blanked(self.cells),
        )


def _is_number_like(text: str) -> bool:
    return (
        text.lower() in ("true", "false")
        or pl.Series([text]).cast(float, strict=False)[0] is not None
    )


def quantities(y: np.ndarray) -> np.ndarray:
    try:
        return y.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"the targets must be numbers: {error}") from error
