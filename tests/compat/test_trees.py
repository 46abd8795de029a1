"""The trees against a matrix of all distances, and against the trees that they stand in for."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import spatial
from sklearn import neighbors

import nearkin
from nearkin.spatial import cKDTree


@given(
    st.integers(0, 2**32 - 1),
    st.sampled_from([1, 2, np.inf]),
    st.lists(st.sampled_from([0, 4, 8]), min_size=1, max_size=3),
    st.sampled_from([0, 1, 2, 2.5, 20]),
    st.integers(1, 40),
)
def test_a_periodic_lattice_gives_what_its_distances_do(seed, p, sides, radius, k):
    rng, sides = np.random.default_rng(seed), np.array(sides)
    points = rng.integers(0, 8, (30, len(sides))) / 2
    queries = rng.integers(-20, 20, (9, len(sides))) / 2

    def distances(some):
        gaps = abs(some[:, None] - points)
        wrapped = gaps % np.maximum(sides, 1)
        return np.linalg.norm(np.where(sides, np.minimum(wrapped, sides - wrapped), gaps), p, 2)

    tree, matrix, own = cKDTree(points, boxsize=sides), distances(queries), distances(points)
    padded = np.pad(matrix, ((0, 0), (0, 10)), constant_values=np.inf)
    order = padded.argsort(kind="stable")[:, :k]
    found, ids = tree.query(queries, range(1, k + 1), p=p)
    np.testing.assert_array_equal(ids, np.minimum(order, 30))
    np.testing.assert_array_equal(found, np.take_along_axis(padded, order, 1))
    lists = [np.flatnonzero(line <= radius).tolist() for line in matrix]
    assert tree.query_ball_point(queries, radius, p).tolist() == lists
    assert tree.query_ball_point(queries[0], radius, p) == lists[0]
    counts = tree.query_ball_point(queries, np.full(9, radius), p, return_length=True)
    assert counts.tolist() == [*map(len, lists)]
    assert tree.query_pairs(radius, p) == {*map(tuple, np.argwhere(np.triu(own <= radius, 1)))}
    radii, weights = [radius, 1.5, -1], rng.integers(5, size=30)
    assert tree.count_neighbors(tree, radii, p).tolist() == [(own <= r).sum() for r in radii]
    weighted = tree.count_neighbors(tree, radii, p, (weights, None))
    assert weighted.tolist() == [weights @ (own <= r).sum(axis=1) for r in radii]
    entries = tree.sparse_distance_matrix(tree, radius, p, "dict")
    assert entries == {(i, j): own[i, j] for i, j in np.argwhere(own <= radius).tolist()}


def test_large_trees_agree_with_scipys_and_keep_their_own_copy():
    points, queries = np.split(np.random.default_rng(0).random((9000, 3)), [6000])
    theirs, ours = spatial.cKDTree(points.copy()), cKDTree(points)
    points[:] = 0
    ours, other = pickle.loads(pickle.dumps(ours)), spatial.cKDTree(queries)
    assert ours.query_pairs(0.03) == theirs.query_pairs(0.03)
    assert ours.query_ball_tree(other, 0.05) == theirs.query_ball_tree(other, 0.05)
    for radii in ([0.5, 0.3], np.linspace(0, 0.1, 30)):
        np.testing.assert_array_equal(*(t.count_neighbors(other, radii) for t in (ours, theirs)))


@pytest.mark.parametrize("name", ["KDTree", "BallTree"])
def test_scikit_learns_nodes_and_densities_are_at_hand(name):
    X, weights = np.random.default_rng(0).random((200, 2)), np.arange(1, 201)
    ours, theirs = (getattr(m, name)(X, 5, sample_weight=weights) for m in (nearkin, neighbors))
    np.testing.assert_array_equal(ours.get_arrays()[1], theirs.get_arrays()[1])
    np.testing.assert_array_equal(ours.kernel_density(X, 0.1), theirs.kernel_density(X, 0.1))
    counts = (tree.query_radius(X, X[:, 0] / 3, count_only=True) for tree in (ours, theirs))
    np.testing.assert_array_equal(*counts)


def test_odd_arguments_give_what_scipy_gives():
    rng = np.random.default_rng(0)
    points, radii = rng.random((60, 3)), rng.random(60)
    ours, theirs = (kind(points, boxsize=[1, 0, 2]) for kind in (cKDTree, spatial.cKDTree))
    assert ours.query_pairs(np.array(0.2)) == theirs.query_pairs(np.array(0.2))
    counts = [tree.query_ball_point(points, radii, return_length=True) for tree in (ours, theirs)]
    np.testing.assert_array_equal(*counts)
    endless = cKDTree(points, boxsize=[1, np.inf, 2])
    np.testing.assert_array_equal(endless.query(points, 3)[1], theirs.query(points, 3)[1])
    assert cKDTree([[0.0], [1.0]]).query(2.0) == (1.0, 1)
    with pytest.raises(ValueError, match="not nan for query 7"):
        ours.query_ball_point(points, np.where(np.arange(60) == 7, np.nan, 0.1))
