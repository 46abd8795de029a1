"""The target column: which it is, and its classes."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from nearkin.readers.cells import fold, unify_spellings
from nearkin.readers.errors import InputError, counted, listed, quoted
from nearkin.readers.table import Table

_USUAL_NAMES = ["target", "label", "class"]
_FEW_VALUES = 20


@dataclass(frozen=True)
class Labels:
    """The class names in sorted order, and each row's position among them."""

    names: list[str]
    classes: np.ndarray
    notes: list[str]


def choose_target(table: Table, wanted: str | None) -> tuple[str, list[str]]:
    """Return the target column, with a note if it is a guess."""
    if wanted is not None:
        return table.column(wanted), []
    named = (name for usual in _USUAL_NAMES for name in table.columns if fold(name) == usual)
    column = next(named, table.columns[-1])
    return column, [f"No --target was given, so the labels come from column {quoted(column)}."]


def labelled_rows(table: Table, target: str) -> Table:
    """Leave out the rows that have no label, and note them."""
    values, other_text = table.numbers(target)
    labelled = table.text(target).is_not_null().to_numpy()
    if not len(other_text) and len(np.unique(values[~np.isnan(values)])) > 1:
        labelled = ~np.isnan(values)
    if labelled.all():
        return table
    if not labelled.any():
        raise InputError(f"Column {quoted(target)} of {table.name} has no labels.")
    lines = table.lines[~labelled].tolist()
    note = f"Left out {counted(len(lines), 'row')} with no label: line {listed(lines)}."
    return replace(
        table,
        cells=table.cells.filter(labelled),
        rows=table.rows[labelled],
        lines=table.lines[labelled],
        notes=(*table.notes, note),
    )


def read_labels(table: Table, target: str) -> Labels:
    """Number the classes in sorted order: by value if all are numbers, or else as text."""
    values, other_text = table.numbers(target)
    _refuse_quantities(target, values[~np.isnan(values)], len(table))
    cells, respelt = unify_spellings(table.cells[target])
    names = sorted(cells.unique())
    if not len(other_text) and not np.isnan(values).any():
        cells, respelt = _unify_whole_numbers(cells, values)
        value_of = dict(zip(cells, values, strict=True))
        names = sorted(value_of, key=lambda name: (value_of[name], name))

    if len(names) == 1:
        raise InputError(
            f"Every row of column {quoted(target)} is {quoted(names[0])}. "
            "A study needs at least two classes."
        )
    if len(names) > max(_FEW_VALUES, len(table) / 2):
        raise InputError(
            f"Column {quoted(target)} has {len(names):,} different values in {len(table):,} rows, "
            "so it does not look like classes. Name the column of labels with --target."
        )
    notes = [f"The label {quoted(old)} is read as {quoted(new)}." for old, new in respelt.items()]
    if len({fold(name) for name in names}) < len(names):
        notes.append("The labels are short codes, so those that differ in case are kept apart.")
    classes = cells.replace_strict(names, list(range(len(names)))).to_numpy()
    return Labels(names, classes, notes)


def _refuse_quantities(target: str, numbers: np.ndarray, n_rows: int) -> None:
    distinct = np.unique(numbers)
    if len(numbers) <= n_rows / 2 or len(distinct) <= 2:
        return
    many, seldom_repeated = len(distinct) > _FEW_VALUES, len(distinct) > len(numbers) / 2
    if (distinct % 1).any():
        continuous = many or seldom_repeated
    else:
        # Class numbers run with few gaps, where prices and counts spread out.
        spread_out = distinct[-1] - distinct[0] > 2 * len(distinct)
        continuous = many and (spread_out or seldom_repeated)
    if continuous:
        raise InputError(
            f"Column {quoted(target)} looks continuous: {len(distinct):,} different numbers from "
            f"{distinct[0]:g} to {distinct[-1]:g}. A study predicts classes only, so name a "
            "column of labels with --target."
        )


def _unify_whole_numbers(cells: pl.Series, values: np.ndarray) -> tuple[pl.Series, dict[str, str]]:
    """'1' and '1.0' are one class. Codes such as '1.1' and '1.10' are not."""
    if (values % 1).any() or np.abs(values).max() >= 2**53:
        return cells, {}
    value_of = dict(zip(cells, values, strict=True))
    plainest = {value_of[cell]: cell for cell in sorted(value_of, key=len, reverse=True)}
    changes = {old: new for old in value_of if (new := plainest[value_of[old]]) != old}
    return (cells.replace(changes) if changes else cells), changes
