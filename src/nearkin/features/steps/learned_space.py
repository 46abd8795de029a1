"""The non-linear space of trees and networks."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nearkin.features.config import PipelineConfig
from nearkin.features.steps.base import Task, Transform
from nearkin.rules.spaces.space import Space, learn_space
from nearkin.rules.spaces.targets import Targets
from nearkin.utils.containers.arrays import Matrix, as_dense
from nearkin.utils.locks import cached_property, one_blas_thread
from nearkin.utils.threads import thread_count

_MEMBERS = 4


@dataclass(frozen=True)
class LearnedSpace(Transform, saved_as="space"):
    arrays: dict[str, Any]

    def __post_init__(self) -> None:
        _ = self._space  # This checks them.

    @cached_property
    def _space(self) -> Space:
        return Space.restored(self.arrays)

    @classmethod
    def fit(cls, matrix: Matrix, config: PipelineConfig, task: Task) -> Transform:
        is_category = (
            np.zeros(matrix.shape[1], bool) if task.is_category is None else task.is_category
        )
        targets = Targets.of(task.y, task.score.is_for_classes, task.score.is_balanced)
        members = 1 if not task.is_final else _MEMBERS if len(task.y) < 20_000 else _MEMBERS // 2
        settings = task.unit_numbers(), config.reduce, members, task.seed
        return cls(learn_space(as_dense(matrix), is_category, targets, *settings).saved())

    def transform(self, matrix: Matrix) -> Matrix:
        if len(matrix) <= 512:
            return self._space(matrix)
        with one_blas_thread():
            return self._space(matrix, thread_count(None))
