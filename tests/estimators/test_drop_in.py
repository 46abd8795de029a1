import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn.neighbors
from examples import OWN_NAMES
from imblearn.over_sampling import SMOTE
from imblearn.under_sampling import EditedNearestNeighbours
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import neighbors as peer
from sklearn.base import clone
from sklearn.cluster import DBSCAN
from sklearn.datasets import make_classification
from sklearn.manifold import TSNE, Isomap
from sklearn.model_selection import cross_val_score, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import nearkin
from nearkin.search.engines.collector import Collector

rng = np.random.default_rng(0)
X, Q = rng.normal(size=(120, 3)), rng.normal(size=(15, 3))
LABELS = (X[:, 0] > 0.7).astype(int)
REPLACED = [
    name for name in OWN_NAMES if name in peer.__all__ and hasattr(getattr(peer, name), "fit")
]


def expected_failures(estimator):
    if isinstance(estimator, nearkin.KNeighborsClassifierCV):
        return {
            "check_class_weight_classifiers": "accuracy prefers k = 1, where weights do nothing"
        }
    reason = "a weight multiplies a vote, and does not fill more of the k places"
    return {
        f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")
    }


@parametrize_with_checks(
    [
        *(getattr(nearkin, name)() for name in REPLACED),
        nearkin.KNeighborsClassifierCV(),
        nearkin.KNeighborsRegressorCV(),
        nearkin.AutoKNNClassifier(budget=0.01),
        nearkin.AutoKNNRegressor(budget=0.01),
        nearkin.MetricLearner(max_iter=5),
        nearkin.KNNImputer(),
        nearkin.KNNOutlierDetector(),
        nearkin.LocalOutlierFactor(novelty=True),
    ],
    expected_failed_checks=expected_failures,
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("name", REPLACED)
def test_parameters_and_fitted_attributes_are_scikit_learns(name):
    ours, theirs = (getattr(module, name)().fit(X, LABELS) for module in (nearkin, peer))
    assert theirs.get_params().items() <= ours.get_params().items()
    for attribute in (a for a in vars(theirs) if a.endswith("_") and not a.startswith("_")):
        compare = np.testing.assert_allclose if "factor" in attribute else np.testing.assert_equal
        compare(getattr(ours, attribute), getattr(theirs, attribute))


@pytest.mark.parametrize(
    "labels",
    [
        LABELS.astype(np.uint8),
        LABELS.astype(bool),
        LABELS - 5,
        LABELS * 1.0,
        np.array(["no", "yes"])[LABELS],
        pd.Series(LABELS, dtype="Int64"),
        pd.Series(np.array(["no", "yes"])[LABELS], dtype="category"),
        pl.Series(np.array(["no", "yes"])[LABELS]),
    ],
    ids=lambda labels: f"{type(labels).__name__} {labels.dtype}",
)
def test_labels_come_back_in_their_type(labels):
    for model in (nearkin.KNeighborsClassifier(1), nearkin.KNeighborsClassifierCV([1])):
        predicted = model.fit(X, labels).predict(X)
        np.testing.assert_array_equal(predicted, np.asarray(labels), strict=True)


@pytest.mark.parametrize("gap", [None, np.nan, pd.NA])
def test_a_missing_label_is_named(gap):
    with pytest.raises(ValueError, match="no label in row 1"):
        nearkin.KNeighborsClassifier(1).fit(X[:3], np.array(["a", gap, "b"], object))


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_frames_pipelines_and_pickles(frame):
    rows, queries = (frame(dict(zip("abc", values.T, strict=True))) for values in (X, Q))
    scaler = StandardScaler().set_output(transform=frame.__module__.partition(".")[0])
    model = clone(make_pipeline(scaler, nearkin.KNeighborsClassifier())).fit(rows, LABELS)
    expected = (
        make_pipeline(StandardScaler(), peer.KNeighborsClassifier()).fit(X, LABELS).predict(Q)
    )
    assert (pickle.loads(pickle.dumps(model)).predict(queries) == expected).all()
    assert model[-1].feature_names_in_.tolist() == list("abc")
    with pytest.raises(ValueError, match="same order"):
        model[-1].predict(queries[["b", "a", "c"]])


def test_multilabel_and_sparse():
    y = (X > 0).astype(int)
    ours = nearkin.KNeighborsClassifier().fit(sparse.csr_array(X), sparse.csr_array(y))
    theirs = peer.KNeighborsClassifier().fit(X, y)
    np.testing.assert_array_equal(ours.predict(Q), theirs.predict(Q))
    np.testing.assert_allclose(ours.predict_proba(None), theirs.predict_proba(None))


def test_a_failed_fit_leaves_the_model_as_it_was():
    model = nearkin.KNeighborsClassifier().fit(X, LABELS)
    before = model.predict(Q)
    with pytest.raises(ValueError, match="inconsistent"):
        model.fit(X[:50, :2], LABELS)
    assert (model.predict(Q) == before).all()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "consumer",
    [
        DBSCAN(eps=0.6, metric="precomputed"),
        Isomap(n_neighbors=8, metric="precomputed", eigen_solver="dense"),
        TSNE(metric="precomputed", perplexity=5, init="random", random_state=0, max_iter=250),
    ],
    ids=lambda consumer: type(consumer).__name__,
)
def test_transformer_feeds_scikit_learn(consumer):
    results = []
    for module in (nearkin, peer):
        chain = make_pipeline(module.KNeighborsTransformer(n_neighbors=20), clone(consumer))
        results.append(
            chain.fit_predict(X) if isinstance(consumer, DBSCAN) else chain.fit_transform(X)
        )
    np.testing.assert_allclose(*results, atol=1e-6)


def test_nearest_neighbors_works_inside_imbalanced_learn():
    for make in (
        lambda nn: SMOTE(k_neighbors=nn, random_state=0),
        lambda nn: EditedNearestNeighbours(n_neighbors=nn),
    ):
        ours, theirs = (
            make(m.NearestNeighbors(n_neighbors=4)).fit_resample(X, LABELS) for m in (nearkin, peer)
        )
        np.testing.assert_array_equal(ours[0], theirs[0])


def test_a_row_is_its_own_neighbor_among_duplicates():
    duplicates = np.zeros((3, 1))
    assert (nearkin.kneighbors_graph(duplicates, 1, include_self=True).toarray() == np.eye(3)).all()
    assert nearkin.kneighbors_graph(duplicates, 1).diagonal().tolist() == [0, 0, 0]
    transformer = nearkin.KNeighborsTransformer(n_neighbors=1, mode="connectivity")
    assert (transformer.fit_transform(duplicates).toarray() == np.eye(3)).all()


def test_textbook_example():
    rows, y = make_classification(200, 8, n_informative=8, n_redundant=0, random_state=14)
    train, test, y_train, y_test = train_test_split(rows, y, test_size=0.2, random_state=32)
    model = make_pipeline(StandardScaler(), nearkin.KNeighborsClassifier(7)).fit(train, y_train)
    assert model.score(test, y_test) == 0.85


def test_routed_weights_reach_fit_only_on_request():
    X, y, weights = np.arange(40.0)[:, None], np.arange(40) % 3 == 0, np.arange(40) % 4 + 1.0
    with sklearn.config_context(enable_metadata_routing=True):
        ours, theirs = (
            cross_val_score(
                package.KNeighborsClassifier(1).set_score_request(sample_weight=True),
                X**2,
                y,
                params={"sample_weight": weights},
            )
            for package in (nearkin, sklearn.neighbors)
        )
    np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize("width", [2, 40])
def test_each_query_pays_only_for_its_own_radius(width, monkeypatch):
    rows = np.random.default_rng(0).random((5000, width))
    radii, model, add = np.append(9, np.full(999, 0.005)), nearkin.NearestNeighbors(), Collector.add
    measured = []
    monkeypatch.setattr(
        Collector, "add", lambda *given: (measured.append(len(given[1].distances)), add(*given))
    )
    found = model.fit(rows).radius_neighbors(rows[:1000], radii, return_distance=False)
    expected = (cdist(rows[:1000], rows) <= radii[:, None]).sum(axis=1)
    assert [*map(len, found)] == expected.tolist()
    assert sum(measured) < 20 * expected.sum()
