"""How far each row's target is from what its neighbours say."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import softmax

from nearkin.rules.spaces import trees
from nearkin.rules.spaces.targets import Targets

_MOST_COORDINATES = 32
_DISSENT = 0.3
_LEAST_AGREEMENT, _LEAST_CLAIM = 0.25, 0.75  # of what the rows of a class usually get
_MOST_MISSES = 5  # times its neighbours' usual one


class Doubts(NamedTuple):
    scores: np.ndarray  # higher is more suspect
    are_wrong: np.ndarray
    suggested: np.ndarray


def vote_matrix(distances: np.ndarray, ids: np.ndarray, voters: int, counts: Any = True) -> Any:
    """Return each query's shares of the voters. They fall smoothly, to a twentieth at the last."""
    reach = distances - distances[:, :1]
    weights = np.exp(-3 * reach / np.maximum(reach[:, -1:], 1e-300)) * counts
    weights /= np.maximum(weights.sum(axis=1, keepdims=True), 1e-300)
    starts = np.arange(len(ids) + 1) * ids.shape[1]
    return sparse.csr_array((weights.ravel(), ids.ravel(), starts), (len(ids), voters))


def one_hot(y: np.ndarray) -> Any:
    return sparse.csr_array((np.ones(len(y)), y, np.arange(len(y) + 1)))


def tamed(y: np.ndarray) -> np.ndarray:
    """Pull in wild values, which would sway the answers around them."""
    low, high = np.quantile(y, [0.05, 0.95])
    return y.clip(2 * low - high, 2 * high - low) if high > low else y


def quick_space(
    bins: np.ndarray, is_category: np.ndarray, own: np.ndarray, targets: Targets, units: np.ndarray
) -> tuple[np.ndarray, np.ndarray | None]:
    """Place all the rows by trees on the `own` ones. For classes, also give those rows' chances."""
    held = np.flatnonzero(units % 8 == 0)
    forest = trees.boost(bins[own], is_category, targets, held, 0, trees.FOR_NOISY_LABELS)
    parts = trees.contributions(forest, bins)
    total, by_column = parts.sum(axis=1), parts.reshape(len(bins), -1)
    if by_column.shape[1] > _MOST_COORDINATES:
        some = by_column[own[:2000]] - by_column[own[:2000]].mean(axis=0)
        by_column = by_column @ np.linalg.qr(some.T @ (some @ some[:_MOST_COORDINATES].T))[0]
    points = np.hstack([b / (np.sqrt(b[own].var(axis=0).sum()) or 1) for b in (total, by_column)])
    scores = np.column_stack([0 * total, total]) if targets.n_classes == 2 else total
    return points, softmax(scores[own], axis=1) if targets.n_classes else None


def with_dissent(shares: Any, labels: Any, units: np.ndarray) -> Any:
    """A row's copies may speak against its label. They cannot vouch for it, as they may share
    its error."""
    members, sizes = one_hot(units), np.bincount(units)[units]
    dissent = members @ (members.T @ labels)
    dissent = (dissent - dissent * labels) * (_DISSENT / np.maximum(sizes - 1, 1))[:, None]
    return shares * (1 - dissent.sum(axis=1))[:, None] + dissent


def doubts_of_classes(y: np.ndarray, shares: Any) -> Doubts:
    """A row is wrong if another class gets much of what its own rows do, and
    its own has unusually little.

    A rare class that overlaps a common one gets little everywhere, which is no sign of an error.
    """
    shares = sparse.csr_array(shares)
    own, suggested = shares[np.arange(len(y)), y], shares.argmax(axis=1)
    most, sizes = shares.max(axis=1).toarray(), np.bincount(y)
    usual = np.where(sizes < 5, 1, np.bincount(y, own) / sizes.clip(1))
    is_claimed = most > np.maximum(_LEAST_CLAIM * usual[suggested], 4 * own)
    are_wrong = (own < _LEAST_AGREEMENT * usual[y]) & is_claimed
    return Doubts(1 - own.clip(0, 1), are_wrong, np.where(most > own, suggested, y))


def doubts_of_quantities(
    y: np.ndarray,
    said: np.ndarray,
    reaches: np.ndarray,
    average: Callable[[np.ndarray], np.ndarray],
) -> Doubts:
    """Judge each miss by those of the row's neighbours, which `average` gives, since some
    regions are noisier. `reaches` are the rows' mean distances to those."""
    misses = np.abs(y - said)
    usual = max(np.median(misses), 0.01 * tamed(y).std(), 1e-300)
    nearby = average(np.minimum(misses, max(np.quantile(misses, 0.9) * 2, usual)))
    # Neighbours say little about a row that is far from them, as at the edge of the data.
    remoteness = np.maximum(reaches / (1.5 * np.median(reaches) or np.inf), 1)
    scores = misses / ((nearby + usual) / 2 * remoteness)
    return Doubts(scores, scores > _MOST_MISSES, said)
