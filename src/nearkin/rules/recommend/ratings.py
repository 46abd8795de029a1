"""The rule that predicts a rating: biases, corrected by the neighbours' residuals."""

import numpy as np

from nearkin.kernels.rules.recommend import correct_ratings
from nearkin.rules.recommend.interactions import (
    MOST_SPOKEN_FOR,
    Interactions,
    as_csr,
    strongest,
    with_values,
)
from nearkin.utils.threads import for_each, spans

_BIAS_ROUNDS = 10
_USER_PRIOR, _ITEM_PRIOR = 10, 5  # as if each had this many more ratings, all as expected
_DAMPING = 0.03  # the weight of "no correction" beside the neighbours


class RatingModel:
    def __init__(self, interactions: Interactions) -> None:
        table, counts = interactions.table, np.diff(interactions.table.indptr)
        users, items = np.arange(len(counts)).repeat(counts), table.indices
        self._mean, self._range = float(table.data.mean()), (table.data.min(), table.data.max())
        centered, by_user = table.data - self._mean, np.zeros(len(counts))
        for _ in range(_BIAS_ROUNDS):
            by_item = np.bincount(items, centered - by_user[users]) / (
                interactions.support + _ITEM_PRIOR
            )
            by_user = np.bincount(users, centered - by_item[items]) / (counts + _USER_PRIOR)
        left = with_values(table, centered - by_user[users] - by_item[items])
        flipped = left.T.tocsr()
        self._residuals = {
            "item": (
                as_csr(flipped),
                strongest(left, interactions.support[items], MOST_SPOKEN_FOR),
            ),
            "user": (as_csr(left), strongest(flipped, counts[flipped.indices], MOST_SPOKEN_FOR)),
        }
        # The last bias is that of number -1, the unknown.
        self._user_biases, self._item_biases = np.append(by_user, 0), np.append(by_item, 0)

    def predict(
        self,
        users: np.ndarray,
        items: np.ndarray,
        kind: str,
        k: int,
        shrinkage: float,
        threads: int,
    ) -> np.ndarray:
        ratings = self._mean + self._user_biases[users] + self._item_biases[items]
        targets, raters = (items, users) if kind == "item" else (users, items)
        by_target, by_rater = self._residuals[kind]
        known = np.flatnonzero((users >= 0) & (items >= 0))
        known = known[np.argsort(targets[known], kind="stable")]
        squares = np.add.reduceat(by_target.weights.astype(np.float64) ** 2, by_target.starts[:-1])
        settings = by_target, by_rater, np.sqrt(squares), shrinkage, _DAMPING

        def correct(part: slice) -> None:
            some, out = known[part], np.empty(part.stop - part.start)
            totals = np.zeros(len(squares)), np.zeros(len(squares), np.int32)
            best = np.empty(k), np.empty(k, np.int64)
            correct_ratings(targets[some], raters[some], *settings, *totals, *best, out)
            ratings[some] += out

        for_each(correct, spans(len(known), max(2000, len(known) // 64)), threads)
        return np.clip(ratings, *self._range)
