"""A column of categories."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl

from nearkin.features.config import PipelineConfig
from nearkin.features.extract import Source, Values
from nearkin.features.steps.base import Encoder, Task
from nearkin.readers.cells import MISSING_LIKE, missing_among_text, respelt_like, unify_spellings
from nearkin.utils.containers.categories import is_missing, one_hot
from nearkin.utils.errors import counted, listed, quoted
from nearkin.utils.locks import cached_property

MOST_CATEGORIES = 100
MOST_CODES = 250  # A tree has a bin for each.


@dataclass(frozen=True)
class Categories(Encoder, saved_as="categories"):
    """One 0/1 feature for each category, None being a gap. Any other category has all zeros.

    `as_codes` gives a single feature instead, for the metrics that only ask whether two are equal.
    """

    categories: list[str | None]
    as_codes: bool = False
    keeps_missing: bool = False  # as NaN, for the metrics that skip them

    @classmethod
    def fit(
        cls, source: Source, values: Values, config: PipelineConfig, task: Task | None
    ) -> Self | None:
        # Not standardised: that would put a rare category far from everything.
        cells = values[source]
        cells = cells.set(missing_among_text(cells).fill_null(False), None)
        if not config.compares_codes and len(words := cells.filter(cells.is_in(MISSING_LIKE))):
            cells = cells.set(cells.is_in(MISSING_LIKE), None).fill_null(words.mode().min())
        counts = unify_spellings(cells)[0].rename("value").value_counts()
        if task is not None and config.learns_space and len(cells) > 200:
            # One row teaches a space nothing about its category.
            counts = counts.filter(pl.col("count") > 1) if counts["count"].max() != 1 else counts
        commonest = counts.sort("count", "value", descending=[True, False])["value"].to_list()
        kept = commonest if config.compares_codes else commonest[:MOST_CATEGORIES]
        if config.learns_space and not config.compares_codes:
            return cls(source.column, commonest[:MOST_CODES], True)
        return cls(source.column, kept, config.compares_codes)

    @property
    def source(self) -> Source:
        return Source("category", self.column)

    def transform(self, values: pl.Series) -> np.ndarray:
        codes = self.codes(values)
        if self.keeps_missing:
            gap = self.categories.index(None) if None in self.categories else -2
            codes = np.where(values.is_null().to_numpy() | (codes == gap), np.nan, codes)
        return codes[:, None] + 1.0 if self.as_codes else one_hot(codes, len(self.categories))

    def codes(self, values: pl.Series) -> np.ndarray:
        places = self._places
        cells = respelt_like(values, [*filter(None, places)]).fill_null("")
        if gap := next(([each] for each in places if each in MISSING_LIKE), None):
            cells = cells.replace([each for each in MISSING_LIKE if each not in places], gap)
        return cells.replace_strict(places, default=-1, return_dtype=pl.Int32).to_numpy()

    @cached_property
    def _places(self) -> dict[str, int]:
        return {category or "": place for place, category in enumerate(self.categories)}

    def code_of(self, cell: Any) -> int | None:
        if is_missing(cell):
            return next(
                (place for name, place in self._places.items() if name in MISSING_LIKE), None
            )
        return self._places.get(str(cell).strip()) if isinstance(cell, str | int) else None

    def transform_cell(self, cell: Any) -> Any:
        if (code := self.code_of(cell)) is None or self.keeps_missing:
            return None
        return [code + 1.0] if self.as_codes else np.arange(len(self.categories)) == code

    def notes(self, values: Values) -> list[str]:
        """A column that is coded anew, as Y and N for yes and no, would pass unseen."""
        cells, name = values[self.source], quoted(self.column)
        if len(cells) > 1 and cells.is_null().all():
            return [f"No row has a value in {name}."]
        if len(self.categories) in (MOST_CATEGORIES, MOST_CODES):  # Rarer ones were left out too.
            return []
        unknown = cells.filter(self.codes(cells) < 0).drop_nulls()
        some = listed(unknown.unique(maintain_order=True).to_list())
        note = (
            f"In {counted(len(unknown), 'row')}, {name} is none of the model's categories: {some}."
        )
        return [note] * bool(len(unknown))
