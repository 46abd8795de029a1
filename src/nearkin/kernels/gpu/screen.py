"""Bound the length between every query and row, and shortlist the rows that may be near enough.

A pair's *total* is the sum of |δ|ᵖ between its decoded points. A tile of totals stays in
registers. By the triangle inequality, the true length is within the two points' errors of the
total's root, and `fuzz`, a factor just above 1, covers every relative rounding on the way.

Float16 codes get their totals on the tensor cores, as ‖q‖² + ‖x‖² − 2 q·x, where the error is
absolute. Products of float16 are exact in float32. The cores add them in any order, and may
truncate each to the exponent of the largest term, keeping its 24 bits. So each of the n additions,
and each of the at most n renormalisations, errs by under 2⁻²³ Σ|qⱼxⱼ|, and 2 q·x by under
n 2⁻²² · 2‖q‖‖x‖ ≤ n 2⁻²² (‖q‖² + ‖x‖²). `cancellation` is that share, with room for the few steps
after the product. It is taken off the norms, so that a total is never too large, and it is too
small by at most twice as much.
"""

import triton
import triton.language as tl

from nearkin.kernels.gpu.encode import ERROR, SCALE, SQUARES
from nearkin.kernels.topk.collect import HIDDEN

_HIDDEN = tl.constexpr(HIDDEN)
_NO_KEY = tl.constexpr(0x7FFFFFFF)


def cancellation(width: int) -> float:
    return (1 + 2.0**-22) ** (width + 16) - 1


@triton.jit
def _products(
    queries: tl.tensor, rows: tl.tensor, WIDTH: tl.constexpr, COLUMNS: tl.constexpr
) -> tl.tensor:
    products = tl.zeros((queries.shape[0], rows.shape[0]), tl.float32)
    for start in range(0, WIDTH, COLUMNS):
        columns = start + tl.arange(0, COLUMNS)
        q, x = (
            tl.load(queries[:, None] + columns[None, :]),
            tl.load(rows[None, :] + columns[:, None]),
        )
        products = tl.dot(q, x, products)
    return products


@triton.jit
def _differences(
    queries: tl.tensor,
    query_count: tl.tensor,
    rows: tl.tensor,
    row_count: tl.tensor,
    WIDTH: tl.constexpr,
    P: tl.constexpr,
) -> tl.tensor:
    totals = tl.zeros((queries.shape[0], rows.shape[0]), tl.float32)
    for _ in tl.range(WIDTH, loop_unroll_factor=4):
        gaps = tl.load(queries)[:, None] - tl.load(rows)[None, :]
        totals += gaps * gaps if P == 2 else tl.abs(gaps)
        queries += query_count
        rows += row_count
    return totals


@triton.jit
def screen(
    query_codes: tl.tensor,
    query_facts: tl.tensor,
    query_tags: tl.tensor,
    query_count: tl.tensor,
    row_codes: tl.tensor,
    row_facts: tl.tensor,
    row_tags: tl.tensor,
    row_count: tl.tensor,
    first_row: tl.tensor,
    limits: tl.tensor,
    counts: tl.tensor,
    listed_rows: tl.tensor,
    listed_totals: tl.tensor,
    capacity: tl.tensor,
    fuzz: tl.tensor,
    cancelled: tl.tensor,
    P: tl.constexpr,
    WIDTH: tl.constexpr,
    QUERIES: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    """Append to each query's list the rows of one tile that may be within its limit.

    Both sides are padded to whole tiles with points whose error is NaN. Float16 codes are stored
    point by point, and float32 ones column by column. A count goes on beyond a full list.
    """
    # Programs that run together share their rows, and the queries stay in the cache.
    query_tiles = query_count // QUERIES
    queries = tl.program_id(0) % query_tiles * QUERIES + tl.arange(0, QUERIES)
    first = first_row + tl.program_id(0) // query_tiles * ROWS
    lanes = tl.arange(0, ROWS)
    rows = first + lanes

    if row_codes.dtype.element_ty == tl.float16:
        products = _products(
            query_codes + queries.to(tl.int64) * WIDTH,
            row_codes + rows.to(tl.int64) * WIDTH,
            WIDTH,
            COLUMNS,
        )
        products *= tl.load(row_facts + SCALE * row_count + rows)[None, :]
        products *= -2 * tl.load(query_facts + SCALE * query_count + queries)[:, None]
        products += (1 - cancelled) * tl.load(row_facts + SQUARES * row_count + rows)[None, :]
        squares = (1 - cancelled) * tl.load(query_facts + SQUARES * query_count + queries)
        totals = products + squares[:, None]
    else:
        totals = _differences(
            query_codes + queries, query_count, row_codes + rows, row_count, WIDTH, P
        )

    reach = (tl.load(limits + queries) + tl.load(query_facts + queries)) * fuzz
    reach = reach[:, None] + (tl.load(row_facts + rows) * fuzz)[None, :]
    is_hit = totals <= (reach * reach if P == 2 else reach)
    if row_tags is not None:
        tags = tl.load(row_tags + rows)[None, :]
        is_hit &= (tags != _HIDDEN) & (tags != tl.load(query_tags + queries)[:, None])

    hits = tl.sum(is_hit.to(tl.int32), 1)
    if tl.max(hits) > 0:
        slots = tl.atomic_add(counts + queries, hits, hits > 0, "relaxed")
        hits = tl.where(hits > 0, tl.minimum(hits, capacity - slots), 0)
        places = queries.to(tl.int64) * capacity + slots
        # Hits are few, so each query's are taken out one at a time. A key is a total with its lane
        # in place of its last bits, which lets one reduction find both.
        keys = tl.maximum(totals, 0).to(tl.int32, bitcast=True) & (_NO_KEY - ROWS + 1)
        keys = tl.where(is_hit, keys | lanes[None, :], _NO_KEY)
        taken, most = 0, tl.max(hits)
        while taken < most:
            key = tl.min(keys, 1)
            total = (key & -ROWS).to(tl.float32, bitcast=True)
            tl.store(listed_rows + places + taken, first + (key & (ROWS - 1)), taken < hits)
            tl.store(listed_totals + places + taken, total, taken < hits)
            keys = tl.where(keys == key[:, None], _NO_KEY, keys)
            taken += 1


@triton.jit(do_not_specialize=["k"])
def tighten(
    query_facts: tl.tensor,
    query_count: tl.tensor,
    row_facts: tl.tensor,
    row_count: tl.tensor,
    limits: tl.tensor,
    counts: tl.tensor,
    listed_rows: tl.tensor,
    listed_totals: tl.tensor,
    k: tl.tensor,
    fuzz: tl.tensor,
    cancelled: tl.tensor,
    P: tl.constexpr,
    CAPACITY: tl.constexpr,
) -> None:
    """Lower a query's limit to its k-th upper bound, and drop the listed rows beyond that.

    A list that has overflowed keeps its count, as the sign that it lacks rows.
    """
    query = tl.program_id(0)
    count, start = tl.load(counts + query), query.to(tl.int64) * CAPACITY
    is_listed = tl.arange(0, CAPACITY) < count
    rows = tl.load(listed_rows + start + tl.arange(0, CAPACITY), is_listed, 0)
    totals = tl.load(listed_totals + start + tl.arange(0, CAPACITY), is_listed, 0)
    errors = tl.load(row_facts + ERROR * row_count + rows, is_listed, 0)
    errors += tl.load(query_facts + ERROR * query_count + query)
    squares = tl.load(row_facts + SQUARES * row_count + rows, is_listed, 0)
    squares += tl.load(query_facts + SQUARES * query_count + query)
    least, most = totals, totals + 2 * cancelled * squares
    if P == 2:
        least, most = tl.sqrt(least), tl.sqrt(most)

    # Positive floats are ordered like their bits, so the k-th is found one bit at a time.
    uppers = tl.where(is_listed, (most + errors) * fuzz, float("inf")).to(tl.int32, bitcast=True)
    kth = tl.zeros((), tl.int32)
    for bit in tl.static_range(30, -1, -1):
        trial = kth | (1 << bit)
        kth = tl.where(tl.sum((uppers < trial).to(tl.int32)) < k, trial, kth)
    limit = tl.minimum(tl.load(limits + query), kth.to(tl.float32, bitcast=True))
    tl.debug_barrier()  # Every thread has read before any writes.
    tl.store(limits + query, limit)

    if count <= CAPACITY:
        is_kept = is_listed & (least <= (limit + errors) * fuzz)
        places = start + tl.cumsum(is_kept.to(tl.int32), 0) - 1
        tl.store(listed_rows + places, rows, is_kept)
        tl.store(listed_totals + places, totals, is_kept)
        tl.store(counts + query, tl.sum(is_kept.to(tl.int32)))
