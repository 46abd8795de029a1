"""Search sparse rows through an inverted index, which lists the rows that have each column.

A distance is estimated from the size of each point and a score summed over the columns they share.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numba import types

from nearkin.kernels.candidates import narrow, total_within
from nearkin.kernels.collect import Exclusion, is_excluded
from nearkin.kernels.compiler import kernel
from nearkin.kernels.emit import (
    I8,
    I32,
    I64,
    Buffer,
    Code,
    Spec,
    Value,
    Variable,
    emitted,
    lowest_bit,
)
from nearkin.kernels.formulas import Boolean
from nearkin.kernels.norms import Norm, Slack
from nearkin.kernels.ordering import PADDING

CHUNK = 32  # rows
# Scores start at -0.0. No term is -0.0, and no sum of other numbers is, so a score that still has
# these bits belongs to a row that shares no column with the query.
_UNTOUCHED = -(2**31)


@dataclass(frozen=True)
class Overlap(Spec):
    """Squared Euclidean distance, with sums of squares as sizes. The base of the others."""

    def term(self, x: Value, q: Value) -> Value:
        return x * q

    def estimate(self, score: Value, row_size: Value, query_size: Value, width: Value) -> Value:
        return (row_size + query_size - 2 * score).maximum(0)


@dataclass(frozen=True)
class AbsoluteOverlap(Overlap):
    """Manhattan distance, with sums of absolute values as sizes."""

    def term(self, x: Value, q: Value) -> Value:
        return (abs(x) + abs(q) - abs(x - q)) * 0.5


@dataclass(frozen=True)
class CountedOverlap(Overlap):
    """A boolean metric, with every value 1."""

    formula: Boolean

    def estimate(self, score: Value, row_size: Value, query_size: Value, width: Value) -> Value:
        return abs(self.formula.from_counts(score, row_size, query_size, width))


class Lists(NamedTuple):
    """A compressed sparse matrix: by column for the rows, and by query for the queries."""

    starts: Buffer  # int64
    members: Buffer  # int32
    weights: Buffer  # float32, never so small that a product vanishes
    sizes: Buffer  # float32, one for each point; the rows' are padded to whole chunks


class Inverted(NamedTuple):
    """Rows are in such an order that, without shared columns, estimates never fall."""

    lists: Lists
    dense_line: Buffer  # int32, for each column: its line in `dense`, or -1
    dense: Buffer  # float32: the commonest columns in full, which are quicker than their lists
    positions: Buffer  # int32: each row's place in the segment
    tie_ends: Buffer  # int32: up to here, rows that share no column are at exactly one distance
    width: Any  # float32


class Scratch(NamedTuple):
    scores: Buffer  # float32, all -0.0 between queries
    touched: Buffer  # uint8, for each chunk; all 0 between queries
    chunk_totals: Buffer
    totals: Buffer


@emitted(types.int64)
def _score(
    code: Code, overlap: Overlap, rows: Inverted, queries: Lists, query: Value, scratch: Scratch
) -> Value:
    """Add up a query's scores, and return roughly the cycles that this took."""
    lists, scores, one = rows.lists, scratch.scores, code.constant(1, I8)
    cycles = Variable(code.constant(0))
    with code.loop(queries.starts[query], queries.starts[query + 1]) as entry:
        column, weight = queries.members[entry].to(I64), queries.weights[entry]
        line = rows.dense_line[column]
        with code.when(line >= 0):
            with code.loop(0, scores.shape[0], CHUNK) as row:
                values = rows.dense[line].load(row, CHUNK)
                scores[row] = scores.load(row, CHUNK) + overlap.term(values, weight.spread(CHUNK))
                scratch.touched[row / CHUNK] = one
            cycles.value += scores.shape[0] >> 2
        with code.when(line < 0):
            start, stop = lists.starts[column], lists.starts[column + 1]
            with code.loop(start, stop) as i:
                row = lists.members[i]
                scores[row] += overlap.term(lists.weights[i], weight)
                scratch.touched[row >> 5] = one
            cycles.value += (stop - start) * 2 + 100
    return cycles.value


@emitted(types.int64)
def _open_chunk(
    code: Code,
    overlap: Overlap,
    rows: Inverted,
    chunk: Value,
    size: Value,
    limit: Value,
    scratch: Scratch,
) -> Value:
    """Estimate a chunk's rows. The low bits of the result mark the touched rows within the limit,
    and the high bits the untouched ones."""
    scores, sizes = (
        array.load(chunk * CHUNK, CHUNK) for array in (scratch.scores, rows.lists.sizes)
    )
    scratch.chunk_totals[0] = totals = overlap.estimate(scores, sizes, size, rows.width)
    near, untouched = (
        (totals <= limit.to(totals.kind)).mask(),
        scores.view(I32).equals(_UNTOUCHED).mask(),
    )
    return (near & ~untouched) | ((near & untouched) << CHUNK)


@emitted(types.boolean)
def _is_beyond(
    code: Code, overlap: Overlap, rows: Inverted, chunk: Value, size: Value, limit: Value
) -> Value:
    """Say whether all untouched rows from this chunk on are beyond the limit."""
    least = overlap.estimate(size.like(0), rows.lists.sizes[chunk * CHUNK], size, rows.width)
    return least > limit.to(least.kind)


@emitted()
def _reset(code: Code, scratch: Scratch) -> None:
    with code.loop(0, scratch.touched.shape[0]) as chunk, code.when(scratch.touched[chunk] > 0):
        scratch.scores[chunk * CHUNK] = code.constant(_UNTOUCHED, I32, CHUNK)
        scratch.touched[chunk] = code.constant(0, I8)


@kernel
def search(
    overlap: Overlap,
    norm: Norm,
    slack: Slack,
    rows: Inverted,
    queries: Lists,
    errors: np.ndarray,
    limits: np.ndarray,
    k: int,
    keeps_ties: bool,
    exclusion: Exclusion,
    query: int,
    starts: np.ndarray,
    out: np.ndarray,
    scratch: Scratch,
) -> tuple[int, int]:
    """List the rows that may be among the k nearest, from `query` on, until `out` is full.

    Return the first query that is not done, and the cycles spent.
    """
    cycles, count, chunks = 0, len(rows.positions), len(scratch.touched)
    while query < len(errors):
        cycles += _score(overlap, rows, queries, query, scratch) + 2 * chunks
        error, size, first = errors[query], queries.sizes[query], np.uint64(starts[query])
        limit = total_within(norm, slack, limits[query], error)
        held, tighten_at = np.uint64(0), np.int64(k)
        # The touched rows come first. Of the others, only the first k of those that tie can matter.
        for wants_untouched in (False, True):
            chunk, skip_to, tie_end, tied = 0, 0, 0, 0
            while chunk < chunks:
                if not (wants_untouched or scratch.touched[chunk]):
                    chunk += 1
                    continue
                if np.int64(first + held) + CHUNK + PADDING > len(out):
                    _reset(scratch)
                    return query, cycles
                mask = _open_chunk(overlap, rows, chunk, size, limit, scratch)
                mask = (mask >> CHUNK * wants_untouched) & (2**CHUNK - 1)
                if wants_untouched and not mask and _is_beyond(overlap, rows, chunk, size, limit):
                    break
                while mask:
                    lane = lowest_bit(mask)
                    mask &= mask - 1
                    row = chunk * CHUNK + lane
                    if (
                        row < skip_to
                        or row >= count
                        or is_excluded(exclusion, query, rows.positions[row])
                    ):
                        continue
                    out[first + held], scratch.totals[held] = (
                        rows.positions[row],
                        scratch.chunk_totals[lane],
                    )
                    held += np.uint64(1)
                    if wants_untouched and not keeps_ties:
                        tied, tie_end = (tied + 1 if row < tie_end else 1), rows.tie_ends[row]
                        skip_to = tie_end if tied >= k else skip_to
                if np.int64(held) >= tighten_at:
                    held, limit = narrow(
                        norm, slack, error, k, limit, scratch.totals, np.int64(held), out, first
                    )
                    tighten_at = np.int64(held) * 3 // 2 + 1
                chunk, cycles = max(chunk + 1, skip_to // CHUNK), cycles + 12
        if np.int64(held) > k:
            held, limit = narrow(
                norm, slack, error, k, limit, scratch.totals, np.int64(held), out, first
            )
        _reset(scratch)
        query += 1
        starts[query] = first + held
    return query, cycles
