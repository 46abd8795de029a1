"""Tiles that take differences, and so serve any norm."""

from dataclasses import dataclass

from nearkin.kernels.codegen import operations as ops
from nearkin.kernels.codegen.emit import F32, I8, I16, I32, I64, Array, Code, Value
from nearkin.kernels.codegen.targets import Target
from nearkin.kernels.tiles.base import COUNT, SCALE, Tile
from nearkin.kernels.tiles.norms import Norm


@dataclass(frozen=True)
class FloatDifferences(Tile):
    """Any norm, on float32 coordinates. The slowest tile, and the only one that cancels nothing."""

    def step(self, sums: Value, rows: Value, query: Value, p: Value) -> Value:
        return self.norm.add(sums, rows.view(F32) - query.view(F32), p)


@dataclass(frozen=True)
class FloatsWithNan(Tile):
    """A norm's total over the columns without NaN, scaled to the query's COUNT of columns.

    The first half of the sums holds the total, and the second the number of columns.
    """

    sum_bytes = 8

    def zeros(self, code: Code) -> Value:
        return code.constant(0, F32, 2 * self.rows)

    def step(self, sums: Value, rows: Value, query: Value, p: Value) -> Value:
        difference = rows.view(F32) - query.view(F32)
        total, counts = sums[: self.rows], sums[self.rows :].view(I32)
        total = self.norm.add(total, difference, p).maximum(total)  # NaN loses.
        counts += difference.equals(difference).to(I32)
        return total.shuffle(range(2 * self.rows), counts.view(F32))

    def estimate(self, totals: Value, row_facts: Array, query_facts: Array) -> Value:
        counts = totals[self.rows :].view(I32).to(F32)
        # With no column in common, the length is beyond any other, and the same for all such rows.
        return (counts > 0).where(totals[: self.rows] * query_facts[COUNT] / counts, 2.0**126)


@dataclass(frozen=True)
class ByteDifferences(Tile):
    """Manhattan distance between bytes on one grid, whose step is the query's scale."""

    total = I32

    def step(self, sums: Value, rows: Value, query: Value, p: Value) -> Value:
        differences = ops.byte_differences(rows, query)
        return self.target.do(ops.DOT_UNSIGNED, sums, differences, rows.like(1))

    def estimate(self, totals: Value, row_facts: Array, query_facts: Array) -> Value:
        return totals.to(I32).to(F32) * query_facts[SCALE]


@dataclass(frozen=True)
class SummedByteDifferences(ByteDifferences):
    """The same with x86's instruction for it."""

    word = sum_bytes = 8
    total = I64

    def step(self, sums: Value, rows: Value, query: Value, p: Value) -> Value:
        return sums + self.target.do(ops.SUM_DIFFERENCES, rows, query)


@dataclass(frozen=True)
class PairedByteDifferences(ByteDifferences):
    """The same in 16-bit sums, which hold 128 pairs of differences."""

    run = 128

    def begin(self, code: Code, starts: Array, run: Value | int) -> Value:
        return self.zeros(code).view(I16)

    def step(self, sums: Value, rows: Value, query: Value, p: Value) -> Value:
        return sums + self.target.do(ops.ADD_BYTE_PAIRS, ops.byte_differences(rows, query))

    def widen(self, totals: Value, sums: Value) -> Value:
        return totals + ops.add_runs(sums.to(I32, signed=False), 2)


def byte_differences(norm: Norm, target: Target) -> ByteDifferences:
    if target.has(ops.SUM_DIFFERENCES):
        return SummedByteDifferences(norm, target=target)
    kind = ByteDifferences if target.has(ops.DOT_UNSIGNED) else PairedByteDifferences
    return kind(norm, target=target)


def has_byte_differences(target: Target) -> bool:
    return target.has(ops.SUM_DIFFERENCES, ops.ADD_BYTE_PAIRS)


@dataclass(frozen=True)
class ByteMaxima(Tile):
    """Chebyshev distance. Each byte of a word keeps its own maximum to the end."""

    total = I32

    def step(self, sums: Value, rows: Value, query: Value, p: Value) -> Value:
        difference = ops.byte_differences(rows, query)
        return sums.view(I8).apply("umax", difference).view(I32)

    def estimate(self, totals: Value, row_facts: Array, query_facts: Array) -> Value:
        for shift in (16, 8):
            totals = totals.view(I8).apply("umax", (totals >> shift).view(I8)).view(I32)
        return (totals & 255).to(F32) * query_facts[SCALE]
