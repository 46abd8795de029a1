"""Series and strings, which some metrics take whole."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from nearkin.features.config import PipelineConfig
from nearkin.features.extract import Source, Values
from nearkin.features.series import resampled
from nearkin.features.steps.base import Encoder, Task
from nearkin.rules.scaling import center_and_spread
from nearkin.utils.containers.arrays import Matrix
from nearkin.utils.containers.ragged import Ragged
from nearkin.utils.errors import InputError, counted


@dataclass(frozen=True)
class Series(Encoder, saved_as="series"):
    """Series as they are for time warping, or else stretched to one `length`."""

    form: str
    steps: tuple[str, ...] | None  # the columns, if each is one step
    channels: int
    window: float | None = None
    length: int | None = None
    mean: np.ndarray | float = 0.0
    deviation: np.ndarray | float = 1.0

    @classmethod
    def fit(
        cls, source: Source, values: Values, config: PipelineConfig, task: Task | None
    ) -> Self | None:
        series = values[source]
        known = source.column, source.kind, source.detail, series.shape[1]
        if config.takes_sequences:
            return cls(*known, config.window)
        length = int(np.median(series.lengths))
        if config.scale == "none":
            return cls(*known, None, length)
        return cls(
            *known, None, length, *center_and_spread(resampled(series, length), config.scale)
        )

    @property
    def source(self) -> Source:
        return Source(self.form, self.column, detail=self.steps)

    def transform(self, values: Ragged) -> Matrix:
        if values.shape[1] != self.channels:
            raise InputError(
                f"The series have {counted(values.shape[1], 'channel')}, and those in training"
                f" had {self.channels}."
            )
        if self.length is None:
            return values
        return (resampled(values, self.length) - self.mean) / self.deviation


@dataclass(frozen=True)
class Strings(Encoder, saved_as="strings"):
    """A column of text, letter for letter."""

    @classmethod
    def fit(
        cls, source: Source, values: Values, config: PipelineConfig, task: Task | None
    ) -> Self | None:
        return cls(source.column)

    @property
    def source(self) -> Source:
        return Source("strings", self.column)

    def transform(self, values: Ragged) -> Matrix:
        return values
