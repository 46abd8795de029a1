import numpy as np
import pytest
import reference
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from benchmarks.traps import TRAPS
from nearkin import Index
from nearkin.search.engines.collector import QuerySpec
from nearkin.search.gpu import driver, engine, screens
from nearkin.search.gpu.distances import points_of

pytestmark = pytest.mark.slow

IS_REAL = torch.cuda.is_available()
ROWS, QUERIES = (30_000, 700) if IS_REAL else (1100, 6)


def both(X, *arguments, **options):
    return Index(X, *arguments, **options), Index(X, *arguments, device="cuda", **options)


def assert_agree(cpu, gpu, *arguments):
    reference.assert_same(gpu.search(*arguments), cpu.search(*arguments))
    assert "CPU" not in gpu.plan


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"][: 3 if IS_REAL else 1])
@pytest.mark.parametrize("width", [3, 20, 128] if IS_REAL else [20])
@pytest.mark.parametrize("trap", TRAPS if IS_REAL else [*TRAPS][::2])
def test_traps(trap, width, metric):
    values = TRAPS[trap](np.random.default_rng(1), ROWS + QUERIES, width)
    assert_agree(*both(values[:ROWS], metric), values[ROWS:], 10)


@pytest.mark.parametrize(
    ("metric", "params"),
    [
        *((name, None) for name in ("sqeuclidean", "seuclidean", "mahalanobis", "manhattan")),
        *((name, None) for name in ("cosine", "correlation", "haversine")),
        *((name, {"w": np.arange(11.0)}) for name in ("euclidean", "manhattan")),
    ],
)
def test_metrics_give_the_same_bits_on_tying_values(metric, params):
    values = np.random.default_rng(2).integers(-9, 9, (ROWS, 2 if metric == "haversine" else 11))
    values = values * 0.1
    values[5] = 0
    assert_agree(*both(values, metric, 2, params), values[:QUERIES], 7)


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int16, np.int64, np.float16, np.float32])
def test_types(dtype):
    values = np.asfortranarray(np.random.default_rng(3).integers(0, 3, (300, 20)).astype(dtype))
    assert_agree(*both(values), values[:5] + np.float64(0.1), 3)


@pytest.mark.parametrize("k", [1, 100, 1024])
def test_large_k_against_the_reference(k):
    X, Q = np.split(np.random.default_rng(4).normal(size=(ROWS + 2, 20)), [ROWS])
    expected = reference.nearest(reference.distances(X, Q), k)
    reference.assert_same(Index(X, device="cuda").search(Q, k), expected)


@settings(max_examples=60 if IS_REAL else 12)
@given(
    arrays(
        float,
        st.tuples(st.integers(3, 30), st.sampled_from([1, 9])),
        elements=st.floats(-1e150, 1e150),
    ),
    st.sampled_from(["euclidean", "cosine"]),
)
def test_any_values_against_the_reference(X, metric):
    expected = reference.nearest(reference.distances(X, X[:3], metric), 2)
    reference.assert_same(Index(X, metric, device="cuda").search(X[:3], 2), expected)


def test_exclusions_changes_and_ties():
    rng = np.random.default_rng(5)
    X = rng.integers(0, 3, (ROWS, 6)) * 0.1
    indexes = cpu, gpu = both(X)
    for index in indexes:
        index.add(X[:40])
        index.remove(np.arange(0, 100, 3))
        index.update([4], X[7:8])
    assert_agree(*indexes, X[:QUERIES], 9, rng.random(cpu.next_id) < 0.3)
    groups, ids = rng.integers(0, 5, cpu.next_id), cpu.ids[:QUERIES]
    reference.assert_same(gpu.search_stored(ids, 5, groups), cpu.search_stored(ids, 5, groups))
    got, wanted = (index.find(X[:QUERIES], QuerySpec(4, keeps_ties=True)) for index in (gpu, cpu))
    assert np.diff(wanted.starts).max() > 4
    np.testing.assert_array_equal(got.starts, wanted.starts)
    np.testing.assert_array_equal(got.neighbors.ids, wanted.neighbors.ids)


def test_each_row_against_the_others():
    X = np.random.default_rng(6).normal(size=(20, 8)).repeat(2, axis=0)
    assert_agree(*both(X), None, 3)


@pytest.mark.parametrize("metric", ["euclidean", "haversine"])
def test_rows_that_do_not_fit_go_in_blocks_and_queries_in_waves(metric, monkeypatch):
    X = np.random.default_rng(7).uniform(-1, 1, (700, 2))
    monkeypatch.setattr(driver.gpu_memory, "room_in_rows", lambda *_: 300)
    monkeypatch.setattr(driver, "_QUERY_BYTES", 160)
    cpu, gpu = both(X, metric)
    assert_agree(cpu, gpu, X[:7], 310)
    assert "a block of rows at a time" in gpu.plan


def test_lists_that_overflow_again_and_again(monkeypatch):
    monkeypatch.setattr(engine, "LISTED_PAIRS", 600)
    X = np.random.default_rng(8).integers(0, 2, (3000, 1)) * np.ones(9)
    assert_agree(*both(X), X[:2] + 0.25, 5)


def test_a_finer_screen_takes_over_from_a_useless_one():
    values = TRAPS["clusters_beyond_float32"](np.random.default_rng(9), 2000, 20)
    values[values[:, 0] > 1e10] -= 1e11 - 1e4
    cpu, gpu = both(values)
    assert_agree(cpu, gpu, values[:8], 3)
    assert gpu.plan.startswith("float16 products and float32 differences")


@pytest.mark.parametrize("width", [64, 4096] if IS_REAL else [64])
def test_tensor_cores_keep_to_the_assumed_error(width):
    """Terms of one sign and of mixed sizes make a truncating sum lose the most."""
    rng = np.random.default_rng(10)
    X = rng.random((256, width)) * 2.0 ** rng.integers(-14, 1, (256, width))
    index = Index(
        np.vstack([X, np.zeros((3000 if IS_REAL else 300, width))]), device="cuda"
    )  # The centre stays at 0.
    index.search(X[:1], 1)
    space = index._snapshot.segments[0].built["gpu"]._space
    values = torch.tensor(X, device="cuda" if IS_REAL else "cpu")
    everyone = torch.arange(256, device=values.device)
    screen = screens.Screen(
        screens.PRODUCTS, space, points_of(index._snapshot.settings.metric, values), everyone
    )
    lists = screens.Shortlists(
        screen, screen.codes, torch.full_like(everyone, np.inf, dtype=torch.float32), None, 256
    )
    lists.visit(slice(0, 256))
    decoded = screen.codes.values.double() * screen.codes.metadata[1, :, None]
    squares = (decoded**2).sum(1)
    true = (squares[:, None] + squares - 2 * decoded @ decoded.T).gather(1, lists._rows.long())
    slack = screen.cancelled * (squares[:, None] + squares[lists._rows.long()])
    totals = lists._lists[-1].double()
    assert (totals <= true + 1e-12).all()
    assert (true <= totals * screen.fuzz + 2 * slack).all()


def test_inner_products_with_changes_and_a_filter():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(ROWS + 300, 12)) * rng.lognormal(size=(ROWS + 300, 1))
    X[3], index = 0, Index(X[:ROWS], "inner_product", device="cuda")
    index.update([3], X[3:4])
    index.add(X[ROWS:])
    matrix, allowed = reference.distances(X, X[:6], "inner_product"), np.arange(0, len(X), 2)
    is_out = np.arange(len(X)) % 2 == 1
    reference.assert_same(index.search(X[:6], 4, allowed), reference.nearest(matrix, 4, is_out))
    assert "CPU" not in index.plan
    assert index.search(X[:6], 4, [])[1].shape == (6, 0)
