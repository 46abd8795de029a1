"""Which columns are the series or the strings of a table."""

from nearkin.features.column_types import MANY_VALUES, ColumnUse, left_out
from nearkin.features.extract import Parts, Source
from nearkin.features.series import (
    FORMS,
    has_label_first,
    held_series,
    is_list_of_numbers,
    looks_like_a_series,
    step_columns,
)
from nearkin.readers.table import Table
from nearkin.utils.errors import InputError, listed


def series_parts(table: Table, free: list[str], is_asked: bool) -> Parts:
    """`free` are the columns with no other role. If series are asked for, any numbers will do."""
    free = [name for name in free if name != table.columns[0] or not has_label_first(table)]
    lists = [name for name in free if is_asked and is_list_of_numbers(table, name)]
    if lists[1:]:
        raise InputError(f"Any of {listed(lists)} could be the series. --ignore the others.")
    if column := held_series(table) or next(iter(lists), None):
        return {form: [Source(form, column)] for form in FORMS if column in free}
    steps = step_columns(table, free)
    if is_asked and len(steps) < len(free) / 2 + 1:
        steps = [name for name in free if step_columns(table, [name])]
    if is_asked and not steps:
        raise InputError(
            f"{table.name} has no series: no columns of numbers, and no lists of them as"
            " Parquet or JSON has."
        )
    if not (is_asked or looks_like_a_series(table, steps)):
        return {}
    return {form: [Source(form, steps[0], detail=(*steps,))] for form in FORMS}


def string_column(table: Table, uses: list[ColumnUse], named: dict[str, str], option: str) -> str:
    """Return the column that an option compares: that of --text, or the only one with words."""
    names = [name for name, role in named.items() if role == "text"] or [
        use.name
        for use in uses
        if use.role in ("text", "category", "left out") and use.name not in named
        if table.type_of(use.name) in (None, "category") and len(table.numbers(use.name)[1])
    ]
    names = [use.name for use in uses if use.role == "text"] if table.holds else names
    # Beside names or sentences, ids and categories are not what is meant.
    varied = [u.name for u in uses if u.role == "text" or u.reason.startswith(MANY_VALUES)]
    if "text" not in named.values():
        names = [name for name in names if name in varied] or names
    if len(names) != 1:
        found = f"could use {listed(names)}" if names else "has none"
        raise InputError(
            f"{option} takes one column of text, and {table.name} {found}. Name it with --text."
        )
    return names[0]


def with_only(uses: list[ColumnUse], used: list[str], role: str, reason: str) -> list[ColumnUse]:
    """Leave out the features that a metric for sequences or places cannot take."""
    kept = {name: ColumnUse(name, role, reason) for name in used}  # type: ignore[arg-type]
    return [
        kept.get(use.name)
        or (
            use
            if use.role in ("target", "group", "time", "left out")
            else left_out(use.name, "The metric cannot take it.")
        )
        for use in uses
    ]
