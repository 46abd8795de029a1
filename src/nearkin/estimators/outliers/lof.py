"""The local outlier factor."""

import warnings
from collections.abc import Callable
from dataclasses import field
from typing import Any

import numpy as np
from sklearn.utils.metaestimators import available_if

from nearkin.estimators.base import answers_in_kind, estimator_dataclass
from nearkin.estimators.outliers.base import Detector
from nearkin.rules import neighbor_lists
from nearkin.rules.outliers.knn_distance import offset_for
from nearkin.rules.outliers.lof import USUAL_K, ReachabilityDensities
from nearkin.search.execution.queries import Stored
from nearkin.utils.devices import on_host, output_device, to_device


def _needs_novelty(wanted: bool) -> Callable[[Any], Any]:
    """Offer a method only with this setting, so that training rows are not scored as new ones."""

    def decorate(method: Any) -> Any:
        def check(model: Any) -> bool:
            if bool(model.novelty) != wanted:
                raise AttributeError(
                    f"{method.__name__} is not available when novelty={not wanted}"
                )
            return True

        return available_if(check)(method)

    return decorate


@estimator_dataclass
class LocalOutlierFactor(Detector):
    """How much less dense a row's surroundings are than its neighbours', as in scikit-learn.

    Identical rows make one position, which counts once towards `n_neighbors` and as often as it
    occurs in the averages. So duplicates cannot make their neighbours' scores explode, and without
    duplicates the scores are scikit-learn's.

    Parameters
    ----------
    n_neighbors : int, default=20
    contamination : "auto" or float, default="auto"
    novelty : bool, default=False
        False gives `fit_predict` for the training rows, and True the methods for new rows.
    metric, p, metric_params, algorithm, recall, leaf_size, n_jobs, device
        As in `NearestNeighbors`.

    Examples
    --------
    >>> LocalOutlierFactor(2).fit_predict([[0], [0], [0], [0.1], [0.2], [0.3], [50]])
    array([ 1,  1,  1,  1,  1,  1, -1])
    """

    n_neighbors: int = field(default=USUAL_K, kw_only=False)
    novelty: bool = False

    def _fit_scores(self) -> None:
        count, everyone = self.n_samples_fit_, self._index.ids
        if self.n_neighbors > count:
            message = (
                f"n_neighbors ({self.n_neighbors}) is greater than the total number of samples"
            )
            warnings.warn(f"{message} ({count}), so it is lowered.", stacklevel=5)
        neighborhoods = self._nearest(Stored(everyone), min(self.n_neighbors, count - 1))
        self._densities, factors = ReachabilityDensities.of(
            self._index, *neighbor_lists.as_matrices(neighborhoods)
        )
        self.n_neighbors_, self.negative_outlier_factor_ = self._densities.k, -factors
        is_auto = self.contamination == "auto"
        self.offset_ = -1.5 if is_auto else offset_for(-factors, self.contamination)

    @_needs_novelty(False)
    def fit_predict(self, X: Any, y: Any = None) -> np.ndarray:
        """Return -1 for the outliers among the training rows, and 1 for the others."""
        flags = np.where(self.fit(X).negative_outlier_factor_ < self.offset_, -1, 1)
        return to_device(flags, output_device(X))

    @_needs_novelty(True)
    @answers_in_kind
    def score_samples(self, X: Any) -> np.ndarray:
        """Return minus the factor of new rows."""
        queries = self._queries(on_host(X))
        return -self._densities.factors(self._index, queries)

    @_needs_novelty(True)
    @answers_in_kind
    def decision_function(self, X: Any) -> np.ndarray:
        return self.score_samples(on_host(X)) - self.offset_

    @_needs_novelty(True)
    @answers_in_kind
    def predict(self, X: Any = None) -> np.ndarray:
        scores = (
            self.negative_outlier_factor_
            if X is None and hasattr(self, "offset_")
            else self.score_samples(on_host(X))
        )
        return np.where(scores < self.offset_, -1, 1)
