"""Tiles that take dot products, from which Euclidean distances follow."""

from dataclasses import dataclass
from itertools import batched

from nearkin.kernels.codegen import operations as ops
from nearkin.kernels.codegen.emit import F32, I8, I16, I32, I64, Array, Code, Value
from nearkin.kernels.codegen.targets import Target
from nearkin.kernels.tiles.base import COUNT, SCALE, SQUARED_NORM, Tile


@dataclass(frozen=True)
class FloatProducts(Tile):
    """Matrix multiplication. Summing in runs keeps the worst-case rounding error small."""

    run = 128

    def step(self, sums: Value, rows: Value, query: Value, p: Value) -> Value:
        return rows.view(F32).times_plus(query.view(F32), sums)

    def widen(self, totals: Value, sums: Value) -> Value:
        return totals + sums


@dataclass(frozen=True)
class IntegerProducts(Tile):
    """Euclidean distance from the dot product of codes, each point with its own scale."""

    total = I32
    code = I8
    peak = 127  # the largest code

    @property
    def offset(self) -> int:
        """What is added to the rows' codes."""
        return 0

    def estimate(self, totals: Value, row_facts: Array, query_facts: Array) -> Value:
        dots = totals.to(F32) * row_facts[SCALE].load(0, self.rows)
        norms = row_facts[SQUARED_NORM].load(0, self.rows) + query_facts[SQUARED_NORM]
        return dots.times_plus(query_facts[SCALE], norms)  # A query's scale includes the -2.


@dataclass(frozen=True)
class ShortProducts(IntegerProducts):
    """16-bit codes, a column at a time."""

    code, peak, word = I16, 32000, 2

    def step(self, sums: Value, rows: Value, query: Value, p: Value) -> Value:
        return sums + rows.view(I16).to(I32) * query.view(I16).to(I32)


@dataclass(frozen=True)
class PairedShortProducts(ShortProducts):
    """The same, two columns at a time."""

    word = 4

    def step(self, sums: Value, rows: Value, query: Value, p: Value) -> Value:
        if self.target.has(ops.DOT_SHORTS):
            return self.target.do(ops.DOT_SHORTS, sums, rows.view(I16), query.view(I16))
        return sums + self.target.do(ops.MULTIPLY_PAIRS, rows.view(I16), query.view(I16))


@dataclass(frozen=True)
class ByteProducts(IntegerProducts):
    """8-bit codes, four columns at a time.

    x86 multiplies unsigned by signed bytes, so rows are stored with an offset there. A sum starts
    at −offset · Σ query, which cancels that even if it wraps round on the way.
    """

    @property
    def offset(self) -> int:
        return 128 * self.target.has(ops.DOT_MIXED)

    def begin(self, code: Code, starts: Array, run: Value | int) -> Value:
        if not self.offset:
            return self.zeros(code)
        return starts[run].view(F32).spread(self.rows).view(I32)

    def step(self, sums: Value, rows: Value, query: Value, p: Value) -> Value:
        return self.target.do(ops.DOT_MIXED if self.offset else ops.DOT_SIGNED, sums, rows, query)


@dataclass(frozen=True)
class PairedByteProducts(ByteProducts):
    """The same in 16-bit sums, for x86 without a dot product.

    The instruction saturates, which 2 · (peak + offset) · peak < 2¹⁵ rules out. Each sum takes two
    of every four columns of a run, and its true value fits because the quantiser keeps the norm of
    those columns at or below 181 in every point (181² < 2¹⁵).
    """

    run = 16
    peak = offset = 90

    def step(self, sums: Value, rows: Value, query: Value, p: Value) -> Value:
        return (sums.view(I16) + self.target.do(ops.MULTIPLY_BYTE_PAIRS, rows, query)).view(I32)

    def widen(self, totals: Value, sums: Value) -> Value:
        halves = sums.view(I16)
        return totals + self.target.do(ops.MULTIPLY_PAIRS, halves, halves.like(1))


def _pairs(count: int) -> list[tuple[int, ...]]:
    return list(batched(range(count), 2, strict=False))


@dataclass(frozen=True)
class ByteMatrixProducts(ByteProducts):
    """Eight columns of two rows and two queries at a time. Those queries' sums alternate."""

    word, rows = 8, 16

    def repeat(self, words: Array) -> list[Value]:
        each, times = words.load(0, self.queries, I64), self.rows // 2
        return [each.shuffle([pair[0], pair[-1]] * times) for pair in _pairs(self.queries)]

    def joined(self, values: list[Value]) -> list[Value]:
        lanes = values[0].lanes
        turns = [lane + side for lane in range(lanes) for side in (0, lanes)]
        return [values[pair[0]].shuffle(turns, values[pair[-1]]) for pair in _pairs(self.queries)]

    def parted(self, values: list[Value]) -> list[Value]:
        return [value[side::2] for value in values for side in (0, 1)][: self.queries]

    def step(self, sums: Value, rows: Value, query: Value, p: Value) -> Value:
        return self.target.do(ops.MULTIPLY_MATRICES, sums, rows, query.view(I8))


@dataclass(frozen=True)
class NibbleProducts(IntegerProducts):
    """A query's 8-bit codes against rows of 4-bit codes, two to a byte.

    16-bit sums cannot wrap: a run's 64 columns have a norm of at most 181 √2 in the query and
    15 · 8 in a row. A query's COUNT is its product with the offsets of the rows' codes.
    """

    query_word = 8

    @property
    def of_bytes(self) -> ByteProducts:
        """The tile that takes each half."""
        return _by_four_columns(self.target)

    @property
    def run(self) -> int:  # type: ignore[override]
        return self.of_bytes.run

    def repeat(self, words: Array) -> list[Value]:
        halves = [words.load(4 * i, kind=F32).spread(self.rows) for i in range(2 * self.queries)]
        lanes = range(2 * self.rows)
        return [halves[i].shuffle(lanes, halves[j]).view(I8) for i, j in _pairs(len(halves))]

    def step(self, sums: Value, rows: Value, query: Value, p: Value) -> Value:
        sums = self.of_bytes.step(sums, rows & 15, query[: rows.lanes], p)
        return self.of_bytes.step(sums, rows >> 4, query[rows.lanes :], p)

    def widen(self, totals: Value, sums: Value) -> Value:
        return self.of_bytes.widen(totals, sums)

    def estimate(self, totals: Value, row_facts: Array, query_facts: Array) -> Value:
        return super().estimate(totals.to(F32) - query_facts[COUNT], row_facts, query_facts)


def short_products(target: Target) -> ShortProducts:
    return (PairedShortProducts if target.has(ops.MULTIPLY_PAIRS) else ShortProducts)(target=target)


def _by_four_columns(target: Target) -> ByteProducts:
    is_paired = target.has(ops.MULTIPLY_BYTE_PAIRS) and not target.has(ops.DOT_MIXED)
    return (PairedByteProducts if is_paired else ByteProducts)(target=target)


def byte_products(target: Target) -> ByteProducts:
    if target.has(ops.MULTIPLY_MATRICES):
        return ByteMatrixProducts(target=target)
    return _by_four_columns(target)


def has_byte_products(target: Target) -> bool:
    return target.has(ops.MULTIPLY_BYTE_PAIRS, ops.DOT_SIGNED)
