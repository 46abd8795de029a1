"""The rows that a scan could not rule out, with bounds on their distances.

If k rows have an upper bound of at most u, the k-th distance is at most u, and a row whose lower
bound is above u cannot be in the answer or tie with it. So the k-th upper bound is a query's
`limit`, and most rows are dropped without ever being measured.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import types

from nearkin.kernels.codegen.compiler import helper, kernel
from nearkin.kernels.codegen.compress import LANES, append_where
from nearkin.kernels.codegen.emit import F32, Array, Buffer, Code, Value, Variable, emitted
from nearkin.kernels.topk.ordering import kth_or_above


class Shortlist(NamedTuple):
    """Query q has `counts[q]` entries in the flat arrays, from q · capacity on."""

    rows: Buffer  # int32
    lower: Buffer  # float32
    upper: Buffer  # float32
    counts: Buffer  # int64
    limits: np.ndarray  # float32
    tighten_at: np.ndarray  # int64: the count at which a new limit is worth working out
    capacity: Any  # a multiple of LANES
    k: int


@emitted(types.int64)
def _keep(code: Code, shortlist: Shortlist, query: Value, above: Value, up_to: Value) -> Value:
    """Keep the rows whose lower bounds are in a range, and return their number."""
    start = query * shortlist.capacity
    stop, kept = start + shortlist.counts[query], Variable(start)
    with code.loop(start, stop, LANES) as i:
        targets = [(array, array.load(i, LANES)) for array in shortlist[:3]]
        lower = targets[1][1]
        chosen = (
            (lower > above.to(F32)) & (lower <= up_to.to(F32)) & code.first_lanes(stop - i, LANES)
        )
        kept.value = append_where(chosen, kept.value, targets)
    return kept.value - start


@emitted(types.int64)
def _copy_rows(
    code: Code, shortlist: Shortlist, query: Value, up_to: Value, out: Array, place: Value
) -> Value:
    start = query * shortlist.capacity
    stop, end = start + shortlist.counts[query], Variable(place)
    with code.loop(start, stop, LANES) as i:
        chosen = (shortlist.lower.load(i, LANES) <= up_to.to(F32)) & code.first_lanes(
            stop - i, LANES
        )
        end.value = append_where(chosen, end.value, [(out, shortlist.rows.load(i, LANES))])
    return end.value


@helper
def tighten(shortlist: Shortlist, query: int) -> None:
    """Lower a query's limit to its k-th upper bound, and drop the rows beyond it."""
    count = shortlist.counts[query]
    if count >= shortlist.k:
        kth = kth_or_above(shortlist.upper, query * shortlist.capacity, count, shortlist.k)
        shortlist.limits[query] = min(shortlist.limits[query], kth)
    count = shortlist.counts[query] = _keep(shortlist, query, -1.0, shortlist.limits[query])
    shortlist.tighten_at[query] = max(count, shortlist.k) * 3 // 2 + 4


@kernel
def take(shortlist: Shortlist, above: int, most: int, starts: np.ndarray, out: np.ndarray) -> None:
    """From each query with more than `above` rows, move about the `most` nearest ones to `out`."""
    taken = 0
    for query in range(len(starts) - 1):
        if shortlist.counts[query] > above:
            tighten(shortlist, query)
        first, count = query * shortlist.capacity, shortlist.counts[query]
        if count > above:
            bar = np.float32(np.inf)
            if count > most:
                bar = kth_or_above(shortlist.lower, first, count, most)
            taken = _copy_rows(shortlist, query, bar, out, taken)
            shortlist.counts[query] = _keep(shortlist, query, bar, np.inf)
        starts[query + 1] = taken
