"""Fill the gaps in a table from each row's neighbours, and change nothing else."""

from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from nearkin.features.column_types import CONSTANT, DATES, use_of
from nearkin.features.extract import read_numbers
from nearkin.features.options import ColumnOptions
from nearkin.features.roles import named_columns
from nearkin.jobs import Output
from nearkin.readers.cells import SURELY_MISSING, unify_spellings
from nearkin.readers.inference.times import read_dates
from nearkin.readers.table import Fills, Table
from nearkin.rules.tables.imputation import Donors, ImputeParams
from nearkin.rules.tables.schema import Schema
from nearkin.utils.containers.categories import commonest_first
from nearkin.utils.containers.frames import as_frame
from nearkin.utils.errors import InputError, counted, listed, quoted


def impute(
    table: Table, column_options: ColumnOptions, params: ImputeParams, scale: str | None
) -> Output:
    """Dates and vectors count in the distance, and are not filled. Ids and prose take no part."""
    notes, (known, others) = [*table.notes], _usable_columns(table, column_options)
    if not known:
        raise InputError(f"{table.name} has no column of numbers or categories to impute from.")
    for name, column in known.items():
        if column.dtype == pl.String:
            known[name] = _with_doubtful_words(table, column, known, notes)
    frame = as_frame(pl.DataFrame(known | others))
    layout = Schema([_categories(column) for column in (known | others).values()])
    numbers = layout.numbers(frame)
    filled, is_known = Donors(numbers, layout, scale).filled(numbers, params), ~np.isnan(numbers)
    fills: Fills = {}
    lonely = 0
    for j, name in enumerate(known):
        if len(missing := np.flatnonzero(~is_known[:, j])) and is_known[:, j].any():
            cells = _new_cells(table, name, filled[missing, j], layout.categories[j])
            fills[name] = dict(zip(missing.tolist(), cells, strict=True))
            lonely += int(
                (~is_known[missing][:, is_known[is_known[:, j]].any(axis=0)].any(axis=1)).sum()
            )
    notes.append(f"Filled {counted(sum(map(len, fills.values())), 'gap')}.")
    if lonely:
        notes.append(
            f"For {counted(lonely, 'gap')}, the row shares no column with any other, so it gets "
            "the column's mean or commonest value."
        )
    if untouched := [
        n for n in table.columns if n not in fills and n not in known and _has_missing(table, n)
    ]:
        notes.append(f"Gaps stay in columns that are not filled: {listed(untouched)}.")
    if unread := [name for name in table.columns if table.type_of(name) == "other"]:
        notes.append(f"Passed through unread: {listed(unread)}.")
    result, origin = table.filled(fills), table.origin
    amounts = [
        _as_numbers(result[name], filled[:, j].round() if _is_whole(column) else filled[:, j])
        for j, (name, column) in enumerate(known.items())
        if not table.was_numbers(name) and column.dtype.is_numeric()
    ]
    own = origin and (origin.suffixes, partial(origin.rewrite, table, fills))
    return Output(result, notes, table.header, amounts, own)


def _usable_columns(
    table: Table, column_options: ColumnOptions
) -> tuple[dict[str, pl.Series], dict[str, pl.Series]]:
    """Return the columns that can be filled, and those that only count in the distance."""
    named, own = named_columns(table, column_options), set(table.given.columns)
    known: dict[str, pl.Series] = {}
    others: dict[str, pl.Series] = {}
    for name in (name for name in table.columns if named.get(name) not in ("ignore", "text")):
        role, reason = named.get(name), ""
        if role in (None, "keep"):
            _, role, reason = vars(use_of(table, name, keep=role == "keep")).values()
        is_constant = reason == CONSTANT and _has_missing(table, name)
        if role == "number" or (is_constant and not len(table.numbers(name)[1])):
            is_code = (
                not table.was_numbers(name)
                and table.cells(name).str.contains(r"^0\d+$|^\d{16,}$").any()
            )
            role = "category" if is_code and name not in named else "number"
        if role == "number":
            values = read_numbers(table, name, name not in column_options.number)
            (known if name in own else others)[name] = pl.Series(name, values, nan_to_null=True)
        elif role == "category" or is_constant:
            (known if name in own else others)[name] = unify_spellings(table.text(name))[0]
        elif reason == DATES:
            with suppress(InputError):  # Such dates take no part.
                others[name] = pl.Series(name, read_dates(table, name), nan_to_null=True)
    return known, others


def _is_whole(column: pl.Series) -> bool:
    return not (column % 1 != 0).any()


def _has_missing(table: Table, name: str) -> bool:
    if table.was_numbers(name):
        return bool(np.isnan(table.numbers(name)[0]).any())
    return table.type_of(name) != "other" and table.text(name).null_count() > 0


def _with_doubtful_words(
    table: Table, column: pl.Series, known: dict[str, pl.Series], notes: list[str]
) -> pl.Series:
    """A word such as NA is a gap if it is one among the numbers too, or unlike the other values."""
    cells = table.cells(column.name)
    is_declared = table.type_of(column.name) == "category"
    words = {*cells.filter(column.is_null()).unique()} - {
        *([""] if is_declared else SURELY_MISSING)
    }
    for name, other in known.items() if words else ():
        if other.dtype.is_numeric() and not table.was_numbers(name):
            words -= {*table.cells(name).filter(other.is_null()).unique()}
    if not words or (table.separator and not column.str.contains(r"^\p{Lu}").any()):
        return column
    notes.append(f"In {quoted(column.name)}, {listed(sorted(words))} may be a value, so it stays.")
    return cells.zip_with(cells.is_in([*words]), column)


def _categories(column: pl.Series) -> list[Any] | None:
    return commonest_first(column.to_list()) if column.dtype == pl.String else None


def _new_cells(
    table: Table, name: str, values: np.ndarray, categories: list[Any] | None
) -> list[Any]:
    """Return cells of the column's own type and spelling."""
    given, numbers = table.given[name], None if categories else table.number_column(name)
    if categories:
        firsts = table.cells(name).arg_unique()
        own = given if table.type_of(name) else table.cells(name)
        spelt = dict(zip(table.cells(name)[firsts], own[firsts], strict=True))
        return [spelt[categories[int(code)]] for code in values]
    assert numbers is not None
    is_known = ~np.isnan(numbers.values)
    is_whole = not (numbers.values[is_known] % 1).any() and not given.dtype.is_float()
    values = np.rint(values) if is_whole else pl.Series(values).round_sig_figs(12).to_numpy()
    if given.dtype == pl.Duration:
        return (pl.Series(values) * 1e6).cast(pl.Int64).cast(pl.Duration("us")).to_list()
    if given.dtype.is_integer():  # Rounding to a float may have passed the largest that fits.
        low, high = given.min(), given.max()
        return [min(max(int(value), low), high) for value in values]  # type: ignore[type-var]
    if given.dtype.is_numeric():
        return values.tolist()
    cells = table.cells(name).filter(is_known)
    if numbers.unit:  # An amount gets as many decimals as the others have.
        values = values.round(cells.str.extract(r"[.,](\d+)\D*$").str.len_chars().max() or 0)  # type: ignore[arg-type]
    return numbers.spelt(values, cells[int(cells.str.count_matches(r"[^-\d.,]").arg_max() or 0)])


def _as_numbers(cells: pl.Series, values: np.ndarray) -> pl.Series:
    """For a format that has types."""
    whole = cells.str.strip_chars().cast(pl.Int64, strict=False)
    return pl.Series(cells.name, values) if whole.null_count() else whole
