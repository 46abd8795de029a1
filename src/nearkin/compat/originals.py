"""The rest of `sklearn.neighbors`, as it is: we have nothing faster."""

from sklearn.neighbors import (
    VALID_METRICS,
    VALID_METRICS_SPARSE,
    KernelDensity,
    NearestCentroid,
    NeighborhoodComponentsAnalysis,
    sort_graph_by_row_values,
)

__all__ = [
    "VALID_METRICS",
    "VALID_METRICS_SPARSE",
    "KernelDensity",
    "NearestCentroid",
    "NeighborhoodComponentsAnalysis",
    "sort_graph_by_row_values",
]
