import numpy as np
import pytest
import reference
from engines import each_engine
from hypothesis import given
from hypothesis import strategies as st

from nearkin import Index
from nearkin.search.engines import self_join

METRICS = ["canberra", "braycurtis"]


@st.composite
def tables(draw):
    """Rows and queries with zeros, opposites, offsets, and sizes that float32 cannot hold."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    shape = draw(st.sampled_from([2, 40, 600])) + 20, draw(st.sampled_from([1, 3, 14, 40]))
    values = rng.normal(size=shape).round(draw(st.sampled_from([0, 9])))
    values = (values + draw(st.sampled_from([0, 3, 1.7e9]))) * draw(st.sampled_from([1, 1e-30]))
    for odd in (0, 1e200, 1e-42, -1e29):
        values[rng.random(shape) < draw(st.sampled_from([0, 0, 0.02, 0.5]))] = odd
    values[-2] = -values[0] * draw(st.sampled_from([1, 1 + 1e-8]))
    return values[:-20], values[-25:]


@pytest.mark.parametrize("metric", METRICS)
@given(tables(), st.integers(1, 600))
def test_the_scan_matches_the_reference(metric, table, k):
    X, Q = table
    matrix, k, index = reference.distances(X, Q, metric), min(k, len(X)), Index(X, metric)
    radius = min(np.sort(matrix[0])[k - 1], 1e300)
    for engine in each_engine(index):
        reference.assert_same(index.search(Q, k), reference.nearest(matrix, k), engine)
        reference.assert_same(index.within(Q, radius), reference.within(matrix, radius), engine)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("dtype", [np.uint8, np.float16])
def test_many_queries_take_the_scan(metric, dtype, monkeypatch):
    monkeypatch.setattr(self_join, "suits", lambda *_: True)
    X = np.random.default_rng(0).poisson(3, (1500, 20)).astype(dtype)
    index, matrix = Index(X, metric), reference.distances(X, X, metric)
    reference.assert_same(index.search(X, 5), reference.nearest(matrix, 5))
    assert index.plan.startswith("self-join by float32")
