"""What all the estimators share: an `Index` behind scikit-learn's validation."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import validate_data

from nearkin.search.index import Index
from nearkin.search.threads import spans

_BATCH_NEIGHBOURS = 1 << 21  # held at once while they are turned into answers


def _count(rows: Any) -> int:
    return rows.shape[0] if hasattr(rows, "shape") else len(rows)


class NeighborsBase(BaseEstimator):
    algorithm: str
    metric: Any
    p: float
    metric_params: dict[str, Any] | None
    n_jobs: int | None

    def _validated(self, X: Any, reset: bool) -> Any:
        # A plain array needs none of scikit-learn's conversions, which outlast a small search.
        if type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind in "biuf":
            if reset:
                self.__dict__.pop("feature_names_in_", None)
                self.n_features_in_ = X.shape[1]
            if X.shape[1] == self.n_features_in_ and not hasattr(self, "feature_names_in_"):
                return X
        if self.metric in ("gower", "hamming") and not issparse(X):  # These take categories too.
            return validate_data(self, X, reset=reset, skip_check_array=True)
        # `Index` looks for NaN and infinity as it copies.
        return validate_data(self, X, reset=reset, accept_sparse="csr", ensure_all_finite=False)

    def _fit_index(self, X: Any) -> None:
        self._index = Index(
            X, self.metric, self.p, self.metric_params, self.algorithm, n_jobs=self.n_jobs
        )
        self.n_samples_fit_ = len(self._index)

    def _queries(self, X: Any) -> Any:
        """Validate queries. None stays None, and means each training row against the rest."""
        if not hasattr(self, "_index"):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet; call fit first.")
        self._index.n_jobs = self.n_jobs
        return None if X is None else self._validated(X, reset=False)


class KNeighborsBase(NeighborsBase):
    n_neighbors: int

    def _checked_k(self, n_neighbors: Any) -> int:
        if not isinstance(n_neighbors, Integral) or n_neighbors < 1:
            raise ValueError(f"n_neighbors must be a whole number above 0, not {n_neighbors!r}")
        return int(n_neighbors)

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """Find each query's nearest training rows, ordered by (distance, row number).

        Parameters
        ----------
        X : array of shape (queries, columns), optional
            None makes each training row a query, and leaves it out of its own neighbours.
        n_neighbors : int, optional
            Defaults to the estimator's own.
        return_distance : bool, default=True

        Returns
        -------
        distances, indices : arrays of shape (queries, n_neighbors)
        """
        queries = self._queries(X)
        k = self._checked_k(self.n_neighbors if n_neighbors is None else n_neighbors)
        distances, ids = self._index.search(queries, k)
        return (distances, ids) if return_distance else ids

    def _neighbour_batches(self, X: Any) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        queries, k = self._queries(X), self._checked_k(self.n_neighbors)
        count = self.n_samples_fit_ if queries is None else _count(queries)
        for batch in spans(count, max(1, _BATCH_NEIGHBOURS // k)):
            if queries is None:
                yield self._index.search_stored(np.arange(batch.start, batch.stop), k)
            else:
                yield self._index.search(
                    queries
                    if batch.stop - batch.start == count
                    else _safe_indexing(queries, batch),
                    k,
                )
