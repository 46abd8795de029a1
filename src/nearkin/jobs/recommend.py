"""Recommend items from a table of who had what."""

import re
from dataclasses import replace

import numpy as np
import polars as pl

from nearkin.features.extract import read_numbers
from nearkin.features.identifiers import words_of
from nearkin.jobs import Output
from nearkin.readers.cells import unify_spellings
from nearkin.readers.table import Table
from nearkin.rules.recommend.interactions import Interactions
from nearkin.rules.recommend.top_n import TopN
from nearkin.utils.errors import InputError, listed, quoted

_THUMBS = dict.fromkeys(("true", "yes", "like", "liked", "up"), "1")
_THUMBS |= dict.fromkeys(("false", "no", "dislike", "disliked", "down"), "-1")
_USUAL_NAMES = {
    "user": "user|customer|client|member|visitor|person|reader|buyer|shopper|listener|viewer",
    "item": "item|movie|film|product|book|song|track|article|sku|isbn|title|artist",
    "rating": ".*rating|stars|score|liked?|thumbs?|vote",
}


def _column(table: Table, role: str, given: str | None) -> str | None:
    if given is not None:
        return None if (role, given.lower()) == ("rating", "none") else table.column(given)
    usual = re.compile(f"({_USUAL_NAMES[role]})(id|name|code|no)?")
    if (
        len(fitting := [name for name in table.columns if usual.fullmatch("".join(words_of(name)))])
        == 1
    ):
        return fitting[0]
    place = list(_USUAL_NAMES).index(role)
    if not fitting and role == "rating":
        has_third = (
            not table.has_names
            and table.columns[2:]
            and not len(table.numbers(table.columns[2])[1])
        )
        return table.columns[2] if has_third else None
    if (
        not fitting
        and place < len(table.columns)
        and (not table.has_names or len(table.columns) == 2)
    ):
        return table.columns[place]
    raise InputError(
        f"Say with --{role} which column holds the {role}s: {listed(table.columns, 20)}."
    )


def _ids(cells: pl.Series) -> tuple[pl.Series, dict[str, str]]:
    """'Tea' is 'tea', but in a code with digits the case may matter."""
    is_codes = cells.head(1000).str.contains(r"^\S*\d\S*$").sum() > min(len(cells), 1000) / 2
    return (cells, {}) if is_codes else unify_spellings(cells)


def recommend(
    table: Table, given: dict[str, str | None], wanted: list[str], n: int, kind: str, k: int
) -> Output:
    """`given` has the columns that the user named as user, item and rating."""
    user, item, rating = (_column(table, role, name) for role, name in given.items())
    assert user is not None and item is not None
    if len({user, item, rating}) < 3:
        raise InputError("The users, the items and the ratings must be in different columns.")
    has_both = table.text(user).is_not_null() & table.text(item).is_not_null()
    table = table.only(has_both.to_numpy(), "with no user or no item")
    for name in (user, item):
        if table.type_of(name) == "other":
            raise InputError(
                f"Column {quoted(name)} of {table.name} holds lists. Give a row for each item."
            )
    if rating is not None:
        words = table.cells(rating).str.to_lowercase().replace(_THUMBS).alias(rating)
        is_words = len(table.numbers(rating)[1]) > 0
        table = replace(table, frame=table.frame.with_columns(words)) if is_words else table
        table = table.only(~np.isnan(read_numbers(table, rating)), "with no rating")
    ratings = None if rating is None else read_numbers(table, rating)
    (users, respelt), (items, more) = _ids(table.cells(user)), _ids(table.cells(item))
    interactions = Interactions.of(users.to_numpy(), items.to_numpy(), ratings)
    wanted = [respelt.get(each, each) for each in wanted]
    used = f"Users are in {quoted(user)} and items in {quoted(item)}"
    notes = [*table.notes, used + (f", with ratings in {quoted(rating)}." if rating else ".")]
    if respelt or more:
        notes.append(f"Read as their commonest spelling: {listed([*respelt, *more])}.")
    if unknown := [each for each in wanted if each not in users]:
        notes.append(f"Unknown users get the most popular items: {listed(unknown)}.")
    return Output(TopN(interactions, kind, k).frame(wanted or None, n), notes)
