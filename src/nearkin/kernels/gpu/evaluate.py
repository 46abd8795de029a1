"""Work out expressions in float64 for pairs of points, with the same bits as on the processor.

An expression is a `ExpressionTree`, which unrolls while a kernel compiles. Launch these kernels
with `enable_fp_fusion=False`.
"""

from dataclasses import dataclass
from typing import Any

import triton
import triton.language as tl


@dataclass(frozen=True)
class ExpressionTree:
    """An operation's name and its operands. Triton would take a plain tuple apart."""

    parts: tuple[Any, ...]


@triton.constexpr_function
def _part(tree: ExpressionTree, place: int) -> Any:
    return tree.parts[place]


@triton.jit
def _value(TREE: tl.constexpr, given: tl.tuple, pairs: tl.tensor, cells: tl.tuple) -> tl.tensor:
    """`given` has tensors with a number for each pair, and `cells` the values in some columns."""
    NAME: tl.constexpr = _part(TREE, 0)
    if NAME == "given":
        result = tl.load(given[_part(TREE, 1)] + pairs)
    elif NAME == "cell":
        result = cells[_part(TREE, 1)]
    elif NAME == "float":
        result = tl.full((), _part(TREE, 1), tl.float64)
    elif NAME == "integer":
        result = tl.full((), _part(TREE, 1), tl.int64)
    else:
        a = _value(_part(TREE, 1), given, pairs, cells)
        if NAME == "abs":
            result = tl.abs(a)
        elif NAME == "sqrt":
            result = tl.sqrt(a)  # In float64 it is correctly rounded, and so is division.
        elif NAME == "view":
            result = a.to(tl.int64 if a.dtype == tl.float64 else tl.float64, bitcast=True)
        else:
            b = _value(_part(TREE, 2), given, pairs, cells)
            if NAME == "+":
                result = a + b
            elif NAME == "-":
                result = a - b
            elif NAME == "*":
                result = a * b
            elif NAME == "/":
                result = a / b
            elif NAME == "<":
                result = a < b
            elif NAME == "<<":
                result = a << b
            elif NAME == ">>":
                result = a >> b
            else:
                tl.static_assert(NAME == "where")
                result = tl.where(a, b, _value(_part(TREE, 3), given, pairs, cells))
    return result


@triton.jit(do_not_specialize=["count"])
def for_pairs(
    TREE: tl.constexpr, given: tl.tuple, count: tl.tensor, out: tl.tensor, PAIRS: tl.constexpr
) -> None:
    """Evaluate an expression that reads no columns."""
    pairs = tl.minimum(tl.program_id(0) * PAIRS + tl.arange(0, PAIRS), count - 1)
    tl.store(out + pairs, _value(TREE, given, pairs, (pairs,)))


@triton.jit
def _fold(totals: tl.tensor, IS_SUM: tl.constexpr) -> tl.tensor:
    """Combine the two halves of each pair's accumulators."""
    halves = tl.reshape(totals, (totals.shape[0], 2, totals.shape[1] // 2))
    return tl.sum(halves, 1) if IS_SUM else tl.max(halves, 1)


@triton.jit(do_not_specialize=["count"])
def over_columns(
    TERM: tl.constexpr,
    CONDITION: tl.constexpr,
    given: tl.tuple,
    rows: tl.tensor,
    row_picks: tl.tensor,
    queries: tl.tensor,
    query_picks: tl.tensor,
    parameters: tl.tensor,
    width: tl.tensor,
    count: tl.tensor,
    out: tl.tensor,
    IS_SUM: tl.constexpr,
    PAIRS: tl.constexpr,
) -> None:
    """Sum a term over the columns in the order that `kernels.points` fixes, or take its largest.

    The term's cells are the row's, the query's and that of `parameters`. The result is of use only
    for the pairs that meet the condition, if there is one.
    """
    pairs = tl.minimum(tl.program_id(0) * PAIRS + tl.arange(0, PAIRS), count - 1)[:, None]
    is_wanted = pairs >= 0 if CONDITION is None else _value(CONDITION, given, pairs, (pairs,))
    rows += tl.load(row_picks + pairs).to(tl.int64) * width
    queries += tl.load(query_picks + pairs).to(tl.int64) * width
    totals = tl.zeros((PAIRS, 8), tl.float64)
    start, stop = 0, width * tl.max(is_wanted.to(tl.int32))
    while start < stop:
        for step in tl.static_range(0, 32, 8):  # Several loads are under way at once.
            columns = (start + step + tl.arange(0, 8))[None, :]
            inside = is_wanted & (columns < width)
            x = tl.load(rows + columns, inside, 0).to(tl.float64)
            q = tl.load(queries + columns, inside, 0).to(tl.float64)
            w = x if parameters is None else tl.load(parameters + columns, columns < width, 0)
            terms = tl.where(inside, _value(TERM, given, pairs, (x, q, w)), 0)
            totals = totals + terms if IS_SUM else tl.maximum(totals, terms)
        start += 32
    tl.store(out + pairs, _fold(_fold(_fold(totals, IS_SUM), IS_SUM), IS_SUM))
