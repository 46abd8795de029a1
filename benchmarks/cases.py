"""The table of cases."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from benchmarks import data

BRUTE = ("faiss", "intelex brute", "scikit-learn brute")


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
]
