"""The table of cases."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numba
import numpy as np

from benchmarks import data
from benchmarks.traps import TRAPS

BRUTE = ("intelex brute", "faiss", "scikit-learn brute")
TREES = ("pykdtree", "intelex kd_tree", "pynanoflann", "scipy", "scikit-learn kd_tree")
NOT_INTELEX = BRUTE[1:]  # for the metrics that it hands back to scikit-learn
DEFAULTS = ("scikit-learn",)


@dataclass(frozen=True)
class Task:
    """What each contender is asked to do, after fitting."""

    metric: object = "euclidean"
    params: dict = field(default_factory=dict)
    k: int = 10
    radius: float | None = None
    row_by_row: bool = False


@dataclass(frozen=True)
class Case:
    name: str
    load: Callable
    task: Task = field(default_factory=Task)
    peers: tuple[str, ...] = (
        BRUTE  # the likeliest to win first, so that the others can be cut short
    )
    floor: float = 2  # the least speed-up that is promised


def _gaussian(rows, columns, queries, dtype=np.float32):
    name = f"Gaussian {rows:,} × {columns} {np.dtype(dtype)}, {queries:,} queries"
    return name, partial(data.gaussian, rows, columns, queries, dtype)


def _with(title, named_data, task, peers=BRUTE, floor=2):
    name, load = named_data
    return Case(f"{title}: {name}", load, task, peers, floor)


def _trap(name, columns):
    title = f"Trap: {name.replace('_', ' ')}, 20,000 × {columns}, 2,000 queries"
    return Case(title, partial(data.trap, name, 20_000, columns, 2000), peers=DEFAULTS, floor=1)


@numba.njit
def manhattan_function(x, y):
    total = 0.0
    for j in range(len(x)):
        total += abs(x[j] - y[j])
    return total


CASES = [
    Case("Fashion-MNIST uint8", data.fashion),
    Case("Fashion-MNIST float32", partial(data.fashion, np.float32)),
    Case("HAM10000 grey pixels", data.ham10000),
    Case("GloVe, cosine", data.glove, Task("cosine")),
    *(
        Case(*_gaussian(100_000, columns, 10_000, dtype))
        for columns in (128, 768)
        for dtype in (np.float32, np.float64)
    ),
    Case(*_gaussian(1_000_000, 2, 500_000), peers=TREES),
    Case(*_gaussian(1_000_000, 3, 500_000), peers=TREES),
    Case(*_gaussian(1_000_000, 5, 100_000), peers=TREES),
    Case(*_gaussian(200_000, 8, 20_000), peers=TREES),
    Case("Cities, haversine, all rows", data.cities, Task("haversine"), TREES),
    Case(
        "Duplicates 500,000 × 3, 100,000 queries",
        partial(data.repeated, 500_000, 3, 100_000),
        peers=TREES,
    ),
    *(
        Case(
            f"Table {name}, {'standardised' if standardize else 'raw'}, all rows",
            partial(data.table, name, standardize),
            peers=TREES + BRUTE if name == "cover" else BRUTE + TREES,
        )
        for name in ("letter", "cover", "campaign")
        for standardize in (False, True)
    ),
    *(
        Case(
            f"Gaussian 50,000 × {columns}, all rows",
            partial(data.gaussian_against_itself, 50_000, columns),
            peers=BRUTE + TREES[:2],
        )
        for columns in (10, 16)
    ),
    *(
        Case(
            f"Self-join: Gaussian {rows:,} × {columns}, k = {k}",
            partial(data.gaussian_against_itself, rows, columns),
            Task(k=k),
            peers=BRUTE[:2],
            floor=3.5,
        )
        for rows, columns, ks in (
            (50_000, 30, (10, 100)),
            (60_000, 50, (15,)),
            (50_000, 128, (10, 100)),
            (30_000, 256, (90,)),
            (30_000, 768, (10, 100)),
        )
        for k in ks
    ),
    *(
        Case(f"Self-join: {name}, k = {k}", load, Task(metric, k=k), BRUTE[:2], 3.5)
        for name, load, metric in (
            ("Fashion-MNIST float32", data.fashion_against_itself, "euclidean"),
            ("60,000 of GloVe, cosine", data.glove_against_itself, "cosine"),
        )
        for k in (15, 100)
    ),
    *(
        case
        for metric, peers in (("manhattan", BRUTE), ("chebyshev", NOT_INTELEX))
        for case in (
            Case(
                f"{metric.title()}: Fashion-MNIST uint8, 2,000 queries",
                partial(data.fashion, queries=2000),
                Task(metric),
                peers,
                12,
            ),
            _with(metric.title(), _gaussian(100_000, 64, 2000), Task(metric), peers),
        )
    ),
    *(
        _with(f"Minkowski p = {p}", _gaussian(20_000, 32, 1000), Task("minkowski", {"p": p}), peers)
        for p, peers in ((3, BRUTE), (0.5, NOT_INTELEX))
    ),
    Case(
        "Mahalanobis: 100,000 × 32, 10,000 queries",
        partial(data.correlated, 100_000, 32, 10_000),
        Task("mahalanobis"),
    ),
    *(
        Case(
            f"{metric.title()}: 100,000 × {bits} bits, 10,000 queries",
            partial(data.bits, 100_000, bits, 10_000),
            Task(metric),
            ("faiss binary",),
        )
        for metric, bits in (
            ("hamming", 64),
            ("hamming", 256),
            ("hamming", 1024),
            ("jaccard", 256),
            ("jaccard", 1024),
        )
    ),
    Case(
        "Newsgroups TF-IDF, cosine, 5,000 queries",
        data.newsgroups,
        Task("cosine"),
        ("sparse_dot_topn", "scikit-learn brute"),
    ),
    *(
        case
        for k in (1, 100, 1000)
        for case in (
            _with(f"k = {k:,}", _gaussian(100_000, 128, 5000), Task(k=k)),
            _with(f"k = {k:,}", _gaussian(200_000, 3, 20_000), Task(k=k), TREES),
        )
    ),
    _with(
        "Radius", _gaussian(100_000, 128, 5000), Task(radius=12.8), ("faiss", "scikit-learn brute")
    ),
    _with("Radius", _gaussian(200_000, 3, 50_000), Task(radius=0.15), TREES[1:]),
    _with(
        "Numba function",
        _gaussian(10_000, 16, 200, np.float64),
        Task(manhattan_function),
        ("scikit-learn brute", "scikit-learn ball_tree"),
        50,
    ),
    _with(
        "One row a call", _gaussian(20_000, 16, 500, np.float64), Task(row_by_row=True), DEFAULTS, 4
    ),
    Case(
        "One row a call: Fashion-MNIST float32, 100 queries",
        partial(data.fashion, np.float32, 100),
        Task(row_by_row=True),
        DEFAULTS,
        4,
    ),
    _with("Small", _gaussian(150, 4, 150, np.float64), Task(), DEFAULTS, 1),
    *(
        _with("Few queries", _gaussian(1_000_000, columns, 3), Task(), DEFAULTS, 1)
        for columns in (16, 128)
    ),
    *(_trap(name, columns) for name in TRAPS for columns in (8, 128)),
]
