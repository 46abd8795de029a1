"""Data frames with categories, for the jobs that give a frame back with its names and types."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from nearkin.search.encoding import frame_column, number_types
from nearkin.utils.errors import InputError

_MOST_INDICATORS = 50


def new_frame(columns: dict[str, Any], like: Any = None) -> Any:
    """Return a pandas frame if `like` is one of pandas' objects, and otherwise a polars frame."""
    is_pandas = nw.dependencies.is_pandas_dataframe(like) or nw.dependencies.is_pandas_series(like)
    lists = {
        name: cells.tolist() if cells.dtype == object else cells for name, cells in columns.items()
    }
    return nw.from_dict(lists, backend="pandas" if is_pandas else "polars").to_native()


def _cells(series: Any) -> np.ndarray:
    """Booleans are categories here, since a mean of them is no boolean."""
    if series.dtype.is_temporal():
        raise InputError(
            f"column {series.name!r} holds dates or times; turn it into numbers or leave it out"
        )
    if series.dtype == nw.Boolean:
        return np.array(
            [None if np.isnan(cell) else bool(cell) for cell in frame_column(series)], object
        )
    return frame_column(series)


@dataclass(frozen=True)
class Layout:
    """For each column, None if it holds numbers, or else its categories, the commonest first."""

    categories: list[list[Any] | None]

    @classmethod
    def of(cls, frame: Any) -> "Layout":
        if number_types(frame.to_native()):
            return cls([None] * frame.shape[1])

        def commonest_first(cells: np.ndarray) -> list[Any]:
            return [cell for cell, _ in Counter(cells.tolist()).most_common() if cell is not None]

        columns = (
            None if series.dtype.is_numeric() else _cells(series) for series in frame.iter_columns()
        )
        return cls(
            [
                None if cells is None or cells.dtype != object else commonest_first(cells)
                for cells in columns
            ]
        )

    def numbers(self, frame: Any) -> np.ndarray:
        """Return float64 with NaN for gaps. A category is its place in its list, or else -1."""
        if number_types(frame.to_native()) and self.categories == [None] * frame.shape[1]:
            return np.array(frame.to_native().to_numpy(), np.float64, order="C")
        out = np.empty(frame.shape, order="F")
        for j, (series, categories) in enumerate(
            zip(frame.iter_columns(), self.categories, strict=True)
        ):
            if series.null_count() == len(series):
                out[:, j] = np.nan
            elif categories is not None:
                places = {category: place for place, category in enumerate(categories)}
                out[:, j] = [
                    np.nan if c is None or c != c else places.get(c, -1)
                    for c in _cells(series).tolist()
                ]
            elif (cells := _cells(series)).dtype == object:
                raise InputError(f"column {series.name!r} must hold numbers, as it did in fit")
            else:
                out[:, j] = cells
        return np.ascontiguousarray(out)

    def for_distance(self, numbers: np.ndarray, mismatch: float = 1.0) -> np.ndarray:
        """Spread categories over 0/1 columns, so that different ones are `mismatch` apart.

        Beyond the commonest fifty, a column's categories count as one.
        """
        if all(categories is None for categories in self.categories):
            return numbers
        blocks = []
        for cells, categories in zip(numbers.T[:, :, None], self.categories, strict=True):
            if categories is not None:
                count = min(len(categories), _MOST_INDICATORS + 1)
                indicators = np.minimum(cells, _MOST_INDICATORS) == np.arange(count)
                cells = np.where(np.isnan(cells), np.nan, indicators * (mismatch / np.sqrt(2)))
            blocks.append(cells)
        return np.hstack(blocks)

    def with_cells(self, series: Any, j: int, rows: np.ndarray, numbers: np.ndarray) -> Any:
        """Return a native copy of column j, in its own type, with some cells set from `numbers`."""
        if (categories := self.categories[j]) is not None:
            cells = np.fromiter(categories, object)[numbers.astype(np.intp)].tolist()
        else:
            cells = np.rint(numbers).astype(np.int64) if series.dtype.is_integer() else numbers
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
        is_pandas = nw.dependencies.is_pandas_dataframe(native)
        is_uniform = len(number_types(native)) == 1 and not any(self.categories)
        nulls = 0 if is_pandas or not is_uniform else native.null_count().to_numpy()
        # Through NumPy, a null that stays would become NaN, and whole numbers beside one floats.
        most_nulls = is_new.sum(axis=0) if frame[:, 0].dtype.is_float() else 0
        if is_uniform and np.all(nulls <= most_nulls):
            return _of_one_type(native, is_pandas, numbers, is_new)
        columns = {
            j: self.with_cells(frame[:, j], j, rows, numbers[rows, j])
            for j in np.flatnonzero(is_new.any(axis=0)).tolist()
            if self.categories[j] != [] and len(rows := np.flatnonzero(is_new[:, j]))
        }
        if not is_pandas:
            return native.with_columns(list(columns.values()))
        native = native.copy()
        for j, column in columns.items():
            native.isetitem(j, column)
        return native


def _of_one_type(native: Any, is_pandas: bool, numbers: np.ndarray, is_new: np.ndarray) -> Any:
    """All the columns at once, which is many times quicker."""
    cells = np.array(native.to_numpy())
    cells[is_new] = numbers[is_new] if cells.dtype.kind == "f" else np.rint(numbers[is_new])
    if is_pandas:
        return type(native)(cells, native.index, native.columns)
    return type(native)(cells, native.columns, orient="row")
