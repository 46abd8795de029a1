"""One query's candidates, for engines whose totals all have the same small error.

That error covers the query and any row near it, so a total gives both bounds on a row's length.
"""

from typing import Any

import numpy as np

from nearkin.kernels.compiler import helper
from nearkin.kernels.norms import Norm, Slack, power, root
from nearkin.kernels.ordering import kth_or_above


@helper
def total_within(norm: Norm, slack: Slack, length: float, error: float) -> float:
    """Return the largest total of a row that may truly lie within `length`."""
    return power(norm, (length + error) * slack.fuzz, slack.p)


@helper
def narrow(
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
    held = np.uint64(0)
    for i in range(np.uint64(count)):
        total = totals[i]
        totals[held], rows[first + held] = total, rows[first + i]
        held += np.uint64(total <= limit)
    return held, limit
