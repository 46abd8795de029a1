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
    category_flags,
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
from nearkin.utils.containers.arrays import Matrix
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


def task_of(rows: Samples, data: Dataset, settings: Settings, is_final: bool = True) -> Task:
    return Task(rows.y, data.score, settings.seed, units_of(rows), is_final)


def units_of(rows: Samples) -> np.ndarray:
    """Number the rows that stay together: a group's, and identical ones unless too few differ."""
    units = merged_groups(rows.groups, rows.identities)
    is_enough = units.max() + 1 >= min(_FEWEST_DISTINCT_ROWS, len(rows) / 2)
    return units if is_enough else group_numbers_of(rows.groups)


def train(config: PipelineConfig, rows: Samples, data: Dataset, settings: Settings) -> Trained:
    task = task_of(rows, data, settings)
    steps, matrix = fit_features(config, data.parts, rows.values, task)
    return _trained(config, steps, matrix, rows, task, data, settings)


def _trained(
    config: PipelineConfig,
    steps: list[Step],
    matrix: Matrix,
    rows: Samples,
    task: Task,
    data: Dataset,
    settings: Settings,
) -> Trained:
    """Reduce and resample the features."""
    steps, width = [*steps], matrix.shape[1]
    if config.learns_space:
        task = task._replace(is_category=category_flags(steps, rows.values))
    for step in fit_reduction(config, matrix, task):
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
        self.units = units_of(rows)
        if self.units.max() > merged_groups(rows.groups, rows.identities).max():
            self.notes.append("Too few rows differ for identical ones to share a validation fold.")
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
        steps, matrix, queries = self.features(config.unreduced(), fold)
        task = task_of(rows, self._data, self._settings, is_final=False)
        trained = _trained(config, steps, matrix, rows, task, self._data, self._settings)
        both = trained, reduced(trained.steps[len(steps) :], queries)
        if config.reduce not in ("none", "select"):
            self._reduced[key] = both
        return both

    def features(self, config: PipelineConfig, fold: int) -> tuple[list[Step], Matrix, Matrix]:
        if (known := self._unreduced.get((config, fold))) is None:
            fit, held = (self.rows.take(side) for side in vars(self.folds[fold]).values())
            task = task_of(fit, self._data, self._settings)
            steps, matrix = fit_features(config, self._data.parts, fit.values, task)
            known = steps, matrix, transformed(steps, held.values)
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

        found = FoldNeighbors.by(index, trained.y, queries, k)
        return replace(found, points=points, origins=self.folds[fold].train[trained.origins])
