"""Merging and sorting, against NumPy's sort."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from nearkin.kernels.topk.collect import Pairs
from nearkin.search.engines.collector import NOTHING_EXCLUDED, Collector, QuerySpec


@given(
    st.lists(st.integers(0, 300), min_size=1, max_size=3),
    st.sampled_from([1, 3, 10**6]),
    st.booleans(),
    st.integers(0, 2**32 - 1),
)
def test_parts_of_any_length_merge_by_distance_and_id(lengths, values, come_sorted, seed):
    rng, total = np.random.default_rng(seed), sum(lengths)
    distances, ids = rng.integers(values, size=total) / 7, rng.permutation(total).astype(np.int32)
    collector = Collector(QuerySpec(), 1)
    for part in np.split(np.arange(total), np.cumsum(lengths)[:-1]):
        part = part[np.lexsort((ids[part], distances[part]))] if come_sorted else part
        found = Pairs(np.array([0, len(part)]), ids[part], distances[part])
        collector.add(found, np.arange(total + 1), NOTHING_EXCLUDED)
    collector.trim()
    order = np.lexsort((ids, distances))
    assert collector.answers.neighbors.ids.tolist() == ids[order].tolist()
    assert collector.answers.neighbors.distances.tolist() == distances[order].tolist()
