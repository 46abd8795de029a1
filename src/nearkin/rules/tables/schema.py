"""Data frames with categories, for the jobs that give a frame back with its names and types."""

import re
from dataclasses import dataclass
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from nearkin.utils.containers.categories import codes_of, commonest_first, one_hot
from nearkin.utils.containers.frames import as_frame, frame_column, number_types
from nearkin.utils.errors import InputError

_MOST_INDICATORS = 50
_CODE = re.compile(r"0\d+|\d{16,}")


def _cells(series: Any, marker: Any = None) -> np.ndarray:
    """Booleans are categories here, since a mean of them is no boolean. `marker` is a gap too."""
    if series.dtype.is_temporal():
        raise InputError(
            f"column {series.name!r} holds dates or times; turn it into numbers or leave it out"
        )
    cells = frame_column(series)
    if series.dtype == nw.Boolean:
        return np.array([None if np.isnan(cell) else bool(cell) for cell in cells], object)
    is_marked = marker is not None and cells.dtype == object
    return np.where(cells == marker, np.array(None), cells) if is_marked else cells


def _as_numbers(cells: Any) -> np.ndarray | None:
    try:
        return np.asarray(cells, object).astype(np.float64)
    except TypeError, ValueError:
        return None


def _categories(series: Any, marker: Any) -> list[Any] | None:
    if series.dtype.is_numeric() or (cells := _cells(series, marker)).dtype != object:
        return None
    found = commonest_first(cells.tolist())
    # After replace("?", nan), a column of numbers is still text. Postcodes and long ids are not.
    is_text = series.dtype in (nw.String, nw.Object) and found and _as_numbers(found) is not None
    if is_text and not any(isinstance(c, bool) or _CODE.fullmatch(str(c)) for c in found):
        return None
    return found


@dataclass(frozen=True)
class Schema:
    """For each column, None if it holds numbers, or else its categories, the commonest first."""

    categories: list[list[Any] | None]

    @classmethod
    def of(cls, frame: Any, marker: Any = None) -> Schema:
        if number_types(frame.to_native()):
            return cls([None] * frame.shape[1])
        return cls([_categories(series, marker) for series in frame.iter_columns()])

    @property
    def has_categories(self) -> bool:
        return any(categories is not None for categories in self.categories)

    def as_scikit_learn_reads_it(self) -> Schema:
        """If NumPy can make numbers of all the categories, such as booleans, they are numbers."""
        is_numbers = all(_as_numbers(each or []) is not None for each in self.categories)
        return Schema([None] * len(self.categories)) if is_numbers else self

    def numbers(self, frame: Any, marker: Any = None) -> np.ndarray:
        """Return float64 with NaN for gaps. A category is its place in its list, or else -1."""
        if number_types(frame.to_native()) and not self.has_categories:
            return np.array(frame.to_native().to_numpy(), np.float64, order="C")
        out = np.empty(frame.shape, order="F")
        for j, (series, categories) in enumerate(
            zip(frame.iter_columns(), self.categories, strict=True)
        ):
            cells: Any = np.nan if series.null_count() == len(series) else _cells(series, marker)
            if categories is not None and np.ndim(cells):
                places = {category: place for place, category in enumerate(categories)}
                cells = codes_of(cells.tolist(), places, -1, f"the categories of {series.name!r}")
            elif np.ndim(cells) and cells.dtype == object and (cells := _as_numbers(cells)) is None:
                raise InputError(f"column {series.name!r} must hold numbers, as it did in fit")
            out[:, j] = cells
        return np.ascontiguousarray(out)

    def for_distance(self, numbers: np.ndarray, mismatch: float = 1.0) -> np.ndarray:
        """Spread categories over 0/1 columns, so that different ones are `mismatch` apart.

        Beyond the commonest fifty, a column's categories count as one.
        """
        if not self.has_categories:
            return numbers
        blocks = []
        for cells, categories in zip(numbers.T[:, :, None], self.categories, strict=True):
            if categories is not None:
                count = min(len(categories), _MOST_INDICATORS + 1)
                cells = one_hot(np.minimum(cells[:, 0], _MOST_INDICATORS), count) * (
                    mismatch / np.sqrt(2)
                )
            blocks.append(cells)
        return np.hstack(blocks)

    def with_cells(self, series: Any, j: int, rows: np.ndarray, numbers: np.ndarray) -> Any:
        """Return a native copy of column j, in its own type, with some cells set from `numbers`."""
        if (categories := self.categories[j]) is not None:
            cells = np.fromiter(categories, object)[numbers.astype(np.intp)].tolist()
        else:
            cells = _whole(numbers) if series.dtype.is_integer() else numbers
        native = series.to_native()
        if not nw.dependencies.is_pandas_series(native):
            like = type(native)(cells)
            native = native.cast(like.dtype) if native.null_count() == len(native) else native
            return native.clone().scatter(rows, like.cast(native.dtype))
        native = native.copy()
        if series.dtype == nw.Categorical or series.dtype == nw.Enum:
            native = native.cat.add_categories(
                [c for c in dict.fromkeys(cells) if c not in native.cat.categories]
            )
        elif (
            categories is not None and series.dtype.is_numeric()
        ):  # pandas calls a column of gaps floats.
            native = native.astype(object)
        native.iloc[rows] = type(native)(cells).astype(native.dtype).array
        return native

    def with_cells_of(self, frame: Any, numbers: np.ndarray, is_new: np.ndarray) -> Any:
        """Return a native copy of a frame, in which the flagged cells are set from `numbers`."""
        native = frame.to_native()
        if nw.dependencies.is_pyarrow_table(native):
            filled = self.with_cells_of(as_frame(frame.to_polars()), numbers, is_new)
            return _as_arrow_like(native, filled)
        is_pandas = nw.dependencies.is_pandas_dataframe(native)
        is_uniform = len(number_types(native)) == 1 and not any(self.categories)
        nulls = 0 if is_pandas or not is_uniform else native.null_count().to_numpy()
        # Through NumPy, a null that stays would become NaN, and whole numbers beside one floats.
        most_nulls = is_new.sum(axis=0) if frame[:, 0].dtype.is_float() else 0
        if is_uniform and np.all(nulls <= most_nulls):
            return _of_one_type(native, is_pandas, numbers, is_new)
        columns = {}
        for j, series in enumerate(frame.iter_columns()):
            if self.categories[j] == [] or not len(rows := np.flatnonzero(is_new[:, j])):
                continue
            if self.categories[j] is None and not series.dtype.is_numeric():
                backend = nw.get_native_namespace(frame)
                floats = nw.new_series(series.name, numbers[:, j], backend=backend).to_native()
                columns[j] = floats.array if is_pandas else floats
            else:
                columns[j] = self.with_cells(series, j, rows, numbers[rows, j])
        if not is_pandas:
            return native.with_columns(list(columns.values()))
        native = native.copy()
        for j, column in columns.items():
            native.isetitem(j, column)
        return native


def _whole(numbers: np.ndarray) -> np.ndarray:
    return np.rint(numbers).astype(np.int64 if numbers.max(initial=0) < 2**63 else np.uint64)


def _as_arrow_like(table: Any, filled: Any) -> Any:
    """Give a polars frame the types of the Arrow table that it came from."""
    columns = [
        new.to_arrow() if new.dtype.is_float() else new.to_arrow().cast(field.type)
        for new, field in zip(filled, table.schema, strict=True)
    ]
    return type(table).from_arrays(columns, table.column_names, metadata=table.schema.metadata)


def _of_one_type(native: Any, is_pandas: bool, numbers: np.ndarray, is_new: np.ndarray) -> Any:
    """All the columns at once, which is many times quicker."""
    cells = np.array(native.to_numpy())
    cells[is_new] = numbers[is_new] if cells.dtype.kind == "f" else np.rint(numbers[is_new])
    if is_pandas:
        return type(native)(cells, native.index, native.columns)
    return type(native)(cells, native.columns, orient="row")
