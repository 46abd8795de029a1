"""Whole studies against scikit-learn, and the promises that make their scores honest."""

import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import balanced_accuracy_score, confusion_matrix
from sklearn.model_selection import (
    LeaveOneGroupOut,
    LeaveOneOut,
    cross_val_predict,
    train_test_split,
)
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler

from nearkin.estimators import grids
from nearkin.estimators.grids import k_values
from nearkin.readers.errors import InputError
from nearkin.studies.run import run_study
from nearkin.studies.settings import Settings
from nearkin.studies.split import split_rows

Y = np.repeat([0, 1, 2], [30, 18, 12])
X = (np.random.default_rng(0).normal(size=(60, 2)) + Y[:, None]) * [1, 50]


def held_out_rows(study):
    return np.array([prediction.row - 1 for prediction in study.predictions])


@pytest.mark.parametrize(
    ("textbook", "metric", "weights"),
    [
        (True, "euclidean", "uniform"),
        (False, "euclidean", "distance"),
        (False, "cosine", "uniform"),
    ],
)
def test_matches_scikit_learn(table_of, textbook, metric, weights):
    settings = Settings(textbook=textbook, metric=metric, weights=weights, seed=3)
    study = run_study(table_of(a=X[:, 0], b=X[:, 1], label=Y), settings)
    results, curves = study.results, study.results.curves
    train, test = map(
        np.sort, train_test_split(np.arange(60), test_size=0.2, stratify=Y, random_state=3)
    )
    Z = X if textbook else StandardScaler().fit(X[train]).transform(X)
    np.testing.assert_array_equal(held_out_rows(study), test)
    assert curves.k == list(range(1, 48))
    assert results.best.k == (
        5
        if textbook
        else curves.k[grids.best(np.array(curves.k), -np.array(curves.leave_one_out_error))]
    )

    for k in (2, results.best.k):
        model = KNeighborsClassifier(k, metric=metric, weights=weights).fit(Z[train], Y[train])
        left_out = cross_val_predict(model, Z[train], Y[train], cv=LeaveOneOut())
        assert curves.leave_one_out_error[k - 1] == pytest.approx(np.mean(left_out != Y[train]))
        assert curves.training_error[k - 1] == pytest.approx(1 - model.score(Z[train], Y[train]))
        assert curves.test_error[k - 1] == pytest.approx(1 - model.score(Z[test], Y[test]))
    predicted = model.predict(Z[test])
    assert [int(p.prediction) for p in study.predictions] == predicted.tolist()
    assert results.confusion == confusion_matrix(Y[test], predicted).tolist()
    assert results.test.balanced_accuracy == pytest.approx(
        balanced_accuracy_score(Y[test], predicted)
    )
    assert (results.baseline.accuracy, results.baseline.balanced_accuracy) == (0.5, 1 / 3)


def test_test_rows_do_not_move_the_choice(table_of):
    before = run_study(table_of(a=X[:, 0], b=X[:, 1], label=Y), Settings())
    changed = X.copy()
    changed[held_out_rows(before), 0] *= 1000
    after = run_study(table_of(a=changed[:, 0], b=changed[:, 1], label=Y), Settings())
    assert after.results.best == before.results.best
    assert after.results.curves.leave_one_out_error == before.results.curves.leave_one_out_error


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
    assert study.results.curves.leave_one_out_error[0] == np.mean(left_out != Y[train]) > 0


@pytest.mark.parametrize("textbook", [True, False])
def test_images_match_scikit_learn(table_of, tmp_path, textbook):
    labels = np.arange(20) % 2
    pixels = np.random.default_rng(0).integers(256, size=(20, 150, 200), dtype=np.uint8)
    for number, image in enumerate(pixels):
        Image.fromarray(image).save(tmp_path / f"{number}.bmp")
    settings = Settings(images=tmp_path, image_column="file", textbook=textbook, k=1)
    study = run_study(table_of(file=range(20), label=labels), settings)

    test = held_out_rows(study)
    train = np.setdiff1d(np.arange(20), test)
    flat = pixels.reshape(20, -1).astype(float)
    flat = flat if textbook else StandardScaler().fit(flat[train]).transform(flat)
    expected = KNeighborsClassifier(1).fit(flat[train], labels[train]).predict(flat[test])
    assert [int(p.prediction) for p in study.predictions] == expected.tolist()


def test_a_tiny_table_with_a_class_of_one(table_of):
    table = table_of(x=[0.1, 0.2, 5.1, 5.2, 9.5], label=list("aabbc"))
    results = run_study(table, Settings()).results
    assert [(c.train, c.test) for c in results.classes] == [(1, 1), (1, 1), (1, 0)]
    assert results.curves.k == [1, 2]
    assert results.verdict.outcome == "unclear"
    assert "no test rows" in results.notes[-1]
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
    assert grids.best(np.array([1, 3, 5, 7]), -np.array([0.1, 0.2, 0.1, 0.3])) == 2
