"""The error at every k: one search for the largest, then the vote on each prefix of it."""

from dataclasses import dataclass

import numpy as np

from nearkin.estimators.rules import vote_weights, winning_class
from nearkin.search.index import Index
from nearkin.studies.progress import Advance

_EVERY_K_UP_TO = 25
_SPARSER_STEPS = 30
_QUERIES_PER_BATCH = 1024
_NEIGHBOURS_PER_BATCH = 4_000_000


def k_values(low: int, high: int) -> list[int]:
    """Return every k at the start of a range, then steps that grow in proportion to k."""
    if high - low < _EVERY_K_UP_TO + _SPARSER_STEPS:
        return list(range(low, high + 1))
    knee = max(low, _EVERY_K_UP_TO)
    sparse = np.geomspace(knee, high, _SPARSER_STEPS + 1).round().astype(int)
    return sorted({*range(low, knee), *sparse.tolist()})


def best_k(ks: list[int], errors: np.ndarray) -> int:
    """Of equally good values the largest wins, as it makes the smoothest model."""
    return max(k for k, error in zip(ks, errors, strict=True) if error == errors.min())


@dataclass(frozen=True)
class Sweep:
    """A classifier over the training rows that answers for all the ascending `ks` at once."""

    index: Index
    classes: np.ndarray
    n_classes: int
    weights: str
    ks: list[int]

    def training_errors(
        self, queries: np.ndarray, groups: np.ndarray | None, advance: Advance
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the training and the leave-one-out error of the stored rows `queries`."""
        wrong_with_self, wrong_without = np.zeros((2, len(self.ks)))
        for batch in self._batches(len(queries)):
            rows = queries[batch]
            distances, ids = self.index.search_stored(rows, self.ks[-1], groups=groups)
            truth = self.classes[rows]
            wrong_without += (self._answers(distances, ids) != truth).sum(axis=1)
            # The training error differs only in that the row is its own first neighbour.
            distances = np.column_stack([np.zeros(len(rows)), distances])
            answers = self._answers(distances, np.column_stack([rows, ids]))
            wrong_with_self += (answers != truth).sum(axis=1)
            advance(len(rows))
        return wrong_with_self / len(queries), wrong_without / len(queries)

    def test_errors(
        self, vectors: np.ndarray, truth: np.ndarray, k: int, advance: Advance
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the error of new rows at every k, and their predicted classes at `k`."""
        wrong, predicted = np.zeros(len(self.ks)), np.empty_like(truth)
        for batch in self._batches(len(vectors)):
            answers = self._answers(*self.index.search(vectors[batch], self.ks[-1]))
            wrong += (answers != truth[batch]).sum(axis=1)
            predicted[batch] = answers[self.ks.index(k)]
            advance(answers.shape[1])
        return wrong / len(vectors), predicted

    def _answers(self, distances: np.ndarray, ids: np.ndarray) -> np.ndarray:
        """Return one row of predicted classes for each k."""
        classes, votes = self.classes[ids], vote_weights(distances, self.weights)
        return np.stack(
            [winning_class(classes[:, :k], votes[:, :k], self.n_classes) for k in self.ks]
        )

    def _batches(self, n_queries: int) -> list[slice]:
        size = max(1, min(_QUERIES_PER_BATCH, _NEIGHBOURS_PER_BATCH // self.ks[-1]))
        return [slice(start, start + size) for start in range(0, n_queries, size)]
