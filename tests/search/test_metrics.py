import tracemalloc
import warnings
from decimal import Decimal, localcontext
from fractions import Fraction

import numba
import numpy as np
import pandas as pd
import polars as pl
import pytest
import reference
from engines import each_engine
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import haversine_distances, nan_euclidean_distances
from sklearn.neighbors import VALID_METRICS

from benchmarks.traps import TRAPS
from nearkin import Index, KNeighborsClassifier, KNeighborsRegressor
from nearkin.search.rows.duplicates import first_duplicates

BOOLEAN = ["jaccard", "dice", "rogerstanimoto", "russellrao", "sokalsneath", "yule"]
PLAIN = ["euclidean", "sqeuclidean", "cityblock", "chebyshev", "cosine", "correlation"]
PLAIN += ["canberra", "braycurtis", "hamming", *BOOLEAN]
EXPONENTS = [0.3, 0.5, 1.5, 3, 8, 30]


def full_matrix(index, Q):
    distances, ids = index.search(Q, len(index))
    return np.take_along_axis(distances, ids.argsort(axis=1), axis=1)


def settings_for(width):
    """Every dense metric that SciPy has, with parameters."""
    rng = np.random.default_rng(width)
    weights, mixing = (
        rng.random(width) * (np.arange(width) != 1),
        rng.normal(size=(width, 2 * width)),
    )
    return [
        *((name, {}) for name in PLAIN),
        *(("minkowski", {"p": p}) for p in EXPONENTS),
        *(("minkowski", {"p": p, "w": weights}) for p in (0.5, 1, 2, 3, np.inf)),
        ("seuclidean", {"V": weights + 0.1}),
        ("mahalanobis", {"VI": mixing @ mixing.T}),
    ]


def assert_engines_agree(index, Q, k):
    """Every engine must give the first part of the full, directly measured ordering."""
    matrix = None
    for engine in each_engine(index):
        if matrix is None:
            matrix = full_matrix(index, Q)
            radius = float(np.sort(matrix[0])[k - 1])
        reference.assert_same(index.search(Q, k), reference.nearest(matrix, k), engine)
        reference.assert_same(index.within(Q, radius), reference.within(matrix, radius), engine)
    return matrix


def label(setting):
    return f"{setting[0]} {setting[1].get('p', '')}{'w' * ('w' in setting[1])}"


@pytest.mark.parametrize("setting", settings_for(21), ids=label)
def test_dense_and_sparse_agree_with_scipy_and_each_other(setting):
    name, params = setting
    rng = np.random.default_rng(0)
    values = np.round(rng.normal(size=(420, 21)), 1) * (rng.random((420, 21)) < 0.6)
    X, Q = values[:400], values[390:]
    dense = assert_engines_agree(Index(X, name, metric_params=params), Q, 7)
    as_scipy = (Q != 0, X != 0) if name in BOOLEAN else (Q, X)
    np.testing.assert_allclose(dense, cdist(*as_scipy, name, **params), rtol=1e-12, atol=1e-14)
    if name != "russellrao":
        assert (dense[np.arange(10), np.arange(390, 400)] == 0).all()
    index = Index(sparse.csr_matrix(X), name, metric_params=params)
    np.testing.assert_array_equal(assert_engines_agree(index, sparse.coo_array(Q), 7), dense)
    np.testing.assert_array_equal(full_matrix(index, Q), dense)


@pytest.mark.parametrize("name", ["cityblock", "chebyshev", "braycurtis", "hamming", "jaccard"])
@pytest.mark.parametrize("levels", [2, 256])
def test_bytes_give_the_bits_that_floats_do(name, levels):
    values = np.random.default_rng(0).integers(0, levels, (330, 1100), np.uint8)
    expected = full_matrix(Index(values[:300].astype(float), name, copy=False), values[300:])
    np.testing.assert_array_equal(
        assert_engines_agree(Index(values[:300], name), values[300:], 5), expected
    )
    assert_engines_agree(Index(values[:300], name), values[300:] * 1.5 - 1, 5)


@pytest.mark.parametrize("trap", TRAPS)
@pytest.mark.parametrize("width", [3, 66])
@pytest.mark.slow
def test_traps_in_other_geometries(trap, width):
    values = TRAPS[trap](np.random.default_rng(0), 720, width)
    bounded = ("cityblock", "chebyshev", "correlation", "sqeuclidean", "seuclidean", "mahalanobis")
    for name, p in [
        *((name, 2) for name in bounded),
        ("minkowski", 0.5),
        ("minkowski", 3),
        ("minkowski", 30),
    ]:
        assert_engines_agree(Index(values[:700], name, p), values[695:], 6)


@given(st.data())
def test_sparse_engines_with_empty_rows_ties_and_exclusions(data):
    rng = np.random.default_rng(data.draw(st.integers(0, 2**32)))
    shape = data.draw(st.sampled_from([3, 40, 400])), data.draw(st.sampled_from([1, 30, 5000]))
    density = data.draw(st.sampled_from([0, 0.5, 3, 20])) / shape[1] * rng.random(shape[1]) ** 4 * 5
    cells = data.draw(
        st.sampled_from([np.ones(shape), rng.normal(size=shape), rng.integers(1, 4, shape)])
    )
    X = (
        cells
        * (rng.random(shape) < density)
        * data.draw(st.sampled_from([1.0, 1.0, 1e-170, 1e100]))
    )
    if data.draw(st.booleans()):
        X[::3] *= 1e30
    name = data.draw(
        st.sampled_from(["cosine", "euclidean", "sqeuclidean", "cityblock", "hamming", *BOOLEAN])
    )
    k = data.draw(st.integers(1, min(len(X) - 1, 50)))
    index = Index(sparse.csr_array(X), name)
    matrix = assert_engines_agree(index, sparse.csr_array(X), k)
    assert_engines_agree(index, X[:5] * 2, k)
    for engine in each_engine(index):
        expected = reference.nearest(matrix, k, np.eye(len(X), dtype=bool))
        reference.assert_same(index.search(None, k), expected, engine)


def test_sparse_rows_with_a_billion_columns_stay_sparse():
    columns = np.random.default_rng(0).integers(0, 300, 2000) * 3_000_000
    X = sparse.coo_array((np.ones(2000), (np.arange(2000) // 4, columns)), (500, 10**9))
    assert_engines_agree(Index(X, "cosine"), X.tocsr()[:20], 5)


def test_unsorted_sparse_input_is_neither_misread_nor_changed():
    X = sparse.csr_matrix(([1.0, 2, 3], [1, 0, 1], [0, 3, 3]), (2, 2))
    assert Index(X, "manhattan").search([[0, 0]], 2)[0].tolist() == [[0, 6]]
    assert X.indices.tolist() == [1, 0, 1]


@pytest.mark.parametrize(
    "name", sorted({*VALID_METRICS["brute"], *VALID_METRICS["ball_tree"]} - {"pyfunc"})
)
def test_every_name_of_scikit_learn_is_accepted(name):
    assert Index([[0, 1], [1, 0]], name).search(None, 1)[1].tolist() == [[1], [0]]


@pytest.mark.parametrize("p", [0.5, 3, 200])
@pytest.mark.parametrize("scale", [1e-200, 1, 1e200])
def test_minkowski_is_accurate_at_any_scale(p, scale):
    with localcontext(prec=50):
        expected = float(sum(Decimal(d) ** Decimal(p) for d in (1, 2, 3)) ** (1 / Decimal(p)))
    distance = Index([[0, 0, 0]], "minkowski", p).search(np.array([[1, 2, 3]]) * scale, 1)[0]
    assert distance[0, 0] == pytest.approx(expected * scale, rel=1e-12, abs=0)


def test_correlation_survives_an_offset_and_constant_rows():
    X = np.array([[1.0, 2, 4], [0.1, 0.1, 0.1], [3, 2, 0]])
    distances = full_matrix(Index(X + 1e12, "correlation"), X + 1e12)
    np.testing.assert_allclose(distances, [[0, 1, 2], [1, 1, 1], [2, 1, 0]], atol=1e-14)
    model = KNeighborsRegressor(2, weights="distance", metric="correlation").fit(X, [1, 2, 3])
    assert model.predict([[5, 5, 5]]).tolist() == [1.5]


def test_haversine():
    rng = np.random.default_rng(0)
    places = np.column_stack([np.arcsin(rng.uniform(-1, 1, 900)), rng.uniform(-np.pi, np.pi, 900)])
    matrix = assert_engines_agree(Index(places, "haversine"), places[:40], 5)
    np.testing.assert_allclose(matrix, haversine_distances(places[:40], places), rtol=1e-12)


def test_haversine_is_accurate_across_the_date_line_and_at_the_antipode():
    east, west = np.pi - 1e-9, -np.pi + 3.3e-9
    pi = Fraction(np.pi) + Fraction(np.sin(np.pi))
    distances = full_matrix(Index([[0, west], [1e-8, east - np.pi]], "haversine"), [[0, east]])
    expected = [float(2 * pi - Fraction(east) + Fraction(west)), np.pi - 1e-8]
    np.testing.assert_allclose(distances[0], expected, rtol=1e-13)


@pytest.mark.parametrize("k", [1, 3])
def test_mahalanobis_from_v_vi_or_the_rows(k):
    X = np.random.default_rng(0).normal(size=(5, 3)) * [1e-6, 1, 1e6]
    V = np.cov(X.T)
    expected = np.sort(
        cdist(X / X.std(0), X / X.std(0), "mahalanobis", VI=np.linalg.inv(np.cov((X / X.std(0)).T)))
    )
    for params in ({"V": V}, {"VI": np.linalg.inv(V)}, None):
        distances = Index(X, "mahalanobis", metric_params=params).search(X, k)[0]
        np.testing.assert_allclose(distances, expected[:, :k], rtol=1e-9)


def test_singular_mahalanobis_uses_the_pseudo_inverse():
    rng = np.random.default_rng(0)
    X, Q = rng.normal(size=(300, 2)), rng.normal(size=(9, 4))
    X = np.column_stack([X, X @ [2, -30], np.full(300, 0.1)])
    expected = cdist(Q, X, "mahalanobis", VI=np.linalg.pinv(np.cov(X.T), rtol=1e-12))
    np.testing.assert_allclose(
        assert_engines_agree(Index(X, "mahalanobis"), Q, 4), expected, rtol=1e-8
    )


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_seuclidean_estimates_variances_and_ignores_constant_columns(container):
    X = np.column_stack([np.random.default_rng(0).integers(0, 3, (30, 3)), np.full(30, 0.1)])
    expected = cdist(X[:, :3], X[:, :3], "seuclidean", V=X[:, :3].var(axis=0, ddof=1))
    np.testing.assert_allclose(
        full_matrix(Index(container(X), "seuclidean"), X + np.eye(4)[3]), expected
    )


def test_nan_euclidean():
    rng = np.random.default_rng(0)
    X = np.where(rng.random((60, 3)) < 0.4, np.nan, rng.normal(size=(60, 3)))
    expected = np.nan_to_num(nan_euclidean_distances(X), nan=np.inf)
    for rows in (X, sparse.csr_array(X)):
        np.testing.assert_allclose(
            full_matrix(Index(rows, "nan_euclidean"), X), expected, atol=1e-7
        )


def test_an_undefined_distance_gets_no_vote():
    model = KNeighborsRegressor(2, metric="nan_euclidean").fit([[np.nan, 1], [2, np.nan]], [100, 5])
    assert model.predict([[1, np.nan]]).tolist() == [5]


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_gower(frame):
    X = frame({"size": [0.0, 10, None], "kind": ["a", "b", "a"], "ok": [True, False, None]})
    Q = frame({"kind": ["b", "new", None], "ok": [True, None, None], "size": [2.0, 99, None]})
    expected = [[1.2 / 3, 1.8 / 3, 1], [1, 1, 1], [np.inf] * 3]
    np.testing.assert_allclose(full_matrix(Index(X, "gower"), Q), expected)
    assert KNeighborsClassifier(1, metric="gower").fit(X, [0, 1, 0]).predict(X).tolist() == [
        0,
        1,
        0,
    ]


def test_gower_takes_dates_and_categories_that_are_numbers():
    X = pd.DataFrame({"day": pd.to_datetime(["2020-01-01", "2020-01-03", "2020-01-05"])})
    X["code"] = pd.Categorical([1, 2, 100])
    assert full_matrix(Index(X, "gower"), X[:1]).tolist() == [[0, 0.75, 1]]


@pytest.mark.parametrize("container", [list, np.array, pd.Series, pl.Series])
def test_hamming_on_strings(container):
    index = Index(container(["karolin", "kathrin", "kërstin"]), "hamming")
    assert (full_matrix(index, ["kathrin", "k😀rstin"]) * 7).round().tolist() == [
        [3, 0, 4],
        [3, 4, 1],
    ]


def test_hamming_on_categories():
    index = Index([["red", 1], ["blue", 1], ["red", 2]], "hamming")
    assert full_matrix(index, [["red", 1], ["green", 2]]).tolist() == [[0, 0.5, 0.5], [1, 1, 0.5]]


def test_precomputed():
    X = np.random.default_rng(0).integers(0, 4, (50, 3))
    index = Index(cdist(X[:40], X[:40]), "precomputed")
    reference.assert_same(index.search(cdist(X[40:], X[:40]), 5), Index(X[:40]).search(X[40:], 5))
    reference.assert_same(index.search(None, 5), Index(X[:40]).search(None, 5))


def test_sparse_precomputed_rows_that_are_not_listed_are_infinitely_far():
    graph = sparse.csr_array(([0.0, 2, 1], [1, 2, 0], [0, 2, 3, 3]), (3, 3))
    matrix = assert_engines_agree(Index(graph, "precomputed"), graph, 2)
    assert matrix.tolist() == [[np.inf, 0, 2], [1, np.inf, np.inf], [np.inf] * 3]


def lopsided(x, y, scale=1.0):
    """Neither symmetric nor a metric."""
    return scale * np.sum((x - y) ** 4 * (1 + (x > y)))


@pytest.mark.parametrize("function", [lopsided, numba.njit(lopsided)], ids=["Python", "Numba"])
def test_own_function(function):
    X = np.random.default_rng(0).integers(0, 256, (120, 3), np.uint8)
    index = Index(X[:100], function, metric_params={"scale": 2.0})
    np.testing.assert_array_equal(
        full_matrix(index, X[100:]), cdist(X[100:] * 1.0, X[:100] * 1.0, lopsided, scale=2.0)
    )


def test_own_function_does_not_wrap_narrow_integers():
    index = Index(np.array([[0], [200]], np.uint8), lambda x, y: np.abs(x - y).sum())
    assert index.search(np.array([[10]], np.uint8), 2)[0].tolist() == [[10, 190]]


def test_own_function_that_is_undefined_or_fails():
    index = Index([[0], [1]], lambda x, y: np.nan if y[0] == 0 else -1e-16)
    assert full_matrix(index, [[0]]).tolist() == [[np.inf, 0]]
    with pytest.raises(ZeroDivisionError):
        Index(np.zeros((300, 1)), lambda x, y: 1 // 0).search(None)


X = np.eye(3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Index(X, "nope"), "unknown metric 'nope'.*braycurtis.*yule"),
        (lambda: Index(X, "minkowski", 0), "p must be a number above 0"),
        (lambda: Index(X, "minkowski", metric_params={"V": 1}), "no parameter 'V'.*p and w"),
        (lambda: Index(X, "cosine", metric_params={"w": 1}), "it takes none"),
        (lambda: Index(X, metric_params={"w": [1, 2]}), r"shape \(3,\)"),
        (lambda: Index(X, metric_params={"w": [1, -2, 1]}), "not negative"),
        (lambda: Index(X, "mahalanobis", metric_params={"VI": -X}), "positive semi-definite"),
        (lambda: Index(X, "mahalanobis", metric_params={"VI": X, "V": X}), "not both"),
        (lambda: Index(X * np.nan, "mahalanobis"), "NaN in row 0"),
        (lambda: Index([[48.85, 2.35]], "haversine"), "radians, latitude first"),
        (lambda: Index([[0, 0]], "haversine").search([[48, 2]], 1), "radians, latitude first"),
        (lambda: Index(X, "haversine"), "2 columns"),
        (lambda: Index(X[:2], "precomputed"), "square"),
        (lambda: Index(-X, "precomputed"), "Negative"),
        (lambda: Index(["ab", "abc"], "hamming"), "equal length"),
        (lambda: Index([["a"], [None]], "hamming"), "NaN in row 1"),
        (lambda: Index([["a", 1]], "gower").search([["a", "b"]], 1), "column 1 of Q must hold"),
        (lambda: Index(sparse.csr_array([[0, 1], [0, np.inf]])), "infinity in row 1, column 1"),
        (lambda: Index(X, lambda x, y: -1).search(X, 1), "negative distance"),
    ],
)
def test_errors_name_the_cause(call, message):
    with pytest.raises(ValueError, match=message), warnings.catch_warnings(action="error"):
        call()


def test_precomputed_rows_and_queries_may_be_stored_differently():
    rows = 1 - np.eye(3)
    listed = full_matrix(Index(rows, "precomputed"), sparse.csr_array([[0, 0, 5.0]]))
    assert listed.tolist() == [[np.inf, np.inf, 5]]
    assert full_matrix(Index(sparse.csr_array(rows), "precomputed"), [[0, 1, 2]]).tolist() == [
        [0, 1, 2]
    ]


def test_repeated_queries_with_gaps_count_as_twins():
    assert not first_duplicates(np.tile([1, np.nan], (5000, 1)), 1).any()


def test_compiled_function_expands_only_a_few_sparse_rows_at_a_time():
    rows = sparse.eye_array(3000, 20_000, format="csr")
    index = Index(rows, numba.njit(lambda x, y: abs(x[7] - y[7])))
    index.search(rows[[0]], 1)
    tracemalloc.start()
    assert index.search(rows[[7]], 1)[1].tolist() == [[7]]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6  # All the rows would take 480 MB.


@pytest.mark.parametrize("trap", TRAPS)
@pytest.mark.parametrize(("width", "share"), [(3, 0.6), (21, 0.2)])
def test_traps_with_gaps(trap, width, share):
    rng = np.random.default_rng(0)
    values = np.where(rng.random((720, width)) < share, np.nan, TRAPS[trap](rng, 720, width))
    for k in (6, 500):
        assert_engines_agree(Index(values[:700], "nan_euclidean"), values[695:], k)


def test_sparse_cosine_between_short_and_long_rows_is_the_dense_one():
    rng = np.random.default_rng(0)
    shares = rng.choice([0, 0.002, 0.02, 0.9], (60, 1))
    rows = rng.normal(size=(60, 900)) * (rng.random((60, 900)) < shares)
    found = Index(sparse.csr_array(rows), "cosine").search(None, 59)
    np.testing.assert_array_equal(found, Index(rows, "cosine").search(None, 59))


@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis"])
@pytest.mark.parametrize("unit", [1e-140, 1e-160, 1e-200])
def test_tiny_columns_give_the_right_distances_or_are_refused(metric, unit):
    rows = np.random.default_rng(0).normal(size=(50, 3)) * [1, 1, 0]
    if unit < 1e-145:
        with pytest.raises(ValueError, match="column 1 of X varies by less"):
            Index(rows * [1, unit, 1], metric)
    else:
        tiny, usual = (Index(each, metric).search(None)[0] for each in (rows * unit, rows))
        np.testing.assert_allclose(tiny, usual, 1e-12)
