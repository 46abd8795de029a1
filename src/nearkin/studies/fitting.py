"""Choose a model on the training rows, and fit it. A study and the `AutoKNN` classes both do
this."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from nearkin.features.pipeline import metric_params
from nearkin.readers.cells import respelt_like
from nearkin.rules import averaging, conformal
from nearkin.rules.calibration import Calibrator
from nearkin.rules.conformal import Calibration
from nearkin.studies.data.dataset import Dataset, Samples
from nearkin.studies.model import StudyModel, cells_of
from nearkin.studies.settings import Settings
from nearkin.studies.tuning.greedy import GreedySearch
from nearkin.studies.tuning.held_out import VoteConfig
from nearkin.studies.tuning.importances import importances
from nearkin.studies.tuning.validation import Trained, Validation, train
from nearkin.utils.errors import InputError, listed, quoted
from nearkin.utils.locks import one_blas_thread
from nearkin.utils.progress import Progress

_COLUMNS_SHOWN, _IDS_KEPT = 6, 3
_MOST_SHARES = 5_000_000  # of held-out rows × classes, to calibrate on


@dataclass(frozen=True)
class Fitted:
    search: GreedySearch
    trained: Trained
    model: StudyModel


# Our own jobs are threads, beside which those of BLAS would only spin.
@one_blas_thread()
def choose_and_fit(data: Dataset, settings: Settings, started: float, progress: Progress) -> Fitted:
    search = GreedySearch(
        data, settings, Validation(data, settings), _vote_config(data, settings), started
    )
    search.run(progress)
    advance = progress("Training", 1)
    fitted = fit_chosen(data, data.train, settings, search, importances(data, search))
    advance(1)
    return fitted


@one_blas_thread()
def fit_chosen(
    data: Dataset, rows: Samples, settings: Settings, search: GreedySearch, shares: dict[str, float]
) -> Fitted:
    best, table, target = search.best, data.table, data.target
    trained = train(best.config, rows, data, settings)
    estimator = search.vote_config.estimator(best.rule, best.config.metric)
    estimator.metric_params = metric_params(best.config.metric, trained.steps, trained.matrix)
    estimator.fit(trained.matrix, trained.y)
    roles = {use.name: use.role for use in data.columns}
    shown = [
        n for n, share in shares.items() if share >= 0.01 and roles[n] not in ("sparse", "series")
    ]
    ids = [use.name for use in data.columns if use.identifies][:_IDS_KEPT]
    shown = [name for name in shown[:_COLUMNS_SHOWN] if not table.holds and name not in ids]
    positions = rows.values.positions[trained.origins]
    calibrator, calibration = _calibrate(data, search)
    model = StudyModel(
        target.column,
        target.names[: int(rows.y.max()) + 1] if target.names else [],
        tuple(trained.steps),
        estimator,
        table.columns,
        table.rows[positions],
        table.decimal_of_its_source,
        table.type_of(target.column) if target.column in table.columns else None,
        calibrator=calibrator,
        calibration=calibration,
        importances=shares,
        ids={name: cells_of(table, name, False)[positions] for name in ids},
        cells={name: cells_of(table, name, roles[name] == "number")[positions] for name in shown},
        next_row=int(table.rows.max()) + 1,
    )
    return Fitted(search, trained, model)


def _calibrate(data: Dataset, search: GreedySearch) -> tuple[Any, Any]:
    """Return what turns votes into probabilities, and into sets or intervals, by the held-out
    rows."""
    best, validation, truth = search.best, search.validation, search.validation.truth
    neighbors, units = (
        best.held_out_neighbors,
        validation.units[np.concatenate([f.test for f in validation.folds])],
    )
    if not data.target.names:
        levels = conformal.USUAL_LEVELS.ravel()
        ends = averaging.quantiles(*neighbors.weighted(best.rule), neighbors.targets[None], levels)
        misses = conformal.interval_misses(ends[:, 0], truth)
        return None, Calibration(misses, np.zeros(len(truth), int), units)._asdict()
    sizes = np.bincount(data.train.y)
    if len(truth) * len(data.target.names) > _MOST_SHARES:
        return None, None
    shares = neighbors.shares(best.rule)[:, : len(sizes)]
    voters = np.bincount(neighbors.targets, minlength=len(sizes)).clip(1)
    tilts = (1 if best.rule.class_weight else voters) / sizes.clip(1)
    calibrator = Calibrator.fit(shares, truth, sizes, tilts)
    scores = -calibrator(shares)[np.arange(len(truth)), truth, None]
    return calibrator._asdict(), Calibration(scores, truth, units)._asdict()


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
