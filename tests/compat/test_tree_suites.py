"""SciPy's and scikit-learn's own tests of their trees."""

import pytest
from peer_suites import assert_only_documented_failures

MODULES = ["scipy.spatial.tests.test_kdtree", "sklearn.neighbors.tests.test_neighbors_tree"]
EXPECTED_FAILURES = {
    "`eps`": ["test_query_pairs_eps"],
    "`workers`": ["test_ckdtree_parallel"],
    "`data`": ["test_kdtree_attributes"],
    "Nodes": ["test_kdtree_weights"],
}


@pytest.mark.slow
def test_exactly_the_documented_tests_fail(tmp_path):
    assert_only_documented_failures(MODULES, EXPECTED_FAILURES, "trees.md", tmp_path)
