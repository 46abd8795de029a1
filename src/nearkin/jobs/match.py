"""Find each row's counterpart in another table."""

from collections.abc import Sequence
from dataclasses import replace
from heapq import heappop, heappush
from os import PathLike
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from nearkin.features.grams import grams_of
from nearkin.features.identifiers import is_id, names_a_row_number
from nearkin.features.steps.text import Grams
from nearkin.jobs import Output
from nearkin.jobs.options import USUAL_MAX_DISTANCE
from nearkin.readers.options import ReadOptions
from nearkin.readers.sources import read_list_or_table
from nearkin.readers.table import Table
from nearkin.report.tables import as_given_like, check_table_destination, write_table
from nearkin.search.index import Index
from nearkin.utils.containers.arrays import Matrix
from nearkin.utils.errors import InputError, counted, listed, quoted
from nearkin.utils.progress import Progress, no_progress

_CHOICES = 8  # that a row has at first, when each counterpart may be taken once


def match(
    left: Any,
    right: Any,
    on: str | tuple[str, str] | list[Any] | None = None,
    *,
    max_distance: float = USUAL_MAX_DISTANCE,
    one_to_one: bool = False,
    out: str | PathLike[str] | None = None,
    **options: Any,
) -> Any:
    """Find each left row's counterpart in the right table, by short text such as names.

    Parameters
    ----------
    left : path or data frame
        The table whose rows are to be matched.
    right : path or data frame
        The table to search.
    on : str or list, optional
        The columns to compare. Give one whose names differ as "LEFT:RIGHT", or as a pair in the
        list. By default those of text or codes that both tables have, or else each one's only
        column of text.
    max_distance : float, default=0.75
        A row with nothing so near stays unmatched. Distances are from 0, for the same words, to 1.
    one_to_one : bool, default=False
        Whether a right row may be matched only once. The nearest pairs are then served first.
    out : path, optional
        A file to write the result to as well.
    **options : dict
        How to read the files, as for ``nearkin match``.

    Returns
    -------
    matches : data frame
        A line for each left row: `row` and `match`, which are numbers from 1, the `distance`, and
        both rows' cells. It is a pandas frame if `left` is one, and otherwise a polars frame.

    Examples
    --------
    >>> import polars as pl
    >>> left = pl.DataFrame({"name": ["Microsoft", "Tesler"]})
    >>> right = pl.DataFrame({"firm": ["Apple Inc.", "MICROSOFT Corp"]})
    >>> match(left, right).select("name", "match", "firm").rows()
    [('Microsoft', 2, 'MICROSOFT Corp'), ('Tesler', None, None)]
    """
    check_table_destination(out, [left, right])
    tables = (
        replace(t, name=t.name.replace("the frame", f"the {side} frame"))
        for side, data in (("left", left), ("right", right))
        for t in [read_list_or_table(data, ReadOptions(**options))]
    )
    columns = [] if on is None else [on] if isinstance(on, str) else list(on)
    output = matches(next(tables), next(tables), columns, max_distance, one_to_one, no_progress)
    if out is not None:
        write_table(output.frame, out)
    return as_given_like(output.frame, left)


def matches(
    left: Table,
    right: Table,
    on: Sequence[Any],
    max_distance: float,
    one_to_one: bool,
    progress: Progress,
) -> Output:
    if not max_distance >= 0:
        raise InputError(f"--max-distance must be at least 0, not {max_distance}.")
    pairs = [_pair(left, right, each) for each in on] or _usual_pairs(left, right)
    advance = progress("Matching", 1)
    sides = [_compared(*side) for side in zip((left, right), zip(*pairs, strict=True), strict=True)]
    rows, queries = _vectors(sides[1], sides[0])
    index = Index(rows, "cosine", copy=False)
    found = _identical(sides[0], sides[1], one_to_one)
    distances = np.where(found >= 0, 0, np.nan)
    # At 1, two rows have nothing in common.
    search = _pair_off if one_to_one else _take_nearest
    search(index, queries, min(max_distance, 1 - 1e-9), found, distances)
    advance(1)
    compared = listed([a if a == b else f"{a}:{b}" for a, b in pairs])
    note = f"Matched {(found >= 0).sum():,} of {counted(len(left), 'row')}, by {compared}."
    if len(reached := distances[found >= 0]) >= 10:
        half, most = np.quantile(reached, [0.5, 0.9])
        note += f" Half are within {half:.2f}, and nine in ten within {most:.2f}."
        note += " Beyond 0.3, many may be strangers: see --max-distance." * bool(most > 0.3)
    return Output(_lines(left, right, found, distances), [*left.notes, *right.notes, note])


def _pair(left: Table, right: Table, given: Any) -> tuple[str, str]:
    """A column's own name may have a colon."""
    names = [given] * 2 if isinstance(given, str | int) else list(given)
    if isinstance(given, str) and not (given in left.columns and given in right.columns):
        places = [at for at, character in enumerate(given) if character == ":"]
        at = next((at for at in places if given[:at] in left.columns), next(iter(places), None))
        names = names if at is None else [given[:at], given[at + 1 :]]
    if len(names) != 2:
        raise InputError(f"A pair of columns has two names, and {given!r} has not.")
    return left.column(names[0]), right.column(names[1])


def _text_columns(table: Table) -> list[str]:
    table = replace(table, frame=table.frame[:: 1 + len(table) // 5000], decimal="point")
    names = [n for n in table.columns if table.type_of(n) in (None, "category")]
    names = [n for n in names if len(table.numbers(n)[1]) > table.text(n).count() / 2]
    return [name for name in names if not is_id(table, name)] or names


def _shared_codes(left: Table, right: Table, used: list[str]) -> list[tuple[str, str]]:
    """Whole numbers under one name, such as postcodes, tell namesakes apart."""

    def is_code(table: Table, name: str) -> bool:
        cells = table.text(name).drop_nulls().head(1000)
        is_digits = len(cells) and cells.str.contains(r"^\d{3,}(\.0)?$").mean() > 0.9  # type: ignore[operator]
        return bool(is_digits and not (is_id(table, name) or names_a_row_number(name)))

    pairs = [(a, b) for a in left.columns for b in right.columns if a.casefold() == b.casefold()]
    return [(a, b) for a, b in pairs if a not in used and is_code(left, a) and is_code(right, b)]


def _usual_pairs(left: Table, right: Table) -> list[tuple[str, str]]:
    ours, theirs = _text_columns(left), _text_columns(right)
    shared = [(a, b) for a in ours for b in theirs if a.casefold() == b.casefold()]

    def most_varied(table: Table, names: list[str]) -> int:
        return max(table.cells(name).n_unique() for name in names)

    # A shared column of countries is no reason to pass over the names.
    if shared and 2 * most_varied(left, [a for a, _ in shared]) > most_varied(left, ours):
        return shared + _shared_codes(left, right, [a for a, _ in shared])
    if len(ours) == len(theirs) == 1:
        return [(ours[0], theirs[0])]
    raise InputError(
        f"Say which columns to compare, with --on LEFT:RIGHT. {left.name} has"
        f" {listed(left.columns, 20)}, and {right.name} has {listed(right.columns, 20)}."
    )


def _compared(table: Table, names: Sequence[str]) -> pl.DataFrame:
    """Return the columns under names that both tables share."""
    for name in names:
        if not table.text(name).count():
            raise InputError(f"Column {quoted(name)} of {table.name} has no text to compare.")
    return pl.DataFrame({str(j): table.text(name) for j, name in enumerate(names)})


def _vectors(known: pl.DataFrame, asked: pl.DataFrame) -> list[Matrix]:
    """A column counts by how much it tells, so a name outweighs a city."""
    blocks = []
    for name in known.columns:
        rows, queries = grams_of(known[name]), grams_of(asked[name])
        step = Grams.of(name, rows)
        told = np.square(step.idf[rows.indices]).sum() / max(known[name].count(), 1)
        step = replace(step, length=float(told or 1) ** 0.25)
        # A gap must not make a row shorter, or it would be nearer to everything.
        gaps = sparse.csr_array(known[name].is_null().to_numpy()[:, None] * np.float32(step.length))
        nothing = sparse.csr_array((len(asked), 1), dtype=np.float32)
        blocks += [(step.transform(rows), step.transform(queries)), (gaps, nothing)]
    return [sparse.hstack(side, "csr") for side in zip(*blocks, strict=True)]


def _identical(left: pl.DataFrame, right: pl.DataFrame, one_to_one: bool) -> np.ndarray:
    """A row's very cells come before others at distance 0, such as "C" for "C++"."""
    names = left.columns
    right = right.with_row_index("place").filter(pl.any_horizontal(pl.col(names).is_not_null()))
    if one_to_one:
        turn = pl.int_range(pl.len()).over(names).alias("turn")
        left, right, names = left.with_columns(turn), right.with_columns(turn), [*names, "turn"]
    right = right.unique(names, keep="first")
    found = left.join(right, names, "left", nulls_equal=True, maintain_order="left")
    return found["place"].cast(pl.Int64).fill_null(-1).to_numpy(writable=True)


def _take_nearest(
    index: Index, queries: Matrix, most: float, found: np.ndarray, distances: np.ndarray
) -> None:
    if len(rows := np.flatnonzero(found < 0)):
        nearest, ids = (part[:, 0] for part in index.search(queries[rows], 1))
        rows, is_near = rows[nearest <= most], nearest <= most
        found[rows], distances[rows] = ids[is_near], nearest[is_near]


def _pair_off(
    index: Index, queries: Matrix, most: float, found: np.ndarray, distances: np.ndarray
) -> None:
    """Take pairs in rising order of distance, each if both its rows are still free."""
    is_free, rows = np.ones(len(index), bool), np.flatnonzero(found < 0)
    is_free[found[found >= 0]] = False
    # For each row that waits: its nearest choice, its number, and the choices after that one.
    waiting: list[tuple[float, int, list[tuple[float, int]], int]] = []

    def wait(rows: np.ndarray, k: int) -> None:
        for row, *choices in zip(
            rows.tolist(), *index.search(queries[rows], k, is_free), strict=True
        ):
            pairs = list(zip(*(part[::-1].tolist() for part in choices), strict=True))
            if pairs:
                heappush(waiting, (pairs[-1][0], row, pairs, k))

    wait(rows, _CHOICES)
    while waiting and waiting[0][0] <= most:
        distance, row, choices, k = heappop(waiting)
        if is_free[place := choices.pop()[1]]:
            found[row], distances[row], is_free[place] = place, distance, False
        elif choices:
            heappush(waiting, (choices[-1][0], row, choices, k))
        else:
            wait(np.array([row]), min(4 * k, 16 * _CHOICES))


def _lines(left: Table, right: Table, found: np.ndarray, distances: np.ndarray) -> pl.DataFrame:
    """A name that both tables have, or that is ours, gets its side in front."""
    places = pl.Series(found).set(pl.Series(found < 0), None)
    columns = {
        "row": pl.Series(left.rows),
        "match": pl.Series(right.rows).gather(places),
        "distance": pl.Series(distances).fill_nan(None),
    }
    taken = {*columns, *({*left.given.columns} & {*right.given.columns})}
    for side, cells in (
        ("left", left.own_cells()),
        ("right", right.own_cells().select(pl.all().gather(places))),
    ):
        for column in cells:
            name = f"{side}_{column.name}" if column.name in taken else column.name
            while name in columns:
                name = f"{side}_{name}"
            columns[name] = column
    return pl.DataFrame(columns)
