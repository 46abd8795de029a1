"""A model's scores and gains with their intervals, those of its probabilities included."""

import numpy as np

from nearkin.rules.groups import group_numbers_of
from nearkin.rules.scores import FOR_PROBABILITIES, Score, ranking_scores
from nearkin.studies.evaluation.intervals import Answers, HeldOut, TestMetrics
from nearkin.studies.evaluation.verdict import Rival
from nearkin.studies.results import Interval, Scores

_RESAMPLES, _MOST_VALUES = 200, 40_000
_BINS = 10


class Comparison:
    def __init__(self, metrics: TestMetrics, ours: Answers) -> None:
        self._metrics, self._ours = metrics, ours
        if ours.probabilities is not None:
            # A sample of a large test gives intervals that are wider than need be, never narrower.
            count = max(2000, _MOST_VALUES // ours.probabilities.shape[1])
            self._rows = np.random.default_rng(0).permutation(len(metrics.truth))[:count]
            draws = group_numbers_of(metrics.draws[self._rows])
            weights = np.random.default_rng(0).exponential(size=(_RESAMPLES, draws.max() + 1))
            self._weights = weights[:, draws]
            self._resampled_ours = self._resampled(ours.probabilities)

    def _resampled(self, probabilities: np.ndarray) -> dict[str, np.ndarray]:
        """The Bayesian bootstrap, by whole draws. Each score is centred on its value on all
        rows."""
        truth, some = self._metrics.truth[self._rows], probabilities[self._rows]
        weights = np.vstack([self._weights, np.ones(len(truth))])
        found = ranking_scores(truth, some, weights)
        found["log_loss"] = weights @ Score("log_loss").losses(truth, some) / weights.sum(axis=1)
        whole = {
            name: Score(name).of(self._metrics.truth, probabilities) for name in FOR_PROBABILITIES
        }
        return {name: found[name] - found[name][-1] + whole[name] for name in FOR_PROBABILITIES}

    def scores(self, answers: Answers, rows: np.ndarray | slice = slice(None)) -> Scores:
        found, truth = self._metrics.scores(answers.predicted, rows), self._metrics.truth[rows]
        if answers.probabilities is None:
            return found
        return found | {
            n: Score(n).of(truth, answers.probabilities[rows]) for n in FOR_PROBABILITIES
        }

    def _interval(self, resampled: np.ndarray, low: float, high: float) -> Interval:
        """A few rows that happen to be in order would show no spread, so one more is imagined."""
        value = float(resampled[-1])
        rarest = int(np.unique(self._metrics.truth, return_counts=True)[1].min())
        margin = np.hypot(2 * resampled.std(), 1.5 / max(rarest, len(self._rows) / 20))
        return Interval(value, max(low, value - margin), min(high, value + margin))

    def intervals(self, held_out: HeldOut) -> dict[str, Interval]:
        found = self._metrics.intervals(self._ours.predicted, held_out)
        for name, each in (
            self._resampled_ours.items() if self._ours.probabilities is not None else ()
        ):
            found[name] = self._interval(each, 0, 1e300 if name == "log_loss" else 1)
        return found

    def rival(self, name: str, theirs: Answers, held_out: HeldOut | None = None) -> Rival:
        gains = self._metrics.gains(self._ours.predicted, theirs.predicted, held_out)
        for score, each in (
            () if theirs.probabilities is None else self._resampled(theirs.probabilities).items()
        ):
            sign = -1 if score == "log_loss" else 1
            gains[score] = self._interval(
                sign * (self._resampled_ours[score] - each), -1e300, 1e300
            )
        return Rival(name, self.scores(theirs), gains)


def reliability(truth: np.ndarray, probabilities: np.ndarray | None) -> list[list[float]]:
    """For bins of stated probability, return its mean, how often it came true, and the count."""
    if probabilities is None:
        return []
    classes = np.arange(probabilities.shape[1])
    classes = classes[[np.bincount(truth, minlength=2).argmin()]] if len(classes) == 2 else classes
    said, came = probabilities[:, classes].ravel(), (truth[:, None] == classes).ravel()
    counts = np.bincount(bins := np.minimum(said * _BINS, _BINS - 1).astype(int))
    table = np.column_stack([np.bincount(bins, said), np.bincount(bins, came), counts**2])
    return (table[counts > 0] / counts[counts > 0, None]).tolist()
