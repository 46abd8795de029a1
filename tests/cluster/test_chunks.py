"""Any chunking gives the bits of one machine. These use Dask's local scheduler."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import reference
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import nearkin
from nearkin import Index, KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors
from nearkin.search.distributed import placement

pytestmark = pytest.mark.slow

rng = np.random.default_rng(0)
X, Q = np.split(rng.integers(0, 4, (72, 3)) * 0.1, [60])
CHUNKS = (0, 2, 25, 0, 1, 3, 3, 3, 3, 3, 3, 14)
LABELS = np.array(["ant", "bee", "cicada"], object)[np.sort(rng.integers(0, 3, 60))]
AMOUNTS = rng.normal(size=(60, 2))


@pytest.fixture(autouse=True)
def a_shard_for_each_chunk(monkeypatch):
    monkeypatch.setattr(placement, "SHARD_BYTES", (1, 1))
    with dask.config.set(scheduler="synchronous"):
        yield


def chunked(values, chunks=CHUNKS):
    return da.from_array(values, (chunks, *values.shape[1:]))


def computed(lazy):
    assert all(isinstance(part, da.Array) for part in lazy)
    return dask.compute(*lazy)


@settings(max_examples=25)
@given(st.lists(st.integers(0, 60), max_size=12), st.integers(1, 59))
def test_against_the_reference(cuts, k):
    index = Index(da.from_array(X, (tuple(np.diff([0, *sorted(cuts), 60]).tolist()), 2)))
    reference.assert_same(index.search(Q, k), reference.nearest(reference.distances(X, Q), k))
    others = reference.nearest(reference.distances(X, X), k, np.eye(60, dtype=bool))
    reference.assert_same(computed(index.search(None, k)), others)


@pytest.mark.parametrize("rows", [X, chunked(X)], ids=["local rows", "Dask rows"])
def test_dask_queries_are_lazy(rows):
    seen = []
    queries = chunked(Q, (5, 0, 7)).map_blocks(lambda b: seen.append(1) or b, meta=Q[:0])
    index, whole, allowed = Index(rows), Index(X), np.arange(60) % 4 > 0
    model = KNeighborsClassifier().fit(rows, LABELS)
    lazy = index.search(queries, 4, allowed), index.within(queries, 0.2), [model.predict(queries)]
    assert not seen
    mask, allowed = allowed, allowed.copy()
    mask[:] = True  # The lazy search has its own copy.
    assert lazy[0][1].shape == (12, 4)
    reference.assert_same(computed(lazy[0]), whole.search(Q, 4, allowed))
    reference.assert_same(computed(lazy[1]), whole.within(Q, 0.2))
    np.testing.assert_array_equal(*computed(lazy[2]), model.fit(X, LABELS).predict(Q))


@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis", "gower"])
def test_parameters_are_learned_over_all_shards(metric):
    rows = 1.7e9 + rng.normal(size=(60, 3)) + np.arange(60)[:, None]
    index = Index(chunked(rows), metric)
    for name, values in Index(rows, metric).metric_params.items():
        np.testing.assert_allclose(index.metric_params[name], values, 1e-12)
    same = Index(rows, metric, metric_params=index.metric_params)
    reference.assert_same(index.search(rows[:5], 7), same.search(rows[:5], 7))


def test_frames_with_categories_and_sparse_chunks():
    frame = pd.DataFrame({"x": X[:, 0], "kind": LABELS[np.arange(60) * 7 % 60]})
    lazy = dd.from_pandas(frame, 7)
    found = Index(lazy, "gower").search(lazy[["kind", "x"]], 50)
    reference.assert_same(computed(found), Index(frame, "gower").search(frame, 50))
    index = Index(chunked(X).map_blocks(sparse.csr_array), "cosine")
    reference.assert_same(index.search(Q, 5), Index(X, "cosine").search(Q, 5))


@pytest.mark.parametrize(
    ("model", "y", "method"),
    [
        (
            KNeighborsClassifier(7, class_weight="balanced", weights="gaussian"),
            LABELS,
            "predict_proba",
        ),
        (KNeighborsClassifier(include_ties=True, tie_break="nearest"), LABELS, "predict"),
        (KNeighborsClassifier(alert_class="cicada"), LABELS, "predict"),
        (KNeighborsClassifier(), (AMOUNTS > 0) * 3, "predict_proba"),
        (KNeighborsRegressor(weights="distance"), AMOUNTS, "predict"),
        (KNeighborsRegressor(9, aggregate="linear"), AMOUNTS[:, 0], "predict"),
    ],
)
@pytest.mark.parametrize("weights", [None, np.arange(60) % 3])
def test_estimators(model, y, method, weights):
    expected = [getattr(model.fit(X, y, weights), method)(queries) for queries in (Q, None)]
    nearest = model.kneighbors(Q)
    ask = getattr(model.fit(chunked(X), chunked(y, (31, 29)), weights), method)
    np.testing.assert_equal(ask(Q), expected[0])
    reference.assert_same(model.kneighbors(Q), nearest)
    np.testing.assert_equal(dask.compute(ask(chunked(Q, (5, 0, 7))), ask(None)), tuple(expected))


def test_estimators_on_frames():
    frame = pd.DataFrame(X, columns=list("abc")).assign(label=LABELS)
    lazy = dd.from_pandas(frame, 6)
    lazy, frame = lazy[lazy.label != "bee"], frame[frame.label != "bee"]
    rows, whole = lazy[list("abc")], KNeighborsClassifier().fit(frame[list("abc")], frame.label)
    model = KNeighborsClassifier().fit(rows, lazy.label)
    assert model.classes_.tolist() == ["ant", "cicada"]
    assert (
        model.score(rows, lazy.label)
        == whole.score(rows, lazy.label)
        == whole.score(frame[list("abc")], frame.label)
    )
    with pytest.raises(ValueError, match="feature names"):
        model.predict(lazy[list("cba")])


def test_nearest_neighbors():
    model, whole = NearestNeighbors(radius=0.2).fit(chunked(X)), NearestNeighbors(radius=0.2).fit(X)
    reference.assert_same(computed(model.kneighbors()), whole.kneighbors())
    reference.assert_same(model.radius_neighbors(Q), whole.radius_neighbors(Q))
    reference.assert_same(
        computed(model.radius_neighbors(chunked(Q, (5, 7)))), whole.radius_neighbors(Q)
    )
    for name in ("kneighbors_graph", "radius_neighbors_graph"):
        assert (getattr(model, name)() != getattr(whole, name)()).nnz == 0


def test_errors(tmp_path):
    bad = X.copy()
    bad[40, 1] = np.nan
    model = KNeighborsClassifier().fit(chunked(X), LABELS)
    for call, message in [
        (lambda: Index(chunked(bad)), "NaN in row 40, column 1"),
        (lambda: Index(chunked(X[:0], (0, 0))), "no rows"),
        (lambda: Index(chunked(X[:, 0])), "two dimensions"),
        (lambda: Index(chunked(X)).search(Q, 0), "k must be"),
        (lambda: Index(chunked(X)).search(chunked(X[:, :2])), "2 columns"),
        (lambda: model.fit(chunked(X), LABELS[1:]), "inconsistent numbers"),
        (lambda: model.partial_fit(X, LABELS), "cannot change"),
        (lambda: model.predict_set(Q), "fitted on Dask rows"),
        (lambda: nearkin.save(model, tmp_path / "model"), "rows are on Dask"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


@pytest.mark.parametrize("dtype", ["Int64", "boolean", "category", "string"])
def test_labels_of_pandas_types(dtype):
    y = pd.Series(np.arange(60) % 2).astype(dtype)
    model = KNeighborsClassifier().fit(chunked(X), dd.from_pandas(y, 4))
    np.testing.assert_array_equal(model.predict(Q), KNeighborsClassifier().fit(X, y).predict(Q))


@pytest.fixture
def merged():
    """The label is the sign of u, and a merge gives the rows in no fixed order."""
    rng = np.random.default_rng(0)
    left = pd.DataFrame({"id": range(3000), "u": rng.normal(size=3000), "v": rng.random(3000)})
    right = left.assign(y=left["u"] > 0)[["id", "y"]].sample(frac=1, random_state=0)
    with dask.config.set(scheduler="threads", num_workers=8):
        yield dd.from_pandas(left, 8).merge(dd.from_pandas(right, 7), on="id"), left[["u", "v"]]


@pytest.mark.parametrize(
    "fit",
    [
        nearkin.KNeighborsClassifier().fit,
        nearkin.KNeighborsClassifierCV([5]).fit,
        nearkin.RadiusNeighborsClassifier(0.3).fit,
        lambda X, y: nearkin.KNeighborsClassifier().fit(X.head(5), y.head(5)).partial_fit(X, y),
        lambda X, y: nearkin.KNeighborsClassifier().fit(*nearkin.SMOTE().fit_resample(X, y)),
    ],
)
def test_labels_stay_with_their_rows_after_a_shuffle(merged, fit):
    frame, rows = merged
    model = fit(frame[["u", "v"]], frame["y"])
    assert model.score(rows, rows["u"] > 0) > 0.98
    assert model.score(frame[["u", "v"]], frame["y"]) > 0.98


def test_arrays_from_separate_shuffles_are_refused(merged):
    frame, rows = merged
    with pytest.raises(ValueError, match="persist"):
        nearkin.KNeighborsClassifier().fit(frame[["u", "v"]].values, frame["y"].values)
    frame = frame.persist()
    model = nearkin.KNeighborsClassifier().fit(frame[["u", "v"]].values, frame["y"].values)
    assert model.score(rows.to_numpy(), rows["u"] > 0) > 0.98


def test_a_radius_for_each_query():
    rows, radii = np.arange(40.0)[:, None], np.arange(40) % 3
    local, sharded = (nearkin.NearestNeighbors().fit(X) for X in (rows, da.from_array(rows, 9)))
    for queries in (rows + 0.5, None):
        ours, theirs = (m.radius_neighbors_graph(queries, radii) for m in (sharded, local))
        assert (ours != theirs).nnz == 0


def test_inner_products_filters_and_counts_over_shards():
    rows = np.random.default_rng(0).normal(size=(60, 5))
    index, whole = Index(chunked(rows), "inner_product"), Index(rows, "inner_product")
    index.prepare()
    for allowed in (None, [4, 30, 59], []):
        for method, goal in (("search", 5), ("within", -2), ("count_within", -2)):
            found, wanted = (getattr(i, method)(rows[:4], goal, allowed) for i in (index, whole))
            if method == "count_within":
                np.testing.assert_array_equal(found, wanted)
            else:
                reference.assert_same(found, wanted)
