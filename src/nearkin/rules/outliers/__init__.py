"""Outlier scores: the `knn_distance`, and the local outlier factor (`lof`)."""
