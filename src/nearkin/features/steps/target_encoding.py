"""Text, or a category among very many, as what it says about the target."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import lsqr

from nearkin.features.config import PipelineConfig
from nearkin.features.extract import Source, Values
from nearkin.features.steps.base import Encoder, Step, Task
from nearkin.features.steps.categorical import Categories
from nearkin.features.steps.text import Terms
from nearkin.rules.groups import dealt_out
from nearkin.rules.spaces.targets import Targets
from nearkin.utils.containers.arrays import Matrix
from nearkin.utils.locks import cached_property

_MOST_OUTPUTS = 20


@dataclass(frozen=True)
class TargetEncoding(Encoder, saved_as="target_encoding"):
    """A ridge regression on the terms, or on the category. For a category that is a shrunk mean."""

    inner: dict[str, Any]  # the saved step that gives those
    coefficients: np.ndarray

    @classmethod
    def fit(
        cls, source: Source, values: Values, config: PipelineConfig, task: Task | None
    ) -> Self | None:
        kind = Categories if source.kind == "many categories" else Terms
        plain = Source("category" if kind is Categories else "words", source.column)
        step = kind.fit(plain, values, replace(config, metric="hamming"), task)
        if step is None or task is None:
            return None
        self = cls(source.column, step.saved(), np.empty(0))
        return replace(self, coefficients=_ridge(self._features(values[plain]), _outputs(task)))

    @cached_property
    def encoder(self) -> Any:
        return Step.restored(dict(self.inner))

    @property
    def source(self) -> Source:
        return self.encoder.source

    def _features(self, values: Any) -> Any:
        if isinstance(self.encoder, Terms):
            return self.encoder.transform(values)
        codes, width = self.encoder.codes(values), len(self.encoder.categories)
        return sparse.csr_array(
            (0.5 * (codes >= 0), codes.clip(0), np.arange(len(codes) + 1)), (len(codes), width)
        )

    def stretched(self, factor: float, width: int) -> Self:
        return self

    def transform(self, values: Any) -> Matrix:
        return self._features(values) @ self.coefficients

    def transform_cell(self, cell: Any) -> Any:
        code = None if isinstance(self.encoder, Terms) else self.encoder.code_of(cell)
        return None if code is None else 0.5 * self.coefficients[code]

    def transform_training(self, values: Any, task: Task | None) -> Matrix:
        """A row's own target must not be in its features, so each fold's come from the others."""
        assert task is not None
        features, outputs = self._features(values), _outputs(task)
        folds = dealt_out(np.zeros(len(outputs), int), task.unit_numbers(), 5, task.seed)
        encoded = np.zeros(outputs.shape)
        for fold in np.unique(folds) if np.ptp(folds) else ():
            held, others = np.flatnonzero(folds == fold), np.flatnonzero(folds != fold)
            encoded[held] = features[held] @ _ridge(features[others], outputs[others])
        return encoded


def _outputs(task: Task) -> np.ndarray:
    if not task.score.is_for_classes:
        return Targets.of(task.y, False).values
    sizes = np.bincount(task.y)
    commonest = np.argsort(-sizes, kind="stable")[
        : max(1, min(_MOST_OUTPUTS, np.count_nonzero(sizes) - 1))
    ]
    return (task.y[:, None] == commonest) * 1.0


def _ridge(features: Any, outputs: np.ndarray) -> np.ndarray:
    centered = (outputs - outputs.mean(axis=0)).T.astype(np.float64)
    return np.column_stack([lsqr(features, each, damp=0.8, iter_lim=40)[0] for each in centered])
