import numpy as np
import pytest
from scipy.stats import binomtest

from nearkin.studies.judge import Judge
from nearkin.studies.scores import Score
from nearkin.studies.verdict import Rival, verdict


def judged(truth, predicted, score="accuracy"):
    judge, guess = Judge(truth, np.arange(len(truth)), True), np.zeros_like(truth)
    rival = Rival("guessing", judge.scores(guess), judge.gains(predicted, guess))
    return verdict(Score(score), judge.intervals(predicted), rival, rival, [], [])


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
        Judge(truth.repeat(n), np.arange(50).repeat(n), True).gains(
            predicted.repeat(n), np.zeros(50 * n)
        )
        for n in (1, 10)
    )
    for name in ("accuracy", "balanced_accuracy"):
        assert tenfold[name].low == pytest.approx(once[name].low)


def test_the_interval_of_rmse_covers_the_truth():
    rng, covered = np.random.default_rng(0), 0
    for _ in range(300):
        found = Judge(np.zeros(200), np.arange(200), False).intervals(rng.normal(0, 2, 200))["rmse"]
        covered += found.low <= 2 <= found.high
    assert 270 <= covered <= 297


@pytest.mark.parametrize(("right", "rows"), [(20, 20), (59, 60), (0, 10)])
def test_an_interval_of_accuracy_is_as_wide_as_the_exact_one(right, rows):
    judge = Judge(np.ones(rows, int), np.arange(rows), True)
    found, exact = (
        judge.intervals((np.arange(rows) < right) * 1),
        binomtest(right, rows).proportion_ci(),
    )
    for interval in found.values():
        assert exact.low - 0.01 < interval.low <= exact.low + 1e-9
        assert interval.high >= exact.high - 1e-9
