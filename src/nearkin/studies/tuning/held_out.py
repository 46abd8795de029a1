"""The answers under every k and vote, from one search for the most neighbours."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nearkin.estimators.classification import KNeighborsClassifier
from nearkin.estimators.regression import KNeighborsRegressor
from nearkin.kernels.rules.votes import Neighborhoods
from nearkin.rules import averaging, neighbor_lists, weighting
from nearkin.rules.scores import Score
from nearkin.rules.sweep import Sweep
from nearkin.rules.voting import ClassVote
from nearkin.search.execution.queries import Stored
from nearkin.search.index import Index
from nearkin.search.metrics.capabilities import capabilities_of
from nearkin.studies.tuning.vote_params import VoteParams
from nearkin.utils.containers.arrays import Matrix, as_dense


@dataclass(frozen=True)
class VoteConfig:
    """What every vote in a study shares."""

    n_classes: int  # 0 for quantities
    alert_class: int | None = None
    alert_count: int = 1
    device: str = "cpu"

    def estimator(self, rule: VoteParams, metric: str) -> Any:
        shared: dict[str, Any] = {"weights": rule.weights, "metric": metric, "device": self.device}
        if not self.n_classes:
            return KNeighborsRegressor(rule.k, aggregate=rule.aggregate or "mean", **shared)
        alert: dict[str, Any] = {"alert_class": self.alert_class, "alert_count": self.alert_count}
        return KNeighborsClassifier(rule.k, class_weight=rule.class_weight, **alert, **shared)


@dataclass(frozen=True)
class FoldNeighbors:
    """Some queries' neighbours among some rows."""

    distances: np.ndarray
    ids: np.ndarray
    targets: np.ndarray  # of the rows
    # The rows and the queries. Only a local linear fit needs them, so they are made on demand.
    points: Callable[[], tuple[Matrix, Matrix]]
    origins: np.ndarray | None = None  # each row's place among all those of the validation

    @classmethod
    def by(cls, index: Index, targets: np.ndarray, queries: Any, k: int) -> FoldNeighbors:
        """Find k + 1 if there are so many, since the last one scales the kernels."""
        is_stored = isinstance(queries, Stored)
        left_out = (
            0
            if not is_stored
            else 1
            if queries.groups is None
            else np.bincount(queries.groups).max()
        )

        def points() -> tuple[Matrix, Matrix]:
            return index.rows(index.ids), index.rows(queries.ids) if is_stored else queries

        return cls(*index.search(queries, min(k + 1, int(len(index) - left_out))), targets, points)

    def with_selves(self, own: np.ndarray) -> FoldNeighbors:
        return replace(
            self, distances=np.insert(self.distances, 0, 0, 1), ids=np.column_stack([own, self.ids])
        )


class HeldOutNeighbors:
    """Several folds' neighbours as one, so that a rule costs one call."""

    def __init__(
        self, vote_config: VoteConfig, metric: str, folds: Sequence[FoldNeighbors]
    ) -> None:
        self._vote_config, self._metric, self._folds = vote_config, metric, folds
        self.most_k = min(fold.ids.shape[1] for fold in folds)
        offsets = np.cumsum([0, *(len(fold.targets) for fold in folds)])
        widest = neighbor_lists.from_matrices(
            np.vstack([fold.distances[:, : self.most_k] for fold in folds]),
            np.vstack([f.ids[:, : self.most_k] + o for f, o in zip(folds, offsets, strict=False)]),
        )
        self.targets = np.concatenate([fold.targets for fold in folds])
        self._class_votes: dict[str | None, ClassVote] = {}
        self._sweep = Sweep(widest)
        self._points: tuple[Any, ...] | None = None

    def nearest(self, k: int) -> tuple[np.ndarray, np.ndarray]:
        """Return each query's least distances, and those rows' places in the validation."""
        k = min(k, self.most_k)
        places = [
            f.ids[:, :k] if f.origins is None else f.origins[f.ids[:, :k]] for f in self._folds
        ]
        return np.vstack([fold.distances[:, :k] for fold in self._folds]), np.vstack(places)

    def _class_vote(self, class_weight: str | None) -> ClassVote:
        if class_weight not in self._class_votes:
            vote_config, codes = (
                self._vote_config,
                self.targets.astype(np.min_scalar_type(self._vote_config.n_classes)),
            )
            rule = class_weight, "first", vote_config.alert_class, vote_config.alert_count
            vote = ClassVote(
                np.arange(vote_config.n_classes), codes, weighting.NO_ROW_WEIGHTS, *rule
            )
            self._class_votes[class_weight] = vote
        return self._class_votes[class_weight]

    def weighted(self, rule: VoteParams) -> tuple[Neighborhoods, np.ndarray]:
        return self._sweep.at(rule.k, weighting.parse(rule.weights, capabilities_of(self._metric)))

    def shares(self, rule: VoteParams) -> np.ndarray:
        return self._class_vote(rule.class_weight).shares(*self.weighted(rule))

    def answers(self, rule: VoteParams, score: Score) -> np.ndarray:
        """Return what a score judges. No class is ruled out by a few neighbours."""
        if not score.needs_probabilities:
            return self.predict(rule)
        vote, doubt = self._class_vote(None), 1 / (rule.k + 2)
        return (1 - doubt) * self.shares(rule) + doubt * vote.sizes / vote.sizes.sum()

    def predict(self, rule: VoteParams) -> np.ndarray:
        weighted = self.weighted(rule)
        if self._vote_config.n_classes:
            return self._class_vote(rule.class_weight).winners(*weighted)
        answers = averaging.aggregated(
            rule.aggregate, *weighted, self.targets[None], self._all_points
        )
        return np.nan_to_num(answers.ravel(), nan=float(self.targets.mean()))  # where nobody votes

    def _all_points(self) -> tuple[Any, ...]:
        if self._points is None:
            sides = list(zip(*(fold.points() for fold in self._folds), strict=True))
            # Folds may know different numbers of categories.
            width = max(part.shape[1] for part in sides[0])
            rows, queries = (
                np.vstack(
                    [np.pad(as_dense(p), ((0, 0), (0, width - p.shape[1]))) for p in side],
                    dtype=float,
                )
                for side in sides
            )
            spreads = averaging.spreads_of(rows.__getitem__, np.arange(len(rows)))
            self._points = queries, rows.__getitem__, spreads
        return self._points
