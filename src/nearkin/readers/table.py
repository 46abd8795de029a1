"""A table of text cells that remembers where each row came from."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import polars as pl

from nearkin.readers.cells import (
    fold,
    gaps_among_numbers,
    gaps_among_text,
    in_one_unit,
    parse_numbers,
)
from nearkin.readers.options import DateOrder, DecimalMark
from nearkin.utils.errors import InputError, counted, listed, quoted
from nearkin.utils.locks import cached_property

_ROWS_FOR_DECIMAL_MARK = 5000
MOST_COLUMNS = 100_000


@dataclass(frozen=True)
class Table:
    """Cells as trimmed text, with each data row's number and its line in the file."""

    name: str
    cells: pl.DataFrame
    rows: np.ndarray
    lines: np.ndarray
    notes: tuple[str, ...] = ()
    decimal: DecimalMark | None = None
    dates: DateOrder | None = None
    separator: str | None = None  # of delimited text
    usual_decimal: DecimalMark | None = None  # for where the table itself leaves it in doubt
    types: dict[str, str] = field(default_factory=dict)  # "int", "float", "bool" or "category"
    header: tuple[str, ...] | None = None  # as the file spelt it, blanks and repeats included
    folder: Path | None = None  # where the files that it lists may be
    holds: str | None = None  # "images" or "documents", if the table is a listing of that folder

    def __len__(self) -> int:
        return self.cells.height

    @property
    def columns(self) -> list[str]:
        return self.cells.columns

    @property
    def has_names(self) -> bool:
        """If not, the columns are called 'column 1' and so on."""
        return self.header != ()

    @cached_property
    def _names(self) -> set[str]:
        return set(self.columns)

    def was_numbers(self, column: str) -> bool:
        """Say whether a source that has types had numbers there."""
        return self.types.get(column) in ("int", "float")

    def only(self, kept: np.ndarray, why: str) -> "Table":
        """Keep the flagged rows, and note the others."""
        if kept.all():
            return self
        lines, unit = self.lines[~kept].tolist(), "file" if self.holds else "line"
        note = (
            f"Left out {counted(len(lines), 'row')} of {self.name} {why}: {unit} {listed(lines)}."
        )
        return replace(
            self,
            cells=self.cells.filter(kept),
            rows=self.rows[kept],
            lines=self.lines[kept],
            notes=(*self.notes, note),
        )

    def named(self, wanted: str) -> str:
        """Resolve a name that a model or another table has, which is never a place."""
        return self.column(wanted, takes_number=False)

    def column(self, wanted: str | int, takes_number: bool = True) -> str:
        """Resolve a name, in any letter case, or a number counted from 1. A name comes first."""
        wanted = str(wanted).strip()
        if wanted in self._names:
            return wanted
        alike = [name for name in self.columns if _name_key(name) == _name_key(wanted)]
        if len(alike) == 1:
            return alike[0]
        if alike:
            raise InputError(f"{quoted(wanted)} could be any of the columns {listed(alike)}.")
        if not takes_number:
            raise InputError(
                f"{self.name} has no column {quoted(wanted)}. It has {listed(self.columns, 20)}. "
                "If its first row is data, give --no-header."
            )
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
        if column not in self._numbers:
            values = self._parse(column).to_numpy()
            unread = np.flatnonzero(np.isnan(values))
            if len(unread):
                unread = unread[~gaps_among_numbers(self.cells[column][unread]).to_numpy()]
            self._numbers[column] = values, unread
        return self._numbers[column]

    @cached_property
    def _numbers(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        return {}

    def unit(self, column: str) -> str:
        """Return the unit, or the currency or per cent sign, of a column of numbers."""
        self.numbers(column)
        return self._units.get(column, "")

    @cached_property
    def _units(self) -> dict[str, str]:
        return {}

    def _parse(self, column: str) -> pl.Series:
        cells = self.cells[column]
        # Most columns are plain digits, which need none of the patterns.
        plain = cells.cast(pl.Float64, strict=False)
        if self.was_numbers(column) and plain.is_finite().all():
            return plain
        has_all = not plain.null_count()
        is_plain = has_all or gaps_among_numbers(cells.filter(plain.is_null())).all()
        digits = cells if has_all else cells.filter(plain.is_not_null())
        if is_plain and plain.is_finite().all() and not self._point_may_group(digits):
            return plain
        if not cells.str.contains("[0-9]").any():
            return plain.clear(len(cells))
        cells, self._units[column] = in_one_unit(cells)
        if self.decimal:
            return parse_numbers(cells, self.decimal)
        point, comma = parse_numbers(cells, "point"), parse_numbers(cells, "comma")
        if point.null_count() != comma.null_count():
            return min(point, comma, key=pl.Series.null_count)
        differ = (point != comma).arg_true()
        if not len(differ) or self.decimal_mark == "point":
            return point
        if self.decimal_mark == "comma":
            return comma
        # Where semicolons separate the cells, a point may well separate thousands.
        if self.separator != ";" and not cells.str.contains(",", literal=True).any():
            return point
        at = differ[0]
        raise InputError(
            f"{self.place(column, at)}: {quoted(cells[at])} could be {point[at]:.10g} or "
            f"{comma[at]:.10g}. Give --decimal point or --decimal comma."
        )

    def _point_may_group(self, cells: pl.Series) -> bool:
        """Say whether there is a point, and three digits follow each. Most tell by their start."""
        return all(
            self.decimal == "comma" or some.str.contains(r"^[^.]*(\.\d{3})?$").all()
            for some in (cells.head(50), cells)
        ) and bool(cells.str.contains(".", literal=True).any())

    @cached_property
    def decimal_mark(self) -> DecimalMark | None:
        """The mark given, or that which the unambiguous cells of the table use, if they agree."""
        if self.decimal:
            return self.decimal
        sample = pl.concat(self.cells.head(_ROWS_FOR_DECIMAL_MARK).get_columns())
        sample = sample.filter(sample.str.contains("[.,]")).unique()
        point = parse_numbers(sample, "point").is_not_null()
        comma = parse_numbers(sample, "comma").is_not_null()
        only_point, only_comma = (point & ~comma).any(), (comma & ~point).any()
        if only_point == only_comma:
            return None if self.separator in (None, ",") else self.usual_decimal
        return "point" if only_point else "comma"

    @property
    def decimal_of_its_source(self) -> DecimalMark | None:
        """The mark to expect in like files. Between commas, a point says nothing about those."""
        return None if (self.separator, self.decimal_mark) == (",", "point") else self.decimal_mark


def _name_key(name: str) -> str:
    return re.sub("[ _-]+", " ", fold(name))


def unique_names(header: list[str]) -> list[str]:
    names: dict[str, None] = {}
    for number, cell in enumerate(header, start=1):
        name = " ".join(cell.split()) or f"column {number}"
        is_pattern = re.fullmatch(r"\*|\^.*\$", name)  # polars would take it for one.
        names[f"{name} (column {number})" if name in names or is_pattern else name] = None
    return list(names)


def check_width(name: str, width: int) -> None:
    if width > MOST_COLUMNS:
        raise InputError(f"{name} has {width:,} columns, and the limit is {MOST_COLUMNS:,}.")


def typed_table(name: str, cells: pl.DataFrame) -> Table:
    """Make a table of cells whose source says where each row and column is."""
    check_width(name, cells.width)
    if cells.is_empty():
        raise InputError(f"{name} has no data rows.")
    rows = np.arange(1, len(cells) + 1)
    cells.columns = unique_names(cells.columns)
    text = cells.select(pl.all().cast(pl.String).str.strip_chars().fill_null(""))
    truths = text.select(cells.select(pl.col(pl.Boolean)).columns).select(
        pl.all().str.to_titlecase()
    )
    types = {column.name: kind for column in cells if (kind := _type_name(column.dtype))}
    return Table(name, text.with_columns(truths.get_columns()), rows, rows, types=types)


def _type_name(dtype: pl.DataType) -> str | None:
    if dtype.is_numeric():
        return "int" if dtype.is_integer() else "float"
    if dtype == pl.Boolean:
        return "bool"
    return "category" if dtype in (pl.Categorical, pl.Enum) else None
