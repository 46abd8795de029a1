import numpy as np
import pytest
import reference
from engines import each_engine, planner_of
from hypothesis import given, settings
from hypothesis import strategies as st
from strategies import tables

from benchmarks.traps import TRAPS
from nearkin import Index, KNNImputer
from nearkin.search.engines import self_join
from nearkin.search.engines.collector import Collector, QuerySpec
from nearkin.search.engines.scan import Scan
from nearkin.search.quantization.scalar import Float32Quantizer, Int8Quantizer


@pytest.fixture
def on_any_rows(monkeypatch):
    monkeypatch.setattr(self_join, "suits", lambda *_: True)


def joins(index):
    """Yield the name of each engine that can be joined, while the index is bound to it."""
    for engine in each_engine(index):
        if engine != "planned" and "scan" in engine and "clusters" not in engine:
            yield engine
            assert index.plan.startswith("self-join"), engine


@pytest.mark.usefixtures("on_any_rows")
@settings(max_examples=30)
@given(tables(), st.sampled_from(["euclidean", "cosine"]), st.sampled_from([1, 3]), st.data())
def test_joins_match_the_reference(table, metric, n_jobs, data):
    X = np.concatenate([*table, table[0][:5]])[:400]
    groups, allowed = np.arange(len(X)) % 2, np.arange(len(X)) % 5 != 2
    k = data.draw(st.integers(1, min(len(X) // 2, 40)))
    matrix, itself = reference.distances(X, X, metric), np.eye(len(X), dtype=bool)
    index, everyone = Index(X, metric, n_jobs=n_jobs), np.arange(len(X))
    for engine in each_engine(index):
        for answer, excluded in [
            (index.search(X, k), False),
            (index.search(None, k), itself),
            (index.search(None, k, allowed), itself | ~allowed),
            (index.search_stored(everyone, k, groups), groups[:, None] == groups),
        ]:
            reference.assert_same(answer, reference.nearest(matrix, k, excluded), engine)


@pytest.mark.usefixtures("on_any_rows")
@pytest.mark.parametrize("trap", TRAPS)
def test_trap(trap):
    X = TRAPS[trap](np.random.default_rng(0), 700, 40)
    expected = reference.nearest(reference.distances(X, X), 7, np.eye(len(X), dtype=bool))
    index = Index(X)
    for engine in joins(index):
        reference.assert_same(index.search(None, 7), expected, engine)


@pytest.mark.usefixtures("on_any_rows")
def test_limits_that_are_guessed_too_low_change_nothing(monkeypatch):
    monkeypatch.setattr(self_join, "_rank", lambda k, share: 1)
    X = np.random.default_rng(0).normal(size=(900, 20))
    index = Index(X)
    expected = reference.nearest(reference.distances(X, X), 5)
    for engine in joins(index):
        reference.assert_same(index.search(X, 5), expected, engine)


@pytest.mark.usefixtures("on_any_rows")
def test_removed_rows_and_ties():
    X = np.random.default_rng(0).integers(0, 3, (900, 12))
    (index := Index(X)).remove(np.arange(0, 900, 9))
    live = index.ids
    matrix = reference.distances(X, X[live])
    excluded = ~np.isin(np.arange(900), live) | (live[:, None] == np.arange(900))
    nearest = reference.nearest(matrix, 4, excluded)
    tied = reference.within(matrix, nearest[0][:, -1:], excluded)[1]
    for engine in joins(index):
        reference.assert_same(index.search(None, 4), nearest, engine)
        starts, (_, ids) = index.find(None, QuerySpec(4, keeps_ties=True))
        assert np.diff(starts).tolist() == [len(each) for each in tied]
        assert ids[: starts[-1]].tolist() == np.concatenate(tied).tolist()


@pytest.fixture(scope="module")
def rows():
    return np.random.default_rng(0).normal(size=(6000, 40)).astype(np.float32)


def test_few_rows_are_searched_for_again_even_if_rows_are_sorted(rows, monkeypatch):
    again, forget = [], Collector.forget
    monkeypatch.setattr(
        Collector, "forget", lambda self, flags: (again.append(flags.sum()), forget(self, flags))
    )
    X = rows + 0.3 * rows[::20].repeat(20, axis=0)
    (index := Index(X)).search(None, 10)
    assert index.plan.startswith("self-join")
    assert sum(again) < 60


def test_only_the_rows_themselves_are_joined(rows):
    index, other = Index(rows), rows.copy()
    answer = index.search(other, 3)
    assert index.plan.startswith("self-join")
    other[-1, -1] += 1
    changed = index.search(other, 3)
    assert not index.plan.startswith("self-join")
    reference.assert_same([part[:-1] for part in changed], [part[:-1] for part in answer])
    assert changed[0][-1, 0] == pytest.approx(1)


def test_imputer_joins_its_own_rows(rows):
    X = np.where(np.random.default_rng(0).random(rows.shape) < 0.05, np.nan, rows)
    filled = (imputer := KNNImputer()).fit(X)._donors
    plans, search = [], filled.index.search
    filled.index.search = lambda *given: (search(*given), plans.append(filled.index.plan))[0]
    whole = imputer.transform(X)
    assert plans[0].startswith("self-join")
    np.testing.assert_array_equal(whole[:500], imputer.transform(X[:500]))


def test_rows_that_all_tie_are_not_joined():
    X = np.arange(8400.0).reshape(-1, 2)
    index = Index(X, "gower", metric_params={"ranges": [0, 0]})
    assert index.search(None, 2)[1][-1].tolist() == [0, 1]
    assert index.plan.startswith("direct")


def test_no_join_where_its_codes_would_break_the_promise_on_memory(rows):
    planner = planner_of(Index(rows))
    bytes_, floats = (
        Scan(planner.rows, each(planner.rows, None)) for each in (Int8Quantizer, Float32Quantizer)
    )
    assert self_join.suits(planner.rows, QuerySpec(10), 300 * len(rows), bytes_)
    assert not self_join.suits(planner.rows, QuerySpec(10), 300 * len(rows), floats)
