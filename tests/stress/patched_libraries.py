"""The tests of what is built on scikit-learn's neighbours. They take minutes: see `make peers`."""

from peer_suites import assert_only_documented_failures

CLUSTERING = ("dbscan", "hdbscan", "optics", "mean_shift", "spectral", "hierarchical")
MANIFOLDS = ("isomap", "locally_linear", "spectral_embedding", "t_sne")
MODULES = [
    *(f"sklearn.cluster.tests.test_{name}" for name in CLUSTERING),
    *(f"sklearn.manifold.tests.test_{name}" for name in MANIFOLDS),
    "sklearn.semi_supervised",
    "sklearn.feature_selection.tests.test_mutual_info",
    *(f"imblearn.{name}" for name in ("over_sampling", "under_sampling", "combine")),
]
EXPECTED_FAILURES = {
    "Distances": ["test_tsne_with_different_distance_metrics"],
    "`haversine` in degrees": ["test_hdbscan_algorithms"],
    "`mahalanobis`, `seuclidean`": ["test_tsne_with_mahalanobis_distance"],
    "Sparse precomputed graph, `X=None`": ["test_high_perplexity_precomputed_sparse_distances"],
}


def test_exactly_the_documented_tests_fail(tmp_path):
    assert_only_documented_failures(MODULES, EXPECTED_FAILURES, "scikit-learn.md", tmp_path)
