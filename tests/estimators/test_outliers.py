import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from sklearn import neighbors as peer

import nearkin
from nearkin import KNNOutlierDetector, LocalOutlierFactor

rng = np.random.default_rng(0)
X, Q = rng.normal(size=(200, 4)), rng.normal(size=(30, 4)) * 2


@pytest.mark.parametrize(
    "settings", [{}, {"n_neighbors": 3, "contamination": 0.2, "metric": "manhattan"}]
)
def test_lof_is_scikit_learns_without_duplicates(settings):
    ours, theirs = (m.LocalOutlierFactor(novelty=True, **settings).fit(X) for m in (nearkin, peer))
    np.testing.assert_allclose(ours.negative_outlier_factor_, theirs.negative_outlier_factor_)
    np.testing.assert_allclose(ours.decision_function(Q), theirs.decision_function(Q), atol=1e-8)
    np.testing.assert_equal(
        *(m.LocalOutlierFactor(**settings).fit_predict(X) for m in (nearkin, peer))
    )


def test_lof_beside_duplicates_follows_the_definition():
    rows, k = X[np.r_[:40, rng.integers(0, 8, 60)]], 4
    distances = cdist(rows, rows)
    k_distances = np.array([np.unique(line)[k] for line in distances])
    inside = (distances <= k_distances[:, None]) & ~np.eye(len(rows), dtype=bool)
    densities = 1 / np.maximum(distances, k_distances).mean(axis=1, where=inside)
    factors = np.broadcast_to(densities, inside.shape).mean(axis=1, where=inside) / densities
    np.testing.assert_allclose(-LocalOutlierFactor(k).fit(rows).negative_outlier_factor_, factors)


def test_the_far_row_ranks_first_beside_duplicates():
    factors = (
        -LocalOutlierFactor(2)
        .fit(np.array([0, 0, 0, 0.1, 0.2, 0.3, 50])[:, None])
        .negative_outlier_factor_
    )
    assert factors[:-1].max() < 1.5 < 100 < factors[-1]


def test_constant_rows_are_no_outliers():
    model = LocalOutlierFactor(3, novelty=True).fit(np.ones((9, 2)))
    assert model.negative_outlier_factor_.tolist() == [-1] * 9
    assert model.predict([[1, 1], [2, 2]]).tolist() == [1, -1]


@pytest.mark.parametrize("method", ["kth", "mean", "mahalanobis"])
def test_detector_scores(method):
    def expected(rows, first):
        if method == "mahalanobis":
            return cdist(rows, [X.mean(axis=0)], method, VI=np.linalg.inv(np.cov(X.T)))[:, 0]
        nearest = np.sort(cdist(rows, X))[:, first : first + 20]
        return nearest[:, -1] if method == "kth" else nearest.mean(axis=1)

    model = KNNOutlierDetector(method=method).fit(X)
    np.testing.assert_allclose(model.outlier_scores_, expected(X, 1))
    np.testing.assert_allclose(
        -model.score_samples(np.r_[Q, X]), np.r_[expected(Q, 0), expected(X, 1)]
    )
    assert (model.fit_predict(X) == -1).sum() == 20


@pytest.mark.parametrize(
    "settings", [{}, {"p": 1}, {"metric": "seuclidean"}, {"method": "mahalanobis"}], ids=str
)
def test_the_odd_column_contributes_most(settings):
    frame = pd.DataFrame(X, columns=list("abcd"))
    odd = pd.DataFrame([[0, 0, 20, 0], [0, -20, 0, 0]], columns=frame.columns)
    model = KNNOutlierDetector(**settings).fit(frame)
    explained = model.explain(odd, n=1)
    assert explained["column"].tolist() == ["c", "b"]
    assert explained["share"].min() > 0.8
    np.testing.assert_allclose(model.contributions(None).sum(axis=1), 1)


@pytest.mark.parametrize(
    ("values", "flagged"), [([0] * 7 + [1] * 3, 3), ([0] * 7 + [5, 5, 5, 30], 4), ([0] * 10, 0)]
)
def test_rows_that_tie_at_the_cut_are_flagged_together(values, flagged):
    rows = np.array(values)[:, None]
    detector = KNNOutlierDetector(3, contamination=0.2)
    expected = [1] * (len(rows) - flagged) + [-1] * flagged
    assert detector.fit_predict(rows).tolist() == detector.predict(rows).tolist() == expected


def test_the_default_k_serves_kneighbors_too():
    assert KNNOutlierDetector().fit(np.arange(30)[:, None]).kneighbors()[1].shape == (30, 3)
