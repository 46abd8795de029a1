"""Each contender prepares outside the clock, and returns the call that is timed: fit plus query.

Peers get all the cores, and their input already in the type that they are fastest on.
"""

from functools import partial
from importlib import import_module

import numpy as np
from joblib import cpu_count
from scipy.sparse import issparse
from sklearn.preprocessing import normalize


def _own_parameters(task):
    params = dict(task.params)
    return {"metric": task.metric, "p": params.pop("p", 2), "metric_params": params or None}


def _calls(queries, task):
    return np.split(queries, len(queries)) if task.row_by_row else [queries]


def index(rows, queries, task):
    from nearkin import Index

    def run():
        built = Index(rows, **_own_parameters(task))
        if task.radius is not None:
            return built.within(queries, task.radius)
        answers = [built.search(some, task.k) for some in _calls(queries, task)]
        return [*map(np.vstack, zip(*answers, strict=True))] if task.row_by_row else answers[0]

    return run


def classifier(rows, queries, task, package="nearkin"):
    model = import_module(package).KNeighborsClassifier(task.k, **_own_parameters(task))
    labels = np.arange(rows.shape[0]) % 10

    def run():
        model.fit(rows, labels)
        return [model.predict(some) for some in _calls(queries, task)]

    return run


def _on_sphere(places):
    (sin_lat, sin_lon), (cos_lat, cos_lon) = np.sin(places.T), np.cos(places.T)
    return np.column_stack([cos_lat * cos_lon, cos_lat * sin_lon, sin_lat]).astype(np.float32)


def _reduced(rows, queries, task):
    """Return a timed call that gives rows and queries, and the metric to search those in.

    Where a metric reduces to Euclidean distance, that is the peers' fastest way to it.
    """
    if task.metric == "haversine":
        return lambda: (_on_sphere(rows), _on_sphere(queries)), "euclidean"
    if not callable(task.metric):
        rows, queries = rows.astype(np.float32), queries.astype(np.float32)
    if task.metric == "cosine" and not issparse(rows):
        return lambda: (normalize(rows), normalize(queries)), "euclidean"
    if task.metric == "mahalanobis":

        def whitened():
            whitening = np.linalg.cholesky(np.linalg.inv(np.cov(rows.T))).astype(np.float32)
            return rows @ whitening, queries @ whitening

        return whitened, "euclidean"
    return lambda: (rows, queries), task.metric


def scikit_learn(rows, queries, task, algorithm, package="sklearn"):
    prepare, metric = _reduced(rows, queries, task)
    model = import_module(f"{package}.neighbors").NearestNeighbors(
        n_neighbors=task.k, algorithm=algorithm, metric=metric, n_jobs=-1, **task.params
    )

    def run():
        X, Q = prepare()
        model.fit(X)
        if task.radius is None:
            return model.kneighbors(Q)
        return model.radius_neighbors(Q, task.radius, sort_results=True)

    return run


def faiss(rows, queries, task):
    import faiss

    prepare, metric = _reduced(rows, queries, task)
    kinds = {"euclidean": "L2", "manhattan": "L1", "chebyshev": "Linf", "minkowski": "Lp"}
    kind = getattr(faiss, f"METRIC_{kinds[metric]}")

    def run():
        X, Q = prepare()
        if task.radius is None:
            return faiss.knn(Q, X, task.k, kind, task.params.get("p", 0))
        flat = faiss.IndexFlatL2(X.shape[1])
        flat.add(X)
        return flat.range_search(Q, task.radius**2)

    return run


def faiss_binary(rows, queries, task):
    """Hamming distance on bits that are already packed. It stands in for Jaccard too."""
    import faiss

    rows, queries = np.packbits(rows, axis=1), np.packbits(queries, axis=1)

    def run():
        flat = faiss.IndexBinaryFlat(8 * rows.shape[1])
        flat.add(rows)
        return flat.search(queries, task.k)

    return run


def scipy(rows, queries, task):
    from scipy.spatial import cKDTree

    prepare, _ = _reduced(rows, queries, task)

    def run():
        X, Q = prepare()
        tree = cKDTree(X, balanced_tree=False)
        if task.radius is None:
            return tree.query(Q, task.k, workers=-1)
        return tree.query_ball_point(Q, task.radius, workers=-1)

    return run


def pykdtree(rows, queries, task):
    from pykdtree.kdtree import KDTree

    prepare, _ = _reduced(rows, queries, task)

    def run():
        X, Q = prepare()
        return KDTree(X).query(Q, task.k)

    return run


def pynanoflann(rows, queries, task):
    from pynanoflann import KDTree

    prepare, _ = _reduced(rows, queries, task)

    def run():
        X, Q = prepare()
        tree = KDTree(n_neighbors=task.k, radius=task.radius or 1.0)
        tree.fit(X)
        search = tree.kneighbors if task.radius is None else tree.radius_neighbors
        return search(Q, n_jobs=cpu_count())

    return run


def sparse_dot_topn(rows, queries, task):
    """Cosine on rows that already have unit length."""
    from sparse_dot_topn import sp_matmul_topn

    return lambda: sp_matmul_topn(queries, rows.T.tocsr(), task.k, sort=True, n_threads=cpu_count())


CONTENDERS = {
    "Index": index,
    "classifier": classifier,
    "scikit-learn": partial(classifier, package="sklearn.neighbors"),
    **{
        f"{name} {algorithm}": partial(scikit_learn, algorithm=algorithm, package=package)
        for name, package in (("scikit-learn", "sklearn"), ("intelex", "sklearnex"))
        for algorithm in ("brute", "kd_tree", "ball_tree")
    },
    "faiss": faiss,
    "faiss binary": faiss_binary,
    "scipy": scipy,
    "pykdtree": pykdtree,
    "pynanoflann": pynanoflann,
    "sparse_dot_topn": sparse_dot_topn,
}
