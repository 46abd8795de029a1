import numpy as np
import pandas as pd
import polars as pl
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st

from nearkin import (
    KNeighborsClassifier,
    KNeighborsRegressor,
    RadiusNeighborsClassifier,
    RadiusNeighborsRegressor,
)

# Plain weights, from one query's distances d and the kernels' scale h.
WEIGHTS = {
    "uniform": lambda d, h: np.ones(len(d)),
    "distance": lambda d, h: 1 / d if d.all() else 1.0 * (d == 0),
    "distance^2": lambda d, h: 1 / d**2 if d.all() else 1.0 * (d == 0),
    "exponential": lambda d, h: np.exp(-6 * d / h),
    "gaussian": lambda d, h: np.exp(-((d / h) ** 2) / 2),
    "triangular": lambda d, h: 1 - d / h,
    "epanechnikov": lambda d, h: 1 - (d / h) ** 2,
    "biweight": lambda d, h: (1 - (d / h) ** 2) ** 2,
    "triweight": lambda d, h: (1 - (d / h) ** 2) ** 3,
    "tricube": lambda d, h: (1 - (d / h) ** 3) ** 3,
    "cosine": lambda d, h: np.sin(np.pi / 2 * (1 - d / h)),
    "rank": lambda d, h: len(d) - np.searchsorted(d, d),
    "similarity": lambda d, h: np.maximum(0, 1 - d),
    "similarity^2.5": lambda d, h: np.maximum(0, 1 - d) ** 2.5,
}


def column(*values):
    return np.array(values, float)[:, None]


@pytest.mark.parametrize("weights", WEIGHTS)
@given(st.integers(0, 2**32), st.integers(1, 12), st.booleans(), st.booleans())
def test_rules_match_a_plain_vote(weights, seed, k, include_ties, by_radius):
    rng = np.random.default_rng(seed)
    X, Q = rng.integers(-2, 3, (40, 3)), rng.integers(-2, 3, (6, 3))
    labels, y = np.arange(40) % 5 % 3, rng.normal(size=40)
    row_weights = rng.integers(0, 4, 40) + (np.arange(40) < 15)
    settings = {"weights": weights, "metric": "cosine" if "similarity" in weights else "euclidean"}
    matrix = reference.distances(X, Q, settings["metric"])
    radius = matrix[:, :15].min(axis=1).max() + 0.5
    if by_radius:
        classifier, regressor = RadiusNeighborsClassifier(radius), RadiusNeighborsRegressor(radius)
    else:
        classifier, regressor = KNeighborsClassifier(k), KNeighborsRegressor(k)
        settings["include_ties"] = include_ties
    classifier.set_params(class_weight="balanced", **settings).fit(X, labels, row_weights)
    regressor.set_params(**settings).fit(X, y, row_weights)

    shares, means = [], []
    for d, ids in zip(
        *reference.nearest(matrix, np.count_nonzero(row_weights), row_weights == 0), strict=True
    ):
        count = np.sum(d <= radius) if by_radius else np.sum(d <= d[k - 1]) if include_ties else k
        votes = WEIGHTS[weights](d[:count], radius if by_radius else d[k] or 1)
        votes = (votes if votes.any() else 1) * row_weights[ids[:count]]
        totals = np.bincount(labels[ids[:count]], votes, 3) / np.bincount(labels, row_weights)
        shares.append(totals / totals.sum())
        means.append(np.average(y[ids[:count]], weights=votes))
    np.testing.assert_allclose(classifier.predict_proba(Q), shares, atol=1e-12)
    np.testing.assert_allclose(
        np.array(shares)[np.arange(6), classifier.predict(Q)], np.max(shares, axis=1)
    )
    np.testing.assert_allclose(regressor.predict(Q), means, atol=1e-12)


def test_tied_votes_go_to_the_first_class_or_the_nearest():
    X, y = column(1, 2, 3, 4), list("baab")
    assert KNeighborsClassifier(4).fit(X, y).predict([[0]]) == "a"
    assert KNeighborsClassifier(4, tie_break="nearest").fit(X, y).predict([[0]]) == "b"


@pytest.mark.parametrize("weights", ["uniform", "rank", "gaussian"])
def test_with_ties_included_the_order_of_rows_cannot_matter(weights):
    rng = np.random.default_rng(0)
    X, y, order = rng.integers(0, 6, (100, 2)), rng.integers(0, 3, 100), rng.permutation(100)
    model = KNeighborsClassifier(4, include_ties=True, tie_break="nearest", weights=weights)
    assert (
        model.fit(X, y).predict(X + 0.5) == model.fit(X[order], y[order]).predict(X + 0.5)
    ).all()


@pytest.mark.parametrize("scale", [1e-300, 1e140])
def test_inverse_squares_do_not_overflow(scale):
    model = KNeighborsRegressor(2, weights="distance^2").fit(column(1, 2) * scale, [0, 5])
    assert model.predict([[0]]) == pytest.approx(1)


def test_zero_weights_from_a_function_make_a_uniform_vote():
    assert (
        KNeighborsRegressor(2, weights=np.zeros_like).fit(column(1, 2), [0, 4]).predict([[0]]) == 2
    )


def test_a_row_of_weight_zero_is_no_neighbor():
    model = KNeighborsClassifier(1).fit(column(0, 1, 5), list("abc"), [0, 1, 1])
    assert model.kneighbors([[0]], 2)[1].tolist() == [[1, 2]]
    assert model.predict(None).tolist() == list("bcb")


@pytest.mark.parametrize("count", [1, 2, 4])
def test_fraud_rule(count):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(300, 2)), rng.choice(["fraud", "ok"], 300, p=[0.4, 0.6])
    model = KNeighborsClassifier(5, alert_class="fraud", alert_count=count).fit(X, y)
    frauds = (y[model.kneighbors()[1]] == "fraud").sum(axis=1)
    assert ((model.predict(None) == "fraud") == (frauds >= count)).all()


@pytest.mark.parametrize("k", [1, 4, 5, 40])
def test_median_and_quantiles_count_a_weight_as_repeats(k):
    rng = np.random.default_rng(0)
    X, y, repeats = rng.normal(size=(60, 2)), rng.normal(size=60), rng.integers(1, 4, 60)
    model = KNeighborsRegressor(k, aggregate="median").fit(X, y, repeats)
    targets, levels = (
        [np.repeat(y[i], repeats[i]) for i in model.kneighbors()[1]],
        [0, 0.25, 0.9, 1],
    )
    np.testing.assert_allclose(model.predict(None), [np.median(each) for each in targets])
    expected = [np.quantile(each, levels, method="averaged_inverted_cdf") for each in targets]
    np.testing.assert_allclose(model.predict_quantiles(None, levels), expected)
    assert model.predict_quantiles(X[:3], 0.5).shape == (3,)


@pytest.mark.parametrize(
    "model",
    [
        KNeighborsRegressor(5),
        KNeighborsRegressor(30, weights="tricube"),
        RadiusNeighborsRegressor(400),
    ],
)
def test_local_linear_fit_recovers_a_plane(model):
    rng = np.random.default_rng(0)
    X, Q = rng.normal(size=(300, 3)) * [1, 100, 0], rng.normal(size=(20, 3)) * [2, 100, 0]
    slopes = np.array([[2, -0.01, 7], [0, 1, 0]]).T
    model.set_params(aggregate="linear").fit(X, X @ slopes + 1e3)
    np.testing.assert_allclose(model.predict(Q), Q @ slopes + 1e3, atol=1e-6)


def test_local_linear_fit_stays_near_the_mean_on_noise():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(800, 8)), rng.normal(size=800)
    predicted = KNeighborsRegressor(10, aggregate="linear").fit(X, y).predict(None)
    assert np.mean((predicted - y) ** 2) < 1.5  # The mean gives 1.1, and a plain fit over 10.


def test_sets_cover_each_class_even_one_of_five_percent():
    rng, covered, sizes = np.random.default_rng(0), [], []
    for _ in range(8):
        y = (rng.random(8000) < 0.05).astype(int)
        X = rng.normal(size=(8000, 2)) + 2 * y[:, None]
        sets = (
            KNeighborsClassifier(60, weights="distance")
            .fit(X[:4000], y[:4000])
            .predict_set(X[4000:], 0.9)
        )
        covered.append([sets[y[4000:] == label, label].mean() for label in (0, 1)])
        sizes.append(sets.sum(axis=1).mean())
    np.testing.assert_allclose(np.mean(covered, axis=0), 0.9, atol=0.025)
    assert np.mean(sizes) < 1.1


def test_a_class_too_small_to_calibrate_is_always_in_the_set():
    model = KNeighborsClassifier(1).fit(column(*range(30), 99), [0] * 30 + [1])
    assert model.predict_set([[3]]).tolist() == [[True, True]]


def test_intervals_cover_and_follow_the_noise():
    rng = np.random.default_rng(0)
    X = rng.random((8000, 1))
    y = rng.normal(size=8000) * X[:, 0]
    low, high = KNeighborsRegressor(10).fit(X[:4000], y[:4000]).predict_interval(X[4000:], 0.9).T
    assert np.mean((low <= y[4000:]) & (y[4000:] <= high)) == pytest.approx(0.9, abs=0.02)
    assert np.corrcoef(high - low, X[4000:, 0])[0, 1] > 0.8


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_explain(frame):
    model = KNeighborsClassifier(3, class_weight="balanced")
    model.fit(frame({"x": [0.0, 1, 3, 9]}), pd.Series(list("abaa")))
    explained = model.explain(frame({"x": [0.0]}))
    assert isinstance(explained, frame)
    assert {name: list(explained[name]) for name in explained.columns} == {
        "query": [0, 0, 0],
        "rank": [1, 2, 3],
        "neighbor": [0, 1, 2],
        "distance": [0, 1, 3],
        "label": list("aba"),
        "share": pytest.approx([0.2, 0.6, 0.2]),
        "prediction": list("bbb"),
    }


def test_explained_shares_add_up_to_the_prediction():
    rng = np.random.default_rng(0)
    model = RadiusNeighborsRegressor(2, weights="distance").fit(
        rng.random((30, 2)), rng.random((30, 2))
    )
    explained = model.explain(None)
    sums = (explained["share"] * explained["label"]).to_numpy().reshape(30, 2, 29).sum(axis=2)
    np.testing.assert_allclose(sums, model.predict(None))


@pytest.mark.parametrize("aggregate", ["mean", "median", "linear"])
def test_no_neighbors_give_nan_with_a_warning(aggregate):
    model = RadiusNeighborsRegressor(1, aggregate=aggregate).fit(column(0, 1), [3, 4])
    with pytest.warns(UserWarning, match="no neighbors"):
        np.testing.assert_array_equal(model.predict(column(9, 0.5)), [np.nan, 3.5])


def test_outlier_label_is_not_cut_to_the_width_of_the_classes():
    model = RadiusNeighborsClassifier(1, outlier_label="unknown").fit(column(0, 5), ["a", "b"])
    assert model.predict(column(0, 99)).tolist() == ["a", "unknown"]


def test_a_query_with_no_defined_distance_gets_the_commonest_class():
    model = KNeighborsClassifier(1, metric="nan_euclidean").fit(column(0, 1, 2), list("abb"))
    assert model.predict([[np.nan]]) == "b"
    np.testing.assert_allclose(model.predict_proba([[np.nan]]), [[1 / 3, 2 / 3]])


@pytest.mark.parametrize(
    "bad",
    [
        {"weights": "similarity"},
        {"weights": "distance^0"},
        {"class_weight": "even"},
        {"class_weight": {7: 1}},
        {"class_weight": {0: -1}},
        {"tie_break": "last"},
        {"include_ties": "yes"},
        {"alert_class": 7},
        {"alert_count": 0},
        {"alert_count": 6, "alert_class": 1},
        {"aggregate": "mode"},
        {"leaf_size": 0},
        {"algorithm": "x"},
        {"metric": "x"},
        {"metric_params": 3},
        {"p": -1},
        {"n_jobs": 0},
        {"radius": -1},
    ],
    ids=str,
)
def test_bad_parameters_fail_in_fit_by_name(bad):
    name = next(iter(bad))
    kind = RadiusNeighborsRegressor if name in ("aggregate", "radius") else KNeighborsClassifier
    with pytest.raises(ValueError, match=name):
        kind(**bad).fit(column(0, 1), [0, 1])


def test_a_change_of_rule_takes_effect_without_a_new_fit():
    model = KNeighborsClassifier(3).fit(column(0, 1, 2, 3, 4), [1, 0, 0, 0, 0])
    assert model.set_params(class_weight="balanced").predict([[1]]) == 1


@pytest.mark.parametrize("noise", [0, 3])
def test_a_plane_does_not_run_off_along_a_direction_in_which_neighbors_barely_vary(noise):
    rng = np.random.default_rng(0)
    near = np.column_stack([rng.normal(size=20), 1e-4 * rng.uniform(-1, 1, 20)])
    rows = np.vstack([near, [[30, -1], [-30, 1]]])
    y = np.append(75 + 4e5 * near[:, 1] + noise * rng.normal(size=20), [50, 60])
    model = KNeighborsRegressor(20, aggregate="linear").fit(rows, y)
    assert -60 < model.predict([[0, -0.02]])[0] < 200
    assert 0 < model.predict([[0, -0.002]])[0] < 150


def test_a_true_plane_goes_on_far_beyond_the_rows():
    rows = np.random.default_rng(0).random((300, 2))
    model = KNeighborsRegressor(10, aggregate="linear").fit(rows, rows @ [2, -3])
    np.testing.assert_allclose(model.predict([[9, -4], [-5, -5]]), [30, 5], 1e-6)
