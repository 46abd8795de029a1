"""Tiles: a few queries against one panel of rows, with every running sum in a register.

A panel interleaves its rows a word at a time, so one load brings the same columns of all of them,
and each query's word is repeated across the lanes. A tile's queries are interleaved too.

`totals` is the only inner loop. A `Tile` says
what a word holds, what one step does with it, and how the sums become an estimate. Its `Target`
says how many sums fit, and which instructions there are.
"""

from dataclasses import dataclass, field
from functools import reduce
from typing import NamedTuple

from numba import typeof, types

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
from nearkin.kernels.codegen.targets import Target, best_target
from nearkin.kernels.tiles.norms import Norm, SquareNorm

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
    target: Target = field(default_factory=best_target, kw_only=True)

    word = 4  # bytes
    sum_bytes = 4  # of a row's running sums
    run = 0  # steps after which narrow sums must be widened; 0 if they never overflow
    total = F32

    @property
    def rows(self) -> int:
        """The rows in a panel. Each query's word serves two registers of them, or more."""
        return max(64, self.target.bits // 4) // max(self.word, 4)

    @property
    def queries(self) -> int:
        """As many as keep their sums in registers."""
        fitting = self.target.sums * self.target.bits // (8 * self.rows * self.sum_bytes)
        return 1 if self.is_single else max(1, fitting)

    @property
    def query_word(self) -> int:
        return self.word

    def repeat(self, words: Array) -> list[Value]:
        """Load the queries' next words, and repeat each for every row."""
        if self.target.reads_lanes and self.queries > 1:
            together = words.load(0, self.queries, {2: I16, 4: self.total, 8: I64}[self.word])
            return [together.shuffle([i] * self.rows).view(I8) for i in range(self.queries)]
        kind = {2: I16, 4: F32, 8: I64}[self.word]
        each = (words.load(i * self.word, kind=kind) for i in range(self.queries))
        return [word.spread(self.rows).view(I8) for word in each]

    def zeros(self, code: Code) -> Value:
        return code.constant(0, self.total, self.rows)

    def begin(self, code: Code, starts: Array, run: Value | int) -> Value:
        """Return the sums at the beginning of a run."""
        return self.zeros(code)

    def joined(self, values: list[Value]) -> list[Value]:
        """Turn each query's sums into those that `step` takes."""
        return values

    def parted(self, values: list[Value]) -> list[Value]:
        """Undo `joined`."""
        return values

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

    def accumulate(run: Value | int, start: Value | int, stop: Value) -> list[Value]:
        initial = [tile.begin(code, queries.starts[query], run) for query in group]
        sums = [Variable(value) for value in tile.joined(initial)]
        with code.loop(start, stop) as step:
            rows = panel.load(step * stride, stride)
            if coming is not None:
                for line in range(0, stride, 64):
                    coming.prefetch(step * stride + line)
            words = tile.repeat(queries.words[first].after(step * tile.queries * tile.query_word))
            for word, running in zip(words, sums, strict=True):
                running.value = tile.step(running.value, rows, word, p)
        return tile.parted([running.value for running in sums])

    if not tile.run:
        return accumulate(0, 0, steps)

    def add_run(before: list[Value], start: Value) -> list[Value]:
        narrow = accumulate(start / tile.run, start, (start + tile.run).minimum(steps))
        return [tile.widen(*pair) for pair in zip(before, narrow, strict=True)]

    # The first run stands outside the loop, so that narrow rows keep everything in registers.
    zeros = [tile.zeros(code)] * tile.queries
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
    row_reach: Array | None,
    p: Value,
    lengths: Array,
    masks: Array,
) -> Value:
    """Find the pairs whose codes are no further apart than the query's reach plus the row's error,
    or than any `row_reach` plus the query's error.

    Return a bit for each query that has any. For those, `masks` gets a bit for each such row, and
    `lengths` the norm's total. One query alone would wait for memory, so it fetches a `coming`
    panel, which need not exist.
    """
    metadata, early = rows.metadata[panel], rows.words[coming] if tile.is_single else None
    sums = totals(code, tile, rows.words[panel], queries, first, p, early)
    for fact in (ERROR, SCALE, SQUARED_NORM) * tile.is_single:
        for line in range(0, tile.rows, 16):
            rows.metadata[coming][fact].prefetch(line)

    def margin(offset: int, estimate: Value) -> Value:
        allowed = metadata[ERROR].load(0, estimate.lanes) + reach[first + offset]
        if row_reach is not None:
            own = row_reach.load(panel * tile.rows, estimate.lanes)
            allowed = allowed.maximum(own + queries.metadata[first + offset][ERROR])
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


@emitted()
def seat_query(code: Code, tile: Tile, source: Codes, line: Value, out: Codes, seat: Value) -> None:
    """Copy a query's codes to a seat among the interleaved queries of some tiles."""
    size, turn = tile.query_word, seat - seat / tile.queries * tile.queries
    words, group = source.words[line], out.words[seat - turn].after(turn * size)
    with code.loop(0, words.shape[0], size) as j:
        group[j * tile.queries] = words.load(j, size)
    for whole, part in zip(source[1:], out[1:], strict=True):
        with code.loop(0, whole.shape[1]) as j:
            part[seat][j] = whole[line][j]


@emitted(types.int64)
def queries_per_tile(code: Code, tile: Tile) -> Value:
    return code.constant(tile.queries)


@emitted(types.int64)
def rows_per_panel(code: Code, tile: Tile) -> Value:
    return code.constant(tile.rows)


@emitted(lambda tile: typeof(tile.spec.norm))
def norm_of(code: Code, tile: Tile) -> None:
    """Return `tile.norm`. The type says it all, so there is nothing to emit."""
