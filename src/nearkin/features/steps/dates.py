"""A column of dates or times, as a trend and the cycles of the day, week, month and year."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from nearkin.features.config import PipelineConfig
from nearkin.features.extract import Source, Values
from nearkin.features.steps.base import Encoder, Task
from nearkin.rules.scaling import center_and_spread
from nearkin.utils.containers.arrays import Matrix
from nearkin.utils.errors import counted, quoted

_PERIODS = np.array([24, 7, 31, 366])


def _calendar(seconds: np.ndarray) -> np.ndarray:
    """Return the time itself, then the hour, the weekday, and the day of the month and the year."""
    days = np.nan_to_num(seconds // 86400).astype(np.int64).astype("M8[D]")
    within = [(days - days.astype(f"M8[{unit}]")).astype(np.int64) for unit in "MY"]
    parts = np.column_stack([seconds, seconds % 86400 / 3600, (seconds // 86400 + 3) % 7, *within])
    return np.where(np.isnan(seconds)[:, None], np.nan, parts)


@dataclass(frozen=True)
class Dates(Encoder, saved_as="dates"):
    order: str | None  # of day, month and year, as the training rows had it
    kept: np.ndarray  # the features that vary
    # For a plain distance, cycles become points on circles, and all is scaled. Trees need neither.
    mean: np.ndarray | None = None
    deviation: np.ndarray | None = None

    @classmethod
    def fit(
        cls, source: Source, values: Values, config: PipelineConfig, task: Task | None
    ) -> Self | None:
        if not len(seconds := (cells := values[source])[~np.isnan(cells)]):
            return None
        parts = _calendar(seconds)
        is_kept = (np.ptp(parts, axis=0) > 0) & (
            np.ptp(seconds) > [0, 0, 86400, 28 * 86400, 300 * 86400]
        )
        step = cls(source.column, source.detail, np.flatnonzero(is_kept))
        if config.learns_space or not is_kept.any():
            return step if is_kept.any() else None
        mean, deviation = center_and_spread(step._on_circles(seconds), "standard")
        return replace(step, mean=mean, deviation=np.r_[deviation[0], np.ones(len(mean) - 1)])

    @property
    def source(self) -> Source:
        return Source("date", self.column, detail=self.order)

    def _on_circles(self, seconds: np.ndarray) -> np.ndarray:
        cycles = self.kept[(self.kept > 0) & (self.kept != 3)]
        angles = 2 * np.pi * _calendar(seconds)[:, cycles] / _PERIODS[cycles - 1]
        return np.column_stack([seconds, np.sin(angles), np.cos(angles)])

    def transform(self, values: np.ndarray) -> Matrix:
        if self.mean is None or self.deviation is None:
            return _calendar(values)[:, self.kept]
        return np.nan_to_num((self._on_circles(values) - self.mean) / self.deviation)

    def transform_cell(self, cell: Any) -> Any:
        if not re.fullmatch(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d)?)?", text := str(cell)):
            return None
        with suppress(ValueError):
            return self.transform(np.array([text], "M8[s]").astype(np.float64))[0]

    def notes(self, values: Values) -> list[str]:
        unread = (
            np.isnan(values[self.source])
            & values.table.text(self.column).is_not_null().to_numpy()[values.positions]
        )
        return [
            f"In {counted(int(unread.sum()), 'row')}, {quoted(self.column)} is no date."
        ] * bool(unread.any())
