from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from sklearn import model_selection as splitters
from sklearn.datasets import make_classification, make_friedman1
from sklearn.feature_selection import SelectKBest
from sklearn.metrics import balanced_accuracy_score, f1_score, make_scorer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from nearkin import (
    Index,
    KNeighborsClassifier,
    KNeighborsClassifierCV,
    KNeighborsRegressor,
    KNeighborsRegressorCV,
    MetricLearner,
)
from nearkin.estimators.model_selection import variants
from nearkin.rules import k_grid

X, CODES = make_classification(150, 6, weights=[0.7], flip_y=0.1, random_state=0)
LABELS = np.array(["ham", "spam"])[CODES]
GROUPS = np.arange(150) // 5


def assert_same_results(ours, theirs):
    assert ours.cv_results_["params"] == theirs.cv_results_["params"]
    for key in ("mean_test_score", "std_test_score", "split1_test_score", "mean_train_score"):
        np.testing.assert_allclose(ours.cv_results_[key], theirs.cv_results_[key], atol=1e-12)
    assert ours.best_score_ == pytest.approx(theirs.best_score_)


@pytest.mark.parametrize(
    ("scoring", "cv"),
    [
        (None, 3),
        (
            "balanced_accuracy",
            splitters.RepeatedStratifiedKFold(n_splits=2, n_repeats=2, random_state=0),
        ),
        ("roc_auc", splitters.ShuffleSplit(2, random_state=0)),
        (make_scorer(f1_score, pos_label="spam"), splitters.TimeSeriesSplit(2)),
    ],
)
@pytest.mark.parametrize("keeps_neighbors", [True, False])
def test_classifier_results_are_grid_searchs(scoring, cv, keeps_neighbors, monkeypatch):
    monkeypatch.setattr(variants, "_KEPT_NEIGHBORS", 10**6 * keeps_neighbors)
    grid = {
        "n_neighbors": [1, 4, 9],
        "weights": ["distance", "triangular"],
        "metric": ["euclidean", "cosine"],
        "class_weight": ["balanced", {"spam": 2}],
    }
    ours = KNeighborsClassifierCV(**grid, scoring=scoring, cv=cv).fit(X, LABELS)
    theirs = splitters.GridSearchCV(
        KNeighborsClassifier(), grid, scoring=scoring, cv=cv, return_train_score=True
    )
    assert_same_results(ours, theirs.fit(X, LABELS))
    refitted = KNeighborsClassifier(**ours.best_params_).fit(X, LABELS)
    np.testing.assert_array_equal(ours.predict_proba(X), refitted.predict_proba(X))


@pytest.mark.parametrize(
    "scoring", [None, "neg_root_mean_squared_error", "neg_median_absolute_error"]
)
def test_regressor_results_are_grid_searchs(scoring):
    rows, y = make_friedman1(120, random_state=0)
    grid = {
        "n_neighbors": [2, 20],
        "weights": ["uniform", "gaussian"],
        "aggregate": ["mean", "median", "linear"],
    }
    ours = KNeighborsRegressorCV(**grid, scoring=scoring, cv=3).fit(rows, y)
    theirs = splitters.GridSearchCV(
        KNeighborsRegressor(), grid, scoring=scoring, cv=3, return_train_score=True
    )
    assert_same_results(ours, theirs.fit(rows, y))


def test_precomputed_distances_are_split_both_ways():
    plain = KNeighborsClassifierCV([1, 5], cv=3).fit(X, LABELS)
    assert_same_results(
        KNeighborsClassifierCV([1, 5], cv=3, metric="precomputed").fit(cdist(X, X), LABELS), plain
    )


@pytest.mark.parametrize("groups", [None, GROUPS])
def test_default_is_leave_one_out_scored_once(groups):
    model = KNeighborsClassifierCV([1, 7], scoring="balanced_accuracy", alert_class="spam").fit(
        X, LABELS, groups
    )
    for k, score in zip([1, 7], model.cv_results_["mean_test_score"], strict=True):
        predicted = splitters.cross_val_predict(
            KNeighborsClassifier(k, alert_class="spam"),
            X,
            LABELS,
            groups=np.arange(150) if groups is None else groups,
            cv=splitters.LeaveOneGroupOut(),
        )
        assert score == pytest.approx(balanced_accuracy_score(LABELS, predicted))
    assert model.cv_results_["mean_train_score"][0] == 1
    assert model.baseline_score_ == 0.5


def test_one_search_for_each_fold_and_metric():
    model = KNeighborsClassifierCV(weights=["uniform", "gaussian"], metric=["l1", "l2"], cv=3)
    with patch.object(Index, "find", autospec=True, side_effect=Index.find) as find:
        model.fit(X, LABELS)
    assert find.call_count == 3 * 2 * 2  # for the held-out rows, and for the training score


def test_shuffled_labels_score_at_chance_for_every_k_and_rule():
    rng, scores = np.random.default_rng(0), []
    for _ in range(12):
        model = KNeighborsClassifierCV(
            [1, 2, 4, 10, 20, 50],
            weights=["uniform", "distance", "gaussian"],
            class_weight=[None, "balanced"],
            scoring="balanced_accuracy",
        )
        model.fit(rng.normal(size=(600, 3)), rng.permutation(np.arange(600) % 2))
        scores.append(model.cv_results_["mean_test_score"])
    np.testing.assert_allclose(np.mean(scores, axis=0), 0.5, atol=0.03)


def test_preprocessor_is_fitted_inside_each_fold():
    noise = np.random.default_rng(0).normal(size=(150, 3000))
    y, steps = np.arange(150) % 2, [None, SelectKBest(k=10)]
    model = KNeighborsClassifierCV([9], preprocessor=steps).fit(pd.DataFrame(noise), y)
    chain = Pipeline([("select", steps[1]), ("vote", KNeighborsClassifier(9))])
    assert model.n_splits_ == 5
    assert (
        model.cv_results_["mean_test_score"][1]
        == splitters.cross_val_score(chain, noise, y).mean()
        < 0.62
    )


def test_groups_bind_the_folds_of_a_preprocessor():
    rng = np.random.default_rng(0)
    groups = np.arange(400) % 100
    rows, y = rng.normal(size=(100, 4))[groups], rng.integers(2, size=100)[groups]
    model = KNeighborsClassifierCV([1], preprocessor=StandardScaler()).fit(rows, y, groups)
    assert model.best_score_ < 0.65
    assert (model.predict(rows) == y).all()


def test_default_grid_is_odd_for_two_classes_and_refined_round_the_best():
    rows, y = make_classification(4000, 4, flip_y=0.5, random_state=0)
    model = KNeighborsClassifierCV().fit(rows, y)
    ks, best = model.cv_results_["param_n_neighbors"].tolist(), model.best_params_["n_neighbors"]
    assert all(k % 2 for k in ks)
    assert ks[:4] == [1, 3, 5, 7]
    assert {best - 2, best + 2} <= set(ks)
    assert len(ks) < ks[-1] // 2


def test_equal_scores_go_to_the_largest_k():
    rows = np.arange(40.0)[:, None] + 100 * (np.arange(40) >= 20)[:, None]
    assert KNeighborsClassifierCV([5, 9, 1]).fit(rows, rows[:, 0] > 50).best_params_ == {
        "n_neighbors": 9
    }


@pytest.mark.parametrize("cv", [None, 5])
def test_one_standard_error_smooths_and_the_elbow_comes_early(cv):
    rows, y = make_classification(1500, 4, flip_y=0.4, random_state=1)
    chosen = {
        select: KNeighborsClassifierCV(cv=cv, select=select)
        .fit(rows, y)
        .best_params_["n_neighbors"]
        for select in ("best", "one_se", "elbow")
    }
    assert 1 < chosen["elbow"] <= chosen["best"] < chosen["one_se"]


def test_elbow():
    assert k_grid.elbow(np.arange(1, 7), np.array([0.5, 0.7, 0.88, 0.89, 0.885, 0.9])) == 2


@pytest.mark.parametrize(
    "bad",
    [
        {"n_neighbors": [150]},
        {"n_neighbors": [0]},
        {"weights": []},
        {"weights": ["x"]},
        {"select": "x"},
        {"scoring": ["f1"]},
    ],
    ids=str,
)
def test_bad_parameters_fail_by_name(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        KNeighborsClassifierCV(**bad).fit(X, LABELS)


@pytest.mark.parametrize("settings", [{"kind": "diagonal"}, {}, {"n_components": 2}], ids=str)
@pytest.mark.parametrize("model", [KNeighborsClassifier(), KNeighborsRegressor()], ids=str)
def test_learned_metric_sees_through_noise_columns(settings, model):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(1500, 12))
    y = rows[:, 0] + np.sin(2 * rows[:, 1])
    y, rows = (
        y > 0 if isinstance(model, KNeighborsClassifier) else y,
        rows * 10.0 ** np.arange(-6, 6) + 1e3,
    )
    scores = [
        Pipeline([("map", step), ("model", model)])
        .fit(rows[:1000], y[:1000])
        .score(rows[1000:], y[1000:])
        for step in (StandardScaler(), MetricLearner(**settings))
    ]
    assert scores[0] < 0.85 < 0.89 < scores[1]


def test_a_number_of_folds_keeps_groups_whole_whatever_its_type():
    plain, other = (
        KNeighborsClassifierCV([3], cv=cv).fit(X, LABELS, GROUPS) for cv in (3, np.int64(3))
    )
    assert plain.best_score_ == other.best_score_


def test_a_scorer_cannot_get_answers_for_other_rows():
    with pytest.raises(ValueError, match="whole and unchanged"):
        KNeighborsClassifierCV([3], scoring=lambda model, X, y: len(model.predict(X[:5]))).fit(
            X, LABELS
        )


def test_a_misspelt_class_is_refused_even_if_that_candidate_loses():
    with pytest.raises(ValueError, match="class_weight names 'spma'"):
        KNeighborsClassifierCV([3], class_weight=[None, {"spma": 9}]).fit(X, LABELS)


@pytest.mark.filterwarnings("ignore")
def test_one_standard_error_when_one_block_holds_a_whole_class():
    model = KNeighborsClassifierCV([1, 3], scoring="roc_auc", select="one_se")
    assert model.fit(X, np.arange(150) % 20 == 0).best_params_["n_neighbors"] in (1, 3)


def test_large_groups_do_not_count_against_their_class():
    rng, groups = np.random.default_rng(0), np.arange(10).repeat(60)
    model = KNeighborsClassifierCV([301], class_weight="balanced", scoring="balanced_accuracy")
    assert model.fit(rng.normal(size=(600, 3)), groups % 2, groups).best_score_ > 0.4
