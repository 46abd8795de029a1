"""The two kinds of step. Each holds only plain data, which is what a saved model keeps of it."""

from dataclasses import dataclass, fields
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from nearkin.features.config import PipelineConfig
from nearkin.features.extract import Source, Values
from nearkin.rules.groups import group_numbers_of
from nearkin.rules.scores import Score
from nearkin.utils.containers.arrays import Matrix


class Task(NamedTuple):
    """What a step may learn from, besides the rows."""

    y: np.ndarray  # class numbers, or quantities
    score: Score
    seed: int = 0
    units: np.ndarray | None = None  # equal for rows that must be held out together
    is_final: bool = True  # If not, this is one of several folds, which may take less care.
    is_category: np.ndarray | None = None  # for each feature

    def first(self, count: int) -> Task:
        return self._replace(
            y=self.y[:count], units=None if self.units is None else self.units[:count]
        )

    def unit_numbers(self) -> np.ndarray:
        return np.arange(len(self.y)) if self.units is None else group_numbers_of(self.units)


class Step:
    """A subclass gives its name in a saved file as `saved_as`, and so may a field's metadata."""

    by_saved_name: ClassVar[dict[str, type[Step]]] = {}
    saved_name: ClassVar[str]

    def __init_subclass__(cls, saved_as: str | None = None) -> None:
        if saved_as is not None:
            cls.saved_name, Step.by_saved_name[saved_as] = saved_as, cls

    @classmethod
    def _saved_names(cls) -> dict[str, str]:
        return {each.metadata.get("saved_as", each.name): each.name for each in fields(cls)}  # type: ignore[arg-type]

    def saved(self) -> dict[str, Any]:
        own = {saved: getattr(self, name) for saved, name in self._saved_names().items()}
        return {"step": self.saved_name, **own}

    @staticmethod
    def restored(saved: dict[str, Any]) -> Step:
        cls = Step.by_saved_name[saved.pop("step")]
        return cls(**{cls._saved_names()[name]: value for name, value in saved.items()})


@dataclass(frozen=True)
class Encoder(Step):
    """Turns one column's values into features."""

    column: str

    @classmethod
    def fit(
        cls, source: Source, values: Values, config: PipelineConfig, task: Task | None
    ) -> Self | None:
        """Return None if the column gives no feature."""
        raise NotImplementedError

    @property
    def source(self) -> Source:
        raise NotImplementedError

    def transform(self, values: Any) -> Matrix:
        raise NotImplementedError

    def transform_training(self, values: Any, task: Task | None) -> Matrix:
        """Return the features of the rows that the step was fitted on."""
        return self.transform(values)

    def transform_cell(self, cell: Any) -> Any:
        """Return one Python value's features, or None if only the readers can tell what it
        means."""
        return None

    def check(self, values: Values) -> None:
        """Refuse new rows that would be misread."""

    def notes(self, values: Values) -> list[str]:
        """Say what is odd about new rows."""
        return []

    def stretched(self, factor: float, width: int) -> Self:
        """Return the step whose `width` features are so many times as large."""
        raise NotImplementedError


class Transform(Step):
    """Changes the whole matrix of features."""

    @classmethod
    def fit(cls, matrix: Matrix, config: PipelineConfig, task: Task) -> Transform:
        """The rows are in a random order."""
        raise NotImplementedError

    def transform(self, matrix: Matrix) -> Matrix:
        raise NotImplementedError
