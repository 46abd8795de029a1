"""One query at a time gets the answers of a batch, and never waits."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import reference

import nearkin
from nearkin import Index
from nearkin.kernels.codegen.targets import best_target
from nearkin.kernels.tiles.base import ERROR
from nearkin.kernels.tiles.products import has_byte_products
from nearkin.search import local
from nearkin.search.engines.approximate import ivf, monitor
from nearkin.search.engines.approximate.drift import Drift
from nearkin.search.quantization.packing import PackedPoints
from nearkin.search.quantization.scalar import Int4Sketcher
from nearkin.search.serving import server

# They compile the same kernels, so one worker takes them all.
pytestmark = pytest.mark.xdist_group("serving")


@pytest.fixture
def at_once(monkeypatch):
    """Do background work before the call returns, so that a test is repeatable."""
    for module in (monitor, server):
        monkeypatch.setattr(module, "in_background", lambda work, *given: work(*given))


def one_by_one(search, queries, *arguments):
    answers = [search(query[None], *arguments) for query in queries]
    return [[answer[side][0] for answer in answers] for side in range(2)]


@pytest.mark.parametrize(
    ("metric", "width", "levels", "engine"),
    [
        ("euclidean", 3, 10**6, "kd-tree"),
        ("euclidean", 3, 12, "kd-tree"),
        ("euclidean", 40, 10**6, "scan"),
        ("inner_product", 40, 10**6, "scan"),
    ],
)
@pytest.mark.slow
def test_the_short_path_gives_the_same_bits_as_rows_come_and_go(
    metric, width, levels, engine, monkeypatch
):
    rng = np.random.default_rng(0)
    X, Q = np.split(rng.integers(levels, size=(9020, width)) / levels - 0.3, [9000])
    matrix, is_out = reference.distances(X, Q, metric), np.arange(9000) >= 8000
    index = Index(X[:8000], metric)
    index.prepare()
    if levels > 12:
        monkeypatch.setattr(local, "checked_queries", None)  # The driver must not be needed.
    for step in range(4):
        for k in (1, 30):
            found = one_by_one(index.search, Q, k)
            reference.assert_same(found, reference.nearest(matrix, k, is_out))
        assert engine in index.plan
        if (radius := float(np.quantile(matrix, 0.002))) >= 0:
            found = one_by_one(index.within, Q, radius)
            reference.assert_same(found, reference.within(matrix, radius, is_out))
        for share in (0, 0.0005, 0.6):
            mask = (rng.random(9000) < share) & (np.arange(9000) < 8000)
            wanted = reference.nearest(matrix, min(9, (mask & ~is_out).sum()), is_out | ~mask)
            ids = np.flatnonzero(mask).repeat(2)
            for allowed in (mask[:8000], ids, ids[::-1], ids[::-1].copy()):
                reference.assert_same(one_by_one(index.search, Q, 9, allowed), wanted)
        is_out[index.add(X[index.next_id :][: (700, 1, 20, 5)[step]])] = False
        index.remove(gone := np.unique(reference.nearest(matrix, 2, is_out)[1]))
        is_out[gone] = True


def test_what_the_short_path_cannot_take_goes_to_the_driver():
    X = np.random.default_rng(0).random((9000, 3))
    index = Index(X)
    index.prepare()
    for Q in (X[:1], np.array([[1e100, 0, 0]]), np.ones((1, 6), np.int8)[:, ::2], [[0, 1, 2]]):
        matrix = reference.distances(X, Q)
        reference.assert_same(index.search(Q, 3), reference.nearest(matrix, 3))
        reference.assert_same(index.search(Q, 5000), reference.nearest(matrix, 5000))
        reference.assert_same(index.within(Q, 2), reference.within(matrix, 2))
    for Q, k, message in [
        (np.array([[0, np.nan, 0]]), 1, "NaN in row 0, column 1"),
        (X[0], 1, "two dimensions"),
        (X[:1, :2], 1, "2 columns"),
        (X[:1], 0, "k must be"),
    ]:
        with pytest.raises(ValueError, match=message):
            index.search(Q, k)
    for stray in (-1, 9000):
        with pytest.raises(ValueError, match=f"has the id {stray}"):
            index.search(X[:1], 1, np.sort([5, stray]))


def test_single_predictions_come_to_use_the_short_path(at_once, monkeypatch):
    X = np.random.default_rng(0).integers(40, size=(5000, 3)) / 7
    model = nearkin.KNeighborsClassifier(include_ties=True).fit(X, X[:, 0] * 1000 % 3 // 1)
    wanted = model.predict(Q := X[:300] + 1 / 14)
    assert [model.predict(query[None])[0] for query in Q[:250]] == wanted[:250].tolist()
    monkeypatch.setattr(local, "checked_queries", None)
    assert [model.predict(query[None])[0] for query in Q[250:]] == wanted[250:].tolist()


def test_threads_see_whole_changes():
    X = np.random.default_rng(0).random((6000, 3))
    index = Index(X, keys=[f"old {i}" for i in range(6000)])
    index.prepare()

    def change():
        for step in range(60):
            index.add(np.full((2, 3), 2.0), keys=[f"{step} a", f"{step} b"])
            index.remove([f"{step} a", f"{step} b", *(f"old {30 * step + i}" for i in range(30))])

    with ThreadPoolExecutor(4) as pool:
        writer = pool.submit(change)

        def read(_):
            while not writer.done():
                distances, keys = index.search(np.full((1, 3), 2.0), 3)
                assert (distances == 0).sum() in (0, 2)
                assert all(key.startswith("old") for key in keys[distances > 0])

        [*pool.map(read, range(3))]
        writer.result()


def clusters(rng, count):
    centers = np.random.default_rng(1).normal(size=(100, 24))
    return centers[rng.integers(100, size=count)] + 0.5 * rng.normal(size=(count, 24))


def recall_of(distances, rows, queries, allowed=None):
    return np.mean(distances <= Index(rows).search(queries, 10, allowed)[0][:, -1:])


def situation(name):
    """Return rows, queries, a filter and the ids to remove."""
    rng = np.random.default_rng(0)
    rows, queries = clusters(rng, 12_000), clusters(rng, 1000)
    if name == "unlike":
        queries = rng.normal(size=queries.shape)
    if name == "copies":
        rows = rng.normal(size=(120, 24))[np.arange(12_000) % 120] + 1e-3 * rows
        queries = rng.normal(size=queries.shape)
    allowed = rows[:, 0] > 0.4 if name == "filter" else None
    if name == "removals":
        queries = queries[queries[:, 0] > 0.5].repeat(3, axis=0) + 0.2 * rng.normal(size=24)
    return rows, queries, allowed, np.flatnonzero((rows[:, 0] > 1.1) & (name == "removals"))


@pytest.mark.parametrize("name", ["like", "unlike", "copies", "filter", "removals"])
@pytest.mark.parametrize("size", [1, 20, 1000])
def test_the_recall_holds_on_the_users_own_queries(name, size, at_once):
    rows, queries, allowed, gone = situation(name)
    index = Index(rows, algorithm="ivf", recall=0.95)
    index.prepare()
    for query in rows[:300] + 0.001:  # The index has come to trust easier queries.
        index.search(query[None])
    index.remove(gone)
    parts = np.split(queries, range(size, len(queries), size))
    distances = np.vstack([index.search(part, 10, allowed)[0] for part in parts])
    is_in = ~np.isin(range(len(rows)), gone) & (True if allowed is None else allowed)
    reached = recall_of(distances, rows, queries, is_in)
    assert reached >= 0.94
    assert index.measured_recall == pytest.approx(reached, abs=0.05)
    assert reached < 1 or name not in ("like", "unlike")


@pytest.mark.parametrize("size", [1, 10, 200])
def test_the_recall_holds_when_a_filter_gives_way_to_a_harder_one(size, at_once):
    rng = np.random.default_rng(0)
    rows, queries = clusters(rng, 12_000), clusters(rng, 600)
    index = Index(rows, algorithm="ivf", recall=0.9)
    index.prepare()
    for allowed in (rng.random(12_000) < 0.5, rows[:, :4].sum(axis=1) > 0):
        parts = np.split(queries, len(queries) // size)
        distances = np.vstack([index.search(part, 10, allowed)[0] for part in parts])
        assert recall_of(distances, rows, queries, allowed) >= 0.89


def test_only_a_run_of_further_queries_raises_an_alarm():
    rng = np.random.default_rng(0)
    (drift := Drift()).learn(rng.normal(size=256))
    assert not any(map(drift.is_alarmed_by, rng.normal(size=3000) - np.arange(3000) // 2000))
    assert any(map(drift.is_alarmed_by, rng.normal(1.5, size=30)))


@pytest.mark.skipif(not has_byte_products(best_target()), reason="4-bit codes need byte products.")
@pytest.mark.parametrize("kind", ["normal", "whole numbers", "heavy tails"])
def test_a_sketchs_errors_are_exceeded_as_rarely_as_stated(kind):
    rng = np.random.default_rng(0)
    X = rng.standard_t(3 if kind == "heavy tails" else 100, size=(1100, 70))
    X = X.clip(0).round() if kind == "whole numbers" else X
    snapshot = Index(X)._backend.snapshot
    rows = snapshot.segments[0].planner(snapshot.settings).rows
    sketcher, picks = Int4Sketcher(rows, 0.01, 0), rows.positions
    stored, asking = (sketcher.encode(rows.points, picks[i::11], i > 0) for i in (0, 1))
    stored = stored._replace(words=stored.words[:, :36].copy())
    lengths = np.sqrt(PackedPoints(sketcher.tile, stored).estimates(asking))
    truth = sketcher.limits(reference.distances(X[::11], X[1::11]))
    misses = (lengths - truth) / stored.metadata[:, ERROR]
    assert np.mean(misses > 1) < 0.02
    assert np.mean(misses < -1) < 0.02
    assert np.mean(abs(misses) > 0.3) > 0.2


def test_sketches_keep_the_recall_and_leave_exact_answers_exact(at_once, monkeypatch):
    monkeypatch.setattr(ivf, "_BEYOND_CACHE", 0)
    rng = np.random.default_rng(0)
    values = rng.normal(size=(6600, 20)) @ rng.normal(size=(20, 130))
    rows, queries = np.split(values, [6000])
    index = Index(rows, algorithm="ivf", recall=0.9)
    index.prepare()
    sketch = index._backend._server.paths[0]._stages[0].plan.engine.sketch
    assert sketch or not has_byte_products(best_target())
    assert 0.89 < recall_of(np.array(one_by_one(index.search, queries)[0]), rows, queries) < 1
    matrix = reference.distances(rows, queries[:20])
    radius = float(np.quantile(matrix, 0.05))
    found = one_by_one(index.within, queries[:20], radius)
    reference.assert_same(found, reference.within(matrix, radius))
    found = one_by_one(index.search, queries[:20], 400)
    reference.assert_same(found, reference.nearest(matrix, 400))


def test_no_query_waits_for_a_build(monkeypatch):
    rows, has_begun, may_end = situation("like")[0], threading.Event(), threading.Event()
    k_means = ivf.Ivf._k_means

    def held_up(*arguments):
        has_begun.set()
        assert may_end.wait(60)
        return k_means(*arguments)

    monkeypatch.setattr(ivf.Ivf, "_k_means", held_up)
    index, plans = Index(rows, algorithm="ivf", recall=0.9), set()
    for k in range(1, 20):
        assert index.search(rows[:1], k)[1][0, 0] == 0
        plans.add(index.plan)
        assert k < 3 or has_begun.wait(60)
    index.remove([5])
    index.add(rows[:1])
    may_end.set()
    assert plans == {"direct on the CPU"}


def test_a_saved_index_keeps_its_clusters_and_its_calibration(tmp_path, monkeypatch, at_once):
    rows, queries, _, _ = situation("like")
    index = Index(rows, algorithm="ivf", recall=0.9)
    index.prepare()
    index.remove(range(0, 12_000, 100))
    nearkin.save(index, tmp_path / "index")
    nearkin.save(nearkin.load(tmp_path / "index"), tmp_path / "again")
    monkeypatch.setattr(ivf.Ivf, "_k_means", None)
    loaded = nearkin.load(tmp_path / "again")
    with monkeypatch.context() as patch:
        patch.setattr(ivf.Ivf, "audit", None)
        loaded.prepare()
    distances = np.array(one_by_one(loaded.search, queries)[0])
    assert 0.88 < recall_of(distances, rows, queries, np.arange(12_000) % 100 > 0) < 1


def test_an_index_opens_without_the_estimators_libraries_and_keeps_float16(tmp_path):
    rows = np.random.default_rng(0).normal(size=(2000, 64)).astype(np.float16)
    nearkin.save(Index(rows), path := tmp_path / "index")
    assert path.stat().st_size < 1.1 * rows.nbytes
    program = f"""
import sys, nearkin
index = nearkin.load({str(path)!r})
print(index.rows([0]).dtype, index.search(index.rows([7]), 1)[1][0, 0], *sys.modules)"""
    words = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert words[:2] == ["float16", "7"]
    assert not {"sklearn", "polars", "PIL", "pandas"} & set(words)
