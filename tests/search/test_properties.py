import numpy as np
import reference
from engines import each_engine
from hypothesis import given
from hypothesis import strategies as st
from strategies import tables

from nearkin import Index
from nearkin.search import segments

metrics = st.sampled_from(["euclidean", "cosine"])


@given(tables(), metrics, st.sampled_from([1, 2, 5]), st.data())
def test_every_engine_matches_the_reference(table, metric, n_jobs, data):
    X, Q = table
    k = data.draw(st.integers(1, min(len(X), 12)) | st.integers(1, len(X)))
    matrix = reference.distances(X, Q, metric)
    radius = float(np.sort(matrix[-1])[k - 1])
    index = Index(X, metric, n_jobs=n_jobs)
    for engine in each_engine(index):
        reference.assert_same(index.search(Q, k), reference.nearest(matrix, k), engine)
        reference.assert_same(index.within(Q, radius), reference.within(matrix, radius), engine)


@given(tables(), metrics, st.data())
def test_rows_are_left_out_by_id_group_and_mask(table, metric, data):
    X = np.concatenate(table)[:300]
    rng = np.random.default_rng(len(X))
    groups, allowed = rng.permutation(len(X)) % 2, np.arange(len(X)) % 3 != 2
    k = data.draw(st.integers(1, max(1, len(X) // 2 - 1)))
    matrix, itself = reference.distances(X, X, metric), np.eye(len(X), dtype=bool)
    some = rng.integers(len(X), size=9)
    index = Index(X, metric)
    for engine in each_engine(index):
        for answer, expected in [
            (index.search(None, k), reference.nearest(matrix, k, itself)),
            (index.within(None, 0), reference.within(matrix, 0, itself)),
            (index.search(X, k, allowed), reference.nearest(matrix, k, ~allowed)),
            (index.search(None, k, allowed), reference.nearest(matrix, k, itself | ~allowed)),
            (
                index.search_stored(some, k, groups),
                reference.nearest(matrix[some], k, groups[some, None] == groups),
            ),
        ]:
            reference.assert_same(answer, expected, engine)


@given(tables(), metrics, st.integers(1, 7))
def test_batch_size_and_storage_change_nothing(table, metric, size):
    X, Q = table
    k = min(len(X), 4)
    whole = Index(X, metric).search(Q, k)
    other = Index(np.asfortranarray(X, np.float64), metric)
    parts = [other.search(Q[start : start + size], k) for start in range(0, len(Q), size)]
    reference.assert_same([np.concatenate(part) for part in zip(*parts, strict=True)], whole)


def test_segments_merge_by_distance_and_id(monkeypatch):
    X = np.random.default_rng(0).integers(0, 5, (9000, 3))
    whole = Index(X)
    monkeypatch.setattr(segments, "MOST_ROWS", 4000)
    pieces = Index(X)
    assert len(pieces._snapshot.segments) == 3
    reference.assert_same(pieces.search(None, 90), whole.search(None, 90))
    reference.assert_same(pieces.within(X[:50], 1), whole.within(X[:50], 1))
