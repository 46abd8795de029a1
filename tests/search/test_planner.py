"""The planner's choices, which come from counted work and so do not depend on the clock."""

import numpy as np
import pytest
from engines import planner_of

from benchmarks import traps
from nearkin import Index


def engine_after(index, Q):
    index.search(Q, 10)
    ((plan, _),) = planner_of(index)._plans.values()
    return plan.name


def smooth_series(rng, n, d):
    return rng.normal(size=(n, d)).cumsum(axis=1)


def hidden_low_rank(rng, n, d):
    return rng.normal(size=(n, 20)) @ rng.normal(size=(20, d))


@pytest.mark.parametrize(
    ("make", "rows", "width", "queries", "expected"),
    [
        (traps.no_structure, 100_000, 3, 2, "direct"),
        (traps.no_structure, 100_000, 3, 2000, "float32 kd-tree"),
        (traps.clusters_beyond_float32, 100_000, 3, 2000, "float64 kd-tree"),
        (traps.no_structure, 20_000, 40, 1000, "scan"),
        (traps.far_apart_clusters, 20_000, 100, 4000, "of 8 clusters"),
        (smooth_series, 10_000, 1024, 2000, "scan of"),
        (hidden_low_rank, 20_000, 400, 8000, "principal components"),
    ],
)
def test_choice(make, rows, width, queries, expected):
    values = make(np.random.default_rng(0), rows + queries, width)
    assert expected in engine_after(Index(values[:rows]), values[rows:])


def test_one_query_at_a_time_gets_an_index_in_the_end():
    values = np.random.default_rng(0).normal(size=(50_100, 3))
    index = Index(values[100:])
    engines = [engine_after(index, query[None]) for query in values[:100]]
    assert engines[0] == "direct" != engines[-1]
