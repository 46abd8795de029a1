"""Apply a saved model to new rows, or give it new rows to vote with."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from sklearn.pipeline import Pipeline

from nearkin.estimators.supervised import Predictor
from nearkin.features.extract import read_numbers
from nearkin.features.pipeline import notes_on, transformed
from nearkin.features.steps.base import Transform
from nearkin.features.steps.numeric import Number
from nearkin.features.steps.sequences import Series, Strings
from nearkin.jobs import Output
from nearkin.jobs.options import PredictOptions
from nearkin.readers.cells import respelt_like
from nearkin.readers.formats import folders
from nearkin.readers.options import ReadOptions
from nearkin.readers.streaming import as_file, tables_in
from nearkin.readers.table import Table, unique_names
from nearkin.saving import load, save
from nearkin.studies.data.target import labelled_rows
from nearkin.studies.model import StudyModel
from nearkin.utils.containers.arrays import Matrix
from nearkin.utils.errors import InputError, counted, listed, quoted
from nearkin.utils.progress import Progress
from nearkin.utils.threads import spans

_POSITIVE = ("1", "true", "yes", "y", "positive")


@dataclass(frozen=True)
class _Preprocessor(Transform):
    transformer: Any

    def transform(self, matrix: Matrix) -> Matrix:
        with warnings.catch_warnings(action="ignore"):  # The columns were matched by name already.
            return np.asarray(self.transformer.transform(matrix))


def load_model(path: Path, device: str) -> StudyModel:
    """A saved classifier or regressor counts as a study's model on columns of numbers."""
    loaded: Any = load(path, device=device)
    if isinstance(model := getattr(loaded, "_model", None), StudyModel):
        return model
    parts = _steps_of(loaded)
    if not (isinstance(parts[-1], Predictor) and parts[-1].__sklearn_is_fitted__()):
        raise InputError(f"{path} holds no fitted classifier or regressor, and no study's model.")
    names = list(
        getattr(parts[0], "feature_names_in_", unique_names([""] * parts[0].n_features_in_))
    )
    encoders: list[Any] = [Number(name, np.nan, 0, 1) for name in names]
    if (kind := parts[-1]._can.sequences) and not parts[1:]:
        series = Series(names[0], "series", (*names,), parts[-1]._index.n_columns)
        encoders = [series if kind == "series" else Strings(names[0])]
    steps = *encoders, *map(_Preprocessor, parts[:-1])
    parts[-1].__dict__.pop("feature_names_in_", None)
    return StudyModel("", [], steps, parts[-1], names)


def innermost_estimator(loaded: Any) -> Any:
    """Return what holds the rows in a study's model, a pipeline or a cross-validation."""
    model = getattr(loaded, "_model", None)
    return model.estimator if isinstance(model, StudyModel) else _steps_of(loaded)[-1]


def _steps_of(model: Any) -> list[Any]:
    model = getattr(model, "best_estimator_", model)
    if not isinstance(model, Pipeline):
        return [model]
    return [
        part
        for _, step in model.steps
        if step not in (None, "passthrough")
        for part in _steps_of(step)
    ]


def predict_file(
    model: StudyModel,
    path: Path,
    read_options: ReadOptions,
    options: PredictOptions,
    progress: Progress,
) -> Iterator[Output]:
    """Yield the predictions for one part of the file after another."""
    with as_file(path) as file:
        for table in tables_in(file, read_options, model.read):
            yield predict(model, replace(table, usual_decimal=model.decimal), options, progress)


def predict(model: StudyModel, table: Table, options: PredictOptions, progress: Progress) -> Output:
    carried = {name: table.column(name) for name in options.id}
    values, estimator = model.values(table, options.images, progress), model.estimator
    matrix, notes = transformed(model.steps, values), [*table.notes, *notes_on(model.steps, values)]
    answers = estimator.predict(matrix)
    found: dict[str, Any] = (
        {"prediction": _spelt(model, answers)}
        if answers.ndim == 1
        else {f"prediction_{n}": each.tolist() for n, each in enumerate(answers.T, 1)}
    )
    if options.proba or options.threshold is not None or options.interval is not None:
        if answers.ndim > 1:
            raise InputError("--proba, --threshold and --interval need a model with one output.")
        found |= _uncertainty(model, matrix, options, notes)
    if options.neighbors:
        found |= _voters(model, matrix, options.neighbors, [*carried.values()])
    columns: dict[str, Any] = {"row": table.rows}
    if table.holds:
        columns[folders.FILE] = table.cells(folders.FILE)
    for name in carried.values():
        title = f"{name} (column)" if name in found or name == "row" else name
        columns[title] = table.frame[name] if table.type_of(name) else table.cells(name)
    return Output(pl.DataFrame(columns | found), notes)


def _spelt(model: StudyModel, answers: np.ndarray) -> pl.Series:
    if model.labels:
        return pl.Series(model.labels).gather(answers)
    return pl.Series(answers.tolist() if answers.dtype == object else answers)


def _uncertainty(
    model: StudyModel, matrix: Matrix, options: PredictOptions, notes: list[str]
) -> dict[str, Any]:
    estimator, found = model.estimator, dict[str, Any]()
    if not hasattr(estimator, "classes_"):
        if options.proba or options.interval is None or options.threshold is not None:
            raise InputError("--proba and --threshold need a model of classes. See --interval.")
        return dict(zip(("low", "high"), model.intervals(matrix, options.interval).T, strict=True))
    labels = model.labels or [*map(str, estimator.classes_)]
    chances = model.probabilities(matrix) if model.labels else estimator.predict_proba(matrix)
    if options.threshold is not None:
        if len(labels) != 2:
            raise InputError(f"--threshold needs two classes, and the model has {len(labels)}.")
        named = [place for place, label in enumerate(labels) if label.lower() in _POSITIVE]
        place = named[0] if named else 1 - int(estimator._class_votes[0].sizes.argmax())
        is_chosen = chances[:, place] >= options.threshold
        found["prediction"] = pl.Series(labels).gather(np.where(is_chosen, place, 1 - place))
        chosen, least = quoted(labels[place]), options.threshold
        notes.append(f"{chosen} is predicted where its probability is {least:g} or more.")
    if options.proba:
        found |= {f"p_{label}": column for label, column in zip(labels, chances.T, strict=True)}
    if options.interval is not None:
        sets = (model.sets if model.labels else estimator.predict_set)(matrix, options.interval)
        kinds, places = np.unique(sets, axis=0, return_inverse=True)
        found["set"] = pl.Series(["|".join(np.array(labels)[kind]) for kind in kinds]).gather(
            places.ravel()
        )
    return found


def _voters(model: StudyModel, matrix: Matrix, count: int, id_columns: list[str]) -> dict[str, Any]:
    """The nearest rows. Any beyond those that vote have a share of 0."""
    estimator, found = model.estimator, dict[str, Any]()
    distances, ids = estimator._index.search(matrix, count, estimator._allowed)
    shares = np.zeros(ids.shape)
    for part in spans(len(ids), 5000):
        votes = estimator.explain(matrix[part]).filter(pl.col("rank") <= count)
        shares[part][votes["query"], votes["rank"] - 1] = votes["share"]
    kept = {name: cells for name, cells in model.ids.items() if name in id_columns} | model.cells
    for rank, own in enumerate(ids.T, 1):
        found[f"neighbor_{rank}"] = own + 1 if model.rows is None else model.rows[own]
        found[f"label_{rank}"] = _spelt(model, estimator.targets_of(own))
        found[f"distance_{rank}"], found[f"share_{rank}"] = (
            distances[:, rank - 1],
            shares[:, rank - 1],
        )
        for name, cells in kept.items():
            found[f"neighbor_{rank}_{name}"] = (
                pl.Series(cells[own], dtype=pl.Float64, nan_to_null=True)
                if cells.dtype.kind == "f"
                else pl.Series(cells[own].tolist(), dtype=pl.String)
            )
    return found


def update(
    path: Path,
    data: Path | None,
    remove: tuple[int, ...],
    out: Path,
    read_options: ReadOptions,
    images: Path | None,
    progress: Progress,
) -> list[str]:
    """Write the model with some rows forgotten and some added. Return notes."""
    loaded, notes = load(path), []
    if not isinstance(model := getattr(loaded, "_model", None), StudyModel):
        raise InputError(f"{path} is not a study's model, or a fitted AutoKNN estimator.")
    if data is None and not remove:
        raise InputError("Give a file of new rows, or rows to --remove.")
    if data is not None:
        with as_file(data) as file:
            table = model.read(file, read_options)
        unknown = [name for name in table.columns if name not in model.columns]
        if not model.target and len(unknown) != 1:
            raise InputError(
                f"{table.name} needs one column besides the model's, with the targets."
            )
        table = labelled_rows(table, target := table.named(model.target or unknown[0]))
        values = model.values(table, images, progress)
        if model.labels:
            y = np.array(respelt_like(table.cells(target), model.labels))
            y = y if model.classes is None else _like(y, model)
        else:
            y = read_numbers(table, target)
        first, before = model.first_free_row, model.labels
        model = model.with_rows(values, y)
        notes += [*table.notes, *notes_on(model.steps, values)]
        notes.append(f"Added {counted(len(table), 'row')}, numbered from {first}.")
        notes += [f"New classes: {listed(model.labels[len(before) :])}."] * (model.labels != before)
    if remove:
        model = model.without_rows(remove)
        notes.append(f"Removed {counted(len({*remove}), 'row')}.")
    loaded._replace_model(model)
    save(loaded, out)
    return notes


def _like(cells: np.ndarray, model: StudyModel) -> np.ndarray:
    """Give a file's labels the type of those that the model got from Python."""
    known = dict(zip(model.labels, model.classes.tolist(), strict=True))
    return np.array([known.get(cell, cell) for cell in cells.tolist()], object)
