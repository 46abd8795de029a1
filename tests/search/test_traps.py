import numpy as np
import pytest
import reference
from engines import each_engine
from scipy import sparse

from benchmarks.traps import TRAPS
from nearkin import Index


def assert_exact_in_every_engine(X, Q, metric="euclidean", ks=(1, 10)):
    matrix = reference.distances(X, Q, metric)
    radius = float(np.sort(matrix[0])[min(20, len(X) - 1)])
    index = Index(X, metric)
    for engine in each_engine(index):
        for k in ks:
            reference.assert_same(index.search(Q, k), reference.nearest(matrix, k), engine)
        reference.assert_same(index.within(Q, radius), reference.within(matrix, radius), engine)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("width", [3, 70])
@pytest.mark.parametrize("trap", TRAPS)
def test_trap(trap, width, metric):
    values = TRAPS[trap](np.random.default_rng(0), 2530, width)
    assert_exact_in_every_engine(values[:-30], values[-40:], metric)


def test_wide_rows_with_no_structure():
    values = np.random.default_rng(0).normal(size=(420, 4096)).astype(np.float32)
    assert_exact_in_every_engine(values[:400], values[400:])


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_duplicate_is_found_among_400_000_columns(dtype):
    X = (np.random.default_rng(0).integers(0, 2, (20, 400_000)) * 255).astype(dtype)
    X[1:10] = X[0]
    X[np.arange(1, 10), np.arange(1, 10)] = 3
    index = Index(X, copy=False)
    for engine in each_engine(index):
        distances, ids = index.search(X[[7, 15]], 1)
        assert (distances.tolist(), ids.tolist()) == ([[0], [0]], [[7], [15]]), engine


def test_sum_of_byte_squares_does_not_overflow():
    X = np.zeros((1, 100_000), np.uint8)
    assert Index(X).search(X + 255, 1)[0] == np.sqrt(255.0**2 * 100_000)


@pytest.mark.parametrize("width", [64, 65, 300])
def test_codes_that_all_point_one_way_do_not_wrap(width):
    rng = np.random.default_rng(0)
    signs = rng.choice([-1.0, 1.0], (600, 1))
    values = signs * (1 + 0.01 * rng.normal(size=(600, width))) * (rng.random(width) < 0.5)
    assert_exact_in_every_engine(values[:580], values[580:])


def test_forty_equal_points():
    X = np.r_[np.ones((40, 2)), np.random.default_rng(0).normal(size=(3000, 2))]
    assert_exact_in_every_engine(X, X[35:45], ks=(1, 39, 41))


def test_large_k():
    values = np.random.default_rng(0).normal(size=(5020, 20))
    assert_exact_in_every_engine(values[:5000], values[5000:], ks=(100, 1000, 5000))


@pytest.mark.parametrize("scale", [1e-320, 1e-200, 1e-160, 1e140])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_extreme_scales(scale, metric):
    values = np.random.default_rng(0).integers(-99, 100, (620, 5)).astype(float)
    X, Q = values[:600] * scale, values[600:] * scale
    assert_exact_in_every_engine(X, Q, metric)
    if scale > 1e-300:
        plain = Index(values[:600], metric).search(values[600:], 3)[0]
        unit = scale if metric == "euclidean" else 1
        np.testing.assert_allclose(Index(X, metric).search(Q, 3)[0] / unit, plain, 1e-12, 1e-14)


def test_queries_far_outside_the_rows():
    rng = np.random.default_rng(0)
    Q = rng.normal(size=(20, 6)) * 10.0 ** np.arange(0, 100, 5)[:, None]
    assert_exact_in_every_engine(rng.normal(size=(700, 6)), Q)


@pytest.mark.parametrize("sign", [1, -1])
def test_short_sparse_rows_with_common_columns(sign):
    """Lists are long enough to be skipped, and some queries share no column with any row."""
    rng = np.random.default_rng(0)
    X, columns = np.zeros((2030, 200)), rng.zipf(1.3, (2030, 6)) % 190
    np.put_along_axis(X, columns, np.log(2 + columns) * rng.choice([1, sign], columns.shape), 1)
    X, Q = X[30:], np.vstack([X[:30], X[30:60] + np.eye(200)[3], np.eye(200)[-2:]])
    index, matrix = Index(sparse.csr_array(X), "cosine"), reference.distances(X, Q, "cosine")
    for engine in each_engine(index):
        for k in (1, 7):
            reference.assert_same(index.search(Q, k), reference.nearest(matrix, k), engine)
        reference.assert_same(index.within(Q, 0.2), reference.within(matrix, 0.2), engine)
