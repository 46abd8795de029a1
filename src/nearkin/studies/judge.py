"""Scores on the test rows, and how sure we can be of them and of their differences."""

from dataclasses import dataclass

import numpy as np
from scipy.special import betaincinv, stdtrit

from nearkin.studies.results import ClassResult, Interval, Scores
from nearkin.studies.scores import FOR_CLASSES, FOR_QUANTITIES, Score
from nearkin.studies.split import numbered


@dataclass(frozen=True)
class Judge:
    """`draws` numbers the rows that are not independent of each other, such as one patient's."""

    truth: np.ndarray
    draws: np.ndarray
    has_classes: bool

    def scores(self, predicted: np.ndarray, rows: np.ndarray | slice = slice(None)) -> Scores:
        names = FOR_CLASSES if self.has_classes else FOR_QUANTITIES
        return {name: Score(name).of(self.truth[rows], predicted[rows]) for name in names}

    def intervals(self, predicted: np.ndarray) -> dict[str, Interval]:
        return self._intervals(self._merits(predicted), is_gain=False)

    def gains(self, predicted: np.ndarray, other: np.ndarray) -> dict[str, Interval]:
        """Compare the two answers row by row, which is sharper than comparing two intervals."""
        ours, theirs = self._merits(predicted), self._merits(other)
        sign = 1 if self.has_classes else -1
        return self._intervals({n: sign * (ours[n] - theirs[n]) for n in ours}, is_gain=True)

    def _merits(self, predicted: np.ndarray) -> dict[str, np.ndarray]:
        """Return, for some scores, a number for each row. Their mean is the score."""
        if self.has_classes:
            return dict.fromkeys(FOR_CLASSES[:2], (predicted == self.truth).astype(float))
        misses = np.abs(predicted - self.truth)
        rmse = np.sqrt(np.mean(misses**2))
        # The root, as a straight line through the present mean square.
        return {"rmse": (rmse + misses**2 / (rmse or 1)) / 2, "mae": misses}

    def _intervals(self, merits: dict[str, np.ndarray], is_gain: bool) -> dict[str, Interval]:
        found = {}
        for name, each in merits.items():
            strata = (
                numbered(self.truth) if name == "balanced_accuracy" else np.zeros(len(each), int)
            )
            imagined = 0 if not self.has_classes else 2 if is_gain else 0.5
            value, margin, worth = _estimate(each, strata, numbered(self.draws), imagined)
            low, high, most = value - margin, value + margin, 1 if self.has_classes else 1e300
            if self.has_classes and not is_gain:  # Near 0 and 1, a t interval is too narrow.
                low = min(low, _lowest_share(value, worth))
                high = max(high, 1 - _lowest_share(1 - value, worth))
            found[name] = Interval(value, max(-most if is_gain else 0, low), min(most, high))
        return found


def _estimate(
    values: np.ndarray, strata: np.ndarray, draws: np.ndarray, imagined: float
) -> tuple[float, float, float]:
    """Return the mean of the strata's means, the margin of its t interval and, for a share, the
    number of independent rows that would tell as much."""
    sizes, n_draws = np.bincount(strata), int(draws.max()) + 1
    means = np.bincount(strata, values) / sizes
    if n_draws == 1:
        return float(means.mean()), np.inf, 1
    influence = (values - means[strata]) / (len(means) * sizes[strata])
    variance = np.square(np.bincount(draws, influence)).sum() * n_draws / (n_draws - 1)
    # A handful of rows that happen to agree would show no variance at all. As in Agresti and
    # Caffo's interval, each stratum gets the spread of one imagined win and one imagined loss.
    draws_in_stratum = np.bincount(np.unique(strata * n_draws + draws) // n_draws)
    mean, worth = float(means.mean()), len(means) ** 2 / (1 / draws_in_stratum).sum()
    worth = mean * (1 - mean) / variance if imagined and variance > 1e-18 else worth
    variance += (imagined / np.square(len(means) * draws_in_stratum)).sum()
    return mean, float(stdtrit(n_draws - 1, 0.975) * np.sqrt(variance)), worth


def _lowest_share(share: float, rows: float) -> float:
    """The lower end of Clopper and Pearson's interval."""
    return float(betaincinv(share * rows, (1 - share) * rows + 1, 0.025)) if share > 0 else 0


def confusion_matrix(truth: np.ndarray, predicted: np.ndarray, n_classes: int) -> list[list[int]]:
    cells = np.bincount(truth * n_classes + predicted, minlength=n_classes**2)
    return cells.reshape(n_classes, n_classes).tolist()


def class_results(
    names: list[str], trained: np.ndarray, truth: np.ndarray, predicted: np.ndarray
) -> list[ClassResult]:
    sides = trained, truth, predicted, truth[truth == predicted]
    counts = np.column_stack([np.bincount(side, minlength=len(names)) for side in sides])
    return [
        ClassResult(
            name, train, test, right / test if test else None, right / said if said else None
        )
        for name, (train, test, said, right) in zip(names, counts.tolist(), strict=True)
    ]
