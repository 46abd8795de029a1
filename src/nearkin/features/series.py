"""Find the series in a table, read them, and give them in the forms that a study tries."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from nearkin.readers.formats.folders import LABEL
from nearkin.readers.table import Table
from nearkin.utils.containers.ragged import Ragged, starts_of
from nearkin.utils.containers.sequences import check_lengths
from nearkin.utils.errors import InputError, quoted

_FEWEST_STEPS = 12
_ROWS = 500  # that are looked at


def held_series(table: Table) -> str | None:
    """Return the name of the column that has a whole series in each row, if there is one."""
    return next((n for n, cells in table.matrices.items() if isinstance(cells, Ragged)), None)


def is_list_of_numbers(table: Table, name: str) -> bool:
    dtype = table.given.schema.get(name)
    return isinstance(dtype, pl.List | pl.Array) and dtype.inner.is_numeric()


def has_label_first(table: Table) -> bool:
    """The UCR archive's tables have no header, and a class number before each series."""
    if table.has_names or len(table.columns) <= _FEWEST_STEPS:
        return False
    first, *others = (table.numbers(table.columns[j])[0] for j in (0, 1, -1))
    counts = [len(np.unique(cells[~np.isnan(cells)])) for cells in others]
    is_continuous = any(np.nan_to_num(cells % 1).any() for cells in others) or min(counts) > 60
    is_class = not (first % 1).any() and len(np.unique(first)) <= max(2, len(first) / 2)
    is_last_a_class = not np.any(others[1] % 1) and counts[1] <= max(2, len(first) / 2)
    return bool(is_class and is_continuous and not is_last_a_class)


def _by_stem(names: Sequence[str]) -> list[list[str]]:
    alike: dict[str, list[str]] = {}
    for name in names:
        alike.setdefault(re.sub(r"(?i)-?\d+([.,]\d+)?( ?[ap]m)?", "0", name), []).append(name)
    return list(alike.values())


def _channels(steps: Sequence[str]) -> list[list[str]]:
    """Columns such as x1, x2, x3, y1, y2 and y3 are two channels."""
    groups = _by_stem(steps)
    return groups if {*map(len, groups)} == {len(groups[0])} - {1, 2} else [[*steps]]


def _in_order(names: list[str]) -> list[str]:
    """Sorting as text, which a pivot does, puts t10 before t2."""
    if names != sorted(names):
        return names
    return sorted(names, key=lambda name: [*map(float, re.findall(r"\d+(?:\.\d+)?", name))])


def step_columns(table: Table, names: list[str]) -> list[str]:
    """Return the largest sets of columns of numbers whose names differ only in their digits."""
    groups = _by_stem(names)
    most = max(map(len, groups), default=0)
    steps = [name for group in groups if len(group) == most for name in _in_order(group)]
    steps = [name for name in steps if table.type_of(name) in ("int", "float", None)]
    return [name for name in steps if not len(table.numbers(name)[1])]


def in_words(steps: Sequence[str]) -> str:
    spans = [f"{quoted(each[0])} to {quoted(each[-1])}" for each in _channels(steps)]
    return f"The series are the columns from {', and '.join(spans[:6])}."


def looks_like_a_series(table: Table, names: list[str]) -> bool:
    """Say whether steps that are close together go together far more than others do."""
    if len(names) < _FEWEST_STEPS:
        return False
    cells = np.column_stack([table.numbers(n)[0][:: 1 + len(table) // _ROWS] for n in names])
    is_square = any((len(names) / channels) ** 0.5 % 1 == 0 for channels in (1, 3))
    if is_square and len(names) >= 64 and not np.any(cells % 1):  # These are an image's pixels.
        return False
    cells = cells[:, (~np.isnan(cells)).mean(axis=0) > 0.5]
    cells = np.nan_to_num((cells - np.nanmean(cells, axis=0)) / (np.nanstd(cells, axis=0) + 1e-300))
    if cells.shape[1] < _FEWEST_STEPS:
        return False

    def gap(lag: int) -> float:
        return float(1 - np.abs(np.mean(cells[:, lag:] * cells[:, :-lag], axis=0)).mean())

    far = np.mean([gap(cells.shape[1] * tenths // 10) for tenths in (3, 4, 5, 6)])
    return bool(min(gap(1), gap(2)) < 0.6 * far)


def _given_series(table: Table, column: str, steps: tuple[str, ...] | None) -> Ragged:
    if held := held_series(table):
        return table.matrices[held][table.frame[held].to_numpy()]
    if steps is None:
        if not is_list_of_numbers(table, column):
            raise InputError(f"The model needs series, and {table.name} has no {quoted(column)}.")
        lists = table.given[column].cast(pl.List(pl.Float64)).fill_null([])
        lengths = lists.list.len().to_numpy()
        values = lists.filter(lengths > 0).explode().to_numpy(writable=True)
        return Ragged(starts_of(lengths), values.reshape(-1, 1))
    for name in map(table.named, steps):
        if len(wrong := table.numbers(name)[1]):
            cell = quoted(table.cell(name, at := int(wrong[0])))
            raise InputError(f"{table.place(name, at)}: {cell} is not a number.")
    cells = np.array(
        [[table.numbers(table.named(n))[0] for n in each] for each in _channels(steps)]
    )
    starts = np.arange(len(table) + 1) * cells.shape[1]
    return Ragged(starts, np.ascontiguousarray(cells.T).reshape(-1, len(cells)))


def read_series(table: Table, column: str, steps: tuple[str, ...] | None) -> Ragged:
    """Gaps at a series' end are padding. Others are filled on a line between their neighbours."""
    series = _given_series(table, column, steps)
    check_lengths(series.lengths, table.name, "steps")
    is_known = ~np.isnan(series.values)
    if len(empty := np.flatnonzero(~series.sums(is_known).all(axis=1))):
        raise InputError(f"{table.name}, line {table.lines[empty[0]]}: the series has no values.")
    if is_known.all():
        return series
    places = series.places()
    lengths = np.maximum.reduceat((places + 1) * is_known.any(axis=1), series.starts[:-1])
    series = Ragged(starts_of(lengths), series.values[places < lengths.repeat(series.lengths)])
    for row in np.flatnonzero(series.sums(np.isnan(series.values).any(axis=1))):
        for cells in series.values[series.starts[row] : series.starts[row + 1]].T:
            known = np.flatnonzero(~np.isnan(cells))
            cells[:] = np.interp(np.arange(len(cells)), known, cells[known])
    return series


def with_series_held(table: Table, column: str, has_label: bool) -> Table:
    """Gather a table's steps in one column, for a model whose own series had another length."""
    table = table.renamed({table.columns[0]: LABEL}) if has_label else table
    steps = step_columns(table, table.columns)
    if len(steps) < 2:
        return table
    frame = table.frame.drop(steps).with_columns(pl.Series(column, np.arange(len(table))))
    return replace(table, frame=frame, matrices={column: _given_series(table, column, (*steps,))})


def normalized(series: Ragged) -> Ragged:
    """Give each channel of each series a mean of 0 and, unless it is flat, a deviation of 1."""

    def means(values: np.ndarray) -> np.ndarray:
        return (series.sums(values) / series.lengths[:, None]).repeat(series.lengths, axis=0)

    centered = series.values - series.values[series.starts[:-1].repeat(series.lengths)]
    centered -= means(centered)
    deviations = np.sqrt(means(np.square(centered)))
    return Ragged(series.starts, centered / np.where(deviations > 0, deviations, 1))


def differences(series: Ragged) -> Ragged:
    """Return each step's change from the one before, which is 0 for the first."""
    changes = np.diff(series.values, axis=0, prepend=0)
    changes[series.starts[:-1]] = 0
    return Ragged(series.starts, changes)


def resampled(series: Ragged, length: int) -> np.ndarray:
    """Stretch each series to one length, and return a matrix with its channels in turn."""
    places = np.arange(length) * (series.lengths[:, None] - 1) / max(length - 1, 1)
    before = places.astype(np.int64)
    shares, firsts = (places - before)[..., None], series.starts[:-1, None]
    cells = series.values[firsts + before] * (1 - shares)
    cells += series.values[firsts + np.ceil(places).astype(np.int64)] * shares
    return cells.transpose(0, 2, 1).reshape(len(series), -1)


# By the names of the parts that a study chooses among.
FORMS = {
    "series": lambda series: series,
    "normalised": normalized,
    "differences": differences,
    "slopes": lambda series: normalized(differences(series)),
}
