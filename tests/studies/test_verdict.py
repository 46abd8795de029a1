import numpy as np
import pytest

from nearkin.studies.judge import gains, scores
from nearkin.studies.verdict import verdict


def judged(truth, predicted):
    guess = np.zeros_like(truth)
    gain = gains(truth, predicted, guess, np.arange(len(truth)))
    return verdict(scores(truth, predicted), scores(truth, guess), gain, "a", [])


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
    assert judged(truth, predicted).outcome == outcome


@pytest.mark.parametrize("n_rows", [10, 40, 400])
def test_random_answers_seldom_claim_a_gain(n_rows):
    rng, truth = np.random.default_rng(0), np.arange(n_rows) % 2
    outcomes = [judged(truth, rng.integers(2, size=n_rows)).outcome for _ in range(400)]
    assert sum(outcome not in ("unclear", "worse") for outcome in outcomes) <= 20


def test_copies_within_a_group_do_not_narrow_the_interval():
    truth, predicted = np.random.default_rng(0).integers(2, size=(2, 50))
    rows = truth, predicted, np.zeros_like(truth), np.arange(50)
    once, tenfold = gains(*rows), gains(*(np.repeat(column, 10) for column in rows))
    assert tenfold.accuracy.low == pytest.approx(once.accuracy.low)
    assert tenfold.balanced_accuracy.high == pytest.approx(once.balanced_accuracy.high)
