"""Whether distances still tell near rows from far ones, which may explain a poor score."""

import numpy as np
from scipy import sparse

from nearkin.search.index import Index
from nearkin.studies.evaluation.intervals import Tested

LOW_CONTRAST = 0.7


def relative_contrast(tested: Tested) -> float | None:
    """Return a usual distance to the nearest row that is no twin, over that to a random row."""
    index, matrix, queries = tested.estimator._index, tested.trained.matrix, tested.queries
    if (
        sparse.issparse(matrix) or len(index) < 50
    ):  # Documents are always far apart, and still work.
        return None
    queries, some = queries[:200], matrix[:: len(matrix) // 200 + 1]
    typical = Index(some, index.metric_name, metric_params=index.metric_params).search(
        queries, len(some) // 2
    )[0]
    nearest = index.search(queries, 1)[0][:, 0]
    if not (is_used := (nearest > 0) & (typical[:, -1] > 0)).any():
        return None
    ratio = float(np.median(nearest[is_used] / typical[is_used, -1]))
    return ratio**0.5 if index.capabilities.is_squared else ratio
