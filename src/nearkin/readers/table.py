"""A table of text cells that remembers where each row came from."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from nearkin.readers.cells import (
    DecimalMark,
    fold,
    gaps_among_numbers,
    gaps_among_text,
    parse_numbers,
    without_unit,
)
from nearkin.readers.errors import InputError, listed, quoted

_ROWS_FOR_DECIMAL_MARK = 5000


@dataclass(frozen=True)
class Table:
    """Cells as trimmed text, with each data row's number and its line in the file."""

    name: str
    cells: pl.DataFrame
    rows: np.ndarray
    lines: np.ndarray
    notes: tuple[str, ...] = ()
    decimal: DecimalMark | None = None
    # Where semicolons separate the cells, a point may well separate thousands.
    point_is_doubtful: bool = False

    def __len__(self) -> int:
        return self.cells.height

    @property
    def columns(self) -> list[str]:
        return self.cells.columns

    def column(self, wanted: str | int) -> str:
        """Resolve a name, in any letter case, or a number counted from 1. A name comes first."""
        wanted = str(wanted).strip()
        if wanted in self.columns:
            return wanted
        alike = [name for name in self.columns if _name_key(name) == _name_key(wanted)]
        if len(alike) == 1:
            return alike[0]
        if alike:
            raise InputError(f"{quoted(wanted)} could be any of the columns {listed(alike)}.")
        if wanted.isdecimal() and 1 <= int(wanted) <= len(self.columns):
            return self.columns[int(wanted) - 1]
        raise InputError(
            f"{self.name} has no column {quoted(wanted)}. Give a number from 1 to "
            f"{len(self.columns)} or a name: {listed(self.columns, 20)}."
        )

    def place(self, column: str, position: int) -> str:
        """Say where a cell is, for a message."""
        row, line = self.rows[position], self.lines[position]
        return f"{self.name}, line {line} (data row {row}), column {quoted(column)}"

    def text(self, column: str) -> pl.Series:
        """Return a column as text, with null for a missing value."""
        cells = self.cells[column]
        return pl.select(pl.when(~gaps_among_text(cells)).then(cells)).to_series()

    def numbers(self, column: str) -> tuple[np.ndarray, np.ndarray]:
        """Return a column's values, NaN where there is none, and the positions of other text."""
        cells = self.cells[column]
        values = self._parse(column)
        other_text = values.is_null() & ~gaps_among_numbers(cells)
        return values.to_numpy(), other_text.arg_true().to_numpy()

    def _parse(self, column: str) -> pl.Series:
        cells = self.cells[column]
        # Most columns are plain digits, which need none of the patterns.
        plain = cells.cast(pl.Float64, strict=False)
        if plain.null_count() == 0 and plain.is_finite().all() and not self._point_may_group(cells):
            return plain
        cells = without_unit(cells)
        if self.decimal:
            return parse_numbers(cells, self.decimal)
        point, comma = parse_numbers(cells, "point"), parse_numbers(cells, "comma")
        if point.null_count() != comma.null_count():
            return min(point, comma, key=pl.Series.null_count)
        differ = (point != comma).arg_true()
        if not len(differ) or self._decimal_mark_in_use == "point":
            return point
        if self._decimal_mark_in_use == "comma":
            return comma
        if not self.point_is_doubtful and not cells.str.contains(",", literal=True).any():
            return point
        at = differ[0]
        raise InputError(
            f"{self.place(column, at)}: {quoted(cells[at])} could be {point[at]:.10g} or "
            f"{comma[at]:.10g}. Give --decimal point or --decimal comma."
        )

    def _point_may_group(self, cells: pl.Series) -> bool:
        return self.decimal == "comma" or cells.str.contains(r"^[^.]*(\.\d{3})?$").all()

    @cached_property
    def _decimal_mark_in_use(self) -> DecimalMark | None:
        """The mark that the unambiguous cells of the whole table use, if they agree."""
        sample = pl.concat(self.cells.head(_ROWS_FOR_DECIMAL_MARK).get_columns())
        sample = sample.filter(sample.str.contains("[.,]")).unique()
        point = parse_numbers(sample, "point").is_not_null()
        comma = parse_numbers(sample, "comma").is_not_null()
        only_point, only_comma = (point & ~comma).any(), (comma & ~point).any()
        if only_point == only_comma:
            return None
        return "point" if only_point else "comma"


def _name_key(name: str) -> str:
    return re.sub("[ _-]+", " ", fold(name))
