"""Missing values filled from the nearest rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nearkin.features.config import PipelineConfig
from nearkin.features.steps.base import Task, Transform
from nearkin.utils.containers.arrays import Matrix

MOST_DONORS = 10_000


@dataclass(frozen=True)
class Imputed(Transform, saved_as="imputed"):
    imputer: Any

    @classmethod
    def fit(cls, matrix: Matrix, config: PipelineConfig, task: Task | None) -> Transform:
        from nearkin.estimators.impute import KNNImputer  # It brings scikit-learn, which is slow.

        return cls(KNNImputer(keep_empty_features=True).fit(matrix[:MOST_DONORS]))

    def transform(self, matrix: Matrix) -> Matrix:
        return self.imputer.transform(matrix)

    def without(self, is_gone: np.ndarray) -> Imputed:
        """Forget the values of some training rows."""
        donors = self.imputer._donors.numbers.copy()
        donors[is_gone[: len(donors)]] = np.nan
        return Imputed(type(self.imputer)(keep_empty_features=True).fit(donors))
