"""Data that has broken fast searches, by making a bound wrong or useless.

Each function takes a generator and a shape, and returns rows whose last part serves as queries.
The tests check the answers on these, and the benchmarks the time.
"""

import numpy as np


def columns_of_every_scale(rng, n, d):
    return rng.normal(size=(n, d)) * 10.0 ** rng.integers(-3, 5, d)


def heavy_tails(rng, n, d):
    return rng.standard_cauchy((n, d))


def one_large_row(rng, n, d):
    values = rng.normal(size=(n, d))
    values[n // 3] *= 1e9
    return values


def missing_value_codes(rng, n, d):
    return np.where(rng.random((n, d)) < 0.02, -9999, rng.normal(size=(n, d)))


def far_apart_clusters(rng, n, d):
    return rng.normal(size=(n, d)) + 1e4 * rng.normal(size=(8, d))[rng.integers(8, size=n)]


def clusters_beyond_float32(rng, n, d):
    return rng.normal(size=(n, d)) + 1e11 * rng.integers(2, size=(n, 1))


def one_dominant_column(rng, n, d):
    return rng.normal(size=(n, d)) * np.r_[1e5, np.ones(d - 1)]


def no_structure(rng, n, d):
    return rng.normal(size=(n, d)).astype(np.float32)


def sorted_towards_the_queries(rng, n, d):
    values = rng.normal(size=(n, d))
    values *= np.linspace(30, 1, n)[:, None] / np.linalg.norm(values, axis=1, keepdims=True)
    return values


def id_column(rng, n, d):
    return np.column_stack([rng.permutation(n) + 1e7, rng.normal(size=(n, d - 1))])


def timestamps(rng, n, d):
    return 1.7e9 + rng.integers(0, 50, (n, d)) / 4


def offset_low_rank(rng, n, d):
    return 1e6 + rng.normal(size=(n, 3)) @ rng.normal(size=(3, d)) + 1e-3 * rng.normal(size=(n, d))


def constant(rng, n, d):
    return np.full((n, d), 0.1)


def huge_values(rng, n, d):
    return (rng.normal(size=(n, d)) * 1e19).astype(np.float32)


def tiny_values(rng, n, d):
    return (rng.normal(size=(n, d)) * 1e-23).astype(np.float32)


def rows_of_every_scale(rng, n, d):
    return rng.normal(size=(n, d)) * 10.0 ** rng.uniform(-30, 30, (n, 1))


def forty_of_each_row(rng, n, d):
    return rng.normal(size=(n // 40 + 1, d))[rng.integers(n // 40 + 1, size=n)]


def mostly_zero_rows(rng, n, d):
    return rng.normal(size=(n, d)) * (rng.random((n, 1)) < 0.3)


def steps_of_a_tenth(rng, n, d):
    return rng.integers(0, 4, (n, d)) * 0.1


TRAPS = {name: make for name, make in list(globals().items()) if callable(make)}
