import json
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.inspection import permutation_importance
from sklearn.model_selection import TunedThresholdClassifierCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, RobustScaler, StandardScaler

import nearkin
from nearkin import AutoKNNClassifier, AutoKNNRegressor


def customers(count, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(count, 3)).round(4), columns=["a", "b", "noise"])
    X["plan"] = rng.choice(["basic", "plus", "team"], count)
    signal = 2 * X["a"] * X["b"] + (X["plan"] == "team") + rng.normal(size=count) / 2
    return X, signal, np.where(signal > 2, "left", "stayed")


X, SIGNAL, Y = customers(900)
NEW, NEW_SIGNAL, NEW_Y = customers(3000, 1)


@pytest.fixture(scope="module")
def fitted():
    return pickle.dumps(AutoKNNClassifier().fit(X, Y))


@pytest.fixture
def model(fitted):
    return pickle.loads(fitted)


def test_probabilities_have_the_real_rate_though_the_score_is_balanced(model):
    assert model.predict_proba(NEW)[:, 0].mean() == pytest.approx(np.mean(Y == "left"), abs=0.025)
    assert np.mean(model.predict(NEW)[NEW_Y == "left"] == "left") > 0.8


def test_sets_cover_each_class(model):
    is_covered = model.predict_set(NEW, 0.9)[NEW_Y[:, None] == model.classes_]
    assert all(0.84 < is_covered[label == NEW_Y].mean() < 0.99 for label in model.classes_)


def test_intervals_cover_new_groups():
    def visits(count, seed):
        rows, signal, _ = customers(count, seed)
        rows = rows.loc[groups := np.repeat(np.arange(count), 4)]
        jitter = np.random.default_rng(seed).normal(size=(len(rows), 3)) / 20
        rows[["a", "b", "noise"]] += jitter
        return rows, signal.to_numpy()[groups], groups

    model, (rows, truth, _) = AutoKNNRegressor().fit(*visits(300, 0)), visits(1000, 1)
    low, high = model.predict_interval(rows, 0.9).T
    assert 0.86 < np.mean((low <= truth) & (truth <= high)) < 0.98


def test_a_prediction_is_the_vote_that_explain_shows(model):
    voters = model.explain(NEW[:30])
    assert (voters["label"] == Y[voters["neighbor"]]).all()
    assert (voters["a"] == X["a"].to_numpy()[voters["neighbor"]]).all()
    votes = voters.pivot_table("share", "query", "label", "sum", fill_value=0)
    assert votes.idxmax(axis=1).tolist() == model.predict(NEW[:30]).tolist()
    assert model.feature_names_in_[model.feature_importances_.argmin()] == "noise"


def test_a_dict_gets_the_answer_of_its_row_in_a_frame(model):
    rows = NEW[:20].assign(a=NEW["a"][:20].mask(NEW.index[:20] == 3))
    one_by_one = [model.predict_proba(row)[0] for row in rows.to_dict("records")]
    np.testing.assert_allclose(one_by_one, model.predict_proba(rows), rtol=1e-6)
    np.testing.assert_array_equal(model.predict_proba(rows.iloc[0])[0], one_by_one[0])


def test_rows_are_added_and_forgotten(model, tmp_path):
    row, before = {"a": 1.234567, "b": 0.5, "noise": 0, "plan": "plus"}, model.predict(NEW)
    nearest = model.partial_fit(row, "paused").explain(row).row(0, named=True)
    assert (nearest["neighbor"], nearest["label"], nearest["distance"]) == (900, "paused", 0)
    secret, path = np.float64(row["a"]).tobytes(), tmp_path / "model.nearkin"
    nearkin.save(model, path)
    assert secret in path.read_bytes()
    nearkin.save(model.remove(900), path)
    assert secret not in path.read_bytes()
    assert nearkin.load(path).predict(NEW).tolist() == before.tolist()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda model: model.partial_fit(X[:2].drop(columns="plan"), Y[:2]), "plan"),
        (lambda model: model.partial_fit(X[:2], [1, 0]), "type"),
        (lambda model: model.remove([3, 5000]), "no row.*5000"),
        (lambda model: model.fit(X, Y[:5]), "inconsistent"),
    ],
)
def test_a_bad_change_is_named_and_changes_nothing(model, change, message):
    before = model.predict_proba(X)
    with pytest.raises(ValueError, match=message):
        change(model)
    np.testing.assert_array_equal(model.predict_proba(X), before)


def test_scikit_learns_tools_take_it(model):
    few = X[:90], Y[:90]
    assert cross_val_score(AutoKNNClassifier(), *few, cv=2, scoring="roc_auc").mean() > 0.5
    found = permutation_importance(model, NEW[:300], NEW_Y[:300], n_repeats=1, random_state=0)
    assert found.importances_mean[0] > found.importances_mean[2]
    tuned = TunedThresholdClassifierCV(model, cv="prefit", refit=False).fit(NEW, NEW_Y)
    assert tuned.best_score_ > 0.8


@pytest.mark.parametrize("scaler", [StandardScaler, MinMaxScaler, RobustScaler])
def test_a_pipeline_is_saved(scaler, tmp_path):
    numbers = X[["a", "b"]]
    pipeline = make_pipeline(scaler(), nearkin.KNeighborsRegressor()).fit(numbers, SIGNAL)
    nearkin.save(pipeline, tmp_path / "p.nearkin")
    found = nearkin.load(tmp_path / "p.nearkin").predict(numbers + 0.1)
    np.testing.assert_array_equal(found, pipeline.predict(numbers + 0.1))


def test_a_count_from_zero_is_a_feature_unless_it_is_called_an_index():
    noise, days = np.random.default_rng(0).random(60), np.arange(60)
    model = AutoKNNRegressor().fit(pd.DataFrame({"day": days, "x": noise}), 2.0 * days)
    assert model.predict({"day": 30, "x": 0.5})[0] == pytest.approx(60, abs=4)
    model.fit(pd.DataFrame({"index": days, "x": noise}), 2.0 * days)
    assert model.feature_importances_.tolist() == [0, 1]


def test_a_unit_that_training_lacked_is_pointed_out(model):
    with pytest.warns(UserWarning, match="'a' is in 'cm'"):
        model.predict({"a": "1.5 cm", "b": 1, "noise": 0, "plan": "team"})


def test_a_text_with_no_known_word_is_pointed_out():
    said = [f"{a} and {b} at the {n} place" for n in range(15) for a, b in ("xy", "pq")]
    model = AutoKNNClassifier().fit(pd.DataFrame({"said": said}), ["x", "p"] * 15)
    with pytest.warns(UserWarning, match="In 1 row, 'said' has no word"):
        model.predict([{"said": "привет"}, {"said": "x and y"}])


def test_a_row_in_a_list_is_read_as_it_is_alone(model, tmp_path):
    row = {"a": 2, "b": 2, "noise": 0, "plan": "team"}
    rows, alone = (
        [row, {name.upper(): cell for name, cell in row.items()}],
        model.predict_proba(row),
    )
    (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    for data in (rows, tmp_path / "rows.jsonl"):
        np.testing.assert_allclose(model.predict_proba(data), alone.repeat(2, axis=0))
    with pytest.warns(UserWarning, match="Some rows lack 'b'"):
        model.predict([row, {"a": 2, "noise": 0, "plan": "team"}])


def test_a_mistyped_label_tells_only_near_its_row_and_can_be_taken_back(model):
    before = model.predict_proba(NEW)
    chances = model.partial_fit(X[:1], ["lfet"]).predict_proba(NEW)[:, 2]
    assert chances.mean() < 0.01
    assert (chances == 0).mean() > 0.5
    model.remove([len(X)])
    np.testing.assert_allclose(model.predict_proba(NEW), np.pad(before, ((0, 0), (0, 1))))
    assert not model.predict_set(NEW)[:, 2].any()


def test_a_dict_of_columns_is_several_rows_and_slips_are_named():
    rows = [{"kilos": x / 2, "coat": "long" if x % 3 else "short"} for x in range(40)]
    model = nearkin.AutoKNNClassifier().fit(rows, ["cat"] * 20 + ["dog"] * 20)
    assert model.predict({"kilos": [1, 18], "coat": ["long", "short"]}).tolist() == ["cat", "dog"]
    with pytest.raises(ValueError, match="different lengths"):
        model.predict({"kilos": [1, 18], "coat": ["long"]})
    with pytest.raises(ValueError, match="no rows"):
        model.predict([])
    with pytest.raises(ValueError, match="not the name 'kind'"):
        model.partial_fit(rows, "kind")
