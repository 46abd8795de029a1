"""A whole study, step by step."""

import time
from dataclasses import dataclass
from typing import Any

import polars as pl

from nearkin.features.pipeline import metric_params, notes_on, transformed
from nearkin.readers.cells import respelt_like
from nearkin.readers.sources import read_table
from nearkin.rules import weighting
from nearkin.search.metrics.capabilities import capabilities_of
from nearkin.search.metrics.registry import NAMES as METRICS
from nearkin.studies.data.dataset import Dataset, build_dataset
from nearkin.studies.evaluation.leaks import find_leaks, without_columns
from nearkin.studies.evaluation.summary import results_of
from nearkin.studies.model import StudyModel
from nearkin.studies.results import Results
from nearkin.studies.settings import Settings
from nearkin.studies.tuning.greedy import GreedySearch
from nearkin.studies.tuning.held_out import VoteConfig
from nearkin.studies.tuning.validation import Tested, Validation, train
from nearkin.utils.devices import checked_device
from nearkin.utils.errors import InputError, listed, quoted
from nearkin.utils.locks import one_blas_thread
from nearkin.utils.progress import Progress, no_progress


@dataclass(frozen=True)
class Findings:
    results: Results
    predictions: pl.DataFrame  # row, truth and prediction, for each test row
    model: StudyModel


def run_study(
    source: Any, settings: Settings, progress: Progress = no_progress, command: str = ""
) -> Findings:
    started = time.monotonic()
    _check_search_options(settings)
    advance = progress("Reading the data", 1)
    table = read_table(source, settings)
    advance(1)
    data = build_dataset(table, settings, progress)
    # The study's own jobs are threads, beside which those of BLAS would only spin.
    with one_blas_thread():
        search, tested = _search(data, settings, started, progress)
        leaks, without_leaks = find_leaks(data), None
        if leaks and (rest := without_columns(data, {leak.column for leak in leaks})):
            without_leaks = _search(rest, settings, started, progress)[1].predicted
        advance = progress("Comparing", 1)
        results = results_of(data, settings, search, tested, leaks, without_leaks, command)
        advance(1)
    target, trained = data.target, tested.trained
    rows = data.train.values.rows[trained.origins]
    model = StudyModel(
        target.column,
        target.names,
        tuple(trained.steps),
        tested.estimator,
        table.columns,
        rows,
        table.decimal_of_its_source,
        table.type_of(target.column),
    )
    predictions = {
        "row": data.test.values.rows,
        "truth": target.spelt(data.test.y),
        "prediction": target.spelt(tested.predicted),
    }
    return Findings(results, pl.DataFrame(predictions), model)


def _search(
    data: Dataset, settings: Settings, started: float, progress: Progress
) -> tuple[GreedySearch, Tested]:
    search = GreedySearch(
        data, settings, Validation(data, settings), _vote_config(data, settings), started
    )
    search.run(progress)
    advance = progress("Training and testing", 1)
    tested = _train_and_test(data, settings, search)
    advance(1)
    return search, tested


def _train_and_test(data: Dataset, settings: Settings, search: GreedySearch) -> Tested:
    best = search.best
    trained = train(best.config, data.train, data, settings)
    estimator = search.vote_config.estimator(best.rule, best.config.metric)
    estimator.metric_params = metric_params(best.config.metric, trained.steps, trained.matrix)
    estimator.fit(trained.matrix, trained.y)
    queries = transformed(trained.steps, data.test.values)
    if settings.test is not None:
        data.notes.extend(notes_on(trained.steps, data.test.values))
    return Tested(trained, estimator, queries, estimator.predict(queries))


def _check_search_options(settings: Settings) -> None:
    """A slip in these should not wait for the images to be read."""
    checked_device(settings.device)
    if settings.metric not in (
        None,
        *(name for name in METRICS if not capabilities_of(name).is_precomputed),
    ):
        raise InputError(f"--metric must be one of {listed(METRICS, 99)}, not {settings.metric!r}.")
    weighting.parse(settings.weights, capabilities_of(settings.metric or "cosine"))


def _vote_config(data: Dataset, settings: Settings) -> VoteConfig:
    names, alert = data.target.names, None
    if settings.alert_class is not None:
        (label,) = respelt_like(pl.Series([str(settings.alert_class)]), names)
        label = next((name for name in names if name.strip("'") == label), label)
        if label not in names or names.index(label) not in data.train.y:
            raise InputError(
                f"--alert-class must be one of {listed(names, 20)}, not {quoted(label)}."
            )
        alert = names.index(label)
    return VoteConfig(len(names), alert, settings.alert_count, settings.device)
