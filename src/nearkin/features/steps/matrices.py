"""Columns that hold many numbers for each row: a sparse matrix, an image or an embedding."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from nearkin.features.config import PipelineConfig
from nearkin.features.extract import Source, Values
from nearkin.features.steps.base import Encoder, Task
from nearkin.readers.media.images import WHITE
from nearkin.rules.scaling import center_and_spread
from nearkin.utils.containers.arrays import Matrix
from nearkin.utils.errors import InputError, quoted


@dataclass(frozen=True)
class SparseBlock(Encoder, saved_as="sparse"):
    """A sparse matrix. `scales` has a factor for each of its columns, or one for all."""

    width: int
    scales: np.ndarray

    @classmethod
    def fit(
        cls, source: Source, values: Values, config: PipelineConfig, task: Task | None
    ) -> Self | None:
        cells = values[source]
        is_scaled = config.scale != "none" and cells.shape[1] < 1 << 24
        largest = abs(cells).max(axis=0).toarray().ravel() if is_scaled else np.ones(1)
        return cls(source.column, cells.shape[1], 1 / np.where(largest > 0, largest, 1))

    def stretched(self, factor: float, width: int) -> Self:
        return replace(self, scales=self.scales * factor)

    @property
    def source(self) -> Source:
        return Source("sparse", self.column)

    def transform(self, values: Any) -> Matrix:
        values = values.copy()
        values.resize(values.shape[0], self.width)  # A file ends at the last column that it uses.
        values.data *= self.scales[values.indices] if len(self.scales) > 1 else self.scales[0]
        return values


@dataclass(frozen=True)
class Block(Encoder):
    """Many numbers for each row, scaled if there is a mean."""

    kind: ClassVar[str]
    mean: np.ndarray | None = None
    deviation: np.ndarray | None = None
    white: int = WHITE  # the value that stands for white in a 16-bit image

    @classmethod
    def fit(
        cls, source: Source, values: Values, config: PipelineConfig, task: Task | None
    ) -> Self | None:
        if config.scale == "none":
            return cls(source.column, white=values.white)
        return cls(source.column, *center_and_spread(values[source], config.scale), values.white)

    def stretched(self, factor: float, width: int) -> Self:
        if self.deviation is None:
            return replace(self, mean=np.zeros(width), deviation=np.full(width, 1 / factor))
        return replace(self, deviation=self.deviation / factor)

    @property
    def source(self) -> Source:
        return Source(self.kind, self.column)

    def transform(self, values: np.ndarray) -> np.ndarray:
        if self.mean is None or self.deviation is None:
            return values
        scaled = np.subtract(values, self.mean, dtype=np.float32)
        return np.divide(scaled, self.deviation.astype(np.float32), out=scaled)


class GreyImage(Block, saved_as="grey_image"):
    kind = "grey"


class Pixels(Block, saved_as="pixels"):
    kind = "pixels"


class FineDescriptors(Block, saved_as="descriptors"):
    kind = "fine descriptors"


class Descriptors(Block, saved_as="robust_descriptors"):
    kind = "descriptors"


@dataclass(frozen=True)
class Embedding(Block, saved_as="embedding"):
    of: str = ""  # the source's kind
    model: str = ""
    fingerprint: str | None = None
    pooling: str | None = "mean"  # as in format 1, or None for the model's own conventions

    @classmethod
    def fit(
        cls, source: Source, values: Values, config: PipelineConfig, task: Task | None
    ) -> Self | None:
        step, encoder = super().fit(source, values, config, task), values.encoder
        return step and replace(
            step,
            of=source.kind,
            model=source.model or "",
            fingerprint=encoder.fingerprint,
            pooling=None,
        )

    def check(self, values: Values) -> None:
        if not values.encoder.matches(self.fingerprint):
            raise InputError(f"The files of {quoted(self.model, 200)} have changed since training.")

    @property
    def source(self) -> Source:
        return Source(self.of, self.column, self.model, self.pooling)
