"""Check our answers against SciPy and scikit-learn, in float64."""

import numpy as np
from scipy.sparse import issparse
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import cosine_distances, haversine_distances


def _true_distances(rows, queries, task):
    if task.metric == "haversine":
        return haversine_distances(queries, rows)
    if issparse(rows):
        return cosine_distances(queries.astype(np.float64), rows.astype(np.float64))
    params = {"VI": np.linalg.inv(np.cov(rows.T))} if task.metric == "mahalanobis" else task.params
    metric = "cityblock" if task.metric == "manhattan" else task.metric
    blocks = np.array_split(rows, max(1, rows.size >> 18))
    return np.hstack([cdist(queries, block, metric, **params) for block in blocks])


def is_right(rows, queries, task, answer):
    """The distances must be the smallest there are, and must belong to the ids given."""
    for true, distances, ids in zip(_true_distances(rows, queries, task), *answer, strict=True):
        count = task.k if task.radius is None else np.count_nonzero(true <= task.radius)
        if not (
            len(set(ids)) == count
            and np.allclose(distances, np.sort(true)[:count], rtol=1e-10, atol=1e-13)
            and np.allclose(distances, true[ids], rtol=1e-10, atol=1e-13)
        ):
            return False
    return True
