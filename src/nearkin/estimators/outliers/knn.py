"""Outliers by distance from the neighbours or from the centroid."""

from dataclasses import field
from typing import Any

import numpy as np

from nearkin.estimators.base import answers_in_kind, estimator_dataclass
from nearkin.estimators.outliers.base import Detector
from nearkin.rules.outliers import knn_distance
from nearkin.search.execution.queries import Stored
from nearkin.search.metrics import whitening
from nearkin.utils.checks import check_between, check_choice, check_count
from nearkin.utils.containers.arrays import as_dense, row_blocks
from nearkin.utils.containers.devices import on_host, output_device, to_device
from nearkin.utils.containers.frames import new_frame
from nearkin.utils.docstrings import fill_docstring
from nearkin.utils.errors import InputError

_POWERS = dict.fromkeys(
    ("euclidean", "l2", "sqeuclidean", "seuclidean", "nan_euclidean"), 2
) | dict.fromkeys(("manhattan", "l1", "cityblock"), 1)


@fill_docstring
@estimator_dataclass
class KNNOutlierDetector(Detector):
    """Find outliers by their distance from the other rows.

    Standardise features of different units first. A row is never its own neighbour: a query
    identical to a training row is taken to be that row. Every score depends on the other rows, so
    `partial_fit` and `remove` are not available.

    Parameters
    ----------
    n_neighbors : int, default=None
        The number of neighbours, k. None means 100, or a tenth of the rows if that is less. A small
        k misses outliers that come in groups.
    method : {"kth", "mean", "mahalanobis"}, default="kth"
        The distance to score by: that to the k-th neighbour, the mean of those to the k neighbours,
        or the Mahalanobis distance from the training rows' centroid.
    contamination : float, default=0.1
        The share of the training rows to call outliers, above 0 and at most 0.5. Rows that tie with
        the last of them are outliers too, unless that makes over half.
    %(search_parameters)s

    Attributes
    ----------
    outlier_scores_ : ndarray of shape (n_samples,)
        Each training row's distance. Higher is more unusual.
    offset_ : float
        The threshold: a row whose `score_samples` is below it is an outlier.
    n_neighbors_ : int
        The number of neighbours in use.
    %(search_attributes)s

    Examples
    --------
    >>> from nearkin import KNNOutlierDetector
    >>> detector = KNNOutlierDetector(n_neighbors=1).fit([[0], [1], [2], [9]])
    >>> detector.outlier_scores_
    array([1., 1., 1., 7.])
    >>> detector.predict([[1.5], [30]])
    array([ 1, -1])
    """

    n_neighbors: Any = field(default=None, kw_only=False)
    method: str = "kth"
    contamination: Any = 0.1

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_choice("method", self.method, ("kth", "mean", "mahalanobis"))
        if self.method == "mahalanobis" and self._can.sequences:
            raise InputError(f"method='mahalanobis' needs columns, and {self.metric} has none")
        check_between("contamination", self.contamination, 0, np.nextafter(0.5, 1))

    def _fit_scores(self) -> None:
        everyone = Stored(self._index.ids)
        k = self.n_neighbors or knn_distance.usual_k(self.n_samples_fit_)
        self.n_neighbors_, self._center = self._checked_k(everyone, k), None
        if self.method == "mahalanobis":
            self._center = knn_distance.center_of(self._rows(everyone), self.n_jobs)
        self.outlier_scores_ = self._distances(everyone)
        self.offset_ = knn_distance.offset_with_ties(-self.outlier_scores_, self.contamination)

    def _checked_k(self, queries: Any, n_neighbors: Any) -> int:
        own = self.n_neighbors_ if n_neighbors is None else n_neighbors
        return super()._checked_k(queries, own)

    def _rows(self, queries: Any) -> Any:
        return self._index.rows(queries.ids) if isinstance(queries, Stored) else queries

    def _distances(self, queries: Any) -> np.ndarray:
        if self._center is not None:
            return self._center.search(self._rows(queries), 1)[0][:, 0]
        return knn_distance.from_neighbors(self._index, queries, self.n_neighbors_, self.method)

    @answers_in_kind
    @fill_docstring
    def score_samples(self, X: Any) -> np.ndarray:
        """Return minus each query's distance, as `method` defines it.

        Parameters
        ----------
        %(X_query)s

        Returns
        -------
        scores : ndarray of shape (n_queries,)
            Lower is more unusual.

        Examples
        --------
        >>> from nearkin import KNNOutlierDetector
        >>> KNNOutlierDetector(1).fit([[0], [1], [2], [9]]).score_samples([[3], [30]])
        array([ -1., -21.])
        """
        queries = self._queries(on_host(X))
        return -(self.outlier_scores_ if X is None else self._distances(queries))

    @answers_in_kind
    @fill_docstring
    def decision_function(self, X: Any) -> np.ndarray:
        """Return each query's score less the threshold, `offset_`.

        Parameters
        ----------
        %(X_query)s

        Returns
        -------
        margins : ndarray of shape (n_queries,)
            Negative for outliers.

        Examples
        --------
        >>> from nearkin import KNNOutlierDetector
        >>> KNNOutlierDetector(1).fit([[0], [1], [2], [9]]).decision_function([[3], [30]]) < 0
        array([False,  True])
        """
        return self.score_samples(on_host(X)) - self.offset_

    @answers_in_kind
    @fill_docstring
    def predict(self, X: Any) -> np.ndarray:
        """Say which queries are outliers.

        Parameters
        ----------
        %(X_query)s

        Returns
        -------
        labels : ndarray of shape (n_queries,)
            -1 for outliers, and 1 for the others.

        Examples
        --------
        >>> from nearkin import KNNOutlierDetector
        >>> KNNOutlierDetector(1).fit([[0], [1], [2], [9]]).predict([[3], [30]])
        array([ 1, -1])
        """
        return np.where(self.decision_function(on_host(X)) < 0, -1, 1)

    @fill_docstring
    def fit_predict(self, X: Any, y: Any = None) -> np.ndarray:
        """Fit, and say which of the training rows are outliers.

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
        >>> from nearkin import KNNOutlierDetector
        >>> KNNOutlierDetector(1).fit_predict([[0], [1], [2], [9]])
        array([ 1,  1,  1, -1])
        """
        return to_device(self.fit(X).predict(None), output_device(X))

    @fill_docstring
    def contributions(self, X: Any) -> np.ndarray:
        """Return each feature's share of each query's squared distances to its neighbours.

        It needs a Minkowski metric with a finite `p`, to which the terms are raised. With
        ``method="mahalanobis"`` the shares are of the squared distance from the centroid, and can
        be negative.

        Parameters
        ----------
        %(X_query)s

        Returns
        -------
        shares : ndarray of shape (n_queries, n_features)
            Each query's shares sum to 1, or are all 0 if its distances are.

        Examples
        --------
        >>> from nearkin import KNNOutlierDetector
        >>> KNNOutlierDetector(1).fit([[0, 0], [1, 0], [2, 0]]).contributions([[3, 3]])
        array([[0.1, 0.9]])
        """
        queries = self._queries(on_host(X))
        if self._center is not None:
            offsets = as_dense(self._rows(queries)) - self._center.rows([0])
            lines = whitening.from_covariance(self._center.metric_params["V"])
            terms = offsets * (offsets @ lines.T @ lines)
        else:
            found = knn_distance.others(self._index, queries, self.n_neighbors_)
            terms = np.concatenate([self._terms(self._rows(some), ids) for some, _, ids in found])
        totals = terms.sum(axis=1, keepdims=True)
        return np.divide(terms, totals, np.zeros_like(terms), where=totals > 0)

    def _terms(self, queries: Any, ids: np.ndarray) -> np.ndarray:
        params = self.effective_metric_params_
        power = (_POWERS | {"minkowski": params.get("p")}).get(self.effective_metric_, np.inf)
        if power == np.inf:
            raise InputError(
                f"contributions need a Minkowski metric with a finite p, not {self.metric!r}"
            )
        weights = 1 if params.get("w") is None else np.asarray(params["w"])
        if "V" in params:
            weights = np.divide(1, params["V"], np.zeros(len(params["V"])), where=params["V"] > 0)
        terms = np.empty((len(ids), self.n_features_in_))
        for part in row_blocks(len(ids), ids.shape[1] * self.n_features_in_):
            others = as_dense(self._index.rows(ids[part].ravel())).reshape(*ids[part].shape, -1)
            differences = np.abs(others - as_dense(queries[part]).astype(np.float64)[:, None])
            terms[part] = np.nansum(differences**power, axis=1) * weights
        return terms

    @fill_docstring
    def explain(self, X: Any, n: int = 3) -> Any:
        """List the features that add most to each query's distance.

        Parameters
        ----------
        %(X_query)s
        n : int, default=3
            The most features to list for each query.

        Returns
        -------
        explanation : data frame
            The largest `contributions` of each query, largest first, with the columns `row` (the
            query's number), `column` (the feature's name or number) and `share`. It is a pandas
            frame if `X` is one, and otherwise a polars frame.

        Examples
        --------
        >>> from nearkin import KNNOutlierDetector
        >>> KNNOutlierDetector(1).fit([[0, 0], [1, 0], [2, 0]]).explain([[3, 3]], n=1).to_dicts()
        [{'row': 0, 'column': 1, 'share': 0.9}]
        """
        shares = self.contributions(X)
        columns = np.argsort(-shares, axis=1, kind="stable")[:, : check_count("n", n)]
        names = getattr(self, "feature_names_in_", np.arange(self.n_features_in_))
        listed = {
            "row": np.arange(len(shares)).repeat(columns.shape[1]),
            "column": names[columns.ravel()],
            "share": np.take_along_axis(shares, columns, axis=1).ravel(),
        }
        return new_frame(listed, like=X)
