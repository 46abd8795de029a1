import pickle
import threading

import numpy as np
import pandas as pd
import pytest
import reference
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule
from scipy import sparse

from nearkin import Index, KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors
from nearkin.search import segments

sizes = st.sampled_from([1, 3, 40, 300, 2500])


class ChangingIndex(RuleBasedStateMachine):
    """After any changes, an index answers as a fresh one on the same rows would."""

    @initialize(
        seed=st.integers(0, 99),
        size=sizes,
        metric=st.sampled_from(["euclidean", "cosine", "manhattan", "seuclidean", "jaccard"]),
        container=st.sampled_from([np.array, np.array, sparse.csr_array]),
        width=st.sampled_from([3, 20]),
    )
    def start(self, seed, size, metric, container, width):
        self.rng, self.width, self.metric = np.random.default_rng(seed), width, metric
        self.rows = dict(enumerate(first := self.draw(size)))
        self.index, self.next_id = Index(container(first), metric), size
        self.params = self.index.metric_params

    def draw(self, count):
        values = self.rng.integers(0, 4, (count, self.width))
        return (
            values.astype(self.rng.choice([np.uint8, np.float32]))
            if self.rng.random() < 0.6
            else values * 0.1
        )

    def some_ids(self, count):
        return self.rng.permutation(list(self.rows))[:count].astype(int)

    @rule(size=sizes)
    def add(self, size):
        ids = self.index.add(values := self.draw(size))
        assert ids.tolist() == list(range(self.next_id, self.next_id + size))
        self.rows.update(zip(ids.tolist(), values, strict=True))
        self.next_id += size

    @precondition(lambda self: self.rows)
    @rule(size=sizes)
    def update(self, size):
        ids = self.some_ids(size)
        self.index.update(ids, values := self.draw(len(ids)))
        self.rows.update(zip(ids.tolist(), values, strict=True))

    @rule(size=sizes)
    def remove(self, size):
        self.index.remove(ids := self.some_ids(size))
        for removed in ids.tolist():
            del self.rows[removed]

    @precondition(lambda self: len(self.rows) > 1)
    @rule()
    def fail_to_change(self):
        ids, values = self.some_ids(2), self.draw(2) * [[1], [np.nan]]
        for change in (
            lambda: self.index.add(values),
            lambda: self.index.update(ids, values),
            lambda: self.index.update(ids[[0, 0]], self.draw(2)),
            lambda: self.index.remove([ids[0], self.next_id]),
        ):
            with pytest.raises(ValueError):
                change()

    @rule()
    def pickle_and_unpickle(self):
        self.index = pickle.loads(pickle.dumps(self.index))

    @invariant()
    def answers_as_a_fresh_index(self):
        ids = np.array(sorted(self.rows), int)
        assert (self.index.ids.tolist(), len(self.index)) == (ids.tolist(), len(ids))
        if len(ids) < 4:
            assert len(self.index.within(self.draw(1), np.inf)[1][0]) == len(ids)
            return
        fresh = Index(
            np.array([self.rows[i] for i in ids], float), self.metric, metric_params=self.params
        )
        queries, allowed = self.draw(self.rng.choice([2, 60])), np.arange(self.next_id) != ids[1]
        for ours, (distances, places) in [
            (self.index.search(queries, 3), fresh.search(queries, 3)),
            (self.index.search(queries, 3, allowed), fresh.search(queries, 3, allowed[ids])),
            (
                self.index.search_stored(ids[::-50], 3),
                fresh.search_stored(np.arange(len(ids))[::-50], 3),
            ),
            (self.index.within(queries[:2], 0.5), fresh.within(queries[:2], 0.5)),
        ]:
            reference.assert_same(ours, (distances, [ids[each] for each in places]))


TestChangingIndex = ChangingIndex.TestCase
TestChangingIndex.settings = settings(max_examples=25, stateful_step_count=12)


def test_a_search_on_another_thread_never_sees_half_a_change():
    index, seen, done = Index(np.zeros((600, 1))), [], threading.Event()

    def look():
        while not done.is_set():
            seen.append(len(np.unique(index.search([[0]], 600)[0])))

    index.search([[0]], 600)
    (watcher := threading.Thread(target=look)).start()
    for value in range(1, 300):
        index.update(np.arange(600), np.full((600, 1), value * 1.0))
    done.set()
    watcher.join()
    assert set(seen) == {1}


def test_each_added_row_is_copied_only_a_few_times(monkeypatch):
    copied, merge = [], segments._merged
    monkeypatch.setattr(
        segments,
        "_merged",
        lambda parts, threads: copied.append(sum(p.size for p in parts)) or merge(parts, threads),
    )
    index = Index(np.zeros((200_000, 1)))
    for _ in range(1000):
        index.add(np.zeros((10, 1)))
    assert sum(copied) < 30 * 10_000
    assert len(index._snapshot.segments) <= 6


def test_added_categories_differ_from_each_other():
    index = Index(pd.DataFrame({"kind": ["a"]}), "hamming")
    index.add(pd.DataFrame({"kind": ["b", "c"]}))
    assert index.within(pd.DataFrame({"kind": ["c", "d"]}), 0)[1][0].tolist() == [2]


def test_removed_ids_are_named():
    index = Index(np.eye(3))
    index.remove(1)
    with pytest.raises(ValueError, match="the id 1 was removed"):
        index.remove([0, 1])
    assert index.ids.tolist() == [0, 2]


@pytest.mark.parametrize("dtype", [np.float32, np.int64])
@pytest.mark.parametrize("mode", ["r", "c"])
def test_a_file_is_searched_in_blocks(tmp_path, dtype, mode):
    values = (np.random.default_rng(0).normal(size=(30_000, 128)) * 100).astype(dtype)
    np.save(tmp_path / "rows.npy", values)
    mapped = np.load(tmp_path / "rows.npy", mmap_mode=mode)
    if mode == "c":
        mapped[5] = values[5] = values[29_000]
    indexes = Index(mapped, memory_limit="16 MB"), Index(values)
    assert len(indexes[0]._snapshot.segments) > 3
    for index in indexes:
        index.remove([3, 20_000])
        index.add(values[:4])
    for search in (
        lambda index: index.search(values[:700:3], 4),
        lambda index: index.search_stored([5, 30_001, 17_000], 4),
        lambda index: index.within(values[:3], 1300),
    ):
        reference.assert_same(*map(search, indexes))


def test_partial_fit_and_remove_give_a_fresh_model():
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(90, 2)), np.r_[np.ones(60), rng.integers(0, 3, 30)]
    labels = np.array(["m", "z"] * 30 + ["a long name", "m"] * 15)
    kept = np.arange(90) % 7 != 0
    for make, y in (
        (lambda: KNeighborsClassifier(class_weight="balanced"), labels),
        (KNeighborsRegressor, X[:, 0]),
    ):
        live = make().partial_fit(X[:60], y[:60].tolist()).remove(np.flatnonzero(~kept[:60]))
        live.partial_fit(X[60:], y[60:], sample_weight=weights[60:]).remove(
            60 + np.flatnonzero(~kept[60:])
        )
        with pytest.raises(ValueError, match="inconsistent"):
            live.partial_fit(X[:3], y[:2])
        fresh = make().fit(X[kept], y[kept], weights[kept])
        for queries in (X, None):
            np.testing.assert_array_equal(live.predict(queries), fresh.predict(queries))
        assert live.n_samples_fit_ == kept.sum()
        assert (live.kneighbors(X)[1] == np.flatnonzero(kept)[fresh.kneighbors(X)[1]]).all()


def test_classes_can_be_declared_but_not_change_type():
    model = KNeighborsClassifier(1).partial_fit([[0]], [5], classes=[1, 5])
    assert model.predict_proba([[0]]).tolist() == [[0, 1]]
    with pytest.raises(ValueError, match="not of the same type"):
        model.partial_fit([[1]], ["x"])


def test_graph_columns_are_row_numbers_after_a_removal():
    model = NearestNeighbors(n_neighbors=1).fit([[0], [1], [5]]).remove([1]).partial_fit([[6]])
    assert model.kneighbors_graph().toarray().tolist() == [[0, 0, 1, 0], [0, 0, 0, 1], [0, 0, 1, 0]]


def test_a_frames_columns_are_matched_by_name():
    index = Index(pd.DataFrame({"a": [0, 5], "b": [5, 0]}))
    index.add(pd.DataFrame({"b": [1], "a": [9]}))
    assert index.search(pd.DataFrame({"b": [5, 1], "a": [0, 9]}), 1)[1].tolist() == [[0], [2]]
    with pytest.raises(ValueError, match=r"lacks the columns .b."):
        index.search(pd.DataFrame({"a": [0], "c": [5]}), 1)


def test_a_rule_may_name_a_declared_class_that_has_no_rows_yet():
    model = KNeighborsClassifier(2, alert_class=2).partial_fit([[0], [1]], [0, 0], classes=[0, 2])
    assert model.partial_fit([[0.1]], [2]).predict([[0]]) == 2


def test_radius_search_with_no_rows_left():
    assert NearestNeighbors().fit([[0]]).remove([0]).radius_neighbors([[0]])[1][0].tolist() == []


def test_an_array_that_only_came_from_a_file_is_copied(tmp_path):
    np.save(tmp_path / "rows.npy", np.arange(50.0)[:, None])
    rows = np.load(tmp_path / "rows.npy", mmap_mode="r").astype("f4")
    index, model = Index(rows), NearestNeighbors(n_neighbors=1).fit(rows)
    rows[:] = 0
    assert index.search([[7]], 1)[1] == model.kneighbors([[7]])[1] == 7


def test_a_file_in_blocks_is_searched_exactly_whatever_the_recall(tmp_path):
    np.save(tmp_path / "rows.npy", rows := np.random.default_rng(0).normal(size=(30_000, 16)))
    index = Index(np.load(tmp_path / "rows.npy", mmap_mode="r"), recall=0.5, memory_limit="16 MB")
    reference.assert_same(index.search(rows + 0.5), Index(rows).search(rows + 0.5))
    assert len(index._snapshot.segments) > 1
