"""How each column of a table is treated, and why."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from nearkin.readers.cells import are_dates, unify_spellings
from nearkin.readers.errors import InputError, counted, listed, quoted
from nearkin.readers.table import Table
from nearkin.studies.identifiers import is_id, is_row_number
from nearkin.studies.results import ColumnUse

_MOST_CATEGORIES = 50
_MOST_CATEGORIES_ON_REQUEST = 1000
_MOST_GRADES = 10


@dataclass(frozen=True)
class Column:
    """A feature's values: numbers with NaN for a gap, or categories with None for a gap."""

    use: ColumnUse
    values: np.ndarray | None = None


def read_column(table: Table, name: str, keep: bool) -> Column:
    """Decide what a column is. `keep` makes it a feature even if it looks like an id or prose."""
    if not keep and is_id(table, name):
        return left_out(name, "It looks like an id.")
    values, other_text = table.numbers(name)
    n_numbers = np.count_nonzero(~np.isnan(values))
    if n_numbers and not len(other_text):
        return _number_column(name, values, keep)

    cells = table.text(name)
    if n_numbers > len(other_text) and not _are_grades(cells, len(other_text)):
        at = int(other_text[0])
        raise InputError(
            f"{table.place(name, at)}: {quoted(table.cells[name][at])} is not a number, though "
            f"most of the column is. Correct or empty {counted(len(other_text), 'such cell')}, "
            "or leave the column out with --ignore."
        )
    return _text_column(name, cells, keep)


def left_out(name: str, reason: str) -> Column:
    return Column(ColumnUse(name, "left out", reason))


def _are_grades(cells: pl.Series, n_words: int) -> bool:
    """In '1', '2', '3 or more', the text is too common to be a slip of the hand."""
    return cells.n_unique() <= _MOST_GRADES and n_words >= max(3, len(cells) / 20)


def _number_column(name: str, values: np.ndarray, keep: bool) -> Column:
    if np.nanmin(values) == np.nanmax(values):
        return left_out(name, "It is constant.")
    if not keep and is_row_number(name, values):
        return left_out(name, "It looks like a row number.")
    gaps = int(np.isnan(values).sum())
    reason = f"The training median fills {counted(gaps, 'gap')}." if gaps else ""
    return Column(ColumnUse(name, "number", reason), values)


def _text_column(name: str, cells: pl.Series, keep: bool) -> Column:
    cells, respelt = unify_spellings(cells)
    present = cells.drop_nulls()
    categories = present.unique(maintain_order=True).to_list()
    if len(categories) <= 1:
        return left_out(name, "It is constant." if categories else "It is empty.")
    if not keep and are_dates(present).sum() > len(present) / 2:
        return left_out(name, "It holds dates or times.")
    most = _MOST_CATEGORIES_ON_REQUEST if keep else min(_MOST_CATEGORIES, len(present) / 2)
    if len(categories) > most:
        return left_out(name, f"It is text with {len(categories):,} different values.")
    if not keep and len(present) < len(cells) / 4:
        return left_out(name, "It is text that most rows lack, like a comment.")

    reason = f"One 0/1 feature for each of {listed(categories)}."
    if gaps := cells.null_count():
        reason += f" A gap, in {counted(gaps, 'row')}, is a category of its own."
    if respelt:
        reason += f" Read as their commonest spelling: {listed(list(respelt))}."
    return Column(ColumnUse(name, "category", reason), cells.to_numpy())
