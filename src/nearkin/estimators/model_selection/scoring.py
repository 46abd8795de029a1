"""Score answers that are already known, with any scikit-learn scorer."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.metrics import check_scoring
from sklearn.utils import Tags

from nearkin.rules.batches import some_rows
from nearkin.rules.scores import FOR_CLASSES, Score
from nearkin.utils.errors import InputError

ResponseMethod = Callable[[str], Any]  # from a method's name to its answers


# A scorer spends a millisecond checking its input, which is more than the votes take.
_QUICK_FOR_CLASSES: dict[str, Any] = {name: Score(name).of for name in FOR_CLASSES[:2]}
_QUICK_FOR_NUMBERS: dict[str, Any] = {
    "r2": Score("r2").of,
    "neg_mean_squared_error": lambda y, p: -(Score("rmse").of(y, p) ** 2),
    "neg_root_mean_squared_error": lambda y, p: -Score("rmse").of(y, p),
    "neg_mean_absolute_error": lambda y, p: -Score("mae").of(y, p),
}


class _CachedEstimator(BaseEstimator):
    """Stands in for a fitted estimator, on the one set of rows that a scorer will pass it."""

    def __init__(
        self, model: Any, respond: ResponseMethod, labels: np.ndarray | None, X: Any
    ) -> None:
        self.model, self.respond, self.labels, self.X = model, respond, labels, X
        if hasattr(model, "classes_"):
            self.classes_ = model.classes_ if labels is None else labels[model.classes_]

    def __sklearn_tags__(self) -> Tags:
        return self.model.__sklearn_tags__()

    def _ask(self, method: str, X: Any) -> Any:
        if X is not self.X and not np.array_equal(X, self.X):
            raise InputError(
                "a scoring function must ask about the X that it is given, whole and unchanged"
            )
        return self.respond(method)

    def predict(self, X: Any) -> np.ndarray:
        predicted = self._ask("predict", X)
        return predicted if self.labels is None else self.labels[predicted]

    def predict_proba(self, X: Any) -> Any:
        return self._ask("predict_proba", X)

    def score(self, X: Any, y: Any) -> float:
        return check_scoring(self.model, default_scoring(self.model))(self, X, y)


def default_scoring(estimator: Any) -> str:
    return "accuracy" if is_classifier(estimator) else "r2"


class Scorer:
    """Scores rows of X and y. With `labels`, y and all predictions are places in that array."""

    def __init__(
        self, estimator: Any, scoring: Any, X: Any, y: np.ndarray, labels: np.ndarray | None
    ) -> None:
        if not (scoring is None or isinstance(scoring, str) or callable(scoring)):
            raise InputError(f"scoring must be one name or one function, not {scoring!r}")
        self._name = scoring or default_scoring(estimator)
        self.scorer = check_scoring(estimator, self._name)
        self._X, self._y, self.labels = X, y, labels
        self._quick = _QUICK_FOR_CLASSES if is_classifier(estimator) else _QUICK_FOR_NUMBERS
        self.is_quick = self._name in self._quick

    def truth(self, rows: np.ndarray | slice) -> np.ndarray:
        """Return some rows' targets as the user gave them."""
        return self._y[rows] if self.labels is None else self.labels[self._y[rows]]

    def codes(self, targets: Any) -> np.ndarray:
        """Undo `truth`."""
        return np.asarray(targets) if self.labels is None else np.searchsorted(self.labels, targets)

    def on(self, rows: np.ndarray) -> Callable[[Any, ResponseMethod], float]:
        """Return a function that scores a model's answers for these rows."""
        y, quick = self._y[rows], self._quick.get(self._name)
        if quick and y.ndim == 1 and (self._name != "r2" or np.ptp(y) > 0):
            return lambda _, respond: float(quick(y, respond("predict")))
        X, truth = some_rows(self._X, rows), self.truth(rows)
        return lambda model, respond: float(
            self.scorer(_CachedEstimator(model, respond, self.labels, X), X, truth)
        )
