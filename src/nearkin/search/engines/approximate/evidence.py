"""The least effort that reaches a recall, by the audits of one kind of query."""

from typing import NamedTuple

import numpy as np

LEAST_DEPTH = 10  # of an audit
_ALONE, _BESIDE_PRIOR = 32, 8  # the audited queries without which a search is exact
_MOST_QUERIES, _MOST_VALUES = 1000, 500_000  # that are remembered
_RECENT_AUDITS = 6


class Setting(NamedTuple):
    effort: float
    recall: float  # that this effort gave the audited queries


EXACT = Setting(np.inf, 1.0)


def _effort_for(needed: np.ndarray, share: float) -> float:
    place = int(np.clip(np.ceil(share * needed.size) - 1, 0, needed.size - 1))
    return float(np.partition(needed, place, axis=None)[place])


def _standard_error(needed: np.ndarray, recall: float) -> float:
    """That of the mean recall. A query's neighbours are found or missed together."""
    spread = (needed <= _effort_for(needed, recall)).mean(axis=1).var()
    return float(np.sqrt(max(spread, recall * (1 - recall) / needed.shape[1]) / len(needed)))


class Evidence:
    """An audit has a line for each query, with the effort needed for each rank. Nothing here
    changes, so that one thread can search while another learns.

    The `prior` is an audit of stored rows. It only ever adds to what the user's own queries show,
    and is dropped once they contradict it.
    """

    def __init__(
        self, recall: float, prior: np.ndarray | None = None, audits: tuple[np.ndarray, ...] = ()
    ) -> None:
        self.recall, self.prior, self.audits = recall, prior, audits
        self.settings: dict[int, Setting] = {}  # by k
        self.is_doubtful = False  # whether the latest audits hint that the older ones are stale

    def _own(self, k: int, last: int = 0) -> np.ndarray:
        deep = [audit[:, :k] for audit in self.audits[-last:] if audit.shape[1] >= k]
        return np.vstack([np.empty((0, k), np.float32), *deep])

    def count(self, k: int) -> int:
        return sum(len(audit) for audit in self.audits if audit.shape[1] >= k)

    def setting(self, k: int) -> Setting:
        return self.settings.get(k) or self.settings.setdefault(k, self._setting(k, _BESIDE_PRIOR))

    def expected(self, k: int) -> Setting:
        """The same, but trusting the prior before any query has borne it out."""
        return self._setting(k, 0)

    def _setting(self, k: int, fewest: int) -> Setting:
        own = pooled = self._own(k)
        if self.prior is not None and self.prior.shape[1] >= k:
            pooled = np.vstack([own, self.prior[:, :k]])
        # A sample must be large enough to have held some misses.
        shows_misses = len(pooled) * min(k, 3) * (1 - self.recall) >= 3
        if len(own) < fewest or len(pooled) < _ALONE or not shows_misses:
            return EXACT
        # Aim high enough that new queries fall at most 0.01 short.
        error = _standard_error(pooled, self.recall)
        effort = _effort_for(pooled, self.recall + max(1.8 * error, 3 * error - 0.01))
        if not len(own):
            return Setting(effort, self.recall)
        if pooled is not own:
            margin = min(_standard_error(own, self.recall), 0.007)
            effort = max(effort, _effort_for(own, self.recall + margin))
        return Setting(effort, float(np.mean(own <= effort)))

    def shortfall(self, needed: np.ndarray) -> float:
        """Say by how many standard errors some queries would have missed the recall."""
        effort = self.expected(needed.shape[1]).effort
        if effort == np.inf or not len(needed):
            return 0
        return (self.recall - np.mean(needed <= effort)) / _standard_error(needed, self.recall)

    def with_audit(self, audit: np.ndarray, k: int) -> Evidence:
        """Return the evidence with one more audit, and without what that has shown to be stale."""
        audits, k = [*self.audits, audit], min(max(k, LEAST_DEPTH), audit.shape[1])
        while audits[1:] and (
            sum(map(len, audits[1:])) >= _MOST_QUERIES or sum(a.size for a in audits) > _MOST_VALUES
        ):
            del audits[0]
        grown = Evidence(self.recall, self.prior, tuple(audits))
        for last in range(1, min(len(audits), _RECENT_AUDITS) + 1):
            if (shortfall := self.shortfall(grown._own(k, last))) > 3:
                grown = Evidence(self.recall, None, tuple(audits[-last:]))
                break
            grown.is_doubtful |= shortfall > 1.5
        for known in [*self.settings]:  # so that no query has to
            grown.setting(known)
        return grown
