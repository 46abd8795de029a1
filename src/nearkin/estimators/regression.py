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
from nearkin.utils.checks import check_between, check_choice
from nearkin.utils.containers.arrays import as_dense, read_only
from nearkin.utils.docstrings import fill_docstring
from nearkin.utils.errors import InputError


@estimator_dataclass
class _Regressor(RegressorMixin, Predictor):
    aggregate: str = "mean"

    def _fit_targets(self, y: np.ndarray) -> None:
        y = check_array(y, dtype=np.float64, ensure_2d=False, input_name="y")
        self._is_flat, self._targets = y.ndim == 1, np.array(y.reshape(len(y), -1).T, order="C")

    @property
    def _y(self) -> np.ndarray:
        """As in scikit-learn: the targets, in the shape in which they were given."""
        return read_only(self._targets[0] if self._is_flat else self._targets.T)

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

    @fill_docstring
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the coefficient of determination, R², of the predictions.

        Parameters
        ----------
        %(score_parameters)s

        Returns
        -------
        r2 : float
            1 for perfect predictions, 0 for ones as good as the mean of `y`, and negative for worse
            ones. With several outputs, it is their average.

        Examples
        --------
        >>> from nearkin import KNeighborsRegressor
        >>> model = KNeighborsRegressor(1).fit([[0], [9]], [10, 30])
        >>> model.score([[1], [8]], [0, 40])
        0.75
        """
        return self._scored(r2_score, X, y, sample_weight)

    @answers_in_kind
    @fill_docstring
    def predict(self, X: Any) -> np.ndarray:
        """Predict each query's value from its neighbours' targets.

        Parameters
        ----------
        %(X_query)s

        Returns
        -------
        y : float64 ndarray of shape (n_queries,) or (n_queries, n_outputs)
            The predictions. A query with no neighbours gets NaN, with a warning.

        Examples
        --------
        >>> from nearkin import KNeighborsRegressor
        >>> KNeighborsRegressor(2).fit([[0], [1], [9]], [10, 20, 90]).predict([[0], [8]])
        array([15., 55.])
        """
        return self._warn_of_nan(self._answer(self._queries(X), self._decide))

    @answers_in_kind
    @fill_docstring
    def predict_quantiles(self, X: Any, q: Any) -> np.ndarray:
        """Return weighted quantiles of the targets of each query's neighbours.

        They follow NumPy's method "averaged_inverted_cdf". For a range that holds the truth as
        often as you ask, use `predict_interval`.

        Parameters
        ----------
        %(X_query)s
        %(q)s

        Returns
        -------
        %(quantiles)s

        Examples
        --------
        >>> from nearkin import KNeighborsRegressor
        >>> model = KNeighborsRegressor(3).fit([[0], [1], [2], [9]], [10, 20, 60, 90])
        >>> model.predict_quantiles([[1]], [0, 0.5, 1])
        array([[10., 20., 60.]])
        """
        queries, levels = self._queries(X), np.array(q, np.float64, ndmin=1)
        if levels.ndim > 1 or not ((levels >= 0) & (levels <= 1)).all():
            raise InputError(f"q must be a level from 0 to 1, or a list of them, not {q!r}")
        found = self._shaped(self._all_quantiles(queries, levels))
        return self._warn_of_nan(found if np.ndim(q) else found[..., 0])

    @answers_in_kind
    @fill_docstring
    def predict_interval(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """Return a conformal prediction interval for each query.

        A few neighbours' quantiles cover too little, so they are moved out by as much as
        the training rows show to be needed, each left out with its copies.

        Parameters
        ----------
        %(X_query)s
        %(coverage)s

        Returns
        -------
        %(intervals)s

        Examples
        --------
        >>> from nearkin import KNeighborsRegressor
        >>> model = KNeighborsRegressor().fit([[x] for x in range(100)], list(range(100)))
        >>> model.predict_interval([[50]], coverage=0.9)
        array([[48., 52.]])
        """
        self._check_whole("predict_interval")
        queries, coverage = self._queries(X), check_between("coverage", coverage, 0, 1)
        usual = conformal.usual_place(coverage)
        margins = np.array([own.thresholds(coverage, 1, usual) for own in self._calibrations()])
        ends = self._all_quantiles(queries, conformal.USUAL_LEVELS[usual]) + np.maximum(
            margins, 0
        ) * [-1, 1]
        return self._warn_of_nan(self._shaped(ends))

    def _stored_targets(self) -> np.ndarray:
        return self._targets.T

    def _nonconformity(self, queries: Any, truth: np.ndarray, output: int) -> np.ndarray:
        """How far a row's target is outside the neighbours' quantiles, at each usual coverage."""
        ends = self._all_quantiles(queries, conformal.USUAL_LEVELS.ravel())[:, output]
        return conformal.interval_misses(ends, truth)


@fill_docstring
@estimator_dataclass
class KNeighborsRegressor(_Regressor, KPredictor):
    """Predict a number from the targets of the k nearest training rows.

    It takes the place of scikit-learn's class of this name. The search is exact unless `recall` is
    below 1.

    Parameters
    ----------
    n_neighbors : int, default=5
        The number of neighbours behind each prediction, k.
    %(weights)s
    %(aggregate)s
    %(include_ties)s
    %(search_parameters)s

    Attributes
    ----------
    %(search_attributes)s

    Examples
    --------
    >>> from nearkin import KNeighborsRegressor
    >>> KNeighborsRegressor(n_neighbors=2).fit([[0], [1], [9]], [10, 20, 90]).predict([[0.5]])
    array([15.])
    """


@fill_docstring
@estimator_dataclass
class RadiusNeighborsRegressor(_Regressor, RadiusPredictor):
    """Predict a number from the targets of the training rows within a radius.

    It takes the place of scikit-learn's class of this name. A query with no neighbours gets NaN,
    with a warning.

    Parameters
    ----------
    radius : float, default=1.0
        The greatest distance of a neighbour. A row at exactly this distance is included.
    %(weights)s
    %(aggregate)s
    %(search_parameters)s

    Attributes
    ----------
    %(search_attributes)s

    Examples
    --------
    >>> from nearkin import RadiusNeighborsRegressor
    >>> RadiusNeighborsRegressor(radius=2).fit([[0], [1], [9]], [10, 20, 90]).predict([[0], [8]])
    array([15., 90.])
    """
