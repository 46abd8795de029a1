"""Apply a formula to pairs of points."""

import numpy as np
from numba import types

from nearkin.kernels.codegen.compiler import kernel
from nearkin.kernels.codegen.emit import Code, Value, emitted
from nearkin.kernels.distance.formulas import Formula, Parameters
from nearkin.kernels.distance.points import Dense, Points, Sparse, Spread, pair_of


@emitted(types.float64)
def distance_between(
    code: Code,
    formula: Formula,
    parameters: Parameters,
    rows: Points,
    row: Value,
    queries: Points | Spread,
    query: Value,
) -> Value:
    return formula.distance(pair_of(code, formula, rows, row, queries, query), parameters)


@emitted()
def _prefetch(code: Code, rows: Dense | Sparse, row: Value) -> None:
    rows.prefetch(code, row)


@emitted()
def _spread(code: Code, queries: Points | Spread, query: Value, factor: Value) -> None:
    if isinstance(queries, Spread):
        queries.write(code, query, factor)


@kernel
def measure(
    formula: Formula,
    parameters: Parameters,
    rows: Points,
    queries: Points | Spread,
    starts: np.ndarray,
    picks: np.ndarray,
    ahead: int,
    out: np.ndarray,
) -> None:
    """Set out[i] to the distance from query q to row picks[i], for i in starts[q]:starts[q + 1].

    Rows are fetched `ahead` pairs early, unless that is 0.
    """
    last = starts[-1] - 1
    for query in range(len(starts) - 1):
        if starts[query] == starts[query + 1]:
            continue
        _spread(queries, query, 1.0)
        for i in range(np.uint64(starts[query]), np.uint64(starts[query + 1])):
            if ahead:
                _prefetch(rows, picks[np.uint64(min(np.int64(i) + ahead, last))])
            out[i] = distance_between(formula, parameters, rows, picks[i], queries, query)
        _spread(queries, query, 0.0)


@emitted()
def _summarize(code: Code, formula: Formula, points: Points, point: Value) -> None:
    pair = pair_of(code, formula, points, point, points, point)
    for i, number in enumerate(formula.summarize(pair)):
        points.summaries[point][i] = number


@kernel
def summarize(formula: Formula, points: Points, start: int, stop: int) -> None:
    """Fill in the summaries of a range of points."""
    for point in range(start, stop):
        _summarize(formula, points, point)
