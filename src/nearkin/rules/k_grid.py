"""Which values of k to try, and which to choose from their scores."""

import numpy as np

from nearkin.utils.errors import InputError

_EVERY_K_UP_TO = 25
_SPARSER_STEPS = 30
_SAME_SCORE = 1e-12


def k_values(low: int, high: int) -> list[int]:
    """Return every k at the start of a range, then steps that grow in proportion to k."""
    if high - low < _EVERY_K_UP_TO + _SPARSER_STEPS:
        return list(range(low, high + 1))
    knee = max(low, _EVERY_K_UP_TO)
    sparse = np.geomspace(knee, high, _SPARSER_STEPS + 1).round().astype(int)
    return sorted({*range(low, knee), *sparse.tolist()})


def default_ks(rows: int, odd: bool) -> list[int]:
    """Go up to 2 √rows, but to no more than half the rows, where a vote says little."""
    high = max(1, min(max(30, int(2 * np.sqrt(rows))), 500, rows // 2))
    ks = k_values(1, high)
    return sorted({k - 1 + k % 2 for k in ks}) if odd else ks


def ks_around(best: int, tried: list[int], odd: bool) -> list[int]:
    """Return some untried values between the best k's neighbours in the grid."""
    below = max((k for k in tried if k < best), default=best)
    above = min((k for k in tried if k > best), default=best)
    untried = [k for k in range(below, above) if k not in tried and (k % 2 or not odd)]
    return untried[:: len(untried) // 12 + 1]


def best(ks: np.ndarray, scores: np.ndarray, margin: float = 0) -> int:
    """Return the place of the largest k, the smoothest model, within a margin of the best score."""
    if np.isnan(scores).all():
        raise InputError("every candidate's score is NaN")
    top = np.nanmax(scores)
    contenders = np.flatnonzero(scores >= top - margin - _SAME_SCORE * abs(top))
    return int(contenders[np.argmax(ks[contenders])])


def elbow(ks: np.ndarray, scores: np.ndarray) -> int:
    """Return the place, among rising ks, after which the score gains little more.

    That is where the best score so far stands highest above the line from its first to its last.
    """
    gains = np.fmax.accumulate(np.nan_to_num(scores, nan=np.nanmin(scores)))
    gains -= gains[0]
    if not gains[-1] > 0:
        return 0
    return int(np.argmax(gains / gains[-1] - (ks - ks[0]) / (ks[-1] - ks[0])))
