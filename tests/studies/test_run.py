"""Whole studies against scikit-learn, and the promises that make their scores honest."""

import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import (
    balanced_accuracy_score,
    confusion_matrix,
    f1_score,
    r2_score,
    root_mean_squared_error,
)
from sklearn.model_selection import (
    LeaveOneGroupOut,
    LeaveOneOut,
    cross_val_predict,
    train_test_split,
)
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, RobustScaler, StandardScaler

from nearkin.rules import k_grid
from nearkin.rules.k_grid import k_values
from nearkin.studies.data.dataset import build_dataset
from nearkin.studies.data.split import split_rows
from nearkin.studies.run import run_study
from nearkin.studies.settings import Settings
from nearkin.studies.tuning.validation import Validation
from nearkin.utils.errors import InputError
from nearkin.utils.progress import no_progress

Y = np.repeat([0, 1, 2], [30, 18, 12])
X = (np.random.default_rng(0).normal(size=(60, 2)) + Y[:, None]) * [1, 50]


def held_out_rows(study):
    return study.predictions["row"].to_numpy() - 1


def answers(study):
    return study.predictions["prediction"].cast(int).to_list()


def test_the_textbook_study_matches_scikit_learn(table_of):
    study = run_study(table_of(a=X[:, 0], b=X[:, 1], label=Y), Settings(textbook=True, seed=3))
    results, curves = study.results, study.results.curves
    train, test = map(
        np.sort, train_test_split(np.arange(60), test_size=0.2, stratify=Y, random_state=3)
    )
    np.testing.assert_array_equal(held_out_rows(study), test)
    assert (curves.k, results.best.k) == (list(range(1, 48)), 5)
    for k in (2, 5):
        model = KNeighborsClassifier(k).fit(X[train], Y[train])
        left_out = cross_val_predict(model, X[train], Y[train], cv=LeaveOneOut())
        assert curves.validation_error[k - 1] == pytest.approx(np.mean(left_out != Y[train]))
        assert curves.training_error[k - 1] == pytest.approx(1 - model.score(X[train], Y[train]))
        assert curves.test_error[k - 1] == pytest.approx(1 - model.score(X[test], Y[test]))
    predicted = model.predict(X[test])
    assert answers(study) == predicted.tolist()
    assert results.confusion == confusion_matrix(Y[test], predicted).tolist()
    assert results.test["balanced_accuracy"] == pytest.approx(
        balanced_accuracy_score(Y[test], predicted)
    )
    assert results.test["f1"] == pytest.approx(f1_score(Y[test], predicted, average="macro"))
    assert (results.baseline["accuracy"], results.baseline["balanced_accuracy"]) == pytest.approx(
        (0.5, 1 / 3)
    )


@pytest.mark.parametrize(
    ("scale", "scaler"),
    [("standard", StandardScaler), ("minmax", MinMaxScaler), ("robust", RobustScaler)],
)
def test_fixed_settings_match_a_pipeline_in_every_fold(table_of, scale, scaler):
    fixed = {"weights": "distance", "metric": "manhattan"}
    settings = Settings(scale=scale, k=4, reduce="none", aggregate="mean", **fixed)
    table = table_of(a=X[:, 0], b=X[:, 1], label=(y := X[:, 0] + X[:, 1] / 50))
    study, data = run_study(table, settings), build_dataset(table, settings, no_progress)
    model = make_pipeline(scaler(), KNeighborsRegressor(4, **fixed))
    train, test = data.train.values.positions, held_out_rows(study)
    folds = [(fold.train, fold.test) for fold in Validation(data, settings).folds]
    held = cross_val_predict(model, X[train], y[train], cv=folds)
    assert study.results.best.validation_score == pytest.approx(
        root_mean_squared_error(y[train], held)
    )
    predicted = model.fit(X[train], y[train]).predict(X[test])
    np.testing.assert_allclose(study.predictions["prediction"].cast(float), predicted)
    assert study.results.test["r2"] == pytest.approx(r2_score(y[test], predicted))


def test_test_rows_do_not_move_the_choice(table_of):
    before = run_study(table_of(a=X[:, 0], b=X[:, 1], label=Y), Settings())
    changed = X.copy()
    changed[held_out_rows(before), 0] *= 1000
    after = run_study(table_of(a=changed[:, 0], b=changed[:, 1], label=Y), Settings())
    assert after.results.best == before.results.best
    assert after.results.curves.validation_error == before.results.curves.validation_error


def test_groups_stay_whole_in_the_split_and_in_leave_one_out(table_of):
    groups = np.arange(60) // 2
    twins = X[groups * 2]
    table = table_of(lesion_id=groups, a=twins[:, 0], label=Y)
    study = run_study(table, Settings(textbook=True))
    test = held_out_rows(study)
    train = np.setdiff1d(np.arange(60), test)
    assert study.results.group == "lesion_id"
    assert not set(groups[train]) & set(groups[test])
    left_out = cross_val_predict(
        KNeighborsClassifier(1),
        twins[train, :1],
        Y[train],
        groups=groups[train],
        cv=LeaveOneGroupOut(),
    )
    assert study.results.curves.validation_error[0] == np.mean(left_out != Y[train]) > 0


def test_textbook_images_match_scikit_learn(table_of, tmp_path):
    labels = np.arange(20) % 2
    pixels = np.random.default_rng(0).integers(256, size=(20, 150, 200), dtype=np.uint8)
    for number, image in enumerate(pixels):
        Image.fromarray(image).save(tmp_path / f"{number}.bmp")
    settings = Settings(images=tmp_path, image_column="file", textbook=True, k=1)
    study = run_study(table_of(file=range(20), label=labels), settings)

    test = held_out_rows(study)
    train = np.setdiff1d(np.arange(20), test)
    flat = pixels.reshape(20, -1).astype(float)
    expected = KNeighborsClassifier(1).fit(flat[train], labels[train]).predict(flat[test])
    assert answers(study) == expected.tolist()


def test_a_tiny_table_with_a_class_of_one(table_of):
    table = table_of(x=[0.1, 0.2, 5.1, 5.2, 9.5], label=list("aabbc"))
    results = run_study(table, Settings()).results
    assert [(c.train, c.test) for c in results.classes] == [(1, 1), (1, 1), (1, 0)]
    assert results.curves.k == [1, 2]
    assert results.verdict.outcome == "unclear"
    assert "no test rows" in " ".join(results.notes)
    with pytest.raises(InputError, match="k = 5 is too large"):
        run_study(table, Settings(textbook=True))


def test_too_few_rows_to_split():
    with pytest.raises(InputError, match="two rows of a class"):
        split_rows(np.arange(3), np.arange(3), seed=0)


def test_k_is_dense_then_sparse_and_ties_go_to_the_largest():
    ks = k_values(1, 500)
    assert ks[:25] == list(range(1, 26))
    assert ks[-1] == 500
    assert len(ks) < 60
    assert k_values(7, 7) == [7]
    assert k_grid.best(np.array([1, 3, 5, 7]), -np.array([0.1, 0.2, 0.1, 0.3])) == 2
