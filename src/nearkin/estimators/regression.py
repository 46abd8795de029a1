"""Regression from the neighbours' targets."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils.validation import check_array

from nearkin.estimators.base import answers_in_kind, estimator_dataclass
from nearkin.estimators.supervised import KPredictor, Predictor, RadiusPredictor, WeightedNeighbors
from nearkin.rules import averaging, conformal
from nearkin.search.execution.queries import Stored
from nearkin.utils.arrays import as_dense
from nearkin.utils.checks import check_between, check_choice
from nearkin.utils.errors import InputError

_LEVELS = (1 + conformal.USUAL_COVERAGES[:, None] * [-1, 1]) / 2


@estimator_dataclass
class _Regressor(RegressorMixin, Predictor):
    aggregate: str = "mean"

    def _fit_targets(self, y: np.ndarray) -> None:
        y = check_array(y, dtype=np.float64, ensure_2d=False, input_name="y")
        self._is_flat, self._targets = y.ndim == 1, np.array(y.reshape(len(y), -1).T, order="C")

    def _add_targets(self, y: np.ndarray) -> None:
        old, is_flat = self._targets, self._is_flat
        self._fit_targets(y)
        if len(self._targets) != len(old):
            raise InputError(f"y has {len(self._targets)} outputs, but the model has {len(old)}")
        self._targets, self._is_flat = np.hstack([old, self._targets]), is_flat

    def _prepare_rule(self) -> None:
        super()._prepare_rule()
        check_choice("aggregate", self.aggregate, ("mean", "median", "linear"))
        if self.aggregate == "linear":
            if not self._index.capabilities.has_coordinates:
                raise InputError(
                    f"aggregate='linear' needs complete numeric columns, not metric={self.metric!r}"
                )
            self._spreads = averaging.spreads_of(self._rows, self._index.ids)

    def _rows(self, ids: np.ndarray) -> np.ndarray:
        return as_dense(self._index.rows(ids)).astype(np.float64)

    def _shaped(self, answers: np.ndarray) -> np.ndarray:
        return answers[:, 0] if self._is_flat else answers

    def _decide(self, weighted: WeightedNeighbors) -> np.ndarray:
        queries, neighborhoods, votes = weighted

        def points() -> tuple[Any, ...]:
            own = self._rows(queries.ids) if isinstance(queries, Stored) else as_dense(queries)
            return own, self._rows, self._spreads

        return self._shaped(
            averaging.aggregated(self.aggregate, neighborhoods, votes, self._targets, points)
        )

    def _quantiles(self, weighted: WeightedNeighbors, levels: np.ndarray) -> np.ndarray:
        return averaging.quantiles(weighted.neighborhoods, weighted.votes, self._targets, levels)

    def _all_quantiles(self, queries: Any, levels: np.ndarray) -> np.ndarray:
        return self._answer(
            queries, lambda weighted: self._quantiles(weighted, levels), len(levels)
        )

    def _outputs(self, weighted: WeightedNeighbors) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        return ((targets, weighted.votes) for targets in self._targets)

    def _warn_of_nan(self, answers: np.ndarray) -> np.ndarray:
        if np.isnan(answers).any():
            where = (
                "within specified radius" if hasattr(self, "radius") else "at a defined distance"
            )
            warnings.warn(
                f"One or more samples have no neighbors {where}; predicting NaN.", stacklevel=4
            )
        return answers

    def targets_of(self, ids: np.ndarray) -> np.ndarray:
        return self._targets[0, ids]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the R² of the predictions."""
        return self._scored(r2_score, X, y, sample_weight)

    @answers_in_kind
    def predict(self, X: Any) -> np.ndarray:
        """Return each query's value. `X=None` predicts each training row from the others."""
        return self._warn_of_nan(self._answer(self._queries(X), self._decide))

    @answers_in_kind
    def predict_quantiles(self, X: Any, q: Any) -> np.ndarray:
        """Return weighted quantiles of the neighbours' targets.

        `q` is a level from 0 to 1, or a list of them, which adds a last axis to the result.
        """
        queries, levels = self._queries(X), np.array(q, np.float64, ndmin=1)
        if levels.ndim > 1 or not ((levels >= 0) & (levels <= 1)).all():
            raise InputError(f"q must be a level from 0 to 1, or a list of them, not {q!r}")
        found = self._shaped(self._all_quantiles(queries, levels))
        return self._warn_of_nan(found if np.ndim(q) else found[..., 0])

    @answers_in_kind
    def predict_interval(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """Return, along a last axis, the ends of an interval that holds the truth that often.

        A few neighbours' quantiles cover too little, so they are moved out by as much as
        the training rows show to be needed, each left out with its copies.
        """
        self._check_whole("predict_interval")
        queries, coverage = self._queries(X), check_between("coverage", coverage, 0, 1)
        usual = int(np.abs(conformal.USUAL_COVERAGES - coverage).argmin())
        margins = np.array([own.thresholds(coverage, 1, usual) for own in self._calibrations()])
        ends = self._all_quantiles(queries, _LEVELS[usual]) + np.maximum(margins, 0) * [-1, 1]
        return self._warn_of_nan(self._shaped(ends))

    def _stored_targets(self) -> np.ndarray:
        return self._targets.T

    def _nonconformity(self, queries: Any, truth: np.ndarray, output: int) -> np.ndarray:
        """How far a row's target is outside the neighbours' quantiles, at each usual coverage."""
        ends = self._all_quantiles(queries, _LEVELS.ravel())[:, output]
        return np.maximum(ends[:, 0::2] - truth[:, None], truth[:, None] - ends[:, 1::2])


@estimator_dataclass
class KNeighborsRegressor(_Regressor, KPredictor):
    """A value from the k nearest rows, in place of scikit-learn's class of this name.

    Parameters
    ----------
    n_neighbors : int, default=5
    aggregate : {"mean", "median", "linear"}, default="mean"
        ``"linear"`` fits a plane to each query's neighbours. All three use the weights.
    weights, include_ties
        As in `KNeighborsClassifier`.
    metric, p, metric_params, algorithm, recall, leaf_size, n_jobs, device
        As in `NearestNeighbors`.

    Examples
    --------
    >>> KNeighborsRegressor(2).fit([[0], [1], [9]], [10, 20, 90]).predict([[0.5]])
    array([15.])
    """


@estimator_dataclass
class RadiusNeighborsRegressor(_Regressor, RadiusPredictor):
    """A value from the rows within a radius, in place of scikit-learn's class of this name.

    It has the rules of `KNeighborsRegressor`. A query with no neighbours gets NaN, with a warning.
    """
