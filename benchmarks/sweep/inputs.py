"""Draw rows, columns, type, memory order, container and distribution."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import polars as pl
from scipy import sparse

from benchmarks.data import long_tail_events

_ROWS = {"small": (60, 1500), "usual": (4000, 30_000), "large": (40_000, 300_000)}
_MOST_CELLS = 20_000_000


def between(rng, low, high):
    """Draw a whole number, evenly in its logarithm."""
    return int(np.exp(rng.uniform(np.log(low), np.log(high + 1))))


def _clusters(rng, n, d):
    centers = rng.normal(size=(between(rng, 3, 300), d)) * rng.uniform(0.5, 6)
    return centers[rng.integers(len(centers), size=n)] + rng.normal(size=(n, d))


def _low_rank(rng, n, d):
    rank = between(rng, 1, min(d, 40))
    mixed = rng.normal(size=(n, rank)) @ rng.normal(size=(rank, d))
    return mixed + rng.uniform(0.01, 0.5) * rng.normal(size=(n, d))


def _table(rng, n, d):
    """Amounts, flags and grades, each in a unit of its own."""
    values = _low_rank(rng, n, d)
    values /= values.std(axis=0)
    for j, kind in enumerate(rng.integers(4, size=d)):
        cells = values[:, j]
        values[:, j] = [cells * 10 + 50, np.exp(cells) * 100, cells > 0.5, np.round(cells)][kind]
    return values


DISTRIBUTIONS = {
    "normal": lambda rng, n, d: rng.normal(size=(n, d)),
    "uniform": lambda rng, n, d: rng.random((n, d)),
    "lognormal": lambda rng, n, d: rng.lognormal(size=(n, d)),
    "counts": lambda rng, n, d: rng.poisson(rng.uniform(0.2, 5, d), (n, d)),
    "walks": lambda rng, n, d: rng.normal(size=(n, d)).cumsum(axis=1),
    "clusters": _clusters,
    "low rank": _low_rank,
    "table": _table,
}


@dataclass(frozen=True)
class Inputs:
    title: str
    rows: object
    queries: object
    plain: tuple  # the same two, as arrays or sparse matrices
    labels: np.ndarray

    @property
    def is_sparse(self):
        return sparse.issparse(self.rows)


def _documents(rng, n, d):
    columns = (d * rng.random((n, between(rng, 5, 60))) ** 4).astype(np.int32)
    starts = np.arange(n + 1, dtype=np.int32) * columns.shape[1]
    values = sparse.csr_matrix((rng.random(columns.size), columns.ravel(), starts), (n, d))
    values.sum_duplicates()
    return values


def draw_inputs(rng, size, work=6e10, is_self=False, allows_sparse=True, gaps=0.0):
    """`work` limits rows × queries × columns, so that the peers take a second or so."""
    count, width = between(rng, *_ROWS[size]), between(rng, 2, 600)
    container = rng.choice(["array", "array", "pandas", "polars", *["sparse"] * allows_sparse])
    width = min(width, _MOST_CELLS // count)
    pair_work = 400 if container == "sparse" else width + 30
    count = min(count, int((work / pair_work) ** 0.5)) if is_self else count
    asked = (
        0
        if is_self
        else min(between(rng, max(1, count // 30), count), int(work / pair_work / count) + 1)
    )
    dtype, order = (
        rng.choice(["float64", "float64", "float32", "int64", "uint8"]),
        rng.choice(["C", "F"]),
    )
    if container == "sparse" or gaps:
        dtype = dtype if "float" in dtype else "float64"
    if container == "sparse":
        name, order, width = "documents", "CSR", between(rng, 300, 100_000)
        values = _documents(rng, count + asked, width).astype(dtype)
        plain = values[:count], values[count:]
    else:
        values = DISTRIBUTIONS[name := rng.choice(list(DISTRIBUTIONS))](rng, count + asked, width)
        if "int" in dtype and name != "counts":
            values = (values - values.min()) * (255 if dtype == "uint8" else 9999) / np.ptp(values)
        if gaps:
            values = np.where(rng.random(values.shape) < gaps, np.nan, values)
        plain = tuple(np.array(part, dtype, order=order) for part in np.split(values, [count]))
    wrap = {"pandas": pd.DataFrame, "polars": lambda v: pl.DataFrame(v, orient="row")}.get(
        container, lambda v: v
    )
    shares = rng.dirichlet(np.full(between(rng, 2, 8), 2.0))
    labels = rng.permutation(
        np.r_[np.arange(len(shares)).repeat(7), rng.choice(len(shares), count, p=shares)][:count]
    )
    title = (
        f"{name} {count:,} × {width} {dtype} {order} {container}"
        + f", {asked:,} queries" * bool(asked)
    )
    return Inputs(title, *map(wrap, plain), plain, labels)


def draw_events(rng, size):
    """Return users and items, numbered from 0."""
    count = between(rng, *{"small": (300, 5000), "usual": (2e4, 1e5), "large": (2e5, 1e6)}[size])
    events = long_tail_events(count, count // between(rng, 5, 60), count // between(rng, 10, 100))
    return [np.unique(ids, return_inverse=True)[1] for ids in events]
