"""Tiles for the metrics that count columns."""

from dataclasses import dataclass

from nearkin.kernels.codegen import operations as ops
from nearkin.kernels.codegen.emit import F32, I8, I16, I32, Array, Code, Value
from nearkin.kernels.distance.formulas import Boolean
from nearkin.kernels.tiles.base import COUNT, SCALE, Tile


@dataclass(frozen=True)
class ByteMatches(Tile):
    """Hamming distance from the number of equal bytes. A query's scale is the share of one."""

    run = 255
    total = I32

    def begin(self, code: Code, starts: Array, run: Value | int) -> Value:
        return code.constant(0, I8, self.rows * self.word)

    def step(self, sums: Value, rows: Value, query: Value, p: Value) -> Value:
        return sums + rows.equals(query).to(I8)

    def widen(self, totals: Value, sums: Value) -> Value:
        words = sums.view(I32)
        halves = (words & 0x00FF00FF) + ((words >> 8) & 0x00FF00FF)
        return totals + (halves & 0xFFFF) + (halves >> 16)

    def estimate(self, totals: Value, row_facts: Array, query_facts: Array) -> Value:
        return (query_facts[COUNT] - totals.to(F32)) * query_facts[SCALE]


@dataclass(frozen=True)
class SharedBits(Tile):
    """A boolean metric, from the number of bits that two points share.

    A row's word is four bits. A query's word is a table of how many it shares with each of the
    sixteen, which is looked up for a register of rows. A query's scale is the width.
    """

    formula: Boolean = Boolean("hamming")  # noqa: RUF009 (frozen)
    rows, word, query_word, sum_bytes, run = 64, 1, 16, 1, 63
    total = I16

    def repeat(self, words: Array) -> list[Value]:
        lanes = [*range(16)] * (self.rows // 16)
        return [words.load(16 * i, 16).shuffle(lanes) for i in range(self.queries)]

    def begin(self, code: Code, starts: Array, run: Value | int) -> Value:
        return code.constant(0, I8, self.rows)

    def step(self, sums: Value, rows: Value, query: Value, p: Value) -> Value:
        if self.target.has(ops.LOOK_UP):
            return sums + self.target.do(ops.LOOK_UP, query, rows)
        bits = query[1] | (query[2] << 1) | (query[4] << 2) | (query[8] << 3)
        return sums + (rows & bits).apply("ctpop")

    def widen(self, totals: Value, sums: Value) -> Value:
        return totals + sums.to(I16, signed=False)

    def estimate(self, totals: Value, row_facts: Array, query_facts: Array) -> Value:
        both, counts = totals.to(F32, signed=False), row_facts[COUNT].load(0, self.rows)
        return self.formula.from_counts(both, counts, query_facts[COUNT], query_facts[SCALE])

    def screen(self, totals: Value, row_facts: Array, query_facts: Array) -> Value:
        """Distances fall with shared bits and rise with a row's own. Rows come sorted by those."""
        both = totals.fold(lambda one, other: one.apply("umax", other), 8).to(F32, signed=False)
        counts = row_facts[COUNT].load(0, self.rows).fold(Value.minimum, 8).maximum(both)
        return self.formula.from_counts(both, counts, query_facts[COUNT], query_facts[SCALE])
