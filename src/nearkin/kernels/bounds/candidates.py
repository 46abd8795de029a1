"""One query's candidates, for engines whose totals all have the same small error.

That error covers the query and any row near it, so a total gives both bounds on a row's length.
"""

from typing import Any

import numpy as np
from numba import types

from nearkin.kernels.codegen.compiler import helper
from nearkin.kernels.codegen.compress import LANES, append_where
from nearkin.kernels.codegen.emit import F32, Array, Code, Value, Variable, emitted
from nearkin.kernels.tiles.norms import Norm, Slack, power, root
from nearkin.kernels.topk.ordering import kth_or_above


@helper
def total_within(norm: Norm, slack: Slack, length: float, error: float) -> float:
    """Return the largest total of a row that may truly lie within `length`."""
    return power(norm, (length + error) * slack.fuzz, slack.p)


@helper
def total_surely_within(norm: Norm, slack: Slack, length: float, error: float) -> Any:
    """Return a total up to which a row truly lies within `length`, or -1."""
    inner = (length / slack.fuzz - error) / slack.stretch
    return power(norm, inner, slack.p) if inner > error else np.float32(-1)


@emitted(types.int64)
def keep_within(
    code: Code, totals: Array, rows: Array, first: Value, count: Value, limit: Value
) -> Value:
    """Keep those of totals[:count] and rows[first:] that are within the limit, and count them."""
    held = Variable(code.constant(0))
    with code.loop(0, count, LANES) as i:
        some = totals.load(i, LANES)
        chosen = (some <= limit.to(F32)) & code.first_lanes(count - i, LANES)
        targets = (totals, some), (rows.after(first), rows.load(first + i, LANES))
        held.value = append_where(chosen, held.value, targets)
    return held.value


@helper
def prune(
    norm: Norm,
    slack: Slack,
    error: float,
    k: int,
    limit: float,
    totals: np.ndarray,
    count: int,
    rows: np.ndarray,
    first: Any,
) -> tuple[Any, float]:
    """Drop those of totals[:count] and rows[first:] that k others certainly beat.

    Return how many are left, and the new limit on totals.
    """
    kth = root(norm, kth_or_above(totals, 0, count, k), slack.p)
    limit = min(limit, total_within(norm, slack, kth * slack.stretch + error, error))
    return np.uint64(keep_within(totals, rows, np.int64(first), count, limit)), limit
