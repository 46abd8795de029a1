"""The caller's rows as numbers: categories, strings, series, and columns in their first order."""

import re
from dataclasses import dataclass
from numbers import Real
from operator import eq
from typing import Any

import numpy as np

from nearkin.search.metrics.capabilities import Capabilities, capabilities_of
from nearkin.utils.containers.arrays import Matrix, as_matrix, is_sparse
from nearkin.utils.containers.categories import codes_of, is_missing
from nearkin.utils.containers.devices import GpuMatrix, unwrapped
from nearkin.utils.containers.frames import as_frame, frame_column
from nearkin.utils.containers.ragged import Ragged
from nearkin.utils.containers.sequences import as_series, as_strings
from nearkin.utils.containers.vectors import with_vectors_spread
from nearkin.utils.errors import InputError, listed


def _places(wanted: list[Any], given: list[Any], name: str) -> list[int]:
    places = {column: place for place, column in enumerate(given)}
    if missing := [column for column in wanted if column not in places]:
        raise InputError(f"{name} lacks the columns {listed(missing, 20)}")
    return [places[column] for column in wanted]


def _array_column(cells: np.ndarray) -> np.ndarray:
    cells = np.array([None if is_missing(cell) else cell for cell in cells.tolist()], object)
    is_numbers = all(cell is None or isinstance(cell, Real | np.bool_) for cell in cells)
    return cells.astype(np.float64) if is_numbers else cells


def _is_rounded(numbers: np.ndarray) -> bool:
    """Say whether there are whole numbers so large that float64 may have merged some."""
    return numbers.dtype != object and bool((np.abs(numbers, dtype=float) >= 2**53).any())


def _columns(data: Any, name: str) -> tuple[list[Any] | None, list[np.ndarray]]:
    """Return the names, if any, and each column: float64 if that loses nothing, or objects."""
    if (frame := as_frame(data)) is not None:
        columns = [frame_column(series) for series in frame.iter_columns()]
        for j, series in enumerate(frame.iter_columns()):
            if series.dtype.is_integer() and _is_rounded(columns[j]):
                columns[j] = np.array(series.to_list(), object)
                columns[j][series.is_null().to_numpy()] = None
        return frame.columns, columns
    cells = np.asarray(data.toarray() if is_sparse(data) else data, object)
    if cells.ndim != 2:
        raise InputError(f"{name} must have two dimensions, but its shape is {cells.shape}")
    return None, [own if _is_rounded(read := _array_column(own)) else read for own in cells.T]


@dataclass(frozen=True)
class CategoryEncoding:
    """Numbers each column's categories from 1. One that the rows lack is 0, and a gap is NaN."""

    names: list[Any] | None
    codes: list[dict[Any, float] | None]  # None for a column of numbers

    @classmethod
    def of(cls, names: list[Any] | None, cells: list[list[Any] | None]) -> CategoryEncoding:
        """Number the categories in each column's cells, in their order."""
        return cls(names, [None if column is None else _numbered(column) for column in cells])

    def extended(self, data: Any) -> CategoryEncoding:
        """Return the encoding that also tells apart the new categories in added rows."""
        pairs = zip(self.codes, self._matched(data, "X"), strict=True)
        return self.of(
            self.names, [None if old is None else [*old, *new.tolist()] for old, new in pairs]
        )

    def _matched(self, data: Any, name: str) -> list[np.ndarray]:
        names, columns = _columns(data, name)
        if names is not None and self.names is not None:
            columns = [columns[place] for place in _places(self.names, names, name)]
        if len(columns) != len(self.codes):
            raise InputError(
                f"{name} has {len(columns)} columns, but the index has {len(self.codes)}"
            )
        return columns

    def encode(self, data: Any, name: str) -> np.ndarray:
        columns = self._matched(data, name)
        encoded = np.empty((len(columns[0]) if columns else 0, len(columns)))
        for j, (cells, codes) in enumerate(zip(columns, self.codes, strict=True)):
            label = self.names[j] if self.names else j
            if codes is not None:
                what = f"the categories of column {label!r}"
                encoded[:, j] = codes_of(cells.tolist(), codes, 0, what)
            elif (
                numbers := cells if cells.dtype != object else _array_column(cells)
            ).dtype != object:
                encoded[:, j] = numbers
            else:
                raise InputError(f"column {label!r} of {name} must hold numbers, as it does in X")
        return encoded


@dataclass(frozen=True)
class StringEncoding:
    """Each character of a string is a column."""

    length: int

    def extended(self, data: Any) -> StringEncoding:
        return self

    def encode(self, data: Any, name: str) -> np.ndarray:
        if not _is_strings(data):
            raise InputError(f"{name} must be a list of strings, as X is")
        words = [word.decode("latin-1") if isinstance(word, bytes) else word for word in data]
        for row, word in enumerate(words):
            if len(word) != self.length:
                raise InputError(
                    f"hamming needs strings of equal length, but string {row} of {name} has"
                    f" {len(word)} characters instead of {self.length}"
                )
        letters = "".join(words).encode("utf-32-le", "surrogatepass")
        return np.frombuffer(letters, "<u4").reshape(len(words), self.length)


def _is_strings(data: Any) -> bool:
    is_flat = isinstance(data, list | tuple) or len(getattr(data, "shape", ())) == 1
    return is_flat and all(isinstance(word, str | bytes) for word in data)


@dataclass(frozen=True)
class ColumnOrder:
    """For a frame of numbers: a later frame's columns are matched by name."""

    names: list[Any]

    def extended(self, data: Any) -> ColumnOrder:
        return self

    def encode(self, data: Any, name: str) -> Any:
        if (frame := as_frame(data)) is None or frame.columns == self.names:
            return data
        return frame[:, _places(self.names, frame.columns, name)].to_native()


@dataclass(frozen=True)
class SequenceEncoding:
    """A later frame may be longer or shorter. Any other is matched by its columns' names."""

    kind: str  # "series" or "strings"
    names: list[Any] | None = None

    def extended(self, data: Any) -> SequenceEncoding:
        return self

    def _are_steps(self, columns: list[Any]) -> bool:
        """Say whether a frame has the first of the names, or all and more of their kind."""
        names = self.names or []
        known, given = ({re.sub(r"\d+", "0", str(n)) for n in each} for each in (names, columns))
        is_alone = len(columns) == len(names) == 1
        return is_alone or (given <= known and all(map(eq, names, columns, strict=False)))

    def encode(self, data: Any, name: str) -> Ragged:
        frame = as_frame(data) if self.names else None
        if self.names and frame is not None and not self._are_steps(frame.columns):
            data = ColumnOrder(self.names).encode(data, name)
        return (as_series if self.kind == "series" else as_strings)(data, name)


Encoding = CategoryEncoding | StringEncoding | ColumnOrder | SequenceEncoding


def with_vectors_for(can: Capabilities, data: Any) -> Any:
    """Spread vectors into columns, unless they are series, or text that only looks like them."""
    return data if can.sequences else with_vectors_spread(unwrapped(data))


def as_numbers(encoding: Encoding | None, data: Any, name: str) -> Matrix:
    if isinstance(encoding, SequenceEncoding):
        return encoding.encode(data, name)
    return as_matrix(encoding.encode(data, name) if encoding else data, name)


def encoding_for(metric: Any, data: Any) -> Encoding | None:
    """Learn how to turn the rows into numbers, if they are not and the metric allows that."""
    can = capabilities_of(metric)
    if can.sequences:
        frame = as_frame(data)
        return SequenceEncoding(can.sequences, None if frame is None else frame.columns)
    if not can.takes_categories or is_sparse(data):
        frame = None if isinstance(data, np.ndarray) or can.is_precomputed else as_frame(data)
        return None if frame is None else ColumnOrder(frame.columns)
    if isinstance(data, np.ndarray | GpuMatrix) and data.dtype.kind in "biuf":
        has_hashes = can.takes_strings and data.dtype in (np.int64, np.uint64) and data.size
        if not (has_hashes and _is_rounded(np.array([data.min(), data.max()]))):
            return None
    if can.takes_strings and _is_strings(data) and len(data):
        return StringEncoding(len(next(iter(data))))
    names, columns = _columns(data, "X")
    cells = [column.tolist() if column.dtype == object else None for column in columns]
    if not can.takes_strings:  # Large whole numbers are amounts here, and no codes.
        cells = [None if c and _are_large_numbers(c) else c for c in cells]
    return CategoryEncoding.of(names, cells)


def _are_large_numbers(cells: list[Any]) -> bool:
    return _is_rounded(_array_column(np.fromiter(dict.fromkeys(cells), object)))


def _numbered(cells: list[Any]) -> dict[Any, float]:
    present = (cell for cell in dict.fromkeys(cells) if not is_missing(cell))
    return {cell: code for code, cell in enumerate(present, 1)}
