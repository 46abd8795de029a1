import numpy as np
import pytest
from scipy.stats import binomtest

from nearkin.rules.scores import Score
from nearkin.studies.evaluation.intervals import HeldOut, TestMetrics
from nearkin.studies.evaluation.verdict import Rival, verdict


def judged(truth, predicted, score="accuracy"):
    judge, guess = TestMetrics(truth, np.arange(len(truth)), True), np.zeros_like(truth)
    rival = Rival("guessing", judge.scores(guess), judge.gains(predicted, guess))
    return verdict(Score(score), judge.intervals(predicted), rival, [rival], [])


@pytest.mark.parametrize(
    ("confusion", "outcome"),
    [
        ([[65, 5], [5, 25]], "better"),
        ([[1330, 10], [610, 50]], "slightly better"),
        ([[600, 300], [20, 80]], "mixed"),
        ([[70, 0], [30, 0]], "unclear"),
        ([[2, 0], [0, 2]], "unclear"),
        ([[35, 35], [15, 15]], "worse"),
    ],
)
def test_outcomes(confusion, outcome):
    counts = np.ravel(confusion)
    truth, predicted = np.repeat([0, 0, 1, 1], counts), np.repeat([0, 1, 0, 1], counts)
    score = "balanced_accuracy" if outcome == "mixed" else "accuracy"
    assert judged(truth, predicted, score).outcome == outcome


@pytest.mark.parametrize("n_rows", [10, 40, 400])
def test_random_answers_seldom_claim_a_gain(n_rows):
    rng, truth = np.random.default_rng(0), np.arange(n_rows) % 2
    outcomes = [judged(truth, rng.integers(2, size=n_rows)).outcome for _ in range(400)]
    assert sum(outcome not in ("unclear", "worse") for outcome in outcomes) <= 20


def test_copies_within_a_group_do_not_narrow_the_interval():
    truth, predicted = np.random.default_rng(0).integers(2, size=(2, 50))
    once, tenfold = (
        TestMetrics(truth.repeat(n), np.arange(50).repeat(n), True).gains(
            predicted.repeat(n), np.zeros(50 * n)
        )
        for n in (1, 10)
    )
    for name in ("accuracy", "balanced_accuracy"):
        assert tenfold[name].low == pytest.approx(once[name].low)


@pytest.mark.parametrize(("rows", "repeats"), [(100, 1), (100, 4), (300, 1)])
@pytest.mark.parametrize("tail", ["normal", "lognormal", "standard_t"])
@pytest.mark.slow
def test_intervals_of_errors_and_gains_cover_the_truth(tail, repeats, rows):
    rng, covered = np.random.default_rng(0), []
    predicted = rng.normal(size=200_000)
    truth = predicted + getattr(rng, tail)(*[3] * (tail == "standard_t"), size=len(predicted))
    everyone = TestMetrics(truth, np.arange(len(truth)), False)
    ours, guess = everyone.scores(predicted), everyone.scores(0 * truth)
    for _ in range(100):
        test, more = rng.integers(len(truth), size=rows), rng.integers(len(truth), size=4 * rows)
        held_out, test = HeldOut(truth[more], predicted[more], 0), test.repeat(repeats)
        judge = TestMetrics(truth[test], np.arange(rows).repeat(repeats), False)
        errors = judge.intervals(predicted[test], held_out)
        gains = judge.gains(predicted[test], 0 * truth[test], held_out)
        covered.append(
            [errors[name].low <= ours[name] <= errors[name].high for name in errors]
            + [gains[name].low <= guess[name] - ours[name] <= gains[name].high for name in gains]
        )
        assert tail != "normal" or errors["rmse"].high - errors["rmse"].low < 6 / rows**0.5
    assert np.mean(covered, axis=0).min() >= 0.9 and np.mean(covered) >= 0.94


@pytest.mark.parametrize(("right", "rows"), [(20, 20), (59, 60), (0, 10)])
def test_an_interval_of_accuracy_is_as_wide_as_the_exact_one(right, rows):
    judge = TestMetrics(np.ones(rows, int), np.arange(rows), True)
    found, exact = (
        judge.intervals((np.arange(rows) < right) * 1),
        binomtest(right, rows).proportion_ci(),
    )
    for interval in found.values():
        assert exact.low - 0.01 < interval.low <= exact.low + 1e-9
        assert interval.high >= exact.high - 1e-9
