import numpy as np
import pytest
import reference
from engines import each_engine
from scipy import sparse

import nearkin
from nearkin import Index


def points(kind):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3012, 24)) * (rng.random((3012, 24)) < 0.4)
    X = {
        "uneven": X * rng.lognormal(size=(len(X), 1), sigma=2),
        "whole": np.round(2 * X),
        "far": X + 1000,
        "tiny": X * 1e-165,
        "halves": (X * 10.0 ** rng.integers(-7, 4, (len(X), 1))).astype(np.float16),
    }[kind]
    X[[5, -1]], X[-2] = 0, -abs(X[-2])
    return X[:3000], X[3000:]


@pytest.mark.parametrize("kind", ["uneven", "whole", "far", "tiny", "halves"])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_every_engine_finds_the_largest_products(kind, form):
    X, Q = points(kind)
    form = np.asarray if kind == "halves" else form
    index, matrix = Index(form(X), "inner_product"), reference.distances(X, Q, "inner_product")
    radius = float(np.quantile(matrix, 0.01))
    for engine in each_engine(index):
        for k in (1, 70, 2900):
            reference.assert_same(index.search(form(Q), k), reference.nearest(matrix, k), engine)
        reference.assert_same(
            index.within(form(Q), radius), reference.within(matrix, radius), engine
        )


@pytest.mark.parametrize("algorithm", ["ivf", "lsh"])
def test_approximate_products_reach_their_recall(algorithm):
    rng = np.random.default_rng(0)
    X, Q = np.split(rng.normal(size=(9000, 8)) @ rng.normal(size=(8, 30)), [8000])
    found = Index(X, "inner_product", algorithm=algorithm, recall=0.9).search(Q)[0]
    assert 0.89 < np.mean(found <= np.sort(-Q @ X.T)[:, 9:10] + 1e-9) < 1


def test_what_needs_a_true_distance_says_so():
    X, y = [[1, 0], [5, 0], [0, 1]], [0, 1, 0]
    assert nearkin.KNeighborsClassifier(1, metric="inner_product").fit(X, y).predict(X[:1]) == [1]
    for model in (
        nearkin.KNeighborsClassifier(1, metric="inner_product", weights="distance"),
        nearkin.LocalOutlierFactor(1, metric="inner_product"),
    ):
        with pytest.raises(ValueError, match="negative"):
            model.fit(X, y)
