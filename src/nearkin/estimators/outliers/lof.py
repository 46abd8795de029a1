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
from nearkin.utils.containers.devices import on_host, output_device, to_device
from nearkin.utils.docstrings import fill_docstring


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


@fill_docstring
@estimator_dataclass
class LocalOutlierFactor(Detector):
    """Find outliers by how much less dense a row's surroundings are than its neighbours'.

    Identical rows make one position, which counts once towards `n_neighbors` and as often as it
    occurs in the averages. So duplicates cannot make their neighbours' scores explode, and without
    duplicates the scores are scikit-learn's. Every score depends on the other rows, so
    `partial_fit` and `remove` are not available.

    Parameters
    ----------
    n_neighbors : int, default=20
        The number of neighbours that a density is measured over. It is lowered if there are too few
        rows.
    contamination : "auto" or float, default="auto"
        The share of the training rows to call outliers, above 0 and at most 0.5. With "auto", the
        outliers are the rows whose factor is above 1.5.
    novelty : bool, default=False
        False offers `fit_predict`, for the training rows. True offers `predict`,
        `decision_function` and `score_samples`, for new rows.
    %(search_parameters)s

    Attributes
    ----------
    negative_outlier_factor_ : ndarray of shape (n_samples,)
        Minus each training row's factor: about -1 for an ordinary row, and lower for an outlier.
    offset_ : float
        The threshold: a row whose negative factor is below it is an outlier.
    n_neighbors_ : int
        The number of neighbours in use.
    %(search_attributes)s

    Examples
    --------
    >>> from nearkin import LocalOutlierFactor
    >>> LocalOutlierFactor(n_neighbors=2).fit_predict([[0], [0], [0], [0.1], [0.2], [0.3], [50]])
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
    @fill_docstring
    def fit_predict(self, X: Any, y: Any = None) -> np.ndarray:
        """Fit, and say which of the training rows are outliers. It needs ``novelty=False``.

        Parameters
        ----------
        %(X_fit)s
        %(y_ignored)s

        Returns
        -------
        labels : ndarray of shape (n_samples,)
            -1 for outliers, and 1 for the others.

        Examples
        --------
        >>> from nearkin import LocalOutlierFactor
        >>> LocalOutlierFactor(2).fit_predict([[0], [1], [2], [3], [50]])
        array([ 1,  1,  1,  1, -1])
        """
        flags = np.where(self.fit(X).negative_outlier_factor_ < self.offset_, -1, 1)
        return to_device(flags, output_device(X))

    @_needs_novelty(True)
    @answers_in_kind
    def score_samples(self, X: Any) -> np.ndarray:
        """Return minus the local outlier factor of new rows. It needs ``novelty=True``.

        Parameters
        ----------
        X : {array-like, sparse matrix, data frame} of shape (n_queries, n_features)
            The new rows. For the training rows, read `negative_outlier_factor_`.

        Returns
        -------
        scores : ndarray of shape (n_queries,)
            About -1 for an ordinary row, and lower for an outlier.

        Examples
        --------
        >>> from nearkin import LocalOutlierFactor
        >>> detector = LocalOutlierFactor(2, novelty=True).fit([[0], [1], [2], [3]])
        >>> detector.score_samples([[1.5], [10]]).round(1)
        array([-0.7, -5. ])
        """
        queries = self._queries(on_host(X))
        return -self._densities.factors(self._index, queries)

    @_needs_novelty(True)
    @answers_in_kind
    def decision_function(self, X: Any) -> np.ndarray:
        """Return the score of new rows less the threshold, `offset_`. It needs ``novelty=True``.

        Parameters
        ----------
        X : {array-like, sparse matrix, data frame} of shape (n_queries, n_features)
            The new rows.

        Returns
        -------
        margins : ndarray of shape (n_queries,)
            Negative for outliers.

        Examples
        --------
        >>> from nearkin import LocalOutlierFactor
        >>> detector = LocalOutlierFactor(2, novelty=True).fit([[0], [1], [2], [3]])
        >>> detector.decision_function([[1.5], [10]]).round(1)
        array([ 0.8, -3.5])
        """
        return self.score_samples(on_host(X)) - self.offset_

    @_needs_novelty(True)
    @answers_in_kind
    @fill_docstring
    def predict(self, X: Any = None) -> np.ndarray:
        """Say which new rows are outliers. It needs ``novelty=True``.

        Parameters
        ----------
        %(X_query_or_none)s

        Returns
        -------
        labels : ndarray of shape (n_queries,)
            -1 for outliers, and 1 for the others.

        Examples
        --------
        >>> from nearkin import LocalOutlierFactor
        >>> LocalOutlierFactor(2, novelty=True).fit([[0], [1], [2], [3]]).predict([[1.5], [10]])
        array([ 1, -1])
        """
        scores = (
            self.negative_outlier_factor_
            if X is None and hasattr(self, "offset_")
            else self.score_samples(on_host(X))
        )
        return np.where(scores < self.offset_, -1, 1)
