"""How much say each block of coordinates has, judged by the votes for held-out rows."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from nearkin.rules.spaces.targets import Targets
from nearkin.search.index import Index

# The say of the trees' columns, of their total and of the networks.
_MIXES = (
    (0.4, 0.4, 1),
    (0.15, 0.5, 1),
    (0.3, 1, 1),
    (0.7, 0.7, 1),
    (0.6, 2, 1),
    NETWORKS_ALONE := (0, 0, 1),
    TREES_ALONE := (0.3, 1, 0),
)
_KS = np.array([8, 25, 70])
_PLACE_SAYS = (1, 2, 4, 8)


class Trial(NamedTuple):
    """One member's view of the rows that it learned, and then of `held` rows that it did not."""

    blocks: list[np.ndarray]  # each in its own unit
    numbers: np.ndarray  # the columns that might make a place
    targets: Targets
    held: int


class Mix(NamedTuple):
    says: Sequence[float]  # of the blocks
    place: np.ndarray  # a factor for each of a trial's numbers


def _reach(points: np.ndarray) -> np.ndarray:
    some, k = np.arange(min(300, len(points))), min(20, len(points) - 1)
    return Index(points).search_stored(some, k)[0][:, -1]


def block_unit(block: np.ndarray) -> float:
    """Return one over a usual distance between neighbours, which is what a block's say goes by."""
    if not block.shape[1]:
        return 0
    # A block of few dimensions has very close neighbours, and would drown the others.
    length = max(np.sqrt(np.mean(_reach(block) ** 2)), 0.15 * np.sqrt(block.var(axis=0).sum()))
    return 1 / length if length > 0 else 0


def _losses(trials: list[Trial], mix: Mix) -> np.ndarray:
    """Return each held row's squared error, at the best of a few k."""
    found = []
    for blocks, numbers, (values, n_classes, weights), held in trials:
        parts = [say * block for say, block in zip(mix.says, blocks, strict=True) if say]
        points, own = np.hstack([*parts, numbers * mix.place]), len(numbers) - held
        distances, ids = Index(points[:own], copy=False).search(points[own:], min(71, own))
        values, losses = np.eye(n_classes)[values] if n_classes else values, []
        for k in np.minimum(_KS, own - 1):
            votes = np.exp(-4 * distances[:, :k] / (distances[:, k, None] + 1e-30))
            means = np.einsum("qk,qkc->qc", votes / votes.sum(1)[:, None], values[ids[:, :k]])
            losses.append(np.square(means - values[own:]).sum(1) * weights[own:])
        found.append(losses)
    return min(np.hstack(found), key=np.sum)


def best_says(trials: list[Trial]) -> Sequence[float]:
    nowhere = np.zeros(trials[0].numbers.shape[1])
    losses = [_losses(trials, Mix(says, nowhere)).sum() for says in _MIXES]
    losses[0] *= 0.99  # It is the usual best, and a few held rows must show clearly that it is not.
    return _MIXES[int(np.argmin(losses))]


def best_place(trials: list[Trial], says: Sequence[float]) -> np.ndarray:
    """Find two numbers, such as a latitude and a longitude, in which the very nearest rows tell
    much. Trees and networks see a leaf or a batch at a time, and so miss the house next door."""
    numbers = trials[0].numbers
    best = nowhere = np.zeros(numbers.shape[1])
    places = []
    for pair in map(list, combinations(range(len(best)), 2)):
        if (reach := np.median(_reach(numbers[:, pair]))) > 0:
            places.append(np.isin(np.arange(len(best)), pair) / reach)
    if not places:
        return nowhere
    plain = least = _losses(trials, Mix(says, nowhere))
    unit = min(places, key=lambda place: _losses(trials[:2], Mix(says, place)).sum())
    for say in _PLACE_SAYS:
        if (losses := _losses(trials, Mix(says, say * unit))).sum() >= least.sum():
            break
        best, least = say * unit, losses
    gains = plain - least
    return best if gains.mean() > gains.std() / np.sqrt(len(gains)) else nowhere
