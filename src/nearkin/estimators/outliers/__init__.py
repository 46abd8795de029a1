"""Outlier detectors: by the distance to the neighbours (`knn`), or by their density (`lof`)."""
