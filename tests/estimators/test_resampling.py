from collections import Counter

import numpy as np
import pandas as pd
import polars as pl
import pytest
from imblearn import over_sampling, under_sampling
from imblearn.combine import SMOTEENN, SMOTETomek
from imblearn.ensemble import BalancedBaggingClassifier
from imblearn.pipeline import make_pipeline
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.datasets import make_classification
from sklearn.model_selection import cross_val_score

import nearkin
from nearkin import ADASYN, SMOTE, CondensedNearestNeighbour, EditedNearestNeighbours, TomekLinks

X, Y = make_classification(
    400, 5, n_informative=3, n_classes=3, weights=[0.6, 0.3], flip_y=0.1, random_state=0
)
SAMPLERS = [SMOTE, ADASYN, EditedNearestNeighbours, TomekLinks, CondensedNearestNeighbour]


def column(*values, dtype=float):
    return np.array(values, dtype)[:, None]


@pytest.mark.parametrize("strategy", ["auto", "minority", "all", "not minority", {1: 150, 2: 99}])
def test_smote_is_imbalanced_learns_for_a_seed(strategy):
    ours, theirs = (
        m.SMOTE(sampling_strategy=strategy).fit_resample(X, Y)[1] for m in (nearkin, over_sampling)
    )
    np.testing.assert_array_equal(ours, theirs)
    two = Y < 2
    ours, theirs = (
        m.SMOTE(sampling_strategy=0.8, random_state=3).fit_resample(X[two], Y[two])[0]
        for m in (nearkin, over_sampling)
    )
    np.testing.assert_allclose(ours, theirs, atol=1e-12)


@pytest.mark.parametrize("kind", [SMOTE, ADASYN])
@pytest.mark.parametrize("container", [np.array, sparse.csr_matrix])
def test_new_rows_lie_between_their_parents(kind, container):
    sampler = kind(random_state=0)
    rows, labels = sampler.fit_resample(container(X), Y)
    assert type(rows) is type(container(X))
    first, second = X[sampler.parents_.T]
    dense = rows.toarray() if sparse.issparse(rows) else rows
    np.testing.assert_allclose(
        dense, np.r_[X, first + sampler.steps_[:, None] * (second - first)], atol=1e-12
    )
    assert (Y[sampler.parents_] == labels[400:, None]).all()
    assert len(set(Counter(labels).values())) == 1


def test_adasyn_favours_rows_among_other_classes():
    sampler = ADASYN(n_neighbors=2, random_state=0).fit(
        column(0, 1, 2, 50, *range(45, 65)), [1] * 4 + [0] * 20
    )
    assert sampler.parents_[:, 0].tolist() == [3] * 16


@pytest.mark.parametrize("strategy", ["auto", "majority", "all", [1]])
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("TomekLinks", {}),
        ("EditedNearestNeighbours", {}),
        ("EditedNearestNeighbours", {"kind_sel": "mode", "n_neighbors": 4}),
    ],
)
def test_cleaning_agrees_with_imbalanced_learn(name, settings, strategy):
    ours, theirs = (
        getattr(m, name)(sampling_strategy=strategy, **settings).fit_resample(X, Y)
        for m in (nearkin, under_sampling)
    )
    np.testing.assert_equal(ours, theirs)


@pytest.mark.parametrize("k", [1, 2, 3])
@pytest.mark.parametrize("large", [0, 1])
def test_condensing_agrees_with_imbalanced_learn(k, large, monkeypatch):
    """Theirs confuses a row's place in its class with its number, unless the class is first."""
    monkeypatch.setattr("nearkin.estimators.resampling.under._CONDENSING_BLOCK", 50)
    rows = np.r_[X[Y == 0][:160], X[Y == 1][:40]]
    labels = np.where(np.arange(200) < 160, large, 1 - large)
    ours, theirs = (
        m.CondensedNearestNeighbour(n_neighbors=k, random_state=0)
        for m in (nearkin, under_sampling)
    )
    np.testing.assert_equal(ours.fit_resample(rows, labels), theirs.fit_resample(rows, labels))


@pytest.mark.parametrize("seed", range(5))
def test_tomek_links_with_ties_and_duplicates(seed):
    rng = np.random.default_rng(seed)
    rows, labels = rng.integers(0, 12, (90, 2)), rng.choice(3, 90, p=[0.6, 0.3, 0.1])
    distances = cdist(rows, rows) + np.diag(np.full(90, np.inf))
    is_nearest = distances == distances.min(axis=1, keepdims=True)
    linked = (is_nearest & is_nearest.T & (labels[:, None] != labels)).any(axis=1)
    kept = TomekLinks(sampling_strategy="all").fit(rows, labels).sample_indices_
    np.testing.assert_array_equal(kept, np.flatnonzero(~linked))


def test_tomek_link_between_duplicates():
    assert TomekLinks().fit(column(0, 0, 5, 6, 7), [0, 1, 0, 0, 0]).sample_indices_.tolist() == [
        1,
        2,
        3,
        4,
    ]


def test_integers_neither_wrap_nor_round_down():
    labels = [1, 1] + [0] * 402
    new = SMOTE(k_neighbors=1, random_state=0).fit_resample(
        column(10, 20, *[99] * 402, dtype=np.uint8), labels
    )[0][404:]
    assert (new.dtype, new.min(), new.max()) == (np.uint8, 10, 20)
    assert SMOTE(random_state=0).fit_resample(column(0, 1, *[9] * 402, dtype=int), labels)[0][
        404:
    ].mean() == pytest.approx(0.5, abs=0.08)


def test_small_classes():
    assert (
        len(
            ADASYN(n_neighbors=1).fit_resample(column(0, 2, 4, 1, 3, 5, 7), [1, 1, 1, 0, 0, 0, 0])[
                0
            ]
        )
        == 8
    )
    with pytest.raises(ValueError, match="class 'rare' has only one row"):
        SMOTE().fit_resample(column(0, 1, 2), ["rare", "usual", "usual"])


@pytest.mark.parametrize("kind", SAMPLERS)
@pytest.mark.parametrize("library", [pd, pl], ids=["pandas", "polars"])
def test_frames_with_categories_come_back_as_they_were(kind, library):
    cells = {
        "x": X[:, 0].astype(np.float32),
        "count": (X[:, 1] * 9).astype(np.int16),
        "kind": np.array(list("abc"))[Y],
        "flag": Y == 1,
    }
    frame, labels = library.DataFrame(cells), library.Series(np.array(["u", "v", "w"])[Y])
    rows, new_labels = kind().fit_resample(frame, labels)
    assert (type(rows), type(new_labels), list(rows.dtypes)) == (
        type(frame),
        type(labels),
        list(frame.dtypes),
    )
    assert set(zip(rows["kind"], rows["flag"], new_labels, strict=True)) == {
        ("a", False, "u"),
        ("b", True, "v"),
        ("c", False, "w"),
    }


@pytest.mark.parametrize("kind", SAMPLERS)
def test_a_sampler_runs_inside_the_training_folds_only(kind):
    sampler, labels = kind(), np.array(["u", "v", "w"])[Y]
    sampler = sampler.set_params(random_state=0) if hasattr(sampler, "random_state") else sampler
    model = nearkin.KNeighborsClassifierCV([3], sampler=sampler, scoring="balanced_accuracy").fit(
        X, labels
    )
    chain = make_pipeline(sampler, nearkin.KNeighborsClassifier(3))
    assert model.best_score_ == pytest.approx(
        cross_val_score(chain, X, labels, scoring="balanced_accuracy").mean()
    )
    np.testing.assert_array_equal(model.predict(X), chain.fit(X, labels).predict(X))


@pytest.mark.parametrize(
    ("sampler", "message"),
    [
        (SMOTE(sampling_strategy={0: 5}), "5 rows of class 0"),
        (SMOTE(sampling_strategy={7: 500}), "names 7"),
        (SMOTE(sampling_strategy=0.5), "two classes"),
        (SMOTE(sampling_strategy="majority"), "sampling_strategy can be"),
        (SMOTE(k_neighbors=0), "k_neighbors"),
        (EditedNearestNeighbours(kind_sel="x"), "kind_sel"),
    ],
)
def test_errors_name_the_cause(sampler, message):
    with pytest.raises(ValueError, match=message):
        sampler.fit_resample(X, Y)


@pytest.mark.parametrize(
    ("share", "rows", "wanted"), [(0.29, 100, 29), (np.float32(0.29), 100, 29), (1 / 3, 300, 100)]
)
def test_a_share_is_not_rounded_down_by_its_binary_digits(share, rows, wanted):
    y = np.arange(rows + 10) >= rows
    resampled = SMOTE(sampling_strategy=share).fit_resample(np.arange(len(y))[:, None], y)[1]
    assert resampled.sum() == wanted


@pytest.mark.parametrize("sampler", [SMOTE, ADASYN])
@pytest.mark.parametrize("dtype", [bool, int])
def test_a_new_row_has_just_one_of_each_set_of_dummies(sampler, dtype):
    rng = np.random.default_rng(0)
    kinds = {"pet": rng.choice(list("abcdef"), 90), "town": rng.choice(list("uvw"), 90)}
    frame = pd.get_dummies(pd.DataFrame({"x": rng.normal(size=90)} | kinds), dtype=dtype)
    more = sampler(random_state=0).fit_resample(frame, np.arange(90) < 20)[0]
    for name in kinds:
        assert more.filter(like=name).sum(axis=1).tolist() == [1] * 140


def test_tomek_links_among_many_identical_rows():
    rng = np.random.default_rng(0)
    X = np.vstack([rng.integers(2, size=(900, 3)), rng.integers(9, size=(100, 3))])
    y = (X[:, 0] > 0) & (rng.random(1000) < 0.4)
    distances = cdist(X, X) + np.diag(np.full(1000, np.inf))
    is_nearest = distances == distances.min(axis=1, keepdims=True)
    is_linked = (is_nearest & is_nearest.T & (y[:, None] != y)).any(axis=1)
    sampler = TomekLinks(sampling_strategy="all").fit(X, y)
    assert sampler.sample_indices_.tolist() == np.flatnonzero(~is_linked).tolist()


@pytest.mark.parametrize("name", ["SMOTE", "ADASYN", "EditedNearestNeighbours", "TomekLinks"])
def test_one_hot_labels_come_back_one_hot(name):
    rng = np.random.default_rng(0)
    rows, labels = rng.normal(size=(90, 2)), np.arange(90) % 9 // 4
    sampler = getattr(nearkin, name)(**{"random_state": 0} if name.isupper() else {})
    wanted, found = (sampler.fit_resample(rows, y) for y in (labels, np.eye(3, dtype=int)[labels]))
    np.testing.assert_array_equal(found[0], wanted[0])
    np.testing.assert_array_equal(found[1], np.eye(3)[wanted[1]])


def test_the_samplers_work_inside_imbalanced_learns_own():
    rows, labels = np.random.default_rng(0).normal(size=(200, 3)), np.arange(200) % 5 // 4
    smote = nearkin.SMOTE(random_state=0)
    for combined, cleaner in (
        (SMOTEENN, {"enn": nearkin.EditedNearestNeighbours(sampling_strategy="all")}),
        (SMOTETomek, {"tomek": nearkin.TomekLinks(sampling_strategy="all")}),
    ):
        found = combined(smote=smote, **cleaner).fit_resample(rows, labels)
        wanted = combined(random_state=0).fit_resample(rows, labels)
        np.testing.assert_allclose(found[0], wanted[0])
    for sampler in (smote, nearkin.TomekLinks(), nearkin.CondensedNearestNeighbour()):
        model = BalancedBaggingClassifier(sampler=sampler, n_estimators=5, random_state=0)
        assert model.fit(rows + 4 * labels[:, None], labels).score(rows, 0 * labels) > 0.9
