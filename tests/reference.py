"""Slow and obvious nearest neighbours, in the documented order of summation."""

import numpy as np


def ordered_sum(terms):
    """Sum the last axis: column j goes to accumulator j mod 8, and those combine in halves."""
    a = np.zeros((8, *terms.shape[:-1]))
    for j in range(terms.shape[-1]):
        a[j % 8] += terms[..., j]
    return ((a[0] + a[4]) + (a[2] + a[6])) + ((a[1] + a[5]) + (a[3] + a[7]))


def euclidean(X, q):
    total = ordered_sum((X - q) ** 2)
    tiny = total < 2.0**-900
    distances = np.sqrt(total)
    distances[tiny] = np.sqrt(ordered_sum(((X[tiny] - q) * 2.0**600) ** 2)) * 2.0**-600
    return distances


def cosine(X, q):
    X, q = (np.ldexp(v, -np.frexp(np.abs(v).max(axis=-1, keepdims=True))[1]) for v in (X, q))
    squares = ordered_sum(X * X) * ordered_sum(q * q)
    cosines = np.divide(ordered_sum(X * q), np.sqrt(squares), np.zeros(len(X)), where=squares > 0)
    return np.clip(1 - cosines, 0, 2)


def gower(X, q, ranges):
    sizes = np.abs(X - q)
    present = np.count_nonzero(sizes == sizes, axis=1)
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        total = ordered_sum(np.where(sizes > 0, np.minimum(sizes / ranges, 1), 0))
        return np.where(present, total / present, np.inf)


def _ratio(differences, sizes):
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        return np.where(differences, differences / sizes, 0)


def _warped(x, q, steps, factor):
    costs = sum(((x[c] - q[c][:, None]) * factor) ** 2 for c in range(len(x))).tolist()
    above = [0.0] + [np.inf] * x.shape[1]
    for i, line in enumerate(costs):
        here = [np.inf] * len(above)
        for j, cost in enumerate(line):
            if abs(i - j) <= steps:
                here[j + 1] = cost + min(above[j], above[j + 1], here[j])
        above = here
    return np.sqrt(above[-1]) / factor


def dtw(x, q, window=None):
    x, q = np.atleast_2d(x), np.atleast_2d(q)
    shorter, longer = sorted([x.shape[1], q.shape[1]])
    steps = (
        longer if window is None else window if window >= 1 else np.ceil(round(window * longer, 6))
    )
    steps = max(steps, longer - shorter)
    with np.errstate(over="ignore"):
        distance = _warped(x, q, steps, 1.0)
        return distance if distance >= 2.0**-450 else _warped(x, q, steps, 2.0**600)


def levenshtein(x, q):
    codes, places = np.array([*map(ord, x)]), np.arange(len(x) + 1)
    above = places
    for i, character in enumerate(q, 1):
        here = np.append(i, np.minimum(above[1:] + 1, above[:-1] + (codes != ord(character))))
        above = np.minimum.accumulate(here - places) + places
    return float(above[-1])


def pairwise(distance, X, Q, **params):
    return np.array([[distance(x, q, **params) for x in X] for q in Q])


FORMULAS = {
    "euclidean": euclidean,
    "cosine": cosine,
    "inner_product": lambda X, q: 0 - ordered_sum(X * q),
    "sqeuclidean": lambda X, q: ordered_sum((X - q) ** 2),
    "manhattan": lambda X, q: ordered_sum(np.abs(X - q)),
    "chebyshev": lambda X, q: np.abs(X - q).max(axis=1),
    "canberra": lambda X, q: ordered_sum(_ratio(abs(X - q), abs(X) + abs(q))),
    "braycurtis": lambda X, q: _ratio(ordered_sum(abs(X - q)), ordered_sum(abs(X + q))),
    "hamming": lambda X, q: (q != X).mean(axis=1),
    "jaccard": lambda X, q: (
        ((X != 0) ^ (q != 0)).sum(1) / np.maximum(((X != 0) | (q != 0)).sum(1), 1)
    ),
}


def distances(X, Q, metric="euclidean"):
    X = np.asarray(X, np.float64)
    return np.array([FORMULAS[metric](X, q) for q in np.asarray(Q, np.float64)])


def nearest(matrix, k, excluded=False):
    """Return the first k of each row of a distance matrix, by (distance, id)."""
    ids = np.lexsort((matrix, np.broadcast_to(excluded, matrix.shape)))[:, :k]
    return np.take_along_axis(matrix, ids, axis=1), ids


def within(matrix, radius, excluded=False):
    inside = (matrix <= radius) & ~np.broadcast_to(excluded, matrix.shape)
    found, ids = nearest(matrix, matrix.shape[1], ~inside)
    counts = inside.sum(axis=1)
    return tuple([row[:n] for row, n in zip(part, counts, strict=True)] for part in (found, ids))


def assert_same(answer, expected, label=""):
    """Bit for bit, for the answer of `search` or of `within`."""
    for got, wanted in zip(answer[::-1], expected[::-1], strict=True):
        assert [len(row) for row in got] == [len(row) for row in wanted], label
        np.testing.assert_array_equal(np.concatenate(got), np.concatenate(wanted), err_msg=label)
