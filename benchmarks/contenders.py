"""Each contender prepares outside the clock, and returns the call that is timed: fit plus query.

Peers get all the cores, and their input already in the type that they are fastest on.
"""

from functools import partial

import numpy as np


def _labels(rows):
    return np.arange(rows.shape[0]) % 10


def index(rows, queries, task):
    from nearkin import Index

    params = dict(task.params)
    p = params.pop("p", 2)

    def run():
        built = Index(rows, task.metric, p, params)
        if task.radius is not None:
            return built.within(queries, task.radius)
        return built.search(queries, task.k)

    return run


def classifier(rows, queries, task):
    from nearkin import KNeighborsClassifier

    params, labels = dict(task.params), _labels(rows)
    model = KNeighborsClassifier(
        task.k, metric=task.metric, p=params.pop("p", 2), metric_params=params
    )
    return lambda: model.fit(rows, labels).predict(queries)


def _float32(rows, queries):
    return (values.astype(np.float32) for values in (rows, queries))


def _unit_rows(values):
    return values / np.sqrt(np.einsum("ij,ij->i", values, values))[:, None]


def scikit_learn(rows, queries, task, algorithm, package="sklearn"):
    neighbors = __import__(f"{package}.neighbors", fromlist=["NearestNeighbors"])
    rows, queries = _float32(rows, queries)
    # Euclidean distance between unit vectors is their fastest way to cosine.
    metric, prepare = ("euclidean", _unit_rows) if task.metric == "cosine" else (task.metric, None)
    model = neighbors.NearestNeighbors(
        n_neighbors=task.k, algorithm=algorithm, metric=metric, n_jobs=-1
    )

    def run():
        X, Q = (prepare(rows), prepare(queries)) if prepare else (rows, queries)
        return model.fit(X).kneighbors(Q)

    return run


def faiss(rows, queries, task):
    import faiss

    rows, queries = _float32(rows, queries)

    def run():
        if task.metric == "cosine":
            faiss.normalize_L2(rows)
            return faiss.knn(queries, rows, task.k, faiss.METRIC_INNER_PRODUCT)
        return faiss.knn(queries, rows, task.k)

    return run


CONTENDERS = {
    "Index": index,
    "classifier": classifier,
    "faiss": faiss,
    "scikit-learn brute": partial(scikit_learn, algorithm="brute"),
    "intelex brute": partial(scikit_learn, algorithm="brute", package="sklearnex"),
}
