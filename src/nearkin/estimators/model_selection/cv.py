"""Choose k, the metric and the decision rule by cross-validation, with one search for each fold."""

from typing import Any

import numpy as np
from sklearn.base import (
    ClassifierMixin,
    RegressorMixin,
)

from nearkin.estimators.base import estimator_dataclass
from nearkin.estimators.classification import KNeighborsClassifier
from nearkin.estimators.model_selection.base import NeighborsCV
from nearkin.estimators.model_selection.trials import SPACE
from nearkin.estimators.regression import KNeighborsRegressor
from nearkin.utils.docstrings import fill_docstring


@fill_docstring
@estimator_dataclass
class KNeighborsClassifierCV(ClassifierMixin, NeighborsCV):
    """A k-nearest-neighbours classifier that chooses its own settings by cross-validation.

    Every combination of the listed values is tried. One search for each fold, metric, preprocessor
    and sampler serves every k and decision rule.

    Parameters
    ----------
    %(cv_parameters)s
    scoring : str or callable, default=None
        The name of a scikit-learn scorer, such as "balanced_accuracy", "f1_macro" or "roc_auc", or
        a function ``scoring(estimator, X, y)`` that predicts on the whole `X`. None means
        "accuracy", which counts against class weights: with those, use "balanced_accuracy".
    class_weight : "balanced", dict or list, default=None
        One weighting of the classes, or a list of them to try.
        %(class_weight_choices)s
    %(class_rules)s
    %(cv_search_parameters)s

    Attributes
    ----------
    %(classes_)s
    %(cv_attributes)s

    Examples
    --------
    >>> from nearkin import KNeighborsClassifierCV
    >>> X, y = [[0], [1], [2], [10], [11], [12]], [0, 0, 0, 1, 1, 1]
    >>> KNeighborsClassifierCV(n_neighbors=[1, 3, 5]).fit(X, y).best_params_
    {'n_neighbors': 3}
    """

    class_weight: Any = None
    tie_break: str = "first"
    alert_class: Any = None
    alert_count: int = 1

    score = NeighborsCV.score

    def _listed(self) -> tuple[str, ...]:
        return *SPACE, "weights", "class_weight"

    def _estimator(self) -> Any:
        return self._shared(
            KNeighborsClassifier(max(5, self.alert_count) if self.alert_class is not None else 5)
        )

    @property
    def classes_(self) -> Any:
        return self.best_estimator_.classes_

    @fill_docstring
    def predict_proba(self, X: Any) -> Any:
        """Estimate the probability of each class, as its share of the chosen model's vote.

        Parameters
        ----------
        %(X_query)s

        Returns
        -------
        %(probabilities)s

        Examples
        --------
        >>> from nearkin import KNeighborsClassifierCV
        >>> model = KNeighborsClassifierCV([1, 3]).fit([[0], [1], [8], [9]], [0, 0, 1, 1])
        >>> model.predict_proba([[7]])
        array([[0., 1.]])
        """
        return self._ask(X, "predict_proba")

    @fill_docstring
    def predict_set(self, X: Any, coverage: float = 0.9) -> Any:
        """Return the classes that cannot be ruled out, as a conformal prediction set.

        Each class has its own threshold, from training rows that are left out with their copies and
        `groups`. With a preprocessor or a sampler, they come from five folds that neither has seen.

        Parameters
        ----------
        %(X_query)s
        %(coverage)s

        Returns
        -------
        %(sets)s

        Examples
        --------
        >>> from nearkin import KNeighborsClassifierCV
        >>> X, y = [[x] for x in range(100)], [0] * 50 + [1] * 50
        >>> KNeighborsClassifierCV([3, 5]).fit(X, y).predict_set([[10]])
        array([[ True, False]])
        """
        return self._ask(X, "predict_set", coverage)


@fill_docstring
@estimator_dataclass
class KNeighborsRegressorCV(RegressorMixin, NeighborsCV):
    """A k-nearest-neighbours regressor that chooses its own settings by cross-validation.

    Every combination of the listed values is tried. One search for each fold, metric, preprocessor
    and sampler serves every k and decision rule.

    Parameters
    ----------
    %(cv_parameters)s
    scoring : str or callable, default=None
        The name of a scikit-learn scorer, such as "neg_mean_absolute_error", or a function
        ``scoring(estimator, X, y)`` that predicts on the whole `X`. None means "r2".
    aggregate : {"mean", "median", "linear"} or a list of them to try, default="mean"
        %(aggregate_choices)s
    %(cv_search_parameters)s

    Attributes
    ----------
    %(cv_attributes)s

    Examples
    --------
    >>> from nearkin import KNeighborsRegressorCV
    >>> X, y = [[x] for x in range(20)], list(range(20))
    >>> KNeighborsRegressorCV(n_neighbors=[1, 2, 10]).fit(X, y).best_params_
    {'n_neighbors': 2}
    """

    aggregate: Any = "mean"

    score = NeighborsCV.score

    def _listed(self) -> tuple[str, ...]:
        return *SPACE, "weights", "aggregate"

    def _estimator(self) -> Any:
        return self._shared(KNeighborsRegressor())

    @fill_docstring
    def predict_quantiles(self, X: Any, q: Any) -> np.ndarray:
        """Return weighted quantiles of the targets of each query's neighbours in the chosen model.

        Parameters
        ----------
        %(X_query)s
        %(q)s

        Returns
        -------
        %(quantiles)s

        Examples
        --------
        >>> from nearkin import KNeighborsRegressorCV
        >>> X, y = [[x] for x in range(20)], list(range(20))
        >>> KNeighborsRegressorCV([3, 9]).fit(X, y).predict_quantiles([[10]], [0, 0.5, 1])
        array([[ 9., 10., 11.]])
        """
        return self._ask(X, "predict_quantiles", q)

    @fill_docstring
    def predict_interval(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """Return a conformal prediction interval for each query.

        Its width is calibrated on training rows that are left out with their copies and `groups`.
        With a preprocessor or a sampler, they come from five folds that neither has seen.

        Parameters
        ----------
        %(X_query)s
        %(coverage)s

        Returns
        -------
        %(intervals)s

        Examples
        --------
        >>> from nearkin import KNeighborsRegressorCV
        >>> X, y = [[x] for x in range(100)], list(range(100))
        >>> KNeighborsRegressorCV([5, 25]).fit(X, y).predict_interval([[50]])
        array([[48., 52.]])
        """
        return self._ask(X, "predict_interval", coverage)
