"""How each column of a table is treated, and why."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import polars as pl

from nearkin.features.identifiers import is_date_number, is_id, is_row_number
from nearkin.features.steps.categorical import MOST_CATEGORIES
from nearkin.readers.cells import are_dates, unify_spellings
from nearkin.readers.inference.times import read_dates
from nearkin.readers.table import Table
from nearkin.utils.containers.ragged import Ragged
from nearkin.utils.errors import InputError, counted, listed, quoted

CONSTANT, EMPTY, ROW_NUMBER = "It is constant.", "It is empty.", "It looks like a row number."
ID = "It looks like an id."
MANY_VALUES = "It is text with "
DATES = "It holds dates or times. --time can split by it."
_FEW_CATEGORIES = 50
_MOST_GRADES = 10
_MOST_FLAGS = 3
_WORDS_IN_PROSE = 3


@dataclass(frozen=True)
class ColumnUse:
    name: str
    role: Literal[
        "target",
        "group",
        "time",
        "image",
        "number",
        "category",
        "text",
        "date",
        "sparse",
        "series",
        "left out",
    ]
    reason: str

    @property
    def identifies(self) -> bool:
        """Say whether the column may name a row to the user."""
        is_name = self.role == "left out" and self.reason.startswith(
            (ID, ROW_NUMBER, MANY_VALUES, "A file")
        )
        return is_name or self.role in ("group", "image")


def use_of(table: Table, name: str, keep: bool = False) -> ColumnUse:
    """Decide what a column is. `keep` makes it a feature even if it looks like an id or a date."""
    if table.type_of(name) == "other":
        return left_out(name, "It holds neither numbers, text nor complete vectors of one length.")
    if isinstance(series := table.matrices.get(name), Ragged):
        return ColumnUse(name, "series", f"Series with {counted(series.shape[1], 'channel')}.")
    if name in table.matrices:
        return ColumnUse(name, "sparse", f"{table.matrices[name].shape[1]:,} sparse features.")
    if not keep and is_id(table, name):
        return left_out(name, ID)
    if table.type_of(name) == "category" and table.cells(name).n_unique() <= _FEW_CATEGORIES:
        return _text_column(name, table.text(name), keep=True)
    values, other_text = table.numbers(name)
    n_numbers = np.count_nonzero(~np.isnan(values))
    if n_numbers and not len(other_text):
        return _number_column(name, values, keep)

    cells, n_words = table.text(name), len(other_text)
    if n_numbers <= n_words or _are_grades(cells, n_words):
        return _text_column(name, cells, keep)
    at = int(other_text[0])
    if n_words < max(3, len(cells) / 20, min(10, len(cells) / 10)):
        raise InputError(
            f"{table.place(name, at)}: {quoted(table.cell(name, at))} is not a number, though "
            f"most of the column is. Correct or empty {counted(n_words, 'such cell')}, "
            "or name the column with --number, --category or --ignore."
        )
    if keep or (cells[other_text].n_unique() > 2 and not np.nanmax(values % 1)):
        return _text_column(name, cells, keep)  # codes, such as tickets
    mixture = f"numbers with text such as {quoted(table.cell(name, at))}"
    return left_out(name, f"It mixes {mixture}. --number takes that text for gaps.")


def left_out(name: str, reason: str) -> ColumnUse:
    return ColumnUse(name, "left out", reason)


def _are_grades(cells: pl.Series, n_words: int) -> bool:
    """In '1', '2', '3 or more', the text is too common to be a slip of the hand."""
    return cells.n_unique() <= _MOST_GRADES and n_words >= max(3, len(cells) / 20)


def _number_column(name: str, values: np.ndarray, keep: bool) -> ColumnUse:
    if np.nanmin(values) == np.nanmax(values):
        return left_out(name, CONSTANT)
    if not keep and is_row_number(name, values):
        return left_out(name, ROW_NUMBER)
    if not keep and is_date_number(name, values):
        return left_out(name, DATES)
    missing = int(np.isnan(values).sum())
    return ColumnUse(
        name, "number", f"Numbers, with {counted(missing, 'gap')}." if missing else "Numbers."
    )


def _is_prose(cells: pl.Series) -> bool:
    """Some scripts put no spaces between words."""
    words = cells.head(2000).str.count_matches(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]|\S+")
    return bool(words.sum() >= _WORDS_IN_PROSE * len(words))


def _text_column(name: str, cells: pl.Series, keep: bool) -> ColumnUse:
    present = cells.drop_nulls()
    if not keep and are_dates(present).sum() > len(present) / 2:
        return left_out(name, DATES)
    is_varied = present.n_unique() > max(_MOST_FLAGS, len(present) / 4)
    if not keep and len(present) < len(cells) / 4 and is_varied and _is_prose(present):
        return left_out(name, "It is text that most rows lack, like a comment.")
    if present.n_unique() > min(_FEW_CATEGORIES, len(present) / 2) and _is_prose(present):
        return ColumnUse(name, "text", f"It has {present.n_unique():,} texts of several words.")
    cells, respelt = unify_spellings(cells)
    categories = cells.drop_nulls().unique(maintain_order=True).to_list()
    if not categories or cells.n_unique() == 1:
        return left_out(name, CONSTANT if categories else EMPTY)
    if not keep and len(categories) > max(
        2, min(_FEW_CATEGORIES, len(present) / 2), len(present) / 20
    ):
        return left_out(name, f"{MANY_VALUES}{len(categories):,} different values.")

    reason = f"One 0/1 feature for each of {listed(categories)}."
    if len(categories) > MOST_CATEGORIES:
        reason = (
            f"One 0/1 feature for the commonest {MOST_CATEGORIES} of {len(categories):,} values."
        )
    if missing := cells.null_count():
        reason += f" A gap, in {counted(missing, 'row')}, is a category of its own."
    if respelt:
        reason += f" Read as their commonest spelling: {listed(list(respelt))}."
    return ColumnUse(name, "category", reason)


def with_a_target(table: Table, use: ColumnUse) -> ColumnUse:
    """Dates, and categories with many values, become features where a target can weigh them."""
    if use.reason == DATES:
        try:
            share = np.mean(~np.isnan(read_dates(table, use.name)))
        except InputError as error:
            return replace(use, reason=str(error))
        if share * len(table) > 0.9 * table.text(use.name).count():
            return ColumnUse(
                use.name,
                "date",
                "A trend, and the time of day, week and year. --time can split by it.",
            )
    elif use.reason.startswith(MANY_VALUES) and table.cells(use.name).n_unique() < len(table) / 2:
        return replace(use, role="category")
    return use
