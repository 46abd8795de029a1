import copy
import pickle

import numpy as np
import pandas as pd
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import nearkin
from nearkin import Index

X = np.random.default_rng(0).integers(9, size=(400, 3)).astype(float)
Q = X[:7] + 0.25
MATRIX = reference.distances(X, Q)
NAMES = np.array([f"row {i}" for i in range(len(X))], object)


@given(
    st.lists(st.integers(0, 399), max_size=300), st.integers(1, 30), st.booleans(), st.booleans()
)
def test_a_filter_leaves_the_nearest_allowed_rows_and_no_filler(listed, k, as_mask, is_sparse):
    index, is_allowed = Index(sparse.csr_array(X) if is_sparse else X), np.isin(range(400), listed)
    index.remove(removed := [3, 50, 51])
    is_out = ~is_allowed | np.isin(range(400), removed)
    allowed = is_allowed if as_mask else listed
    wanted = reference.nearest(MATRIX, min(k, (~is_out).sum()), is_out)
    np.testing.assert_array_equal(index.search(Q, k, allowed), wanted)
    reference.assert_same(
        index.within(Q, 3, allowed), inside := reference.within(MATRIX, 3, is_out)
    )
    assert index.count_within(Q, 3, allowed).tolist() == [*map(len, inside[1])]


def test_stored_rows_skip_themselves_in_a_small_filter():
    ids = Index(X).search(None, 5, allowed=[7, 8, 9])[1]
    assert ids.shape == (400, 2)
    assert set(ids[7]) == {8, 9}


def test_an_older_mask_allows_no_new_row_and_any_other_length_is_refused(tmp_path):
    index, mask = Index(X[:300]), np.ones(300, bool)
    index.add(X[300:])
    index.remove(range(50))
    nearkin.save(index, tmp_path / "index")
    for each in (index, nearkin.load(tmp_path / "index")):
        assert sorted(each.search(Q, 400, mask)[1][0]) == [*range(50, 300)]
        for wrong in (np.ones(350, bool), np.ones(401, bool), [400], [-1], [0.5], [[1]]):
            with pytest.raises(ValueError, match="allowed"):
                each.search(Q, 1, wrong)


def test_pairs_come_once_and_in_order():
    pairs = np.argwhere(np.triu(reference.distances(X, X) <= 1, 1))
    np.testing.assert_array_equal(Index(X).pairs_within(1), pairs)


@pytest.mark.parametrize("keys", [NAMES, 10**12 - 7 * np.arange(400)])
def test_keys_stand_wherever_ids_did(keys, tmp_path):
    plain, keyed = Index(X[:300]), Index(X[:300], keys=pd.Series(keys[:300]))
    assert keyed.add(X[300:], keys=keys[300:].tolist()).tolist() == keys[300:].tolist()
    plain.add(X[300:])
    for index, names in ((plain, np.arange(400)), (keyed, keys)):
        index.remove(names[[0, 350]])
        index.update(names[[5]], X[:1])
    nearkin.save(keyed, tmp_path / "index")
    some = np.arange(0, 400, 50)
    for each in (keyed, nearkin.load(tmp_path / "index"), pickle.loads(pickle.dumps(keyed))):
        for ours, theirs in [
            (each.ids, plain.ids),
            (each.search(Q, 4)[1], plain.search(Q, 4)[1]),
            (each.search(Q, 4, keys[some])[1], plain.search(Q, 4, some)[1]),
            (each.search(Q, 4, X[:, 0] > 4)[1], plain.search(Q, 4, X[:, 0] > 4)[1]),
            (each.search_stored(keys[[9]], 4)[1], plain.search_stored([9], 4)[1]),
            (each.within(Q, 2)[1][3], plain.within(Q, 2)[1][3]),
            (each.pairs_within(0), plain.pairs_within(0)),
        ]:
            np.testing.assert_array_equal(ours, keys[theirs])
        np.testing.assert_array_equal(each.rows(keys[[5]]), X[:1])
    assert b'"row 350"' not in (tmp_path / "index").read_bytes()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda index: index.add(X[:1]), "needs one for each"),
        (lambda index: index.add(X[:2], keys=["c"]), "1 keys for 2 rows"),
        (lambda index: index.add(X[:2], keys=["c", "c"]), "'c' is given more than once"),
        (lambda index: index.add(X[:1], keys=["a"]), "'a' is already in use"),
        (lambda index: index.add(X[:1], keys=[3]), "keys are strings"),
        (lambda index: index.add(X[:2], keys=["c", 3]), "list of strings"),
        (lambda index: index.add([[np.nan] * 3], keys=["c"]), "NaN"),
        (lambda index: index.remove(["a", "z"]), "no key 'z'"),
        (lambda index: index.search(Q, allowed=[0]), "keys are strings"),
        (lambda index: Index(X[:2]).add(X[:1], keys=["c"]), "has no keys"),
        (lambda index: Index(X[:2], keys=["a"]), "1 keys for 2 rows"),
    ],
)
def test_a_slip_with_keys_is_named_and_changes_nothing(change, message):
    index = Index(X[:2], keys=["a", "b"])
    with pytest.raises(ValueError, match=message):
        change(index)
    index.add(X[2:3], keys=["c"])
    assert index.search(X[2:3], 9)[1][0, 0] == "c"
    assert index.ids.tolist() == ["a", "b", "c"]


def test_a_key_may_come_back_and_a_copy_keeps_its_own():
    index = Index(X[:2], keys=["a", "b"])
    twin = copy.copy(index)
    index.remove("a")
    index.add(X[2:3], keys="a")
    twin.add(X[3:4], keys=["c"])
    assert (index.ids.tolist(), twin.ids.tolist()) == (["b", "a"], ["a", "b", "c"])
    np.testing.assert_array_equal([each.rows(["a"])[0] for each in (twin, index)], X[[0, 2]])


@pytest.mark.parametrize("metric", ["euclidean", "inner_product"])
def test_an_index_may_start_empty(metric, tmp_path):
    nearkin.save(Index(np.empty((0, 3)), metric), tmp_path / "index")
    index = nearkin.load(tmp_path / "index")
    assert index.search(Q)[1].shape == (7, 0)
    assert [*map(len, index.within(Q, 9)[1])] == [0] * 7
    index.add(X[:4], keys=NAMES[:4])
    ids = reference.nearest(reference.distances(X[:4], Q, metric), 4)[1]
    np.testing.assert_array_equal(index.search(Q)[1], NAMES[ids])
    with pytest.raises(ValueError, match="seuclidean needs metric_params"):
        Index(np.empty((0, 3)), "seuclidean")


def test_an_answer_has_as_many_columns_as_every_query_can_fill():
    index = Index(X[:50])
    found = (
        index.search(Q, 51),
        index.search(None, 50),
        index.search_stored([0], 26, np.arange(50) % 2),
    )
    assert [ids.shape[1] for _, ids in found] == [50, 49, 25]


@pytest.mark.parametrize("metric", ["euclidean", "chebyshev", "cosine"])
@pytest.mark.parametrize("levels", [40, 10**9])
@pytest.mark.slow
def test_counts_and_pairs_need_no_distances_to_be_exact(metric, levels):
    X = np.random.default_rng(0).integers(levels, size=(2200, 2)) / levels - 0.5
    matrix, is_in = reference.distances(X, X, metric), np.arange(2200) < 2000
    index = Index(X[:2000], metric)
    index.prepare()
    for _ in range(2):
        for radius in (0, matrix[0, 1], np.sort(matrix[0])[30]):  # Rows lie on the boundary.
            are_near = (matrix <= radius) & is_in
            np.testing.assert_array_equal(index.count_within(X, radius), are_near.sum(axis=1))
            np.testing.assert_array_equal(
                index.ids_within(X[:99], radius)[1], are_near[:99].nonzero()[1]
            )
        pairs = np.argwhere(np.triu(are_near & is_in[:, None], 1))
        np.testing.assert_array_equal(index.pairs_within(radius), pairs)
        assert "kd-tree" in index.plan
        is_in[index.add(X[index.next_id :][:100])] = True
        index.remove(gone := np.flatnonzero(is_in)[::50])
        is_in[gone] = False


def test_slips_in_filters_and_keys_are_named():
    plain, named = Index(np.eye(4)), Index(np.eye(2), keys=["a", "b"])
    plain.prepare()
    with pytest.raises(ValueError, match="convert it to booleans"):
        plain.search(np.ones((1, 4)), 1, np.array([0, 0, 1, 1]))
    with pytest.raises(ValueError, match="holds NoneType and str"):
        named.search(np.eye(2), 1, ["a", None])
    assert named.search(np.eye(2), 2, {"b": 1}.keys())[1].tolist() == [["b"], ["b"]]
