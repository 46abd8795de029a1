"""Scores on the test rows, and how sure we can be of them and of their differences."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import betaincinv, stdtrit

from nearkin.rules.groups import group_numbers_of
from nearkin.rules.scores import FOR_CLASSES, FOR_QUANTITIES, Score
from nearkin.studies.results import ClassResult, Interval, Scores
from nearkin.studies.tuning.validation import Trained
from nearkin.utils.containers.arrays import Matrix

_LEVELS = 200  # A few hundred runs of like errors stand for all but the extreme ones.


class Answers(NamedTuple):
    predicted: np.ndarray
    probabilities: np.ndarray | None = None

    def take(self, rows: np.ndarray) -> Answers:
        return Answers(
            self.predicted[rows], None if self.probabilities is None else self.probabilities[rows]
        )


@dataclass(frozen=True)
class Tested:
    """The chosen model, fitted on all the training rows, and its answers to the test rows."""

    trained: Trained
    estimator: Any
    queries: Matrix
    answers: Answers


@dataclass(frozen=True)
class HeldOut:
    """The validation rows. There are more of them than test rows, so they show rarer errors."""

    truth: np.ndarray
    predicted: np.ndarray
    guess: float


@dataclass(frozen=True)
class TestMetrics:
    """`draws` numbers the rows that are not independent of each other, such as one patient's."""

    truth: np.ndarray
    draws: np.ndarray
    has_classes: bool

    def scores(self, predicted: np.ndarray, rows: np.ndarray | slice = slice(None)) -> Scores:
        names = FOR_CLASSES if self.has_classes else FOR_QUANTITIES
        return {name: Score(name).of(self.truth[rows], predicted[rows]) for name in names}

    def intervals(
        self, predicted: np.ndarray, held_out: HeldOut | None = None
    ) -> dict[str, Interval]:
        found = self._intervals(self._merits(predicted), is_gain=False)
        if self.has_classes:
            return found
        misses = np.abs(predicted - self.truth)
        more = np.abs(held_out.predicted - held_out.truth) if held_out else []
        worst = _beyond(np.append(misses, more))
        for name, power in (("rmse", 2), ("mae", 1)):
            ends = _mean_bounds((misses / worst) ** power, self.draws, 0, 1) if worst else (0, 0)
            found[name] = _widened(found[name], *(worst * end ** (1 / power) for end in ends))
        return found

    def gains(
        self, predicted: np.ndarray, other: np.ndarray, held_out: HeldOut | None = None
    ) -> dict[str, Interval]:
        """Compare the two answers row by row, which is sharper than comparing two intervals."""
        ours, theirs = self._merits(predicted), self._merits(other)
        sign = 1 if self.has_classes else -1
        found = self._intervals({n: sign * (ours[n] - theirs[n]) for n in ours}, is_gain=True)
        if self.has_classes:
            return found
        misses = np.abs([other, predicted] - self.truth)
        if held_out is not None:
            more = np.broadcast_arrays(held_out.guess, held_out.predicted) - held_out.truth
            misses = np.hstack([misses, np.abs(more)])
        unit, count = misses.max() or 1, len(self.truth)
        for name, power in (("rmse", 2), ("mae", 1)):
            losses = (misses / unit) ** power
            gains = losses[0] - losses[1]
            ends = _mean_bounds(gains[:count], self.draws, gains.min(), gains.max())
            # A gain in the mean square, over the sum of the two roots, is the gain in the root.
            roots = np.sqrt(losses[:, :count].mean(axis=1)).sum() if power == 2 else 1
            found[name] = _widened(found[name], *(unit * end / (roots or 1) for end in ends))
        return found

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
                group_numbers_of(self.truth)
                if name == "balanced_accuracy"
                else np.zeros(len(each), int)
            )
            imagined = 0 if not self.has_classes else 2 if is_gain else 0.5
            value, margin, worth = _estimate(each, strata, group_numbers_of(self.draws), imagined)
            low, high, most = value - margin, value + margin, 1 if self.has_classes else 1e300
            if self.has_classes and not is_gain:  # Near 0 and 1, a t interval is too narrow.
                low = min(low, _lowest_share(value, worth))
                high = max(high, 1 - _lowest_share(1 - value, worth))
            found[name] = Interval(value, max(-most if is_gain else 0, low), min(most, high))
        return found


def _beyond(values: np.ndarray) -> float:
    """Return a value above the largest, the further the heavier the tail is."""
    top = np.sort(values)[-10:]
    return float(top[-1] + (top[-1] - top[0]) / 4)


def _mean_bounds(
    values: np.ndarray, draws: np.ndarray, lowest: float, highest: float
) -> tuple[float, float]:
    """Return Gaffke's 95% bounds: a Bayesian bootstrap with one imagined draw at an extreme.

    A t interval is too short when the mean rests on errors so rare that the test may have none.
    """
    sizes = np.bincount(draws := group_numbers_of(draws)) * 1.0
    sums = np.bincount(draws, values) * 1.0
    order, count = np.argsort(sums - sizes * values.mean()), len(sums)
    edges = np.r_[: _LEVELS // 2, count - _LEVELS // 2 : count, np.linspace(0, count, _LEVELS)]
    starts = np.unique(np.clip(edges.astype(int), 0, count - 1))
    members = np.diff(starts, append=count)
    sums, sizes = (np.add.reduceat(each[order], starts) / members for each in (sums, sizes))
    weights = np.random.default_rng(0).gamma(np.append(members, 1), size=(2000, len(members) + 1))
    total = weights @ np.append(sizes, 1)
    low, high = (
        float(np.quantile(weights @ np.append(sums, extreme) / total, level))
        for extreme, level in ((lowest, 0.025), (highest, 0.975))
    )
    return low, high


def _widened(interval: Interval, low: float, high: float) -> Interval:
    return Interval(interval.value, min(interval.low, float(low)), max(interval.high, float(high)))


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
