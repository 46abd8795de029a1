"""The rows that a scan could not rule out, with bounds on their distances.

If k rows have an upper bound of at most u, the k-th distance is at most u, and a row whose lower
bound is above u cannot be in the answer or tie with it. So the k-th upper bound is a query's
`limit`, and most rows are dropped without ever being measured.
"""

from typing import NamedTuple

import numpy as np

from nearkin.kernels.compiler import helper, kernel
from nearkin.kernels.ordering import kth_or_above


class Shortlist(NamedTuple):
    """Query q has `counts[q]` entries in the flat arrays, from q · capacity on."""

    rows: np.ndarray  # int32
    lower: np.ndarray  # float32
    upper: np.ndarray  # float32
    counts: np.ndarray  # int64
    limits: np.ndarray  # float32
    tighten_at: np.ndarray  # int64: the count at which a new limit is worth working out
    capacity: int
    k: int


@helper
def _prune(shortlist: Shortlist, query: int) -> None:
    start, limit = np.uint64(query * shortlist.capacity), shortlist.limits[query]
    kept = start
    for i in range(start, start + np.uint64(shortlist.counts[query])):
        lower = shortlist.lower[i]
        shortlist.lower[kept], shortlist.upper[kept] = lower, shortlist.upper[i]
        shortlist.rows[kept] = shortlist.rows[i]
        kept += np.uint64(lower <= limit)
    count = np.int64(kept - start)
    shortlist.counts[query] = count
    shortlist.tighten_at[query] = max(int(count), shortlist.k) * 3 // 2 + 4


@helper
def tighten(shortlist: Shortlist, query: int) -> None:
    """Lower a query's limit to its k-th upper bound, and drop the rows beyond it."""
    count = shortlist.counts[query]
    if count >= shortlist.k:
        kth = kth_or_above(shortlist.upper, query * shortlist.capacity, count, shortlist.k)
        shortlist.limits[query] = min(shortlist.limits[query], kth)
    _prune(shortlist, query)


@kernel
def take(shortlist: Shortlist, above: int, most: int, starts: np.ndarray, out: np.ndarray) -> None:
    """From each query with more than `above` rows, move about the `most` nearest ones to `out`."""
    taken = np.uint64(0)
    for query in range(len(starts) - 1):
        if shortlist.counts[query] > above:
            tighten(shortlist, query)
        first, count = query * shortlist.capacity, shortlist.counts[query]
        if count > above:
            bar = np.float32(np.inf)
            if count > most:
                bar = kth_or_above(shortlist.lower, first, count, most)
            kept = start = np.uint64(first)
            for i in range(start, start + np.uint64(count)):
                lower = shortlist.lower[i]
                out[taken] = shortlist.rows[kept] = shortlist.rows[i]
                shortlist.lower[kept], shortlist.upper[kept] = lower, shortlist.upper[i]
                taken += np.uint64(lower <= bar)
                kept += np.uint64(lower > bar)
            shortlist.counts[query] = kept - start
        starts[query + 1] = taken
