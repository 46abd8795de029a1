import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import reference
from examples import OWN_NAMES
from PIL import Image
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.metrics import f1_score, make_scorer
from sklearn.model_selection import KFold

import nearkin
from nearkin import Index, KNeighborsClassifier, KNeighborsClassifierCV
from nearkin.cli import main
from nearkin.saving import container

rng = np.random.default_rng(0)
X = np.asfortranarray(rng.random((60, 2)))
LABELS = np.array(["nö", "=yes"])[(X[:, 0] > 0.5).astype(int)]
ESTIMATORS = [
    name
    for name in OWN_NAMES
    if hasattr(getattr(nearkin, name), "fit") and name != "KNNRecommender"
]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "saved.nearkin"


@pytest.fixture
def again(path):
    def save_and_load(obj, **options):
        nearkin.save(obj, path)
        return nearkin.load(path, **options)

    return save_and_load


@pytest.mark.parametrize(
    ("rows", "settings"),
    [
        (X, {"metric": "minkowski", "p": np.inf, "metric_params": {"w": np.array([1, 0])}}),
        (X, {"metric": "minkowski", "p": 3}),
        (X, {"metric": "mahalanobis"}),
        (X, {"metric": "haversine"}),
        (sparse.csr_array(X * (X > 0.4)), {"metric": "seuclidean"}),
        (
            pd.DataFrame({"size": np.where(X[:, 0] > 0.1, X[:, 0], np.nan), "kind": LABELS}),
            {"metric": "gower"},
        ),
        ([f"{i:07b}" for i in range(60)], {"metric": "hamming"}),
    ],
    ids=lambda value: value.get("metric") if isinstance(value, dict) else "",
)
def test_a_changed_index_keeps_its_answers_ids_and_parameters(rows, settings, again):
    index = Index(rows[:40], **settings)
    index.add(rows[40:])
    index.remove([2, 59])
    loaded = again(index)
    reference.assert_same(loaded.search(rows, 5), index.search(rows, 5))
    assert loaded.add(rows[:1]).tolist() == [60]
    index.remove(index.ids)
    assert again(index).add(rows[:1]).tolist() == [60]


def test_an_approximate_index_gives_the_same_answer(again):
    rows = rng.normal(size=(3000, 20))
    index = Index(rows, algorithm="ivf", recall=0.8, random_state=4)
    reference.assert_same(again(index).search(rows[:200] + 1), index.search(rows[:200] + 1))


@pytest.mark.parametrize("name", ESTIMATORS)
def test_every_estimator(name, again):
    frame, y = pd.DataFrame(X, columns=["a", "b"]), X if "Regressor" in name else pd.Series(LABELS)
    model, y = getattr(nearkin, name)(), X[:, 0] if name == "AutoKNNRegressor" else y
    np.testing.assert_equal(again(model).get_params(), model.get_params())
    loaded = again(model.fit(frame, y))
    assert (type(loaded), vars(loaded).keys()) == (type(model), vars(model).keys())
    for attribute in ("parents_", "sample_indices_", "negative_outlier_factor_"):
        np.testing.assert_equal(getattr(loaded, attribute, None), getattr(model, attribute, None))
    if not (
        method := next(
            (m for m in ("predict", "transform", "kneighbors_graph") if hasattr(model, m)), None
        )
    ):
        return
    ours, theirs = (getattr(each, method)(frame) for each in (loaded, model))
    np.testing.assert_array_equal(
        *(a.toarray() if sparse.issparse(a) else a for a in (ours, theirs)), strict=True
    )


@pytest.mark.parametrize(
    "y",
    [X[:, 0] > 0.5, (X * 3).astype(np.int8), LABELS, np.datetime64("2020-01-01") + (X[:, 0] > 0.5)],
)
def test_labels_weights_and_removals_survive(y, again):
    model = KNeighborsClassifier(class_weight="balanced").fit(X, y, np.arange(60) % 3).remove([4])
    np.testing.assert_array_equal(again(model).predict(None), model.predict(None), strict=True)


def test_a_removed_row_is_not_in_the_file(path):
    model = nearkin.KNeighborsRegressor().fit(X, X[:, 0] + 5).remove([7])
    nearkin.save(model, path)
    assert not any(
        np.float64(value).tobytes() in path.read_bytes() for value in (*X[7], X[7, 0] + 5)
    )


def test_a_removed_rows_text_is_not_in_the_file(path, again):
    index = Index(pd.DataFrame({"name": ["SECRET", "open"]}), "gower")
    index.remove([0])
    assert again(index).search(pd.DataFrame({"name": ["open"]}), 1)[0] == 0
    assert b"SECRET" not in path.read_bytes()


def test_a_cv_estimator_keeps_its_best_model_and_results_but_no_splitter(again):
    model = KNeighborsClassifierCV(
        range(1, 4),
        class_weight=[None, {"nö": 2}],
        preprocessor=nearkin.MetricLearner(max_iter=3),
        cv=KFold(3),
        scoring=make_scorer(f1_score, pos_label="nö"),
    ).fit(X, LABELS)
    loaded = again(model)
    assert (loaded.cv, loaded.scoring, loaded.best_params_) == (None, None, model.best_params_)
    np.testing.assert_equal(loaded.cv_results_, model.cv_results_)
    np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))


def chessboard(x, y):
    return np.abs(x - y).max()


def test_own_metric_is_asked_for_again(path, again):
    model = KNeighborsClassifier(metric=chessboard).fit(X, LABELS)
    assert (again(model, metric=chessboard).predict(None) == model.predict(None)).all()
    with pytest.raises(ValueError, match="metric=chessboard"):
        nearkin.load(path)


@pytest.mark.parametrize(
    ("make", "name"),
    [
        (PCA, "PCA"),
        (lambda: {"index": 1}, "dict"),
        (lambda: KNeighborsClassifier(weights=chessboard), "weights: chessboard"),
        (
            lambda: KNeighborsClassifierCV([1], preprocessor=PCA()).fit(X, LABELS),
            "PCA",
        ),
        (lambda: type("Mine", (KNeighborsClassifier,), {})(), "Mine"),
    ],
)
def test_a_foreign_object_is_refused_by_name_before_anything_is_written(make, name, path):
    with pytest.raises(ValueError, match=name):
        nearkin.save(make(), path)
    assert not list(path.parent.iterdir())


def test_every_cut_and_every_flipped_byte_gets_a_clear_error(path):
    nearkin.save(Index(X[:2]), path)
    whole = path.read_bytes()
    flipped = (whole[:i] + bytes([whole[i] ^ 4]) + whole[i + 1 :] for i in range(len(whole)))
    for content in (*(whole[:i] for i in range(0, len(whole), 7)), *flipped, b"a,b\n1,2\n"):
        path.write_bytes(content)
        with pytest.raises(container.FileFormatError, match=r"damaged|newer"):
            nearkin.load(path)


def test_a_newer_file_asks_for_an_upgrade(path):
    nearkin.save(Index(X), path)
    with safe_open(path, "numpy") as file:
        metadata = file.metadata()
    save_file(load_file(path), newer := path.with_name("newer"), metadata | {"version": "99"})
    with pytest.raises(ValueError, match=r"version 99.*Upgrade"):
        nearkin.load(newer)


@pytest.mark.skipif(sys.platform != "linux", reason="limits the size of files")
@pytest.mark.parametrize("outcome", ["SIG_IGN", "SIG_DFL"], ids=["full disk", "killed"])
def test_a_failed_write_leaves_the_old_file_whole(path, outcome):
    nearkin.save(Index(X), path)
    before = path.read_bytes()
    source = f"""
import resource, signal, numpy, nearkin
index, save = nearkin.Index(numpy.ones((100_000, 2))), nearkin.save
signal.signal(signal.SIGXFSZ, signal.{outcome})
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
save(index, {str(path)!r})"""
    result = subprocess.run([sys.executable, "-c", source], capture_output=True, text=True)
    assert "OSError" in result.stderr if outcome == "SIG_IGN" else result.returncode < 0
    assert path.read_bytes() == before


@pytest.mark.skipif(os.name != "posix", reason="uses permission bits")
def test_a_private_file_stays_private(path):
    path.touch(0o600)
    nearkin.save(Index(X), path)
    assert path.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("limit", [None, "16 MB"])
def test_rows_are_memory_mapped_when_asked(again, limit):
    rows = rng.normal(size=(20_000, 64))
    loaded = again(again(Index(rows, memory_limit=limit)), mmap=True)
    assert not loaded._snapshot.segments[0].values.flags.writeable
    assert len(loaded._snapshot.segments) > 1 if limit else len(loaded._snapshot.segments) == 1
    reference.assert_same(loaded.search(rows[:9]), Index(rows).search(rows[:9]))


def test_a_loaded_model_owns_its_rows(again, path):
    rows = rng.normal(size=(20_000, 64))
    loaded = again(Index(rows))
    with path.open("r+b") as file:
        file.write(bytes(path.stat().st_size))
    reference.assert_same(loaded.search(rows[:9]), Index(rows).search(rows[:9]))


def run_study(table, out, *options):
    assert main(["study", str(table), "--target", "label", "--out", str(out), *options]) == 0
    return nearkin.load(out / "model.nearkin"), pd.read_csv(out / "test_predictions.csv")


def test_a_studys_model_repeats_its_test_predictions(tmp_path):
    table = pd.DataFrame(
        {
            "size": np.where(X[:, 1] > 0.1, X[:, 1], np.nan),
            "shade": np.array(["Dark", "Light", None])[np.arange(60) % 3],
        }
    )
    table.assign(label=np.array(["ant", "bee"])[(X.sum(axis=1) > 1) * 1]).to_csv(
        tmp_path / "t.csv", index=False
    )
    model, tested = run_study(tmp_path / "t.csv", tmp_path / "out")
    respelt = table.assign(shade=table["shade"].str.upper())[["shade", "size"]]
    for data in (tmp_path / "t.csv", respelt):
        assert model.predict(data)[tested["row"] - 1].tolist() == tested["prediction"].tolist()


def test_a_studys_image_model_repeats_its_test_predictions(tmp_path):
    for i in range(20):
        Image.fromarray(rng.integers(0, 256, (8, 8), np.uint8)).save(tmp_path / f"p{i}.png")
    pd.DataFrame({"file": [f"p{i}" for i in range(20)], "label": ["ant", "bee"] * 10}).to_csv(
        tmp_path / "t.csv", index=False
    )
    model, tested = run_study(
        tmp_path / "t.csv", tmp_path / "out", "--images", str(tmp_path), "--image-column", "file"
    )
    assert (
        model.predict(tmp_path / "t.csv", tmp_path)[tested["row"] - 1].tolist()
        == tested["prediction"].tolist()
    )
