"""Search sparse rows through an inverted index, which lists the rows that have each column.

A distance is estimated from the size of each point and a score summed over the columns they share.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numba import types

from nearkin.kernels.bounds.candidates import prune, total_within
from nearkin.kernels.codegen.compiler import kernel
from nearkin.kernels.codegen.emit import (
    F32,
    I8,
    I32,
    I64,
    Array,
    Buffer,
    Code,
    Spec,
    Value,
    Variable,
    emitted,
    lowest_bit,
)
from nearkin.kernels.distance.formulas import Boolean
from nearkin.kernels.tiles.norms import Norm, Slack
from nearkin.kernels.topk.collect import Exclusion, is_excluded
from nearkin.kernels.topk.ordering import PADDING

CHUNK, BLOCK = 32, 64  # rows
# Scores start at -0.0. No term is -0.0, and no sum of other numbers is, so a score that still has
# these bits belongs to a row that shares no column with the query.
_UNTOUCHED = -(2**31)


@dataclass(frozen=True)
class Overlap(Spec):
    """Squared Euclidean distance, with sums of squares as sizes. The base of the others."""

    def add(self, score: Value, x: Value, q: Value) -> Value:
        return x.times_plus(q, score)

    def estimate(self, score: Value, row_size: Value, query_size: Value, width: Value) -> Value:
        return (row_size + query_size - 2 * score).maximum(0)


@dataclass(frozen=True)
class AbsoluteOverlap(Overlap):
    """Manhattan distance, with sums of absolute values as sizes."""

    def add(self, score: Value, x: Value, q: Value) -> Value:
        return score + (abs(x) + abs(q) - abs(x - q)) * 0.5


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


class Inverted(NamedTuple):
    """Rows are in such an order that, without shared columns, estimates never fall."""

    lists: Lists
    common: Buffer  # float32, blocks × columns × BLOCK: the commonest columns, written out in full
    sizes: Buffer  # float32, padded to whole blocks
    positions: Buffer  # int32: each row's place in the segment
    tie_ends: Buffer  # int32: up to here, rows that share no column are at exactly one distance
    width: Any  # float32


class SparseQueries(NamedTuple):
    common: Lists  # columns are numbered as in `Inverted.common`
    rare: Lists
    sizes: Buffer  # float32
    errors: Buffer  # float32
    limits: Buffer  # float32


class InvertedScratch(NamedTuple):
    scores: Buffer  # float32, a line for each query of a group; -0.0 unless in use
    touched: Buffer  # uint8, for each chunk; all 0 between queries
    chunk_totals: Buffer
    totals: Buffer


@emitted()
def _score_common(
    code: Code,
    overlap: Overlap,
    rows: Inverted,
    queries: Lists,
    start: Value,
    stop: Value,
    scores: Array,
) -> None:
    """Start the scores of a group of queries, which share each block while it is in the cache."""
    with code.loop(0, rows.common.shape[0]) as block, code.loop(start, stop) as query:
        first, last = queries.starts[query], queries.starts[query + 1]
        with code.when(first < last):
            sums = Variable(code.constant(0, F32, BLOCK))
            with code.loop(first, last) as entry:
                values = rows.common[block][queries.members[entry]].load(0, BLOCK)
                sums.value = overlap.add(sums.value, values, queries.weights[entry].spread(BLOCK))
            scores[query - start][block * BLOCK] = sums.value


@emitted(types.int64)
def _score_rare(
    code: Code,
    overlap: Overlap,
    lists: Lists,
    queries: Lists,
    query: Value,
    scores: Array,
    touched: Array,
    is_marked: Value,
) -> Value:
    """Walk the lists of a query's other columns, and return the number of entries."""
    entries = Variable(code.constant(0))
    with code.loop(queries.starts[query], queries.starts[query + 1]) as entry:
        column, weight = queries.members[entry].to(I64), queries.weights[entry]
        start, stop = lists.starts[column], lists.starts[column + 1]
        for marks in (False, True):  # After a common column, every chunk is marked already.
            with code.when(is_marked.equals(not marks)), code.loop(start, stop) as i:
                row = lists.members[i].to(I64, signed=False)
                scores[row] = overlap.add(scores[row], lists.weights[i], weight)
                if marks:
                    touched[row >> 5] = code.constant(1, I8)
        entries.value += stop - start
    return entries.value


@emitted(types.int64)
def _open_chunk(
    code: Code,
    overlap: Overlap,
    rows: Inverted,
    chunk: Value,
    size: Value,
    limit: Value,
    line: Array,
    out: Array,
) -> Value:
    """Estimate a chunk's rows. The low bits of the result mark the touched rows within the limit,
    and the high bits the untouched ones."""
    scores, sizes = line.load(chunk * CHUNK, CHUNK), rows.sizes.load(chunk * CHUNK, CHUNK)
    out[0] = totals = overlap.estimate(scores, sizes, size, rows.width)
    near = (totals <= limit.to(F32)).mask()
    untouched = scores.view(I32).equals(_UNTOUCHED).mask()
    return (near & ~untouched) | ((near & untouched) << CHUNK)


@emitted(types.boolean)
def _is_beyond(
    code: Code, overlap: Overlap, rows: Inverted, chunk: Value, size: Value, limit: Value
) -> Value:
    """Say whether all untouched rows from this chunk on are beyond the limit."""
    least = overlap.estimate(size.like(0), rows.sizes[chunk * CHUNK], size, rows.width)
    return least > limit.to(least.kind)


@emitted()
def _reset(code: Code, scores: Array, touched: Array) -> None:
    with code.loop(0, touched.shape[0]) as chunk, code.when(touched[chunk] > 0):
        scores[chunk * CHUNK] = code.constant(_UNTOUCHED, I32, CHUNK)
        touched[chunk] = code.constant(0, I8)


@kernel
def search(
    overlap: Overlap,
    norm: Norm,
    slack: Slack,
    rows: Inverted,
    queries: SparseQueries,
    k: int,
    keeps_ties: bool,
    exclusion: Exclusion,
    member_exclusion: Exclusion,
    query: int,
    starts: np.ndarray,
    out: np.ndarray,
    scratch: InvertedScratch,
) -> tuple[int, int]:
    """List the rows that may be among the k nearest, from `query` on, until `out` is full.

    Return the first query that is not done, and roughly the cycles spent.
    """
    cycles, count, chunks = 0, len(rows.positions), len(scratch.touched)
    group_start = group_stop = query
    while query < len(queries.sizes):
        if query == group_stop:
            group_start, group_stop = query, min(query + len(scratch.scores), len(queries.sizes))
            _score_common(overlap, rows, queries.common, group_start, group_stop, scratch.scores)
        scores = scratch.scores[query - group_start]
        common = queries.common.starts[query + 1] - queries.common.starts[query]
        for chunk in range(chunks if common else 0):
            scratch.touched[chunk] = 1
        entries = _score_rare(
            overlap, rows.lists, queries.rare, query, scores, scratch.touched, common > 0
        )
        cycles += 3 * entries + (2 + 3 * common) * chunks + 20 * min(entries, chunks)

        error, size, first = queries.errors[query], queries.sizes[query], np.uint64(starts[query])
        limit = total_within(norm, slack, queries.limits[query], error)
        held, tighten_at = np.uint64(0), np.int64(k)
        # The touched rows come first. Of the others, only the first k of those that tie can matter.
        for wants_untouched in range(1 if common else 2):
            chunk, skip_to, tie_end, tied = 0, 0, 0, 0
            while chunk < chunks:
                if not (wants_untouched or scratch.touched[chunk]):
                    chunk += 1
                    continue
                if np.int64(first + held) + CHUNK + PADDING > len(out):
                    return query, cycles
                mask = _open_chunk(overlap, rows, chunk, size, limit, scores, scratch.chunk_totals)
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
                    # A row that stands only for its later duplicates does not end a tie.
                    counts = not is_excluded(member_exclusion, query, rows.positions[row])
                    if wants_untouched and counts and not keeps_ties:
                        tied, tie_end = (tied + 1 if row < tie_end else 1), rows.tie_ends[row]
                        skip_to = tie_end if tied >= k else skip_to
                if np.int64(held) >= tighten_at:
                    held, limit = prune(
                        norm, slack, error, k, limit, scratch.totals, np.int64(held), out, first
                    )
                    tighten_at = np.int64(held) * 3 // 2 + 1
                chunk, cycles = max(chunk + 1, skip_to // CHUNK), cycles + 12
        if np.int64(held) > k:
            held, limit = prune(
                norm, slack, error, k, limit, scratch.totals, np.int64(held), out, first
            )
        _reset(scores, scratch.touched)
        query += 1
        starts[query] = first + held
    return query, cycles
