import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.pipeline import make_pipeline

import nearkin
from nearkin.rules.spaces import trees
from nearkin.rules.spaces.targets import Targets

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("kind", ["trees", "network", "nonlinear"])
def test_a_space_finds_a_rule_among_noise_and_is_saved(kind, tmp_path):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(1500, 12))).add_prefix("x")
    X["shop"] = rng.choice([*"abcd"], len(X))
    y = (X["x0"].abs() > 0.7) ^ (X["shop"] == "a")
    X.loc[::50, "x1"] = np.nan
    learner = nearkin.MetricLearner(kind=kind, random_state=0)
    model = make_pipeline(learner, nearkin.KNeighborsClassifier(15)).fit(X[:1000], y[:1000])
    assert model.score(X[1000:], y[1000:]) > 0.9
    nearkin.save(learner, tmp_path / "space.nearkin")
    found = nearkin.load(tmp_path / "space.nearkin").transform(X)
    np.testing.assert_array_equal(found, learner.transform(X))


@pytest.mark.parametrize("design", [trees.FOR_MODELS, trees.FOR_NOISY_LABELS])
def test_boosting_stops_once_the_classes_are_told_apart(design):
    bins = np.random.default_rng(0).integers(1, 31, (3000, 4), np.uint8)
    targets = Targets.of((bins[:, 0] - 1) // 10, True)
    forest = trees.boost(bins, np.zeros(4, bool), targets, np.arange(500), 0, design)
    assert 5 < len(forest[0]) < 500


def test_a_timestamp_gives_the_hour_and_the_weekday():
    times = pd.date_range("2023-01-01", periods=1200, freq="7h")
    rides = 50 * (times.hour.isin([8, 9, 17, 18]) & (times.day_of_week < 5)) + np.arange(1200) % 3
    table = pd.DataFrame({"when": times.strftime("%d/%m/%Y %H:%M"), "rides": rides})
    assert nearkin.study(table, "rides", task="regression").results.test["r2"] > 0.9


def test_the_dates_that_order_the_split_may_be_the_only_feature():
    times = pd.date_range("2023-01-01", periods=600, freq="7h")
    table = pd.DataFrame({"when": times, "rides": 50 * (times.hour > 11) + np.arange(600) % 3})
    settings = {"task": "regression", "time": "when"}
    assert nearkin.study(table, "rides", **settings).results.test["r2"] > 0.9
    with pytest.raises(ValueError, match=r"no column to use.*'when': It orders the split"):
        nearkin.study(table, "rides", ignore="when", **settings)


@pytest.mark.parametrize(("effect", "low", "high"), [(1, 0.85, 1), (0, -0.15, 0.03)])
def test_a_category_with_many_values_tells_only_what_it_knows(effect, low, high):
    rng = np.random.default_rng(0)
    jobs = rng.integers(400, size=3000)
    pay = effect * rng.normal(size=400)[jobs] + rng.normal(size=3000) / 5
    table = pd.DataFrame({"job": [f"J{j}x" for j in jobs], "age": rng.random(3000), "pay": pay})
    assert low < nearkin.study(table, "pay", group="none").results.test["r2"] < high


def test_the_scores_of_probabilities_are_scikit_learns():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(400, 2)), columns=["a", "b"])
    table["ill"] = (table["a"] + rng.normal(size=400) > 1) * 1
    found = nearkin.study(table[:250], "ill", test=table[250:], score="roc_auc")
    truth, chances = table["ill"][250:], found.model.predict_proba(table[250:])[:, 1]
    expected = {
        "roc_auc": metrics.roc_auc_score(truth, chances),
        "average_precision": metrics.average_precision_score(truth, chances),
        "log_loss": metrics.log_loss(truth, chances),
    }
    assert {name: found.results.test[name] for name in expected} == pytest.approx(expected)


def test_a_space_finds_the_house_next_door():
    rng = np.random.default_rng(0)
    X = rng.random((5000, 6))
    block_prices = rng.normal(size=(20, 20))
    y = 2 * X[:, 0] + block_prices[tuple((X[:, 1:3] * 20).astype(int).T)]
    learner = nearkin.MetricLearner(kind="nonlinear", random_state=0)
    model = make_pipeline(learner, nearkin.KNeighborsRegressor(4, weights="exponential"))
    assert model.fit(X[:4500], y[:4500]).score(X[4500:], y[4500:]) > 0.55
