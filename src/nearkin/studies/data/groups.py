"""Rows that belong together, such as the images of one lesion, and must not be split up."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nearkin.features.column_types import MANY_VALUES, ColumnUse
from nearkin.features.identifiers import is_id, names_a_person, says_id
from nearkin.readers.cells import unify_spellings, without_padding
from nearkin.readers.table import Table
from nearkin.utils.errors import InputError, counted, quoted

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
    ids = _repeating_ids(table, classes, target)
    if wanted is None:
        column = next((name for name in ids if name not in not_ids), None)
        why = " It looks like an id and it repeats; --group none turns this off."
    else:
        column, why = None if wanted.lower() == "none" else table.column(wanted), ""
    if column == target:
        raise InputError(f"Column {quoted(target)} cannot be both the target and the group.")
    groups = (
        Groups(None, np.arange(len(table)), [])
        if column is None
        else _grouped_by(table, column, why)
    )
    for name, numbers in ids.items():
        if len(np.unique(numbers * len(table) + groups.numbers)) > numbers.max() + 1:
            groups.notes.append(
                f"Column {quoted(name)} looks like an id and repeats, but is not the group. "
                "Related rows can fall on both sides of the split, so the scores may be too good."
            )
    return groups


def possible_groups(table: Table, uses: list[ColumnUse], groups: Groups) -> list[str]:
    """Return notes on codes that repeat as ids do, though their names do not say that they are."""
    codes = [] if groups.column else [u.name for u in uses if u.reason.startswith(MANY_VALUES)]
    return [
        f"If rows of one {quoted(name)} are related, the scores may be too good. See --group."
        for name in codes
        if table.cells(name).n_unique() < len(table) / 2
    ]


def _repeating_ids(table: Table, classes: np.ndarray, target: str) -> dict[str, np.ndarray]:
    """Return each one's group numbers, the safest column first."""
    found = {}
    for column in table.columns:
        if column == target or not is_id(table, column):
            continue
        numbers = group_numbers(table, column)
        count = numbers.max() + 1
        # A 'class_id' repeats too, but as the group it would hide whole classes from training.
        splits_a_class = len(np.unique(classes * count + numbers)) > classes.max() + 1
        if _FEWEST_BY_DEFAULT <= count < len(table) and splits_a_class:
            found[column] = numbers

    def rank(column: str) -> tuple[Any, ...]:
        """A patient's rows include those of their lesions, but not those of every first visit."""
        own = found[column]
        whole = sum(
            len(np.unique(other * len(table) + own)) == other.max() + 1 for other in found.values()
        )
        return -whole, not says_id(column), not names_a_person(column), own.max()

    return {column: found[column] for column in sorted(found, key=rank)}


def _grouped_by(table: Table, column: str, why: str) -> Groups:
    numbers = group_numbers(table, column)
    notes = [
        f"Rows are grouped by {quoted(column)} ({counted(numbers.max() + 1, 'group')}): no group "
        f"is split between training and test, or between validation folds.{why}"
    ]
    if missing := table.text(column).null_count():
        notes.append(
            f"{quoted(column)} is missing in {counted(missing, 'row')}; each stands alone."
        )
    return Groups(column, numbers, notes)


def group_numbers(table: Table, column: str) -> np.ndarray:
    """Number the groups in order of appearance, so that their spelling cannot move the split."""
    cells, _ = unify_spellings(without_padding(table.text(column)))
    seen: dict[str | int, int] = {}
    keys = (position if cell is None else cell for position, cell in enumerate(cells))
    return np.array([seen.setdefault(key, len(seen)) for key in keys])
