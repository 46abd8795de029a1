"""Scores on the test rows, and how sure we can be that they differ from the baseline's."""

import numpy as np
from scipy.special import stdtrit

from nearkin.studies.results import ClassResult, Gain, Gains, Scores


def scores(truth: np.ndarray, predicted: np.ndarray) -> Scores:
    """Balanced accuracy is the mean recall of the classes that have test rows."""
    right = predicted == truth
    return Scores(float(right.mean()), float(_mean_of_each(right, _renumbered(truth)).mean()))


def gains(truth: np.ndarray, predicted: np.ndarray, guess: np.ndarray, groups: np.ndarray) -> Gains:
    """Compare the two answers row by row, which is sharper than comparing two intervals."""
    differences = (predicted == truth).astype(float) - (guess == truth)
    groups = _renumbered(groups)
    return Gains(
        accuracy=_gain(differences, np.zeros_like(truth), groups),
        balanced_accuracy=_gain(differences, _renumbered(truth), groups),
    )


def confusion_matrix(truth: np.ndarray, predicted: np.ndarray, n_classes: int) -> np.ndarray:
    cells = np.bincount(truth * n_classes + predicted, minlength=n_classes**2)
    return cells.reshape(n_classes, n_classes)


def class_results(
    names: list[str], n_train: np.ndarray, confusion: np.ndarray
) -> list[ClassResult]:
    counts = np.column_stack([n_train, confusion.sum(1), confusion.sum(0), confusion.diagonal()])
    return [
        ClassResult(
            name, train, test, right / test if test else None, right / said if said else None
        )
        for name, (train, test, said, right) in zip(names, counts.tolist(), strict=True)
    ]


def _gain(differences: np.ndarray, strata: np.ndarray, groups: np.ndarray) -> Gain:
    """Return the mean of the strata's means, with a t interval in which a group is one draw."""
    means, sizes = _mean_of_each(differences, strata), np.bincount(strata)
    value, n_groups = float(means.mean()), int(groups.max()) + 1
    if n_groups == 1:
        return Gain(value, -1.0, 1.0)
    influence = (differences - means[strata]) / (len(means) * sizes[strata])
    variance = np.square(np.bincount(groups, influence)).sum() * n_groups / (n_groups - 1)
    # A handful of rows that happen to agree would show no variance at all. As in Agresti and
    # Caffo's interval, each stratum gets the spread of one imagined win and one imagined loss.
    groups_in_stratum = np.bincount(np.unique(strata * n_groups + groups) // n_groups)
    variance += (2 / np.square(len(means) * groups_in_stratum)).sum()
    margin = float(stdtrit(n_groups - 1, 0.975) * np.sqrt(variance))
    return Gain(value, max(-1.0, value - margin), min(1.0, value + margin))


def _mean_of_each(values: np.ndarray, strata: np.ndarray) -> np.ndarray:
    return np.bincount(strata, values) / np.bincount(strata)


def _renumbered(numbers: np.ndarray) -> np.ndarray:
    return np.unique(numbers, return_inverse=True)[1]
