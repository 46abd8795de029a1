"""The features that go most with the target."""

from dataclasses import dataclass

import numpy as np

from nearkin.features.config import PipelineConfig
from nearkin.features.steps.base import Task, Transform
from nearkin.utils.containers.arrays import Matrix
from nearkin.utils.moments import variances


@dataclass(frozen=True)
class Selected(Transform, saved_as="selected"):
    features: np.ndarray

    def __post_init__(self) -> None:
        # From a damaged file, NaN would pass SciPy's check of bounds and then write beyond them.
        if np.asarray(self.features).dtype.kind not in "iu":
            raise ValueError("the selected features are not whole numbers")

    @classmethod
    def fit(cls, matrix: Matrix, config: PipelineConfig, task: Task) -> Transform:
        from sklearn.feature_selection import f_classif, r_regression

        varies, merits = np.flatnonzero(variances(matrix) > 0), np.full(matrix.shape[1], -1.0)
        if len(varies):
            some, y = matrix[:, varies].astype(np.float64), task.y
            with np.errstate(all="ignore"):
                found = (
                    f_classif(some, y)[0] if task.score.is_for_classes else r_regression(some, y)
                )
            merits[varies] = np.abs(np.nan_to_num(found))
        return cls(np.sort(np.argsort(-merits, kind="stable")[: int(config.amount or 1)]))

    def transform(self, matrix: Matrix) -> Matrix:
        return matrix[:, self.features]
