"""Apply a formula to pairs of points, in the order of summation that the package promises.

Column j goes to accumulator j mod 8, in rising order of j. The eight are then combined as
((a0 + a4) + (a2 + a6)) + ((a1 + a5) + (a3 + a7)). Nothing is fused or reassociated.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numba import types

from nearkin.kernels.compiler import kernel
from nearkin.kernels.emit import F64, I8, I32, Array, Buffer, Code, Value, Variable, emitted
from nearkin.kernels.formulas import Formula, Term

ACCUMULATORS = 8
_WHOLE_RUN = 1 << 15  # this many terms below 2¹⁶ fit in an int32
_ROWS_AHEAD = 6

Combine = Callable[[Value, Value], Value]


class Dense(NamedTuple):
    """Points as the rows of a matrix."""

    values: Buffer
    summaries: Buffer


class _DensePair:
    def __init__(self, code: Code, rows: Dense, row: Value, queries: Dense, query: Value) -> None:
        self.code = code
        self._x, self._q = rows.values[row], queries.values[query]
        self.row_summary, self.query_summary = rows.summaries[row], queries.summaries[query]
        self.width = self._x.shape[0].to(F64)

    def sum(self, term: Term, *columns: Array, whole: bool = False) -> Value:
        return self._reduce(Value.__add__, term, columns, whole)

    def max(self, term: Term, *columns: Array, whole: bool = False) -> Value:
        return self._reduce(Value.maximum, term, columns, whole)

    def _reduce(
        self, combine: Combine, term: Term, columns: tuple[Array, ...], whole: bool
    ) -> Value:
        if whole and self._x.kind == self._q.kind == I8:
            return self._reduce_bytes(combine, term)
        totals = Variable(self.code.constant(0, F64, ACCUMULATORS))
        for _, inside, values in self.code.vectors([self._x, self._q, *columns], ACCUMULATORS):
            totals.value = combine(totals.value, inside.where(term(*values), 0))
        return totals.value.fold(combine)

    def _reduce_bytes(self, combine: Combine, term: Term) -> Value:
        """A plain integer loop, which LLVM vectorises with the processor's byte instructions."""
        code, width = self.code, self._x.shape[0]
        total = Variable(code.constant(0, F64))
        with code.loop(0, width, _WHOLE_RUN) as start:
            run = Variable(code.constant(0, I32))
            with code.loop(start, (start + _WHOLE_RUN).minimum(width)) as j:
                x, q = (array[j].to(I32, array.signed) for array in (self._x, self._q))
                run.value = combine(run.value, term(x, q).to(I32))
            total.value = combine(total.value, run.value.to(F64))
        return total.value


@emitted(types.float64)
def _distance(
    code: Code,
    formula: Formula,
    parameters: Array,
    rows: Dense,
    row: Value,
    queries: Dense,
    query: Value,
) -> Value:
    return formula.distance(_DensePair(code, rows, row, queries, query), parameters)


@emitted()
def _prefetch(code: Code, rows: Dense, row: Value) -> None:
    """Ask for the first lines of a row; the processor's own prefetcher takes over from there."""
    values = rows.values[row]
    per_line = values.per_cache_line
    with code.loop(0, values.shape[0].minimum(8 * per_line), per_line) as j:
        values.prefetch(j)
    values.prefetch(values.shape[0] - 1)
    rows.summaries[row].prefetch(0)


@kernel
def measure(
    formula: Formula,
    parameters: np.ndarray,
    rows: Dense,
    queries: Dense,
    starts: np.ndarray,
    picks: np.ndarray,
    out: np.ndarray,
) -> None:
    """Set out[i] to the distance from query q to row picks[i], for i in starts[q]:starts[q + 1]."""
    last = starts[-1] - 1
    for query in range(len(starts) - 1):
        for i in range(np.uint64(starts[query]), np.uint64(starts[query + 1])):
            _prefetch(rows, picks[np.uint64(min(np.int64(i) + _ROWS_AHEAD, last))])
            out[i] = _distance(formula, parameters, rows, picks[i], queries, query)


@emitted()
def _summarise(code: Code, formula: Formula, points: Dense, point: Value) -> None:
    for i, number in enumerate(formula.summarise(_DensePair(code, points, point, points, point))):
        points.summaries[point][i] = number


@kernel
def summarise(formula: Formula, points: Dense, start: int, stop: int) -> None:
    """Fill in the summaries of a range of points."""
    for point in range(start, stop):
        _summarise(formula, points, point)
