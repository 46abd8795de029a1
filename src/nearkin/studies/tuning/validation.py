"""Try pipelines on folds of the training rows. Nothing here sees a test row."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nearkin.estimators.resampling.over import ADASYN, SMOTE
from nearkin.estimators.resampling.under import (
    CondensedNearestNeighbour,
    EditedNearestNeighbours,
    TomekLinks,
)
from nearkin.features.config import PipelineConfig
from nearkin.features.pipeline import (
    fit_features,
    fit_reduction,
    metric_params,
    reduced,
    transformed,
)
from nearkin.features.steps.base import Step, Task
from nearkin.rules.groups import group_numbers_of, merged_groups
from nearkin.search.execution.queries import Stored
from nearkin.search.index import Index
from nearkin.studies.data.dataset import Dataset, Samples
from nearkin.studies.data.split import Split, folds_of
from nearkin.studies.settings import Settings
from nearkin.studies.tuning.held_out import FoldNeighbors
from nearkin.utils.arrays import Matrix
from nearkin.utils.errors import InputError

_MOST_ROWS, _MOST_CELLS = 40_000, 20_000_000  # to choose on
_MOST_LEFT_OUT = 2000
_MOST_REMEMBERED_CELLS = 3_000_000
_FEWEST_DISTINCT_ROWS = 30
_SAMPLERS = {
    "smote": SMOTE,
    "adasyn": ADASYN,
    "enn": EditedNearestNeighbours,
    "tomek": TomekLinks,
    "condense": CondensedNearestNeighbour,
}


@dataclass(frozen=True)
class Trained:
    """A pipeline's steps, and the rows that will vote."""

    steps: list[Step]
    matrix: Matrix
    y: np.ndarray
    width: int  # before any reduction
    origins: np.ndarray  # each voter's place among the rows; for a new one, its first parent's


@dataclass(frozen=True)
class Tested:
    """The chosen model, fitted on all the training rows, and its answers to the test rows."""

    trained: Trained
    estimator: Any
    queries: Matrix
    predicted: np.ndarray


def train(config: PipelineConfig, rows: Samples, data: Dataset, settings: Settings) -> Trained:
    return _trained(config, *fit_features(config, data.parts, rows.values), rows, data, settings)


def _trained(
    config: PipelineConfig,
    steps: list[Step],
    matrix: Matrix,
    rows: Samples,
    data: Dataset,
    settings: Settings,
) -> Trained:
    """Reduce and resample the features."""
    steps, width = [*steps], matrix.shape[1]
    for step in fit_reduction(config, matrix, Task(rows.y, data.score, settings.seed)):
        steps.append(step)
        matrix = step.transform(matrix)
    origins = np.arange(len(rows))
    if settings.resample is None:
        return Trained(steps, matrix, rows.y, width, origins)
    sampler: Any = _SAMPLERS[settings.resample](device=settings.device)
    if hasattr(sampler, "random_state"):
        sampler.random_state = settings.seed
    names = np.array(data.target.names)  # so that an error names the class
    matrix, _ = sampler.fit_resample(matrix, names[rows.y])
    is_thinned = hasattr(sampler, "sample_indices_")
    origins = sampler.sample_indices_ if is_thinned else np.append(origins, sampler.parents_[:, 0])
    return Trained(steps, matrix, rows.y[origins], width, origins)


class Validation:
    def __init__(self, data: Dataset, settings: Settings) -> None:
        self._data, self._settings, self.notes = data, settings, list[str]()
        # With nothing learned or chosen, one search can leave out each row's whole unit in turn.
        learns = settings.scale, settings.reduce, settings.resample, settings.time
        self.leaves_one_out = settings.textbook and not any(learns)
        self.rows = rows = data.train if self.leaves_one_out else self._sample()
        self.units = merged_groups(rows.groups, rows.identities)
        if (count := self.units.max() + 1) < min(_FEWEST_DISTINCT_ROWS, len(rows) / 2):
            self.units = group_numbers_of(rows.groups)
            if self.units.max() >= count:
                self.notes.append(
                    "Too few rows differ for identical ones to share a validation fold."
                )
        if self.leaves_one_out:
            held = np.random.default_rng(settings.seed).permutation(len(rows))[:_MOST_LEFT_OUT]
            self.folds = [Split(np.arange(len(rows)), np.sort(held))]
            self.most_k = len(rows) - int(np.bincount(self.units).max())
        else:
            self.folds = folds_of(data.target.strata(rows.y), self.units, rows.times, settings.seed)
            self.most_k = min((len(fold.train) for fold in self.folds), default=0)
        if self.most_k < 1:
            raise InputError("The training rows are too few, or in too few groups, to validate on.")
        self.truth = np.concatenate([rows.y[fold.test] for fold in self.folds])
        self._reduced: dict[tuple[PipelineConfig, int], tuple[Trained, Matrix]] = {}
        self._unreduced: dict[tuple[PipelineConfig, int], tuple[list[Step], Matrix, Matrix]] = {}
        self.widths: dict[
            PipelineConfig, tuple[int, int]
        ] = {}  # before and after reduction, once tried

    def _sample(self) -> Samples:
        """Return whole groups, or the latest rows, if all would take too long."""
        rows = self._data.train
        most = min(_MOST_ROWS, max(10_000, _MOST_CELLS // len(rows.values.read)))
        if len(rows) <= most:
            return rows
        if rows.times is not None:
            order = np.argsort(-rows.times, kind="stable")
        elif np.bincount(rows.groups).max() <= most / 50:
            order = np.argsort(
                group_numbers_of(rows.groups), kind="stable"
            )  # The rows are shuffled.
        else:
            order = np.arange(len(rows))
        self.notes.append(f"The settings were chosen on {most:,} of the training rows.")
        return rows.take(np.sort(order[:most]))

    def prepare(self, config: PipelineConfig, fold: int) -> tuple[Trained, Any]:
        """Return a fold's voters and its queries. What was costly to learn is remembered."""
        key, split = (replace(config, metric=""), fold), self.folds[fold]
        if (known := self._reduced.get(key)) is not None:
            return known
        rows = self.rows.take(split.train)
        if self.leaves_one_out:
            return train(config, rows, self._data, self._settings), Stored(split.test, self.units)
        steps, matrix, queries = self._features(config.unreduced(), fold)
        trained = _trained(config, steps, matrix, rows, self._data, self._settings)
        both = trained, reduced(trained.steps[len(steps) :], queries)
        if config.reduce in ("lda", "diagonal", "learned", "pca"):
            self._reduced[key] = both
        return both

    def _features(self, config: PipelineConfig, fold: int) -> tuple[list[Step], Matrix, Matrix]:
        if (known := self._unreduced.get((config, fold))) is None:
            fit, held = (self.rows.values.take(side) for side in vars(self.folds[fold]).values())
            steps, matrix = fit_features(config, self._data.parts, fit)
            known = steps, matrix, transformed(steps, held)
            if matrix.size < _MOST_REMEMBERED_CELLS:
                self._unreduced[config, fold] = known
        return known

    def search(self, config: PipelineConfig, fold: int, k: int, threads: int) -> FoldNeighbors:
        trained, queries = self.prepare(config, fold)
        if fold == 0:
            self.widths[config] = trained.width, trained.matrix.shape[1]
        device = self._settings.device
        params = metric_params(config.metric, trained.steps, trained.matrix)
        index = Index(
            trained.matrix,
            config.metric,
            metric_params=params,
            n_jobs=threads,
            device=device,
            copy=False,
        )

        def points() -> tuple[Matrix, Matrix]:
            again, queries = self.prepare(config, fold)
            return again.matrix, again.matrix[queries.ids] if self.leaves_one_out else queries

        return replace(FoldNeighbors.by(index, trained.y, queries, k), points=points)
