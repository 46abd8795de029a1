"""A space from boosted trees. A row's coordinate for a column is what that column adds to its
score.

Columns that do not matter vanish, and categories, missing values and skew need no preparation.
"""

from typing import NamedTuple

import numpy as np

from nearkin.kernels.rules.boosting import BINS, Forest, Growth, add_paths, class_gradients, grow
from nearkin.rules.spaces.targets import Targets
from nearkin.utils.threads import stop_if_abandoned

_LEAVES = 16
_MOST_TREES = 1000
_MOST_ROWS_IN_A_TREE = 20_000


class Design(NamedTuple):
    learning_rate: float = 0.1
    patience: int = 40  # in trees
    least_in_a_leaf: int = 5
    noise: float = 0  # A label with about this probability or less is taken for a slip.


FOR_MODELS, FOR_NOISY_LABELS = Design(), Design(0.25, 15, 10, 0.05)


def bin_edges(X: np.ndarray, is_category: np.ndarray) -> np.ndarray:
    """Return a line of rising edges for each column, padded with infinity."""
    edges = np.full((X.shape[1], BINS - 2), np.inf)
    for j, cells in enumerate(X[:: len(X) // 50_000 + 1].T):
        distinct = np.unique(known := cells[~np.isnan(cells)])
        if is_category[j]:
            distinct = np.arange(min(distinct.max(initial=0) + 1, BINS - 1))
        elif len(distinct) >= BINS:
            distinct = np.unique(np.quantile(known, np.linspace(0, 1, BINS - 1), method="lower"))
        edges[j, : max(0, len(distinct) - 1)] = distinct[:-1] / 2 + distinct[1:] / 2
    return edges


def binned(X: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Bin 0 is for missing values."""
    if len(X) < 8:
        levels = (X[:, :, None] > edges).sum(axis=2)
    else:
        levels = np.column_stack([np.searchsorted(*pair) for pair in zip(edges, X.T, strict=True)])
    return np.where(np.isnan(X), 0, levels + 1).astype(np.uint8, order="C")


def _write_gradients(scores: np.ndarray, targets: Targets, stats: np.ndarray) -> np.ndarray:
    """Write each row's hessian and negative gradients. Return its class's probability, or its
    squared error."""
    if not targets.n_classes:
        stats[:, 2:] = targets.values - scores
        return np.square(stats[:, 2:]).sum(axis=1)
    right = np.empty(len(scores), np.float32)
    class_gradients(np.exp(scores.clip(-30, 30)), targets.values, targets.weights, stats, right)
    return right


def boost(
    bins: np.ndarray,
    is_category: np.ndarray,
    targets: Targets,
    held: np.ndarray,
    seed: int,
    design: Design = FOR_MODELS,
) -> Forest:
    """Add trees for as long as they help the `held` rows, which take no other part."""
    rng, (count, width), nodes = np.random.default_rng(seed), bins.shape, 2 * _LEAVES - 1
    outputs = 1 if targets.n_classes == 2 else targets.n_classes or targets.values.shape[1]
    n_columns = min(max(min(width, 3), width // 2), 10 + int(3 * np.sqrt(width)))
    forest = Forest(
        np.zeros((_MOST_TREES, nodes), np.int32),
        np.zeros((_MOST_TREES, nodes), np.uint8),
        np.zeros((_MOST_TREES, nodes, 4), np.uint64),
        np.zeros((_MOST_TREES, nodes, outputs), np.float32),
    )
    growth = Growth(
        np.empty((nodes, n_columns, BINS, 2 + outputs), np.float32),
        np.empty((nodes, 2), np.int64),
        np.empty(nodes),
        np.empty((nodes, outputs)),
        np.empty((2, 2 + outputs)),
        np.empty(BINS),
        np.empty(BINS, np.int64),
        np.empty(count + 1, np.int32),
    )
    by_column, sizes = np.ascontiguousarray(bins.T), bins.max(axis=0).astype(np.int64) + 1
    own = np.setdiff1d(np.arange(count, dtype=np.int32), held)
    scores, best, best_loss = np.zeros((count, 1, outputs), np.float32), 0, np.inf
    stats = np.ones((count, 2 + outputs), np.float32)
    # A tree costs by its outputs, and parts only a few of many classes, so those take longer steps.
    haste = 1 + outputs // 10
    for tree in range(_MOST_TREES // haste):
        stop_if_abandoned()
        losses = (fits := _write_gradients(scores[:, 0], targets, stats))[held]
        if targets.n_classes and design.noise:
            stats[:, 2:] *= (fits / (fits + design.noise))[:, None]
        if targets.n_classes:
            losses = -np.log(losses + 0.01 + design.noise) * targets.weights[held]
        # Once classes are told apart the loss is about 0, and any gain is a large share of it.
        least_gain = 1e-4 * max(loss := losses.mean(), 0.2 * bool(targets.n_classes))
        if loss + least_gain < best_loss:
            best, best_loss = tree, loss
        if tree > best + design.patience:
            break
        rows = own[rng.random(len(own)) < min(0.8, _MOST_ROWS_IN_A_TREE / len(own))]
        columns, noise = rng.permutation(width)[:n_columns], rng.random((nodes, n_columns))
        grow(
            forest,
            tree,
            by_column,
            sizes,
            is_category,
            columns,
            rows,
            stats,
            noise,
            design.least_in_a_leaf,
            haste * design.learning_rate,
            growth,
        )
        add_paths(forest, tree, tree + 1, bins, scores)
    return Forest(*(part[: max(best, 5)].copy() for part in forest))


def contributions(forest: Forest, bins: np.ndarray) -> np.ndarray:
    """Return rows × columns × outputs."""
    out = np.zeros((len(bins), max(2, bins.shape[1]), forest.steps.shape[2]), np.float32)
    add_paths(forest, 0, len(forest.columns), bins, out)
    return out[:, : bins.shape[1]]


def is_sound(forest: Forest, width: int) -> bool:
    """Kernels follow these arrays unchecked, so those of a file are checked first."""
    shape, kinds = forest.columns.shape, [part.dtype for part in forest]
    is_alike = forest.children.shape == shape == forest.masks.shape[:-1] == forest.steps.shape[:-1]
    if not (is_alike and len(shape) == 2 and shape[1] and forest.masks.shape[-1] == 4):
        return False
    leads_on = (forest.children > np.arange(shape[1])) & (forest.children < shape[1] - 1)
    is_inside = (
        (forest.columns >= 0) & (forest.columns < width) & (leads_on | (forest.children == 0))
    )
    return bool(is_inside.all()) and kinds == [np.int32, np.uint8, np.uint64, np.float32]
