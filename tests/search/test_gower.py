import numpy as np
import reference
from engines import each_engine
from hypothesis import given
from hypothesis import strategies as st

from nearkin import Index
from nearkin.search.engines import self_join


@st.composite
def mixed_tables(draw):
    """Rows, queries and ranges, with categories, gaps, offsets and values far out of range."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    shape = draw(st.sampled_from([2, 40, 600])) + 20, draw(st.sampled_from([1, 3, 14, 40]))
    ranges = rng.choice([0, 0, 1, 5, 1e-3, 1e-300, 1e300], shape[1])
    codes = rng.integers(0, draw(st.sampled_from([2, 9, 1000])), shape)
    values = np.where(ranges, rng.normal(size=shape), codes * draw(st.sampled_from([1, 1e-9])))
    values += draw(st.sampled_from([0, 1.7e9]))
    values[rng.random(shape) < draw(st.sampled_from([0, 0.01]))] = 1e200
    values[rng.random(shape) < draw(st.sampled_from([0, 0.1, 0.7]))] = np.nan
    return values[:-20], values[-25:], ranges


@given(mixed_tables(), st.integers(1, 12))
def test_the_scan_matches_the_reference(table, k):
    X, Q, ranges = table
    matrix, k = np.array([reference.gower(X, q, ranges) for q in Q]), min(k, len(X))
    index, radius = Index(X, "gower", metric_params={"ranges": ranges}), 0.3
    for engine in each_engine(index):
        reference.assert_same(index.search(Q, k), reference.nearest(matrix, k), engine)
        reference.assert_same(index.within(Q, radius), reference.within(matrix, radius), engine)


def test_many_queries_take_the_scan(monkeypatch):
    monkeypatch.setattr(self_join, "suits", lambda *_: True)
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=(1500, 4)), rng.integers(5, size=(1500, 4))]
    X[rng.random(X.shape) < 0.05] = np.nan
    ranges = np.repeat([6.0, 0.0], 4)
    index = Index(X, "gower", metric_params={"ranges": ranges})
    matrix = np.array([reference.gower(X, q, ranges) for q in X])
    reference.assert_same(index.search(X, 5), reference.nearest(matrix, 5))
    assert index.plan == "self-join by float32 Gower scan on the CPU"
