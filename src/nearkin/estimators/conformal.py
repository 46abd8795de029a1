"""Calibration on leave-one-out scores, for prediction sets and intervals."""

import numpy as np

from nearkin.search.space import sample

_MOST_ROWS = 10_000  # More would move a coverage by well under 1%.


def calibration_rows(candidates: np.ndarray) -> np.ndarray:
    return sample(np.flatnonzero(candidates), _MOST_ROWS)


def worst_score_to_cover(scores: np.ndarray, coverage: float) -> float:
    """Return the score that a new one stays at or below with at least this probability.

    A new score is as likely to fall in any of the n + 1 gaps among n others.
    """
    rank = int(np.ceil((len(scores) + 1) * coverage - 1e-9))
    return float(np.sort(scores)[rank - 1]) if 0 < rank <= len(scores) else np.inf
