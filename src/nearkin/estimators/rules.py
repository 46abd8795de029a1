"""Decision rules: from neighbours to an answer. Arrays hold one row per query, nearest first."""

from collections.abc import Callable

import numpy as np

Weights = str | Callable[[np.ndarray], np.ndarray] | None


def vote_weights(distances: np.ndarray, weights: Weights) -> np.ndarray:
    """Return each neighbour's vote. A neighbour at an undefined (infinite) distance has none."""
    defined = np.isfinite(distances)
    if callable(weights):
        return np.where(defined, weights(distances), 0.0)
    if weights == "distance":
        # Scaled by the nearest distance, so that no vote overflows. Rows at 0 share the vote.
        nearest = distances[:, :1]
        return np.divide(
            nearest, distances, out=defined.astype(float), where=defined & (distances > 0)
        )
    return defined.astype(float)


def class_votes(classes: np.ndarray, votes: np.ndarray, n_classes: int) -> np.ndarray:
    """Sum the votes by class number, giving one column per class."""
    slots = classes + n_classes * np.arange(len(classes))[:, None]
    totals = np.bincount(slots.ravel(), votes.ravel(), len(classes) * n_classes)
    return totals.reshape(len(classes), n_classes)


def winning_class(classes: np.ndarray, votes: np.ndarray, n_classes: int) -> np.ndarray:
    """Return the class number with the most votes; a tie goes to the first class."""
    return class_votes(classes, votes, n_classes).argmax(axis=1)
