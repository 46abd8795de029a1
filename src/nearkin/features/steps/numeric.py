"""A column of numbers."""

from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, Self

import numpy as np

from nearkin.features.config import PipelineConfig
from nearkin.features.extract import Source, Values
from nearkin.features.steps.base import Encoder, Task
from nearkin.readers.numbers import changes_size
from nearkin.rules.scaling import center_and_spread
from nearkin.utils.errors import InputError, quoted


def knee_of(known: np.ndarray) -> float | None:
    """For amounts with a long upper tail, return a small typical one."""
    if not len(known) or known.min() < 0 or len(np.unique(known[:2000])) < 10:
        return None
    deviations = (known - known.mean()) / known.max()
    is_skewed = np.mean(deviations**3) > np.mean(deviations**2) ** 1.5
    return float(np.quantile(known[known > 0], 0.05)) if is_skewed else None


@dataclass(frozen=True)
class Number(Encoder, saved_as="number"):
    """A gap becomes `fill`. With a `knee`, values well above it count by their logarithm."""

    fill: float
    mean: float
    deviation: float
    knee: float | None = None
    flags_missing: bool = field(default=False, metadata={"saved_as": "flags_gaps"})
    is_loose: bool = False  # whether other text is a gap, and not an error
    unit: str | None = None  # as the training rows wrote it

    @classmethod
    def fit(
        cls, source: Source, values: Values, config: PipelineConfig, task: Task | None
    ) -> Self | None:
        cells = values[source]
        if not len(known := cells[~np.isnan(cells)]):
            return None
        fill = float(known.mean() if config.impute == "mean" else np.median(known))
        knee = knee_of(known) if config.scale == "log" else None
        step = cls(source.column, fill, 0.0, 1.0, knee, is_loose=source.kind != "number")
        if config.scale != "none":
            center, spread = center_and_spread(step.transform(known), config.scale)
            step = replace(step, mean=center.item(), deviation=spread.item())
        return replace(
            step,
            fill=np.nan if config.impute == "knn" or config.learns_space else fill,
            flags_missing=config.impute == "flagged" and len(known) < len(cells),
            unit=values.table.unit(source.column),
        )

    def transform_cell(self, cell: Any) -> Any:
        if self.unit or not (cell is None or isinstance(cell, Real)) or isinstance(cell, bool):
            return None
        value = np.nan if cell is None else float(cell)
        if self.knee or self.flags_missing or abs(value) > 1e100:
            return self.transform(np.array([value]))[0] if not abs(value) > 1e100 else None
        return [((self.fill if value != value else value) - self.mean) / self.deviation]

    def notes(self, values: Values) -> list[str]:
        is_empty = len(values) > 1 and np.isnan(values[self.source]).all()
        name, unit = quoted(self.column), values.table.unit(self.column)
        if self.unit == "" and unit[:1].isalpha():
            return [
                f"{name} is in {quoted(unit)}, which is taken for the unit of the training rows."
            ]
        return [f"No row has a value in {name}."] * bool(is_empty)

    def check(self, values: Values) -> None:
        """No unit passes for the known one, unless 0.9 stands where 90% did, or the reverse."""
        table = values.table
        if self.unit is None or (unit := table.unit(self.column)) == self.unit:
            return
        largest = np.fmax.reduce(np.abs(table.numbers(self.column)[0]), initial=0)
        is_share = self.unit == "%" and 0 < largest <= 1 < abs(self.fill)
        is_per_cent = unit == "%" and abs(self.fill) <= 1
        if (unit and self.unit) or is_share or is_per_cent or (unit != "%" and changes_size(unit)):
            now, before = (quoted(each) if each else "plain numbers" for each in (unit, self.unit))
            raise InputError(
                f"Column {quoted(self.column)} of {table.name} is in {now}, but the model learned "
                f"it in {before}. Convert it."
            )

    @property
    def source(self) -> Source:
        return Source("loose number" if self.is_loose else "number", self.column)

    def transform(self, values: np.ndarray) -> np.ndarray:
        filled = np.where(missing := np.isnan(values), self.fill, values)
        filled = filled if self.knee is None else np.arcsinh(filled / self.knee)
        scaled = (filled - self.mean) / self.deviation
        return np.column_stack([scaled, missing]) if self.flags_missing else scaled[:, None]
