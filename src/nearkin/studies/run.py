"""A whole study, step by step."""

import time
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from nearkin.features.pipeline import notes_on, transformed
from nearkin.readers.sources import read_table
from nearkin.readers.table import Table
from nearkin.rules import weighting
from nearkin.search.metrics.capabilities import capabilities_of
from nearkin.search.metrics.registry import NAMES as METRICS
from nearkin.search.planner import ready_up_to
from nearkin.studies.auto import around
from nearkin.studies.data.dataset import Dataset, build_dataset
from nearkin.studies.data.target import MOST_CLASSES_WITH_PROBABILITIES
from nearkin.studies.evaluation.intervals import Answers, Tested
from nearkin.studies.evaluation.leaks import find_leaks, without_columns
from nearkin.studies.evaluation.summary import results_of
from nearkin.studies.fitting import Fitted, choose_and_fit, fit_chosen
from nearkin.studies.model import StudyModel
from nearkin.studies.results import Results
from nearkin.studies.settings import Settings
from nearkin.utils.containers.devices import checked_device
from nearkin.utils.errors import InputError, listed
from nearkin.utils.locks import one_blas_thread
from nearkin.utils.progress import Progress, no_progress

_FEW_ROWS, _LITTLE_WORK = 2000, 3e8  # cycles of one search


@dataclass(frozen=True)
class Findings:
    results: Results
    predictions: pl.DataFrame  # row, truth and prediction, for each test row
    model: Any  # an `AutoKNNClassifier` or an `AutoKNNRegressor`


def run_study(
    source: Any, settings: Settings, progress: Progress = no_progress, command: str = ""
) -> Findings:
    started = time.monotonic()
    _check_search_options(settings)
    advance = progress("Reading the data", 1)
    table = read_table(source, settings)
    advance(1)
    # On few rows an engine saves milliseconds, and the first time it takes a second to compile.
    with ready_up_to(_LITTLE_WORK if len(table) <= _FEW_ROWS else 0):
        return _study(table, settings, progress, command, started)


def _study(
    table: Table, settings: Settings, progress: Progress, command: str, started: float
) -> Findings:
    data = build_dataset(table, settings, progress)
    fitted = choose_and_fit(data, settings, started, progress)
    advance, tested = progress("Testing", 1), _tested(fitted, data)
    if settings.test is not None:
        data.notes.extend(notes_on(fitted.trained.steps, data.test.values))
    leaks, without_leaks = find_leaks(data), None
    if leaks and (rest := without_columns(data, {leak.column for leak in leaks})):
        # One coordinate is no place.
        again = replace(settings, metric=None) if settings.metric == "haversine" else settings
        without_leaks = _tested(choose_and_fit(rest, again, started, progress), rest).answers
    with one_blas_thread():
        results = results_of(data, settings, fitted, tested, leaks, without_leaks, command)
    advance(1)
    predictions = {
        "row": data.test.values.rows,
        "truth": data.target.spelt(data.test.y),
        "prediction": data.target.spelt(tested.answers.predicted),
    }
    model = _refitted(fitted, data, settings) if settings.refit else fitted.model
    return Findings(
        results,
        pl.DataFrame(predictions),
        around(model, data.score.name, settings.budget, settings.seed),
    )


def _tested(fitted: Fitted, data: Dataset) -> Tested:
    model, queries = fitted.model, transformed(fitted.trained.steps, data.test.values)
    chances = None
    if 0 < len(data.target.names) <= MOST_CLASSES_WITH_PROBABILITIES:
        chances = model.probabilities(queries)
        chances = np.pad(chances, ((0, 0), (0, len(data.target.names) - chances.shape[1])))
    return Tested(
        fitted.trained, model.estimator, queries, Answers(model.estimator.predict(queries), chances)
    )


def _refitted(fitted: Fitted, data: Dataset, settings: Settings) -> StudyModel:
    """The rows of a separate test file join the vote in the space that was learned without them."""
    if data.whole is None:
        return fitted.model.with_rows(data.test.values, np.array(data.target.spelt(data.test.y)))
    rows = data.whole.take(np.random.default_rng(settings.seed).permutation(len(data.whole)))
    return fit_chosen(data, rows, settings, fitted.search, fitted.model.importances).model


def _check_search_options(settings: Settings) -> None:
    """A slip in these should not wait for the images to be read."""
    checked_device(settings.device)
    known = {name: capabilities_of(name) for name in METRICS}
    metrics = [name for name, can in known.items() if not (can.is_precomputed or can.is_signed)]
    if settings.metric not in (None, *metrics):
        raise InputError(f"--metric must be one of {listed(metrics, 99)}, not {settings.metric!r}.")
    if settings.window is not None or capabilities_of(settings.metric).sequences:
        for name in ("scale", "reduce", "resample"):
            if getattr(settings, name) not in (None, "none"):
                raise InputError(f"--{name} does not go with {settings.metric or 'a window'}.")
    weighting.parse(settings.weights, capabilities_of(settings.metric or "cosine"))
