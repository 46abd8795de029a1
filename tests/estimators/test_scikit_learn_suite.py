"""Run the tests that scikit-learn installs, with our classes in place of its own."""

import pytest
from peer_suites import assert_only_documented_failures

MODULES = [
    *(f"neighbors.tests.test_{n}" for n in ("neighbors", "graph", "neighbors_pipeline", "lof")),
    *(f"impute.tests.test_{name}" for name in ("knn", "common")),
]
# For each topic in the manual's table of deliberate differences, the tests that it fails.
EXPECTED_FAILURES = {
    "Private names": [
        "test_lof",
        "test_lof_precomputed",
        "test_auto_algorithm",
        "test_neigh_predictions_algorithm_agnosticity",
    ],
    "`LocalOutlierFactor` beside duplicates": [
        "test_lof_duplicate_samples",
        "test_n_neighbors_attribute",
    ],
    "All weights 0": ["test_KNeighborsClassifier_raise_on_all_zero_weights"],
    "Radius results": [
        "test_k_and_radius_neighbors_duplicates",
        "test_k_and_radius_neighbors_train_is_not_query",
    ],
    "`mahalanobis`, `seuclidean`": [
        "test_kneighbors_brute_backend",
        "test_radius_neighbors_brute_backend",
    ],
    "`algorithm`, `leaf_size`": [
        "test_neighbors_metrics",
        "test_neighbors_minkowski_semimetric_algo_error",
        "test_neighbors_minkowski_semimetric_algo_warn",
        "test_neighbors_validate_parameters",
        "test_predict_sparse_ball_kd_tree",
    ],
    "Sparse precomputed graph, `X=None`": ["test_precomputed_sparse_invalid"],
}


@pytest.mark.slow
def test_exactly_the_documented_tests_fail(tmp_path):
    modules = [f"sklearn.{name}" for name in MODULES]
    assert_only_documented_failures(modules, EXPECTED_FAILURES, "scikit-learn.md", tmp_path)
