"""Try recipes on folds of the training rows. Nothing here sees a test row."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nearkin.estimators.copies import joined, numbered
from nearkin.estimators.oversampling import ADASYN, SMOTE
from nearkin.estimators.undersampling import (
    CondensedNearestNeighbour,
    EditedNearestNeighbours,
    TomekLinks,
)
from nearkin.search.arrays import Matrix
from nearkin.search.index import Index
from nearkin.search.queries import Stored
from nearkin.studies.dataset import Dataset, Rows
from nearkin.studies.hearing import Found
from nearkin.studies.learning import learn_features
from nearkin.studies.recipes import Recipe
from nearkin.studies.reductions import learn_reduction
from nearkin.studies.settings import Settings
from nearkin.studies.split import Split, folds_of
from nearkin.studies.steps import Step, mapped, metric_params, prepared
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
    """A recipe's steps, and the rows that will vote."""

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


def train(recipe: Recipe, rows: Rows, data: Dataset, settings: Settings) -> Trained:
    return _trained(recipe, *learn_features(recipe, data.parts, rows.values), rows, data, settings)


def _trained(
    recipe: Recipe, steps: list[Step], matrix: Matrix, rows: Rows, data: Dataset, settings: Settings
) -> Trained:
    """Reduce and resample the features."""
    steps, width = [*steps], matrix.shape[1]
    for step in learn_reduction(recipe, matrix, rows.y, data.score, settings.seed):
        steps.append(step)
        matrix = step.apply(matrix)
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
        self.units = joined(rows.groups, rows.identities)
        if (count := self.units.max() + 1) < min(_FEWEST_DISTINCT_ROWS, len(rows) / 2):
            self.units = numbered(rows.groups)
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
        self._reduced: dict[tuple[Recipe, int], tuple[Trained, Matrix]] = {}
        self._unreduced: dict[tuple[Recipe, int], tuple[list[Step], Matrix, Matrix]] = {}
        self.widths: dict[Recipe, tuple[int, int]] = {}  # before and after reduction, once tried

    def _sample(self) -> Rows:
        """Return whole groups, or the latest rows, if all would take too long."""
        rows = self._data.train
        most = min(_MOST_ROWS, max(10_000, _MOST_CELLS // len(rows.values.read)))
        if len(rows) <= most:
            return rows
        if rows.times is not None:
            order = np.argsort(-rows.times, kind="stable")
        elif np.bincount(rows.groups).max() <= most / 50:
            order = np.argsort(numbered(rows.groups), kind="stable")  # The rows are shuffled.
        else:
            order = np.arange(len(rows))
        self.notes.append(f"The settings were chosen on {most:,} of the training rows.")
        return rows.take(np.sort(order[:most]))

    def prepare(self, recipe: Recipe, fold: int) -> tuple[Trained, Any]:
        """Return a fold's voters and its queries. What was costly to learn is remembered."""
        key, split = (replace(recipe, metric=""), fold), self.folds[fold]
        if (known := self._reduced.get(key)) is not None:
            return known
        rows = self.rows.take(split.train)
        if self.leaves_one_out:
            return train(recipe, rows, self._data, self._settings), Stored(split.test, self.units)
        steps, matrix, queries = self._features(recipe.unreduced(), fold)
        trained = _trained(recipe, steps, matrix, rows, self._data, self._settings)
        both = trained, mapped(trained.steps[len(steps) :], queries)
        if recipe.reduce in ("lda", "diagonal", "learned", "pca"):
            self._reduced[key] = both
        return both

    def _features(self, recipe: Recipe, fold: int) -> tuple[list[Step], Matrix, Matrix]:
        if (known := self._unreduced.get((recipe, fold))) is None:
            fit, held = (self.rows.values.take(side) for side in vars(self.folds[fold]).values())
            steps, matrix = learn_features(recipe, self._data.parts, fit)
            known = steps, matrix, prepared(steps, held)
            if matrix.size < _MOST_REMEMBERED_CELLS:
                self._unreduced[recipe, fold] = known
        return known

    def search(self, recipe: Recipe, fold: int, k: int, threads: int) -> Found:
        trained, queries = self.prepare(recipe, fold)
        if fold == 0:
            self.widths[recipe] = trained.width, trained.matrix.shape[1]
        device = self._settings.device
        params = metric_params(recipe.metric, trained.steps, trained.matrix)
        index = Index(
            trained.matrix,
            recipe.metric,
            metric_params=params,
            n_jobs=threads,
            device=device,
            copy=False,
        )

        def points() -> tuple[Matrix, Matrix]:
            again, queries = self.prepare(recipe, fold)
            return again.matrix, again.matrix[queries.ids] if self.leaves_one_out else queries

        return replace(Found.by(index, trained.y, queries, k), points=points)
