import pickle
import tracemalloc

import numpy as np
import pytest
import reference
from engines import each_engine
from scipy.spatial.distance import cdist

from nearkin import Index, RadiusNeighborsTransformer
from nearkin.kernels.topk.collect import Pairs
from nearkin.search.engines.collector import NOTHING_EXCLUDED, Collector, QuerySpec

rng = np.random.default_rng(0)
X = rng.normal(size=(50, 4))


def with_cell(value):
    values = X.copy()
    values[7, 2] = value
    return values


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Index(with_cell(np.nan)), "X contains NaN in row 7, column 2"),
        (lambda: Index(with_cell(np.inf), copy=False), "X contains infinity in row 7"),
        (lambda: Index(with_cell(-1e200)), "overflow"),
        (lambda: Index(X).search(with_cell(np.nan)), "Q contains NaN in row 7"),
        (lambda: Index(X).within(with_cell(-np.inf), 1), "Q contains infinity"),
        (lambda: Index(X).search(X[:, :3]), "Q has 3 columns, but the index has 4"),
        (lambda: Index(X[:, :0]), "no columns"),
        (lambda: Index(X[0]), "two dimensions"),
        (lambda: Index(X.astype(complex)), "real numbers"),
        (lambda: Index([[1, 2], [3]]), "table of numbers"),
        (lambda: Index(np.ma.masked_less(X, 0)), "masked"),
        (lambda: Index(X).search(X, 2, [True, False]), "allowed must be 50 booleans"),
        (lambda: Index(X).search_stored([50]), "between 0 and 49"),
        (lambda: Index(X).search(X, 0), "k must be"),
        (lambda: Index(X).search(X, 2.0), "k must be"),
        (lambda: Index(X).within(X, -1), "radius must be"),
        (lambda: Index(X).within(X, np.nan), "radius must be"),
        (lambda: Index(X, "nope"), "nope.*cosine.*euclidean"),
        (lambda: Index(X, algorithm="fast"), "algorithm must be one of auto"),
        (lambda: Index(X, n_jobs=0), "n_jobs"),
    ],
)
def test_errors_name_the_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint16, np.int32, np.int64, np.float16, ">f8"])
def test_any_real_type_gives_the_float64_answer(dtype):
    values = np.random.default_rng(0).integers(-128, 128, (90, 21)).astype(dtype)
    expected = reference.nearest(reference.distances(values[:80], values[80:]), 5)
    reference.assert_same(Index(values[:80]).search(values[80:], 5), expected)


def test_fractional_queries_are_not_rounded_to_byte_rows():
    rows = np.random.default_rng(0).integers(0, 256, (80, 20)).astype(np.float32)
    queries = rows[:9] + np.array([0.25, -300, 256])[np.arange(9) % 3, None]
    expected = reference.nearest(reference.distances(rows, queries), 5)
    reference.assert_same(Index(rows).search(queries, 5), expected)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_distances_agree_with_scipy_and_identical_rows_are_at_zero(metric):
    rows = np.random.default_rng(0).random((20, 16))
    distances, ids = Index(rows, metric).search(rows.copy(), 20)
    assert (distances[:, 0] == 0).all()
    expected = np.take_along_axis(cdist(rows, rows, metric), ids, axis=1)
    np.testing.assert_allclose(distances, expected, rtol=1e-12, atol=1e-14)


def test_zero_row_is_at_cosine_distance_one_from_everything():
    distances, _ = Index([[0, 0], [1, 2]], "cosine").search([[0, 0], [2, 4]], 2)
    assert distances.tolist() == [[1, 1], [0, 1]]


@pytest.mark.parametrize("k", [2, 3, 5])
def test_tied_distances_go_by_id(k):
    assert Index([[1], [-1], [1], [-1], [0]]).search([[0]], k)[1].tolist() == [[4, 0, 1, 2, 3][:k]]


def test_boundary_is_inside():
    index = Index([[0, 0, 0], [1, 1, 1]])
    radius = index.search([[0, 0, 0]], 2)[0][0, 1]
    assert index.within([[0, 0, 0]], radius)[1][0].tolist() == [0, 1]


def test_collector_can_keep_the_rows_tied_with_the_kth():
    collector = Collector(QuerySpec(k=2, keeps_ties=True), 1)
    for rows, distances in ([3, 0, 1], [2.0, 5, 1]), ([2, 4], [2.0, 3]):
        found = Pairs(np.array([0, len(rows)]), np.array(rows, np.int32), np.array(distances))
        collector.add(found, np.arange(5), NOTHING_EXCLUDED)
    assert collector.answers.neighbors.ids[: collector.answers.starts[1]].tolist() == [1, 2, 3]


def test_no_queries_give_an_empty_answer():
    assert Index(X).search(X[:0], 3)[1].shape == (0, 3)
    assert Index(X).within(X[:0], 3)[1].shape == (0,)


def test_input_is_copied_even_if_read_only():
    live = X.copy()
    view = live.view()
    view.flags.writeable = False
    index = Index(view)
    live[:] = 0
    reference.assert_same(index.search(X, 3), Index(X).search(X, 3))


def test_pickle_leaves_engines_behind():
    rows = np.random.default_rng(0).normal(size=(20_000, 3))
    index = Index(rows)
    answer = index.search(None, 3)
    saved = pickle.dumps(index)
    assert len(saved) < 1.5 * rows.nbytes
    reference.assert_same(pickle.loads(saved).search(None, 3), answer)


def test_many_batches_keep_the_order_of_the_queries():
    values = np.random.default_rng(0).normal(size=(9500, 2))
    expected = reference.nearest(reference.distances(values[:500], values[500:]), 3)
    index = Index(values[:500])
    for engine in each_engine(index):
        reference.assert_same(index.search(values[500:], 3), expected, engine)


def test_repeated_queries_each_get_their_answer():
    Q = np.asfortranarray(np.random.default_rng(0).integers(-1, 2, (1500, 4)) * 1.0)
    reference.assert_same(Index(X).search(Q, 3), reference.nearest(reference.distances(X, Q), 3))


def test_memory_follows_the_data_and_not_the_pairs():
    values = np.random.default_rng(0).normal(size=(40_000, 24)).astype(np.float32)
    Index(values[:5000]).search(None, 5)  # Compiling allocates too.
    tracemalloc.start()
    Index(values, n_jobs=2).search(None, 5)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2.5 * values.nbytes + 100e6  # All the pairs would take 6,400 MB as float32.


def test_an_answer_that_cannot_fit_is_refused():
    X = np.random.default_rng(0).random((1_000_000, 1))
    model = RadiusNeighborsTransformer(radius=0.5).fit(X)
    for call in (
        lambda: Index(X).search(X, 900_000),
        lambda: Index(X).within(None, 0.5),
        lambda: model.transform(X),
    ):
        with pytest.raises(MemoryError, match=r"the answer would take [0-9,.]+ GB"):
            call()
