"""A table that keeps what it was given, and says what each column means."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from nearkin.readers.cells import fold, missing_among_text, without_guards
from nearkin.readers.numbers import AmbiguousNumber, Numbers, common_mark, read_number_cells
from nearkin.readers.options import DateOrder, DecimalMark
from nearkin.utils.containers.vectors import spread_vectors
from nearkin.utils.errors import InputError, counted, listed, quoted
from nearkin.utils.locks import cached_property

MOST_COLUMNS = 100_000
MOST_ROWS = 50_000_000
LONGEST_CELL = 1 << 24
_ROWS_FOR_DECIMAL_MARK = 5000
_STORED_INDEXES = ("__index_level_0__", "__null_dask_index__")  # of pandas and Dask

Fills = dict[str, dict[int, Any]]  # new cells, by column and then by position


class Origin(NamedTuple):
    """How to write a table's own file again, with some cells changed and nothing else."""

    suffixes: tuple[str, ...]  # of the files of this format
    rewrite: Callable[[Table, Fills], bytes]


@dataclass(frozen=True)
class Table:
    """Columns in their own types, with each data row's number and its line in the file.

    `given` has the source's columns, and `frame` the same with vectors and records spread out.
    """

    name: str
    given: pl.DataFrame
    frame: pl.DataFrame
    rows: np.ndarray
    lines: np.ndarray
    notes: tuple[str, ...] = ()
    decimal: DecimalMark | None = None
    dates: DateOrder | None = None
    separator: str | None = None  # of delimited text
    usual_decimal: DecimalMark | None = None  # for where the table itself leaves it in doubt
    header: tuple[str, ...] | None = None  # as the file spelt it, blanks and repeats included
    folder: Path | None = None  # where the files that it lists may be
    holds: str | None = None  # "images" or "documents", if the table is a listing of that folder
    # Sparse matrices by name. The column of that name has each row's place in the matrix.
    matrices: dict[str, Any] = field(default_factory=dict)
    origin: Origin | None = None

    def __len__(self) -> int:
        return self.frame.height

    @cached_property
    def _series(self) -> dict[str, pl.Series]:
        return self.frame.to_dict()

    @cached_property
    def columns(self) -> list[str]:
        return self.frame.columns

    @property
    def has_names(self) -> bool:
        """If not, the columns are called 'column 1' and so on."""
        return self.header != ()

    def type_of(self, column: str) -> str | None:
        """Return "int", "float", "bool", "category", "time", "other", or None for text."""
        dtype = self._series[column].dtype
        if dtype.is_numeric() or dtype == pl.Duration:
            return "int" if dtype.is_integer() else "float"
        if dtype in (pl.String, pl.Null):
            return None
        if dtype in (pl.Categorical, pl.Enum):
            return "category"
        return "bool" if dtype == pl.Boolean else "time" if dtype.is_temporal() else "other"

    def was_numbers(self, column: str) -> bool:
        """Say whether a source that has types had numbers there."""
        return self.type_of(column) in ("int", "float")

    def only(self, kept: np.ndarray, why: str) -> Table:
        """Keep the flagged rows, and note the others."""
        if kept.all():
            return self
        lines, unit = self.lines[~kept].tolist(), "file" if self.holds else "line"
        note = (
            f"Left out {counted(len(lines), 'row')} of {self.name} {why}: {unit} {listed(lines)}."
        )
        return replace(
            self,
            given=self.given.filter(kept),
            frame=self.frame.filter(kept),
            rows=self.rows[kept],
            lines=self.lines[kept],
            notes=(*self.notes, note),
        )

    def filled(self, fills: Fills) -> pl.DataFrame:
        """Return the columns as they were given, but for some new cells."""
        columns = self.given.to_dict()
        for name, cells in fills.items():
            dtype = columns[name].dtype
            plain = columns[name].cast(pl.String if self.type_of(name) == "category" else dtype)
            new = pl.Series([*cells.values()], dtype=dtype if dtype.is_integer() else None).cast(
                plain.dtype
            )
            places = np.arange(len(plain))
            places[[*cells]] = len(plain) + np.arange(len(new))
            columns[name] = pl.concat([plain, new]).gather(places).cast(dtype)
        return pl.DataFrame(columns)

    def own_cells(self) -> pl.DataFrame:
        """Return the columns as they were given, without what only guarded a formula."""
        texts = self.given.select(pl.col(pl.String)) if self.separator else pl.DataFrame()
        return self.given.with_columns(without_guards(c).alias(c.name) for c in texts)

    def renamed(self, names: dict[str, str]) -> Table:
        matrices = {names.get(name, name): matrix for name, matrix in self.matrices.items()}
        return replace(self, frame=self.frame.rename(names), matrices=matrices)

    @cached_property
    def _by_key(self) -> dict[str, list[str]]:
        by_key: dict[str, list[str]] = {}
        for name in self.columns:
            by_key.setdefault(_name_key(name), []).append(name)
        return by_key

    def named(self, wanted: str) -> str:
        """Resolve a name that a model or another table has, which is never a place."""
        return self.column(wanted, takes_number=False)

    def column(self, wanted: str | int, takes_number: bool = True) -> str:
        """Resolve a name, in any letter case, or a number counted from 1. A name comes first."""
        wanted = str(wanted).strip()
        if wanted in self._series:
            return wanted
        alike = self._by_key.get(_name_key(wanted), [])
        if len(alike) == 1:
            return alike[0]
        if alike:
            raise InputError(f"{quoted(wanted)} could be any of the columns {listed(alike)}.")
        if not takes_number:
            hint = " If its first row is data, give --no-header." * (self.origin is not None)
            raise InputError(
                f"{self.name} has no column {quoted(wanted)}. It has {listed(self.columns, 20)}."
                + hint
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

    @cached_property
    def _known(self) -> dict[tuple[str, str], Any]:
        return {}

    def _once(self, topic: str, column: str, work_out: Callable[[str], Any]) -> Any:
        if (topic, column) not in self._known:
            self._known[topic, column] = work_out(column)
        return self._known[topic, column]

    def cells(self, column: str) -> pl.Series:
        """Return a column as trimmed text, with "" for an empty cell."""
        return self._once("cells", column, self._as_text)

    def cell(self, column: str, position: int) -> str:
        return self._as_text(column, slice(position, position + 1))[0]

    def _as_text(self, column: str, rows: slice = slice(None)) -> pl.Series:
        series, kind = self._series[column][rows], self.type_of(column)
        if kind == "other":
            return pl.Series(column, [""]).new_from_index(0, len(series))
        text = (_as_floats(series) if kind == "float" else series).cast(pl.String).fill_null("")
        if kind == "bool":
            return text.str.to_titlecase()
        if self.holds or kind in ("int", "float"):  # A file's name may begin with a space.
            return text
        return without_guards(text.str.strip_chars()) if self.separator else text.str.strip_chars()

    def text(self, column: str) -> pl.Series:
        """Return a column as text, with null for a missing value."""
        cells = self.cells(column)
        return self._once("text", column, lambda _: cells.set(missing_among_text(cells), None))

    def numbers(self, column: str) -> tuple[np.ndarray, np.ndarray]:
        """Return a column's values, NaN where there is none, and the positions of other text."""
        return self.number_column(column)[:2]

    def unit(self, column: str) -> str:
        """Return the unit, or the currency or per cent sign, of a column of numbers."""
        return self.number_column(column).unit

    def number_column(self, column: str) -> Numbers:
        return self._once("numbers", column, self._as_numbers)

    def _as_numbers(self, column: str) -> Numbers:
        if self.was_numbers(column):
            values = _as_floats(self._series[column], False).to_numpy()
            endless = np.flatnonzero(is_endless := np.isinf(values))
            return Numbers(
                np.where(is_endless, np.nan, values) if len(endless) else values, endless
            )
        try:
            return read_number_cells(
                self.cells(column), self.decimal, lambda: self.decimal_mark, self.separator
            )
        except AmbiguousNumber as doubt:
            raise InputError(f"{self.place(column, doubt.position)}: {doubt}") from None

    @cached_property
    def decimal_mark(self) -> DecimalMark | None:
        """The mark given, or that which the unambiguous cells of the table use, if they agree."""
        texts = self.frame.head(_ROWS_FOR_DECIMAL_MARK).select(pl.col(pl.String)).get_columns()
        usual = None if self.separator in (None, ",") else self.usual_decimal
        return self.decimal or (common_mark(pl.concat(texts)) if texts else None) or usual

    @property
    def decimal_of_its_source(self) -> DecimalMark | None:
        """The mark to expect in like files. Between commas, a point says nothing about those."""
        return None if (self.separator, self.decimal_mark) == (",", "point") else self.decimal_mark


def _name_key(name: str) -> str:
    """pandas counts the columns that have no name from 0."""
    name = re.sub(r"^Unnamed: (\d+)$", lambda unnamed: f"column {int(unnamed[1]) + 1}", name)
    return re.sub("[ _-]+", " ", fold(name))


def _as_floats(series: pl.Series, drops_nan: bool = True) -> pl.Series:
    if series.dtype == pl.Duration:
        return series.dt.total_microseconds() / 1e6
    return series.cast(pl.Float64).fill_nan(None) if drops_nan else series.cast(pl.Float64)


def unique_names(header: list[str]) -> list[str]:
    names: dict[str, None] = {}
    for number, cell in enumerate(header, start=1):
        name = " ".join(cell.split()) or f"column {number}"
        is_pattern = re.fullmatch(r"\*|\^.*\$", name)  # polars would take it for one.
        names[f"{name} (column {number})" if name in names or is_pattern else name] = None
    return list(names)


def check_shape(name: str, rows: int, columns: int) -> None:
    for count, most, what in ((columns, MOST_COLUMNS, "columns"), (rows, MOST_ROWS, "rows")):
        if count > most:
            raise InputError(f"{name} has {count:,} {what}, and the limit is {most:,}.")


def new_table(name: str, given: pl.DataFrame, lines: Any = None, **facts: Any) -> Table:
    """Make a table of some columns. Without `lines`, row n is on line n."""
    check_shape(name, *given.shape)
    if given.is_empty():
        raise InputError(f"{name} has no data rows.")
    facts.setdefault("header", tuple(given.columns))
    given = given.clone()
    given.columns = unique_names(given.columns)
    for column in () if facts.get("holds") else given.select(pl.col(pl.String)):
        if _is_too_long(column):
            raise InputError(
                f"A cell in column {quoted(column.name)} of {name} has over {LONGEST_CELL:,} "
                "characters, which is the limit."
            )
    columns = [part for c in given if c.name not in _STORED_INDEXES for part in _spread(c)]
    check_shape(name, 0, len(columns))
    if len({column.name for column in columns}) < len(columns):
        raise InputError(f"{name} has two columns of one name.")
    rows = np.arange(1, len(given) + 1)
    frame = given if facts.get("holds") else pl.DataFrame(columns)
    return Table(name, given, frame, rows, rows if lines is None else np.asarray(lines), **facts)


def _is_too_long(column: pl.Series) -> bool:
    return bool(
        (column.filter(column.str.len_bytes() > LONGEST_CELL).str.len_chars() > LONGEST_CELL).any()
    )


def _spread(column: pl.Series) -> list[pl.Series]:
    if column.dtype != pl.Struct:
        return spread_vectors(column) or [column]
    fields = (part.alias(f"{column.name}.{part.name}") for part in column.struct.unnest())
    return [leaf for part in fields for leaf in _spread(part)]
