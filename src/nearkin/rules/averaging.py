"""The decision rules for numbers.

Targets have a line for each output. A query with no voters gets NaN.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from nearkin.kernels.rules import votes as kernels
from nearkin.kernels.rules.votes import Neighborhoods
from nearkin.kernels.topk.ordering import PADDING, Neighbors
from nearkin.utils.moments import deviation
from nearkin.utils.sampling import sample
from nearkin.utils.threads import spans

# Penalties on a local slope, as multiples of the neighbours' mean variance. The last means none.
_RIDGES = np.array([1e-12, 1e-4, 1e-3, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, np.inf])
_MARGIN = 0.5  # by which an answer may pass the neighbours' targets, as a share of their range


def means(neighborhoods: Neighborhoods, votes: np.ndarray, targets: np.ndarray) -> np.ndarray:
    out = np.empty((len(targets), len(neighborhoods.starts)))
    for output, line in zip(targets, out, strict=True):
        kernels.average(neighborhoods, votes, output, line)
    return out.T


def quantiles(
    neighborhoods: Neighborhoods, votes: np.ndarray, targets: np.ndarray, levels: np.ndarray
) -> np.ndarray:
    """Return an array of queries × outputs × levels."""
    room = (neighborhoods.stops - neighborhoods.starts).max(initial=0) + PADDING
    fresh, spare = (Neighbors(np.empty(room), np.empty(room, np.int64)) for _ in range(2))
    out = np.empty((len(targets), len(neighborhoods.starts), len(levels)))
    for output, block in zip(targets, out, strict=True):
        kernels.quantiles(neighborhoods, votes, output, levels, fresh, spare, block)
    return out.transpose(1, 0, 2)


def spreads_of(rows_of: Callable[[np.ndarray], np.ndarray], ids: np.ndarray) -> np.ndarray:
    """Return each column's unit for `local_linear`."""
    spreads = deviation(rows_of(sample(ids, 2000)))
    return np.where(spreads > 0, spreads, 1)


def local_linear(
    neighborhoods: Neighborhoods,
    votes: np.ndarray,
    targets: np.ndarray,
    queries: np.ndarray,
    rows_of: Callable[[np.ndarray], np.ndarray],
    spreads: np.ndarray,
) -> np.ndarray:
    """Fit a plane to each query's neighbours. `spreads` has the unit of each column."""
    out, counts = means(neighborhoods, votes, targets), neighborhoods.stops - neighborhoods.starts
    for count in np.unique(counts[counts > 2]):
        members = np.flatnonzero((counts == count) & np.isfinite(out[:, 0]))
        for part in spans(len(members), max(1, (1 << 19) // (count * len(spreads)))):
            some = members[part]
            places = neighborhoods.starts[some, None] + np.arange(count)
            ids = neighborhoods.ids[places]
            offsets = (rows_of(ids.ravel()).reshape(*ids.shape, -1) - queries[some, None]) / spreads
            deviations = targets.T[ids] - out[some, None]
            out[some] += _rise_to_origin(offsets, deviations, votes[places])
    return out


def _rise_to_origin(offsets: np.ndarray, deviations: np.ndarray, votes: np.ndarray) -> np.ndarray:
    """Return how much each ridge plane rises from its neighbours' centre to its query.

    The penalty is chosen for each query by generalised cross-validation, so a true plane is
    recovered exactly, and noise or too few neighbours fall back towards the mean. That judges a
    plane among the neighbours only. Along a direction in which they barely vary, it can be wildly
    off at the query, so a penalty is passed over if its answer is far from their targets.
    """
    shares = votes / votes.sum(axis=1, keepdims=True)
    centers, roots = np.einsum("qk,qkc->qc", shares, offsets), np.sqrt(shares)[:, :, None]
    left, lengths, right = np.linalg.svd((offsets - centers[:, None]) * roots, full_matrices=False)
    # Directions in which the neighbours differ only by rounding say nothing about a slope.
    is_real = lengths > 1e-10 * np.abs(offsets).max(axis=(1, 2))[:, None]
    variances = np.where(is_real, lengths**2, 0)
    along = np.einsum("qkd,qko->qdo", left, deviations * roots)
    across = ((deviations * roots - left @ along) ** 2).sum(axis=1)

    typical = variances.mean(axis=1)[:, None, None] + 1e-300
    kept = variances[:, None] / (
        variances[:, None] + typical * _RIDGES[:, None]
    )  # queries × ridges × directions
    misses = across[:, None] + np.einsum("qrd,qdo->qro", (1 - kept) ** 2, along**2)
    spare_rows = 1 / (shares**2).sum(axis=1)[:, None] - 1 - 1.4 * kept.sum(axis=2)
    # An exact fit with a row to spare is no accident, however few the rows are.
    is_exact = (misses <= 1e-18 * misses[:, -1:]) & (
        (shares > 0).sum(axis=1) > is_real.sum(axis=1) + 1
    )[:, None, None]
    scores = np.where(
        spare_rows[:, :, None] > 0, misses / np.maximum(spare_rows, 1e-9)[:, :, None] ** 2, np.inf
    )
    steps = np.einsum("qdc,qc->qd", right, -centers) / np.where(is_real, lengths, np.inf)
    rises = np.einsum("qrd,qd,qdo->qro", kept, steps, along)

    voters = np.where(shares[:, :, None] > 0, deviations, 0)
    low, high = voters.min(axis=1, keepdims=True), voters.max(axis=1, keepdims=True)
    # An exact plane may go on as steeply as it could along the neighbours' widest direction.
    reach = np.linalg.norm(centers, axis=1) / np.where(is_real[:, 0], lengths[:, 0], np.inf)
    margins = (high - low) * (_MARGIN + is_exact * reach[:, None, None])
    is_wild = (rises < low - margins) | (rises > high + margins)
    scores = np.where(is_wild, np.inf, np.where(is_exact, 0, scores))
    best = len(_RIDGES) - 1 - scores[:, ::-1].argmin(axis=1)  # queries × outputs
    return np.take_along_axis(rises, best[:, None], axis=1)[:, 0]


def aggregated(
    how: str | None,
    neighborhoods: Neighborhoods,
    votes: np.ndarray,
    targets: np.ndarray,
    points: Callable[[], tuple[Any, ...]],
) -> np.ndarray:
    """Return a line of values for each query. `points` gives `local_linear` its last arguments."""
    if how == "median":
        return quantiles(neighborhoods, votes, targets, np.array([0.5]))[:, :, 0]
    if how == "linear":
        return local_linear(neighborhoods, votes, targets, *points())
    return means(neighborhoods, votes, targets)
