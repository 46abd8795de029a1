"""The rules that score outliers by distance, and that draw the line for any score."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from nearkin.rules import neighbor_lists
from nearkin.rules.batches import batches
from nearkin.search.engines.collector import QuerySpec
from nearkin.search.execution.queries import Stored
from nearkin.search.index import Index


def usual_k(rows: int) -> int:
    return int(np.clip(rows // 10, 1, 100))


def offset_for(scores: np.ndarray, share: float) -> float:
    """Return the score below which this share of the rows lies."""
    return float(np.percentile(np.maximum(scores, -1e300), 100 * share))


def offset_with_ties(scores: np.ndarray, share: float) -> float:
    """As `offset_for`, but with the rows that tie at the line, unless that makes over half."""
    offset, wanted = offset_for(scores, share), math.ceil((len(scores) - 1) * share - 1e-9)
    above = scores[scores > offset]
    if np.count_nonzero(scores < offset) < wanted and 2 * len(above) >= len(scores):
        return float(max(offset / 2 + above.min() / 2, np.nextafter(offset, np.inf)))
    return offset


def stand_apart(scores: np.ndarray) -> np.ndarray:
    """Flag the distances that are far out even on a logarithmic scale, by Tukey's outer fence."""
    low, high = np.quantile(np.maximum(scores, 1e-300), [0.25, 0.75])
    return scores > high * np.clip(high / low, 1.1, 2) ** 3


def others(index: Index, queries: Any, k: int) -> Iterator[tuple[Any, np.ndarray, np.ndarray]]:
    """Yield queries with their distances and neighbours. One at 0 from a row is taken to be it."""
    is_stored = isinstance(queries, Stored)
    for some, neighborhoods in batches(index, queries, QuerySpec(k + (not is_stored))):
        distances, ids = neighbor_lists.as_matrices(neighborhoods)
        if not is_stored:
            is_itself = distances[:, :1] == 0
            distances, ids = (np.where(is_itself, m[:, 1:], m[:, :-1]) for m in (distances, ids))
        yield some, distances, ids


def from_neighbors(index: Index, queries: Any, k: int, method: str) -> np.ndarray:
    """Return each query's "kth" or "mean" distance."""
    parts = (distances for _, distances, _ in others(index, queries, k))
    return np.concatenate([d[:, -1].copy() if method == "kth" else d.mean(axis=1) for d in parts])


def center_of(rows: Any, n_jobs: int | None = None) -> Index:
    """Return an index of the centroid alone, under the rows' Mahalanobis distance."""
    mean = np.asarray(rows.mean(axis=0, dtype=np.float64)).reshape(1, -1)
    params = Index(rows, "mahalanobis", copy=False).metric_params
    return Index(mean, "mahalanobis", 2, params, n_jobs=n_jobs)
