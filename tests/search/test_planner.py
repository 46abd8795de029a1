"""The planner's choices, which come from counted work and so do not depend on the clock."""

import numpy as np
import pytest
import reference
from scipy import sparse

from benchmarks import traps
from nearkin import Index
from nearkin.search.engines.collector import Collector, QuerySpec
from nearkin.search.execution.driver import Search
from nearkin.search.execution.queries import Queries
from nearkin.search.serving import server


def engine_after(index, Q):
    index.search(Q, 10)
    return index.plan.removesuffix(" on the CPU")


def smooth_series(rng, n, d):
    return rng.normal(size=(n, d)).cumsum(axis=1)


def hidden_low_rank(rng, n, d):
    return rng.normal(size=(n, 20)) @ rng.normal(size=(20, d))


def curved_sheet(rng, n, d):
    return np.sin(3 * rng.random((n, 2)) @ rng.normal(size=(2, d)))


def amounts_and_flags(rng, n, d):
    return np.column_stack([rng.lognormal(5, size=(n, 3)), rng.random((n, d - 3)) < 0.3])


@pytest.mark.parametrize(
    ("make", "rows", "width", "queries", "expected"),
    [
        (traps.no_structure, 100_000, 3, 2, "direct"),
        (traps.no_structure, 100_000, 3, 2000, "float32 kd-tree"),
        (traps.clusters_beyond_float32, 100_000, 3, 2000, "float64 kd-tree"),
        (traps.no_structure, 20_000, 40, 1000, "scan"),
        (curved_sheet, 15_000, 130, 6000, "kd-tree"),
        (amounts_and_flags, 60_000, 40, 4000, "kd-tree"),
        (traps.far_apart_clusters, 20_000, 100, 4000, "of 8 clusters"),
        (smooth_series, 10_000, 1024, 2000, "scan of"),
        (hidden_low_rank, 20_000, 400, 8000, "principal components"),
    ],
)
def test_choice(make, rows, width, queries, expected):
    values = make(np.random.default_rng(0), rows + queries, width)
    assert expected in engine_after(Index(values[:rows]), values[rows:])


def test_clusters_that_touch_are_scanned_as_one():
    values = smooth_series(np.random.default_rng(0), 24_000, 75)
    assert "clusters" not in engine_after(Index(values, "cosine"), values)


def test_one_query_at_a_time_gets_an_index_in_the_end(monkeypatch):
    monkeypatch.setattr(server, "in_background", lambda work, *given: work(*given))
    values = np.random.default_rng(0).normal(size=(50_100, 3))
    index = Index(values[100:])
    engines = [engine_after(index, query[None]) for query in values[:40]]
    assert engines[0] == "direct" != engines[-1]


@pytest.mark.parametrize("copies", [1, 3])
def test_crowds_at_no_distance_are_settled_by_their_first_rows(copies):
    rng = np.random.default_rng(0)
    X = np.column_stack(
        [rng.uniform(1, 9, 12_000 // copies), rng.random((12_000 // copies, 2)) < 0.1]
    ).astype(np.float32)
    X = rng.permutation(X.repeat(copies, axis=0))
    index, some = Index(X, "cosine"), np.arange(0, len(X), len(X) // 40)
    index.remove([1, 2])
    found = index.search(None, 4)
    assert index.plan.startswith("first rows and")
    distances = reference.distances(X, X[index.ids[some]], "cosine")
    skipped = np.isin(np.arange(len(X)), [1, 2]) | (np.arange(len(X)) == index.ids[some, None])
    reference.assert_same([part[some] for part in found], reference.nearest(distances, 4, skipped))
    assert index.find(X[3:500], QuerySpec(4, keeps_ties=True)).starts[-1] > 100_000


@pytest.mark.parametrize("to", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("metric", ["cosine", "correlation", "euclidean", "canberra", "jaccard"])
@pytest.mark.parametrize("ties", ["zero", "constant", "few"])
def test_rows_that_tie_are_not_all_measured(ties, metric, to, monkeypatch):
    rng, pairs, add = np.random.default_rng(0), [], Collector.add
    X = rng.integers(2, size=(4000, 4)) * 1.0
    if ties != "few":
        X[::2] = rng.random((2000, 1)) * (ties == "constant" and metric == "correlation")
    monkeypatch.setattr(Collector, "add", lambda *a: (pairs.append(len(a[1].distances)), add(*a)))
    index = Index(to(X), metric)
    index.remove([0, 3])
    found, some = index.search(None, 3), np.arange(0, 3998, 97)
    assert sum(pairs) < 100 * len(X)
    skipped = np.isin(np.arange(len(X)), [0, 3]) | (np.arange(len(X)) == index.ids[some, None])
    distances, ids = Index(to(X), metric).search(to(X[index.ids[some]]), len(X))
    expected = reference.nearest(np.take_along_axis(distances, ids.argsort(), 1), 3, skipped)
    reference.assert_same([part[some] for part in found], expected)


def test_single_queries_on_wide_rows_get_codes_that_are_quick_to_read():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30_000, 50)).astype(np.float32).repeat(16, axis=1)
    index = Index(X)
    plan = Search(
        Queries(index._snapshot, None, *[np.arange(8)] * 2), QuerySpec(5), 1
    ).plan_singles(index._snapshot.segments[0], 100)
    assert "scan of" in plan.name
