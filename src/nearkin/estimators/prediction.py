"""Classification and regression by the k nearest rows."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_consistent_length, column_or_1d

from nearkin.estimators.base import KNeighborsBase
from nearkin.estimators.rules import Weights, class_votes, vote_weights, winning_class


class _KNeighborsPredictor(KNeighborsBase):
    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: Weights = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float = 2,
        metric: Any = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors, self.weights = n_neighbors, weights
        self.algorithm, self.leaf_size, self.n_jobs = algorithm, leaf_size, n_jobs
        self.metric, self.p, self.metric_params = metric, p, metric_params

    def _fit_rows(self, X: Any, y: np.ndarray) -> None:
        self._checked_k(self.n_neighbors)
        if not (callable(self.weights) or self.weights in ("uniform", "distance", None)):
            raise ValueError(f"weights must be uniform, distance or a function: {self.weights!r}")
        check_consistent_length(X, y)
        self._fit_index(self._validated(X, reset=True))

    def _votes(self, X: Any) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for distances, ids in self._neighbour_batches(X):
            yield ids, vote_weights(distances, self.weights)


class KNeighborsClassifier(ClassifierMixin, _KNeighborsPredictor):
    """A vote among the k nearest rows, with the parameters of scikit-learn's class."""

    def fit(self, X: Any, y: Any) -> Self:
        """Copy the training rows and their labels."""
        y = column_or_1d(y, warn=True)
        check_classification_targets(y)
        self._fit_rows(X, y)
        self.classes_, self._y = np.unique(y, return_inverse=True)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Return the class with the most votes; a tie goes to the first class."""
        winners = [winning_class(self._y[i], v, len(self.classes_)) for i, v in self._votes(X)]
        return self.classes_[np.concatenate(winners)]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return each class's share of the vote."""
        parts = [class_votes(self._y[i], v, len(self.classes_)) for i, v in self._votes(X)]
        totals = np.concatenate(parts)
        return totals / totals.sum(axis=1, keepdims=True)


class KNeighborsRegressor(RegressorMixin, _KNeighborsPredictor):
    """The mean over the k nearest rows, with the parameters of scikit-learn's class."""

    def fit(self, X: Any, y: Any) -> Self:
        """Copy the training rows and their targets."""
        y = check_array(y, dtype=np.float64, ensure_2d=False, copy=True, input_name="y")
        self._fit_rows(X, y)
        self._y = y
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Return the weighted mean of the neighbours' targets."""
        means = [
            (np.einsum("qk,qk...->...q", votes, self._y[ids]) / votes.sum(axis=1)).T
            for ids, votes in self._votes(X)
        ]
        return np.concatenate(means)
