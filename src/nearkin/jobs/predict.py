"""Apply a saved model to new rows."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from nearkin.estimators.supervised import Predictor
from nearkin.features.pipeline import notes_on, transformed
from nearkin.features.steps.numeric import Number
from nearkin.jobs import Output
from nearkin.readers.formats import folders
from nearkin.readers.table import Table, unique_names
from nearkin.saving import load
from nearkin.studies.data.target import spelt
from nearkin.studies.model import StudyModel
from nearkin.utils.errors import InputError
from nearkin.utils.progress import Progress


def load_model(path: Path, device: str) -> StudyModel:
    """A saved classifier or regressor counts as a study's model that prepares nothing."""
    model: Any = load(path, device=device)
    if isinstance(model, StudyModel):
        return model
    inner = getattr(model, "best_estimator_", model)
    if not (isinstance(inner, Predictor) and inner.__sklearn_is_fitted__()):
        raise InputError(f"{path} holds no fitted classifier or regressor, and no study's model.")
    names = list(getattr(inner, "feature_names_in_", unique_names([""] * inner.n_features_in_)))
    return StudyModel("", [], tuple(Number(n, np.nan, 0, 1) for n in names), inner, names)


def predict(
    model: StudyModel, table: Table, images: Path | None, neighbors: int, progress: Progress
) -> Output:
    values, estimator = model.values(table, images, progress), model.estimator
    answers = model.answer(matrix := transformed(model.steps, values))
    columns: dict[str, Any] = {"row": table.rows}
    if table.holds:
        columns[folders.FILE] = table.cells(folders.FILE)
    if answers.ndim == 1:
        columns["prediction"] = answers.tolist()
    else:
        columns |= {f"prediction_{n}": each.tolist() for n, each in enumerate(answers.T, 1)}
    if neighbors:
        distances, ids = estimator._index.search(matrix, neighbors, estimator._allowed)
        targets = estimator.targets_of(ids.ravel())
        labels = np.array(spelt(targets, model.labels)) if model.labels else targets
        rows = ids + 1 if model.rows is None else model.rows[ids]
        for rank in range(neighbors):
            columns[f"neighbor_{rank + 1}"] = rows[:, rank]
            columns[f"label_{rank + 1}"] = labels[rank::neighbors].tolist()
            columns[f"distance_{rank + 1}"] = distances[:, rank]
    return Output(pl.DataFrame(columns), [*table.notes, *notes_on(model.steps, values)])
