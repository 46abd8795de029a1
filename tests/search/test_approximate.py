import numpy as np
import pytest
import reference
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule
from scipy import sparse

from nearkin import Index, KNeighborsClassifier


def draw(rng, count, shift=0):
    mixing = np.random.default_rng(1).normal(size=(12, 40))
    return (rng.normal(size=(count, 12)) + shift) @ mixing + rng.normal(size=(count, 40))


ROWS, QUERIES = np.split(draw(np.random.default_rng(0), 9500), [8000])


def recall_of(index, exact, queries, k=10):
    return np.mean(index.search(queries, k)[0] <= exact.search(queries, k)[0][:, -1:])


@pytest.mark.parametrize(
    ("algorithm", "metric"),
    [
        ("ivf", "euclidean"),
        ("ivf", "cosine"),
        ("ivf", "manhattan"),
        ("lsh", "euclidean"),
        ("lsh", "cosine"),
    ],
)
@pytest.mark.parametrize("recall", [0.8, 0.9, 0.95, 0.99])
def test_new_queries_get_the_recall_asked_for(algorithm, metric, recall):
    index = Index(ROWS, metric, algorithm=algorithm, recall=recall)
    reached = recall_of(index, Index(ROWS, metric), QUERIES)
    assert recall - 0.01 <= reached < 1
    assert reached < recall + 0.08 or algorithm == "lsh"  # Its least effort reaches more here.
    assert index.measured_recall == pytest.approx(reached, abs=0.03)


@pytest.mark.parametrize("levels", [2, 5])
def test_lsh_on_hamming(levels):
    wide = np.random.default_rng(2).normal(size=(40, 600))
    rows, queries = (
        np.digitize(part @ wide, np.linspace(0, 40, levels - 1)) for part in (ROWS, QUERIES)
    )
    index = Index(rows, "hamming", algorithm="lsh", recall=0.9)
    assert 0.89 <= recall_of(index, Index(rows, "hamming"), queries) < 1


@pytest.mark.parametrize("algorithm", ["ivf", "lsh"])
@pytest.mark.parametrize("k", [1, 100, 1000])
def test_distances_are_true_and_rows_are_left_out_of_their_own_graph(algorithm, k):
    rows = np.r_[ROWS[:4000], ROWS[:10].repeat(100, axis=0)]
    index, some = Index(rows, algorithm=algorithm, recall=0.9), np.arange(0, 5000, 5)
    distances, ids = index.search_stored(some, k)
    assert not (ids == some[:, None]).any()
    assert (
        distances[::20]
        == np.take_along_axis(reference.distances(rows, rows[some[::20]]), ids[::20], 1)
    ).all()
    assert np.mean(distances <= Index(rows).search_stored(some, k)[0][:, -1:]) > 0.88


def test_a_radius_and_a_small_filter_are_exact():
    index, exact, allowed = (
        Index(ROWS, algorithm="ivf", recall=0.8),
        Index(ROWS),
        np.arange(8000) % 50 == 0,
    )
    reference.assert_same(index.within(QUERIES[:50], 20), exact.within(QUERIES[:50], 20))
    reference.assert_same(index.search(QUERIES, 5, allowed), exact.search(QUERIES, 5, allowed))
    assert index.measured_recall == 1


def test_auto_is_exact_when_that_is_quicker():
    model = KNeighborsClassifier(recall=0.9).fit(ROWS, ROWS[:, 0] > 0)
    model.predict(QUERIES[:20])
    assert model.measured_recall_ == 1
    model.predict(draw(np.random.default_rng(5), 60_000))
    assert 0.9 <= model.measured_recall_ < 1


def test_the_seed_fixes_the_answer_whatever_the_threads():
    answers = [Index(ROWS, algorithm="ivf", recall=0.8, n_jobs=n).search(QUERIES) for n in (1, 3)]
    reference.assert_same(*answers)


class ChangingApproximateIndex(RuleBasedStateMachine):
    @initialize(algorithm=st.sampled_from(["ivf", "lsh"]))
    def start(self, algorithm):
        self.rng = np.random.default_rng(3)
        self.indexes = Index(ROWS, algorithm=algorithm, recall=0.9), Index(ROWS)

    @rule(count=st.sampled_from([10, 2500]), shift=st.sampled_from([0, 1]))
    def add(self, count, shift):
        rows = draw(self.rng, count, shift)
        for index in self.indexes:
            index.add(rows)

    @rule(share=st.sampled_from([0.15, 0.4]), replaces=st.booleans())
    def remove_or_update(self, share, replaces):
        ids = self.rng.permutation(self.indexes[0].ids)[: int(share * len(self.indexes[0]))]
        rows = draw(self.rng, len(ids))
        for index in self.indexes:
            index.update(ids, rows) if replaces else index.remove(ids)

    @invariant()
    def keeps_its_recall(self):
        assert recall_of(*self.indexes, QUERIES) >= 0.89


TestChangingApproximateIndex = ChangingApproximateIndex.TestCase
TestChangingApproximateIndex.settings = settings(max_examples=6, stateful_step_count=5)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"algorithm": "ivf"}, "needs a recall below 1"),
        ({"recall": 0}, "recall must be"),
        ({"recall": 95}, "recall must be"),
        (
            {"algorithm": "ivf", "recall": 0.9, "metric": "canberra"},
            "needs dense rows and a Minkowski",
        ),
        (
            {"algorithm": "lsh", "recall": 0.9, "metric": "manhattan"},
            "euclidean, cosine or hamming",
        ),
        ({"algorithm": "lsh", "recall": 0.9, "X": sparse.eye_array(3)}, "needs dense rows"),
        ({"memory_limit": "lots"}, "memory_limit must be"),
    ],
)
def test_errors_name_the_cause(settings, message):
    with pytest.raises(ValueError, match=message):
        Index(**{"X": np.eye(3)} | settings)


@pytest.mark.parametrize("algorithm", ["ivf", "lsh"])
@pytest.mark.parametrize(
    ("copies", "noise", "k"), [(2, 0, 1), (6, 0, 5), (12, 0.3, 10), (60, 0, 10)]
)
def test_copies_among_the_rows_do_not_fool_the_calibration(algorithm, copies, noise, k):
    rows = ROWS[: 18_000 // copies].repeat(copies, axis=0)
    rows += noise * np.random.default_rng(0).normal(size=rows.shape)
    assert recall_of(Index(rows, algorithm=algorithm, recall=0.95), Index(rows), QUERIES, k) >= 0.94
