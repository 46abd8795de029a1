"""Tiles: a few queries against one panel of rows, with every running sum in a register.

A panel interleaves its rows a word at a time, so one load brings the same columns of all of them,
and each query's word is repeated across the lanes. `totals` is the only inner loop. A `Tile` says
what a word holds, what one step does with it, and how the sums become an estimate. To use another
instruction set, add a branch to a `step`.
"""

from dataclasses import dataclass, field
from functools import reduce
from typing import NamedTuple

from numba import typeof, types

from nearkin.kernels.bounds.norms import Norm, SquareNorm
from nearkin.kernels.codegen.compiler import has_feature
from nearkin.kernels.codegen.emit import (
    F32,
    I8,
    I16,
    I32,
    I64,
    Array,
    Buffer,
    Code,
    Spec,
    Value,
    Variable,
    emitted,
)
from nearkin.kernels.distance.formulas import Boolean

ERROR, SCALE, SQUARED_NORM, COUNT = range(METADATA := 4)

# ‖x‖² + ‖q‖² − 2 x·q cancels. In float32 the norms take four roundings each, the dot product three
# and the two sums three more, each at most 2⁻²⁴ (‖x‖² + ‖q‖²), which is under 2⁻²⁰ (‖x‖² + ‖q‖²) in
# all. SQUARED_NORM is stored that much too small, so an estimate is never too large, and it is too
# small by less than three times as much.
CANCELLATION = 2.0**-20


class Codes(NamedTuple):
    """Points in a tile's format: one line for each query, or for each panel of rows."""

    words: Buffer  # uint8
    metadata: Buffer  # float32: the FACTS about each point; 0 where a tile has no use for one
    starts: Buffer  # int32, queries only: where each run's narrow sums begin


@dataclass(frozen=True)
class Tile(Spec):
    """Base class. `norm` is the norm whose total the tile estimates."""

    norm: Norm = SquareNorm()  # noqa: RUF009 (frozen, so it can be shared)
    is_single: bool = field(default=False, kw_only=True)  # for one query at a time

    rows = 16  # in a panel
    word = 4  # bytes
    run = 0  # steps after which narrow sums must be widened; 0 if they never overflow
    total = F32
    sums_per_row = 1

    @property
    def queries(self) -> int:
        """As many as keep the sums in eight vector registers. More would spill later on."""
        if self.is_single:
            return 1
        return max(
            1,
            8 * (32 if has_feature("avx2") else 16) // (self.rows * self.word * self.sums_per_row),
        )

    def repeat(self, query: Array, step: Value) -> Value:
        """Load a query's word into every lane."""
        kind = {4: F32, 8: I64}[self.word]
        return query.load(step * self.word, kind=kind).spread(self.rows).view(I8)

    def begin(self, code: Code, starts: Array, run: Value) -> Value:
        """Return the narrow sums at the beginning of a run."""
        raise NotImplementedError

    def step(self, sums: Value, rows: Value, query: Value, p: Value) -> Value:
        """Take in one word of each row. Both operands come as bytes."""
        raise NotImplementedError

    def widen(self, totals: Value, sums: Value) -> Value:
        """Add a run's narrow sums to the totals."""
        raise NotImplementedError

    def estimate(self, totals: Value, row_facts: Array, query_facts: Array) -> Value:
        """Return the norm's total between the coded query and each coded row, as float32."""
        return totals

    def screen(self, totals: Value, row_facts: Array, query_facts: Array) -> Value:
        """The same, or a quicker stand-in with fewer lanes, whose least is no larger."""
        return self.estimate(totals, row_facts, query_facts)


@dataclass(frozen=True)
class FloatDifferences(Tile):
    """Any norm, on float32 coordinates. The slowest tile, and the only one that cancels nothing."""

    def step(self, sums: Value, rows: Value, query: Value, p: Value) -> Value:
        return self.norm.add(sums, rows.view(F32) - query.view(F32), p)


@dataclass(frozen=True)
class FloatProducts(Tile):
    """Matrix multiplication. Summing in runs keeps the worst-case rounding error small."""

    run = 128

    def begin(self, code: Code, starts: Array, run: Value) -> Value:
        return code.constant(0, F32, self.rows)

    def step(self, sums: Value, rows: Value, query: Value, p: Value) -> Value:
        return rows.view(F32).times_plus(query.view(F32), sums)

    def widen(self, totals: Value, sums: Value) -> Value:
        return totals + sums


@dataclass(frozen=True)
class FloatsWithNan(Tile):
    """Euclidean distance over the columns without NaN, scaled up to the query's COUNT of columns.

    The first half of the sums holds the squares, and the second the number of columns.
    """

    sums_per_row = 2

    def step(self, sums: Value, rows: Value, query: Value, p: Value) -> Value:
        difference = rows.view(F32) - query.view(F32)
        squares, counts = sums[: self.rows], sums[self.rows :].view(I32)
        squares = difference.times_plus(difference, squares).maximum(squares)  # NaN loses.
        counts += difference.equals(difference).to(I32)
        return squares.shuffle(range(2 * self.rows), counts.view(F32))

    def estimate(self, totals: Value, row_facts: Array, query_facts: Array) -> Value:
        counts = totals[self.rows :].view(I32).to(F32)
        # With no column in common, the length is beyond any other, and the same for all such rows.
        return (counts > 0).where(totals[: self.rows] * query_facts[COUNT] / counts, 2.0**126)


def _multiply_pairs(left: Value, right: Value) -> Value:
    """Multiply 16-bit lanes and add neighbouring products into 32 bits."""
    if has_feature("avx2"):
        return left.by_register("llvm.x86.avx2.pmadd.wd", I32, right)
    products = left.to(I32) * right.to(I32)
    return products[::2] + products[1::2]


@dataclass(frozen=True)
class ShortProducts(Tile):
    """Euclidean distance from the dot product of 16-bit codes, each point with its own scale."""

    total = I32
    code = I16
    peak = 32000  # the largest code
    offset = 0  # added to the rows' codes

    def step(self, sums: Value, rows: Value, query: Value, p: Value) -> Value:
        return sums + _multiply_pairs(rows.view(I16), query.view(I16))

    def estimate(self, totals: Value, row_facts: Array, query_facts: Array) -> Value:
        dots = totals.to(F32) * row_facts[SCALE].load(0, self.rows)
        norms = row_facts[SQUARED_NORM].load(0, self.rows) + query_facts[SQUARED_NORM]
        return dots.times_plus(query_facts[SCALE], norms)  # A query's scale includes the -2.


@dataclass(frozen=True)
class ByteProducts(ShortProducts):
    """The same with 8-bit codes, at twice the speed. Needs AVX2.

    The instruction multiplies unsigned by signed bytes, so rows are stored with an offset, and it
    saturates, which 2 · (peak + offset) · peak < 2¹⁵ rules out. Each 16-bit sum takes two of every
    four columns of a run. It wraps round, but it starts at −offset · Σ query, which cancels the
    offset modulo 2¹⁶, and the true sum fits because the quantiser keeps the norm of those columns
    at or below 181 in every point (181² < 2¹⁵).
    """

    run = 16
    code = I8
    peak = offset = 90

    def begin(self, code: Code, starts: Array, run: Value) -> Value:
        return starts[run].view(F32).spread(self.rows).view(I16)

    def step(self, sums: Value, rows: Value, query: Value, p: Value) -> Value:
        return sums + rows.by_register("llvm.x86.avx2.pmadd.ub.sw", I16, query)

    def widen(self, totals: Value, sums: Value) -> Value:
        return totals + _multiply_pairs(sums, sums.like(1))


@dataclass(frozen=True)
class NibbleProducts(ByteProducts):
    """A query's 8-bit codes against rows of 4-bit codes, two to a byte. Needs AVX2.

    A run's sums cannot wrap: their 64 columns have a norm of at most 181 √2 in the query and 15 · 8
    in a row. A query's COUNT is its product with the offsets that the rows' codes were given.
    """

    offset = 0

    def repeat(self, query: Array, step: Value) -> Value:
        low, high = (ByteProducts.repeat(self, query, step * 2 + half) for half in (0, 1))
        return low.shuffle(range(2 * low.lanes), high)

    def begin(self, code: Code, starts: Array, run: Value) -> Value:
        return code.constant(0, I16, 2 * self.rows)

    def step(self, sums: Value, rows: Value, query: Value, p: Value) -> Value:
        sums = super().step(sums, rows & 15, query[: rows.lanes], p)
        return super().step(sums, rows >> 4, query[rows.lanes :], p)

    def estimate(self, totals: Value, row_facts: Array, query_facts: Array) -> Value:
        return super().estimate(totals.to(F32) - query_facts[COUNT], row_facts, query_facts)


@dataclass(frozen=True)
class ByteDifferences(Tile):
    """Manhattan distance between bytes on one grid, whose step is the query's scale. Needs AVX2."""

    rows = word = 8
    total = I64

    def step(self, sums: Value, rows: Value, query: Value, p: Value) -> Value:
        return sums + rows.by_register("llvm.x86.avx2.psad.bw", I64, query)

    def estimate(self, totals: Value, row_facts: Array, query_facts: Array) -> Value:
        return totals.to(I32).to(F32) * query_facts[SCALE]


@dataclass(frozen=True)
class ByteMaxima(Tile):
    """The same for Chebyshev distance. Each byte of a word keeps its own maximum to the end."""

    total = I32

    def step(self, sums: Value, rows: Value, query: Value, p: Value) -> Value:
        difference = rows.apply("umax", query) - rows.apply("umin", query)
        return sums.view(I8).apply("umax", difference).view(I32)

    def estimate(self, totals: Value, row_facts: Array, query_facts: Array) -> Value:
        for shift in (16, 8):
            totals = totals.view(I8).apply("umax", (totals >> shift).view(I8)).view(I32)
        return (totals & 255).to(F32) * query_facts[SCALE]


@dataclass(frozen=True)
class ByteMatches(Tile):
    """Hamming distance from the number of equal bytes. A query's scale is the share of one."""

    run = 255
    total = I32

    def begin(self, code: Code, starts: Array, run: Value) -> Value:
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
    sixteen, which AVX2 looks up for 32 rows at once. A query's scale is the number of columns.
    """

    formula: Boolean = Boolean("hamming")  # noqa: RUF009 (frozen)
    rows, word, run = 64, 1, 63
    total = I16

    def repeat(self, query: Array, step: Value) -> Value:
        return query.load(step * 16, 16).shuffle([*range(16)] * (self.rows // 16))

    def begin(self, code: Code, starts: Array, run: Value) -> Value:
        return code.constant(0, I8, self.rows)

    def step(self, sums: Value, rows: Value, query: Value, p: Value) -> Value:
        if has_feature("avx2"):
            return sums + query.by_register("llvm.x86.avx2.pshuf.b", I8, rows)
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


def totals(
    code: Code,
    tile: Tile,
    panel: Array,
    queries: Codes,
    first: Value,
    p: Value,
    coming: Array | None = None,
) -> list[Value]:
    """Emit the inner loop, and return one vector of totals for each query from `first` on.

    Meanwhile the `coming` panel is fetched.
    """
    stride = tile.rows * tile.word
    steps = panel.shape[0] / stride
    group = [first + offset for offset in range(tile.queries)]

    def accumulate(initial: list[Value], start: Value | int, stop: Value) -> list[Value]:
        sums = [Variable(value) for value in initial]
        with code.loop(start, stop) as step:
            rows = panel.load(step * stride, stride)
            if coming is not None:
                coming.prefetch(step * stride)
            for query, running in zip(group, sums, strict=True):
                word = tile.repeat(queries.words[query], step)
                running.value = tile.step(running.value, rows, word, p)
        return [running.value for running in sums]

    zeros = [code.constant(0, tile.total, tile.rows * tile.sums_per_row)] * tile.queries
    if not tile.run:
        return accumulate(zeros, 0, steps)

    def add_run(before: list[Value], start: Value) -> list[Value]:
        initial = [tile.begin(code, queries.starts[query], start / tile.run) for query in group]
        narrow = accumulate(initial, start, (start + tile.run).minimum(steps))
        return [tile.widen(*pair) for pair in zip(before, narrow, strict=True)]

    # The first run stands outside the loop, so that narrow rows keep everything in registers.
    wide = [Variable(total) for total in add_run(zeros, code.constant(0))]
    with code.loop(tile.run, steps, tile.run) as start:
        for total, new in zip(wide, add_run([t.value for t in wide], start), strict=True):
            total.value = new
    return [total.value for total in wide]


@emitted(types.int64)
def compare(
    code: Code,
    tile: Tile,
    rows: Codes,
    panel: Value,
    coming: Value,
    queries: Codes,
    first: Value,
    reach: Array,
    p: Value,
    lengths: Array,
    masks: Array,
) -> Value:
    """Find the pairs whose codes are no further apart than the query's reach plus the row's error.

    Return a bit for each query that has any. For those, `masks` gets a bit for each such row, and
    `lengths` the norm's total. One query alone would wait for memory, so it fetches a `coming`
    panel, which need not exist.
    """
    metadata, early = rows.metadata[panel], rows.words[coming] if tile.is_single else None
    sums = totals(code, tile, rows.words[panel], queries, first, p, early)
    for fact in (ERROR, SCALE, SQUARED_NORM) * tile.is_single:
        rows.metadata[coming][fact].prefetch(0)

    def margin(offset: int, estimate: Value) -> Value:
        allowed = metadata[ERROR].load(0, estimate.lanes) + reach[first + offset]
        return tile.norm.margin(allowed, estimate, p).view(I32)

    screened = [
        tile.screen(total, metadata, queries.metadata[first + i]) for i, total in enumerate(sums)
    ]
    # Nearly always every margin is negative, which the sign bits show all at once.
    signs = reduce(Value.__and__, (margin(*pair) for pair in enumerate(screened)))
    found = Variable(code.constant(0))
    with code.when((signs.fold(Value.__and__, 8) >= 0).mask().differs(0), likely=False):
        estimates = [
            tile.estimate(total, metadata, queries.metadata[first + i])
            for i, total in enumerate(sums)
        ]
        found_masks = [(margin(*pair) >= 0).mask() for pair in enumerate(estimates)]
        for offset, (estimate, mask) in enumerate(zip(estimates, found_masks, strict=True)):
            lengths[offset][0], masks[offset] = estimate, mask
            found.value |= mask.differs(0).to(I64) << offset
    return found.value


@emitted()
def store_estimates(
    code: Code,
    tile: Tile,
    rows: Codes,
    panel: Value,
    queries: Codes,
    first: Value,
    p: Value,
    out: Array,
) -> None:
    """Write a tile's estimates into `out`, with a line for each query and a column for each row."""
    sums = totals(code, tile, rows.words[panel], queries, first, p.to(F32))
    for offset, total in enumerate(sums):
        estimate = tile.estimate(total, rows.metadata[panel], queries.metadata[first + offset])
        out[first + offset][panel * tile.rows] = estimate


@emitted(types.int64)
def queries_per_tile(code: Code, tile: Tile) -> Value:
    return code.constant(tile.queries)


@emitted(types.int64)
def rows_per_panel(code: Code, tile: Tile) -> Value:
    return code.constant(tile.rows)


@emitted(lambda tile: typeof(tile.spec.norm))
def norm_of(code: Code, tile: Tile) -> None:
    """Return `tile.norm`. The type says it all, so there is nothing to emit."""
