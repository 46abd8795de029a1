"""Which searches the GPU engine takes. It imports no GPU library."""

from nearkin.search.engines.candidates import (
    SearchConfig,
)
from nearkin.search.engines.collector import EVERY
from nearkin.search.metrics.base import Metric
from nearkin.utils.containers.arrays import Matrix, is_sparse

_MOST_GPU_K = 1024
_MOST_GPU_COLUMNS = 1 << 20


def unfit_for_gpu(metric: Metric, rows: Matrix, config: SearchConfig, k: int = 1) -> str | None:
    """Name what the GPU engine does not take about a search, if anything."""
    if is_sparse(rows):
        return "sparse rows"
    if metric.geometry is None or metric.geometry.p not in (1, 2):
        return f"the metric {metric.name}"
    if rows.shape[1] > _MOST_GPU_COLUMNS:
        return f"more than {_MOST_GPU_COLUMNS:,} columns"
    if config.is_forced:
        return f"algorithm={config.algorithm!r}"
    if k > _MOST_GPU_K + 1:  # Estimators ask for one more, to scale their kernels.
        return "a radius" if k >= EVERY else f"k above {_MOST_GPU_K:,}"
    return None
