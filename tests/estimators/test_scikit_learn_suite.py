"""Run the neighbour tests that scikit-learn installs, with our classes in place of its own."""

import os
import re
import subprocess
import sys
from pathlib import Path

# docs/scikit-learn.md lists the deliberate differences.
EXPECTED_FAILURES = {
    "test_lof": "private: _fit_X",
    "test_lof_precomputed": "private: _predict",
    "test_lof_duplicate_samples": "duplicates are handled, so there is no warning",
    "test_n_neighbors_attribute": "duplicates count as one position",
    "test_auto_algorithm": "private: _fit_method",
    "test_neigh_predictions_algorithm_agnosticity": "private: KNeighborsMixin",
    "test_KNeighborsClassifier_raise_on_all_zero_weights": "the vote is uniform",
    "test_k_and_radius_neighbors_duplicates": "radius results are sorted",
    "test_k_and_radius_neighbors_train_is_not_query": "radius results are sorted",
    "test_kneighbors_brute_backend": "its VI is not positive semi-definite",
    "test_radius_neighbors_brute_backend": "its VI is not positive semi-definite",
    "test_neighbors_metrics": "every algorithm takes every metric",
    "test_neighbors_minkowski_semimetric_algo_error": "every algorithm takes every metric",
    "test_neighbors_minkowski_semimetric_algo_warn": "every algorithm takes every metric",
    "test_neighbors_validate_parameters": "every metric takes sparse input",
    "test_predict_sparse_ball_kd_tree": "every algorithm takes sparse input",
    "test_precomputed_sparse_invalid": "a graph need not list a row as its own neighbour",
}


def test_only_the_expected_tests_fail(tmp_path):
    modules = [
        f"sklearn.neighbors.tests.test_{name}"
        for name in ("neighbors", "graph", "neighbors_pipeline", "lof")
    ]
    options = [
        "-q",
        "-p",
        "stand_in_plugin",
        "-p",
        "no:cacheprovider",
        "--tb=no",
        "-rf",
        "--pyargs",
    ]
    result = subprocess.run(
        [sys.executable, "-m", "pytest", *options, *modules],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])},
        capture_output=True,
        text=True,
    )
    assert int(re.search(r"(\d+) passed", result.stdout)[1]) > 400
    assert set(re.findall(r"FAILED \S*::(\w+)", result.stdout)) <= set(EXPECTED_FAILURES)
