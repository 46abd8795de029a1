"""Rows that belong together, such as the images of one lesion, and must not be split up."""

from dataclasses import dataclass

import numpy as np

from nearkin.readers.cells import unify_spellings
from nearkin.readers.errors import InputError, counted, quoted
from nearkin.readers.table import Table
from nearkin.studies.identifiers import is_id, says_id

# With fewer, a fifth of the groups is less than one.
_FEWEST_BY_DEFAULT = 5


@dataclass(frozen=True)
class Groups:
    """Each row's group number. Without a group column, every row is a group of its own."""

    column: str | None
    numbers: np.ndarray
    notes: list[str]


def choose_groups(
    table: Table, wanted: str | None, target: str, classes: np.ndarray, not_ids: set[str]
) -> Groups:
    """Use the column asked for, or else an id that repeats. 'none' turns grouping off."""
    if wanted is not None and wanted.lower() != "none":
        column = table.column(wanted)
        if column == target:
            raise InputError(f"Column {quoted(column)} cannot be both the target and the group.")
        return _grouped_by(table, column, "")

    column_found = _repeating_id(table, classes, not_ids | {target})
    if column_found is None:
        return Groups(None, np.arange(len(table)), [])
    if wanted is None:
        why = " It looks like an id and it repeats; --group none turns this off."
        return _grouped_by(table, column_found, why)
    warning = (
        f"Column {quoted(column_found)} looks like an id and repeats, but grouping is off. Related "
        "rows can fall on both sides of the split, so the scores may be too good."
    )
    return Groups(None, np.arange(len(table)), [warning])


def _repeating_id(table: Table, classes: np.ndarray, not_ids: set[str]) -> str | None:
    counts = {}
    for column in table.columns:
        if column in not_ids or not is_id(table, column):
            continue
        numbers = group_numbers(table, column)
        count = numbers.max() + 1
        # A 'class_id' repeats too, but as the group it would hide whole classes from training.
        splits_a_class = len(np.unique(classes * count + numbers)) > classes.max() + 1
        if _FEWEST_BY_DEFAULT <= count < len(table) and splits_a_class:
            counts[column] = count
    # The coarsest is the safest: a patient's rows include those of each of their lesions.
    return min(counts, key=lambda column: (not says_id(column), counts[column]), default=None)


def _grouped_by(table: Table, column: str, why: str) -> Groups:
    numbers = group_numbers(table, column)
    notes = [
        f"Rows are grouped by {quoted(column)} ({counted(numbers.max() + 1, 'group')}): no group "
        f"is split between training and test, or between validation folds.{why}"
    ]
    if gaps := table.text(column).null_count():
        notes.append(f"{quoted(column)} is missing in {counted(gaps, 'row')}; each stands alone.")
    return Groups(column, numbers, notes)


def group_numbers(table: Table, column: str) -> np.ndarray:
    """Number the groups in order of appearance, so that their spelling cannot move the split."""
    cells, _ = unify_spellings(table.text(column))
    seen: dict[str | int, int] = {}
    keys = (position if cell is None else cell for position, cell in enumerate(cells))
    return np.array([seen.setdefault(key, len(seen)) for key in keys])
