"""The local outlier factor."""

import warnings
from collections.abc import Callable
from dataclasses import field
from typing import Any

import numpy as np
from sklearn.utils.metaestimators import available_if

from nearkin.estimators import neighbourhoods
from nearkin.estimators.base import answers_in_kind, count_rows, parameters, some_rows
from nearkin.estimators.detectors import Detector, percentile
from nearkin.search.arrays import row_blocks
from nearkin.search.devices import home_of, on_host, sent_home
from nearkin.search.queries import Stored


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


@parameters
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

    n_neighbors: int = field(default=20, kw_only=False)
    novelty: bool = False

    def _fit_scores(self) -> None:
        count, everyone = self.n_samples_fit_, self._index.ids
        if self.n_neighbors > count:
            message = (
                f"n_neighbors ({self.n_neighbors}) is greater than the total number of samples"
            )
            warnings.warn(f"{message} ({count}), so it is lowered.", stacklevel=5)
        distances, ids = neighbourhoods.as_matrices(
            self._nearest(Stored(everyone), min(self.n_neighbors, count - 1))
        )
        firsts = np.where(distances[:, 0] == 0, np.minimum(ids[:, 0], everyone), everyone)
        while (firsts[firsts] != firsts).any():  # With gaps, rows at 0 can form chains.
            firsts = firsts[firsts]
        self._weights = np.bincount(firsts, minlength=count).astype(np.float64)
        positions = np.flatnonzero(self._weights)
        self.n_neighbors_ = k = max(1, min(ids.shape[1], len(positions) - 1))
        self._reaches, self._densities, factors = (
            np.zeros(count),
            np.full(count, np.inf),
            np.ones(count),
        )
        if len(positions) > 1:
            if len(positions) < count:
                distances, ids = distances[positions, :k], ids[positions, :k]
                again = (self._weights[ids] == 0).any(axis=1) | (self._weights[positions] > 1)
                found = self._index.search(Stored(positions[again]), k, self._weights > 0)
                distances[again], ids[again] = found
            twins = self._weights[positions] - 1
            self._reaches[positions] = np.where(distances < np.inf, distances, 0).max(axis=1)
            self._densities[positions] = self._density(
                distances, ids, twins, self._reaches[positions]
            )
            factors[positions] = self._factor(distances, ids, twins, self._densities[positions])
        self.negative_outlier_factor_ = -factors[firsts]
        is_auto = self.contamination == "auto"
        self.offset_ = (
            -1.5 if is_auto else percentile(self.negative_outlier_factor_, self.contamination)
        )

    def _mean(
        self, distances: np.ndarray, ids: np.ndarray, values: np.ndarray, twins: Any, own: Any
    ) -> np.ndarray:
        """Average over the rows at the neighbouring positions, and a row's own twins."""
        with np.errstate(invalid="ignore"):
            if (
                len(self._weights) == np.count_nonzero(self._weights)
                and distances[:, -1].max() < np.inf
            ):
                return np.einsum("qk->q", values) / values.shape[1]
            weights = np.where(distances < np.inf, self._weights[ids], 0)
            totals = np.where(weights > 0, weights * values, 0).sum(axis=1) + np.where(
                twins > 0, twins * own, 0
            )
            return totals / (weights.sum(axis=1) + twins)

    def _density(
        self, distances: np.ndarray, ids: np.ndarray, twins: Any, own_reach: Any
    ) -> np.ndarray:
        reaches = self._reaches.take(ids)
        with np.errstate(divide="ignore"):
            return 1 / self._mean(
                distances, ids, np.maximum(distances, reaches, out=reaches), twins, own_reach
            )

    def _factor(
        self, distances: np.ndarray, ids: np.ndarray, twins: Any, density: np.ndarray
    ) -> np.ndarray:
        """A row with nothing to be compared with gets 1, like a usual row."""
        with np.errstate(invalid="ignore"):
            factors = (
                self._mean(distances, ids, self._densities.take(ids), twins, density) / density
            )
        return np.where(np.isnan(factors), 1, factors)

    @_needs_novelty(False)
    def fit_predict(self, X: Any, y: Any = None) -> np.ndarray:
        """Return -1 for the outliers among the training rows, and 1 for the others."""
        flags = np.where(self.fit(X).negative_outlier_factor_ < self.offset_, -1, 1)
        return sent_home(flags, home_of(X))

    @_needs_novelty(True)
    @answers_in_kind
    def score_samples(self, X: Any) -> np.ndarray:
        """Return minus the factor of new rows."""
        queries, scores = self._queries(on_host(X)), []
        allowed = None if self._weights.all() else self._weights > 0
        for part in row_blocks(count_rows(queries), self.n_neighbors_ // 16):
            distances, ids = self._index.search(
                some_rows(queries, part), self.n_neighbors_, allowed
            )
            scores.append(-self._factor(distances, ids, 0, self._density(distances, ids, 0, 0)))
        return np.concatenate(scores)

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
