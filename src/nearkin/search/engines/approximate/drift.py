"""Notice that queries have become further from the rows, long before audits would show it."""

from bisect import bisect_left

import numpy as np

_REMEMBERED, _ENOUGH = 256, 64
# Unchanged queries raise an alarm about once in 50,000. Those whose mean rank is 0.8 take 18.
_ALLOWANCE, _ALARM = 0.68, 2.2


class Drift:
    """A CUSUM chart (Page, 1954) of the rank that each query's nearest distance has among those of
    the audited queries. A step that is lost under threads is harmless."""

    def __init__(self, expected: np.ndarray | None = None) -> None:
        """The `expected` distances stand in until enough queries have been audited."""
        self._usual = [] if expected is None else sorted(expected.tolist())
        self._audited, self._sum = np.empty(0), 0.0

    def learn(self, distances: np.ndarray) -> None:
        self._audited = np.append(self._audited, distances)[-_REMEMBERED:]
        if len(self._audited) >= min(len(self._usual), _ENOUGH):
            self._usual = sorted(self._audited.tolist())

    def is_alarmed_by(self, distance: float) -> bool:
        if usual := self._usual:
            self._sum = max(0.0, self._sum + bisect_left(usual, distance) / len(usual) - _ALLOWANCE)
        return self._sum > _ALARM
