"""Dense and sparse points, and the one order in which sums over their columns are taken.

Column j goes to accumulator j mod 8, in rising order of j. The eight are then combined as
((a0 + a4) + (a2 + a6)) + ((a1 + a5) + (a3 + a7)). Nothing is fused or reassociated. Adding a zero
changes no accumulator, so sparse points give the same bits as dense ones.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from nearkin.kernels.codegen.emit import F64, I8, I32, I64, Array, Buffer, Code, Value, Variable
from nearkin.kernels.distance.formulas import Formula, Pair, Term

_ACCUMULATORS = 8
_WHOLE_RUN = 1 << 15  # this many terms below 2¹⁶ fit in an int32

Combine = Callable[[Value, Value], Value]


class Dense(NamedTuple):
    values: Buffer
    summaries: Buffer

    def prefetch(self, code: Code, point: Value) -> None:
        """Ask for the first lines of a point; the processor's own prefetcher takes over."""
        values = self.values[point]
        per_line = values.per_cache_line
        with code.loop(0, values.shape[0].minimum(8 * per_line), per_line) as j:
            values.prefetch(j)
        values.prefetch(values.shape[0] - 1)
        self.summaries[point].prefetch(0)


class Sparse(NamedTuple):
    """Compressed rows, with each row's columns in rising order."""

    starts: Buffer  # int64
    columns: Buffer  # int32
    values: Buffer
    width: Any
    summaries: Buffer

    def prefetch(self, code: Code, point: Value) -> None:
        self.columns.prefetch(self.starts[point])
        self.values.prefetch(self.starts[point])


class Sequences(NamedTuple):
    """Point i has the steps starts[i]:starts[i + 1]. Their formulas are in `kernels.sequences`."""

    starts: Buffer  # int64
    values: Buffer  # each step's channels in turn
    channels: Any

    @property
    def summaries(self) -> Buffer:
        return np.empty((len(self.starts) - 1, 0))


Points = Dense | Sparse | Sequences


class Spread(NamedTuple):
    """Sparse queries, written out in full one at a time, for a formula that only multiplies.

    Looking up a row's columns is several times quicker than merging them with the query's.
    """

    points: Sparse
    line: Buffer  # float64: all zeros, but for the present query

    def write(self, code: Code, query: Value, factor: Value) -> None:
        starts, columns, values, *_ = self.points
        with code.loop(starts[query], starts[query + 1]) as i:
            self.line[columns[i]] = values[i].to(F64) * factor


class _Pair:
    def __init__(self, code: Code, rows: Points, row: Value, queries: Points, query: Value) -> None:
        self.code, self.row = code, row
        self.row_summary, self.query_summary = rows.summaries[row], queries.summaries[query]

    def sum(self, term: Term, *columns: Array, whole: bool = False) -> Value:
        return self._reduce(Value.__add__, term, columns, whole)

    def max(self, term: Term, *columns: Array, whole: bool = False) -> Value:
        return self._reduce(Value.maximum, term, columns, whole)

    def _reduce(
        self, combine: Combine, term: Term, columns: tuple[Array, ...], whole: bool
    ) -> Value:
        raise NotImplementedError


class _DensePair(_Pair):
    def __init__(self, code: Code, rows: Dense, row: Value, queries: Dense, query: Value) -> None:
        super().__init__(code, rows, row, queries, query)
        self._x, self._q = rows.values[row], queries.values[query]
        self.width = self._x.shape[0].to(F64)

    def at(self, column: Value | int, absent: float = 0) -> tuple[Value, Value]:
        return self._x[column].to(F64, self._x.signed), self._q[column].to(F64, self._q.signed)

    def _reduce(
        self, combine: Combine, term: Term, columns: tuple[Array, ...], whole: bool
    ) -> Value:
        if whole and self._x.kind == self._q.kind == I8:
            return self._reduce_bytes(combine, term)
        totals = Variable(self.code.constant(0, F64, _ACCUMULATORS))
        for _, inside, values in self.code.vectors([self._x, self._q, *columns], _ACCUMULATORS):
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
                run.value = combine(run.value, term(x, q))
            total.value = combine(total.value, run.value.to(F64))
        return total.value


class _Cursor:
    """A place in a sparse point. It reads without branching, so the arrays must not be empty."""

    def __init__(self, points: Sparse, point: Value) -> None:
        self._points, self._stop = points, points.starts[point + 1]
        self._place = Variable(points.starts[point])

    def _readable(self) -> Value:
        return self._place.value.minimum(self._points.values.shape[0] - 1)

    def column(self) -> Value:
        """Return the next stored column, or the width if there is none."""
        inside = self._place.value < self._stop
        return inside.where(self._points.columns[self._readable()].to(I64), self._points.width)

    def take(self, column: Value, absent: float = 0) -> Value:
        """Return the value in a column up to the next stored one, and move past it."""
        is_stored = self.column().equals(column)
        value = self._points.values[self._readable()].to(F64)
        self._place.value += is_stored.to(I64)
        return is_stored.where(value, absent)

    def seek(self, code: Code, column: Value) -> _Cursor:
        stop = Variable(self._stop)
        with code.repeat_while(lambda: self._place.value < stop.value):
            middle = (self._place.value + stop.value) >> 1
            is_before = self._points.columns[middle].to(I64) < column
            self._place.value = is_before.where(middle + 1, self._place.value)
            stop.value = is_before.where(stop.value, middle)
        return self


class _SparsePair(_Pair):
    def __init__(
        self, code: Code, rows: Sparse, row: Value, queries: Sparse, query: Value, formula: Formula
    ) -> None:
        super().__init__(code, rows, row, queries, query)
        self._points, self._formula = ((rows, row), (queries, query)), formula
        self._columns, self.width = rows.width, rows.width.to(F64)

    def at(self, column: Value | int, absent: float = 0) -> tuple[Value, Value]:
        j = column.to(I64) if isinstance(column, Value) else self.code.constant(column)
        x, q = (_Cursor(*point).seek(self.code, j).take(j, absent) for point in self._points)
        return x, q

    def _reduce(
        self, combine: Combine, term: Term, columns: tuple[Array, ...], whole: bool
    ) -> Value:
        x, q = (_Cursor(*point) for point in self._points)
        totals = self.code.constant(0, F64, _ACCUMULATORS).spill()

        def after(previous: Value) -> Value:
            if not self._formula.skips_zeros:
                return previous + 1
            return x.column().minimum(q.column())

        j = Variable(after(self.code.constant(-1)))
        with self.code.repeat_while(lambda: j.value < self._columns):
            value = term(x.take(j.value), q.take(j.value), *(column[j.value] for column in columns))
            slot = j.value & (_ACCUMULATORS - 1)
            totals[slot] = combine(totals[slot], value)
            j.value = after(j.value)
        return totals.load(0, _ACCUMULATORS).fold(combine)


class _SpreadPair(_SparsePair):
    def __init__(
        self, code: Code, rows: Sparse, row: Value, queries: Spread, query: Value, formula: Formula
    ) -> None:
        super().__init__(code, rows, row, queries.points, query, formula)
        self._rows, self._line = rows, queries.line

    def _reduce(
        self, combine: Combine, term: Term, columns: tuple[Array, ...], whole: bool
    ) -> Value:
        rows, totals = self._rows, self.code.constant(0, F64, _ACCUMULATORS).spill()
        with self.code.loop(rows.starts[self.row], rows.starts[self.row + 1]) as i:
            j = rows.columns[i].to(I64)
            value = term(rows.values[i].to(F64), self._line[j], *(column[j] for column in columns))
            totals[j & (_ACCUMULATORS - 1)] = combine(totals[j & (_ACCUMULATORS - 1)], value)
        return totals.load(0, _ACCUMULATORS).fold(combine)


def pair_of(
    code: Code, formula: Formula, rows: Points, row: Value, queries: Points | Spread, query: Value
) -> Pair:
    if isinstance(rows, Sparse) and isinstance(queries, Spread):
        return _SpreadPair(code, rows, row, queries, query, formula)
    if isinstance(rows, Dense) and isinstance(queries, Dense):
        return _DensePair(code, rows, row, queries, query)
    assert isinstance(rows, Sparse) and isinstance(queries, Sparse)
    return _SparsePair(code, rows, row, queries, query, formula)
