"""The error at every k: one search for the largest, then the vote on each prefix of it."""

from dataclasses import dataclass

import numpy as np

from nearkin.estimators.classifiers import KNeighborsClassifier
from nearkin.estimators.sweep import Sweep
from nearkin.search.queries import Stored
from nearkin.search.threads import spans
from nearkin.studies.progress import Advance

_QUERIES_PER_BATCH = 1024


@dataclass(frozen=True)
class EveryK:
    """A fitted classifier that answers for all the ascending `ks` at once."""

    model: KNeighborsClassifier
    classes: np.ndarray
    ks: list[int]

    def training_errors(
        self, queries: np.ndarray, groups: np.ndarray | None, advance: Advance
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the training and the leave-one-out error of the stored rows `queries`."""
        wrong_with_self, wrong_without = np.zeros((2, len(self.ks)))
        for batch in spans(len(queries), _QUERIES_PER_BATCH):
            sweep = Sweep(self.model, Stored(queries[batch], groups), self.ks[-1])
            truth = self.classes[queries[batch]]
            wrong_without += (sweep.predictions(self.ks) != truth).sum(axis=1)
            wrong_with_self += (sweep.with_selves().predictions(self.ks) != truth).sum(axis=1)
            advance(len(truth))
        return wrong_with_self / len(queries), wrong_without / len(queries)

    def test_errors(
        self, vectors: np.ndarray, truth: np.ndarray, k: int, advance: Advance
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the error of new rows at every k, and their predicted classes at `k`."""
        wrong, predicted = np.zeros(len(self.ks)), np.empty_like(truth)
        for batch in spans(len(vectors), _QUERIES_PER_BATCH):
            answers = Sweep(self.model, vectors[batch], self.ks[-1]).predictions(self.ks)
            wrong += (answers != truth[batch]).sum(axis=1)
            predicted[batch] = answers[self.ks.index(k)]
            advance(answers.shape[1])
        return wrong / len(vectors), predicted
