"""Fill the gaps in a table from each row's neighbours."""

from dataclasses import replace

import numpy as np
import polars as pl

from nearkin.estimators.donors import Donors, Lending
from nearkin.estimators.tables import Layout
from nearkin.jobs import Output
from nearkin.readers.cells import unify_spellings
from nearkin.readers.table import Table
from nearkin.search.encoding import as_frame
from nearkin.studies.roles import assign_roles
from nearkin.studies.settings import Columning, Settings
from nearkin.studies.target import spelt
from nearkin.studies.values import read_numbers
from nearkin.utils.errors import InputError, counted, listed


def impute(table: Table, columning: Columning, lending: Lending, scale: str | None) -> Output:
    """Return the table with only its gaps changed. Ids, dates and prose take no part."""
    roles = assign_roles(table, Settings(**vars(columning)), [], finds_images=False)
    known = {}
    for source in roles.parts.get("columns", []):
        is_code = table.cells[source.column].str.contains(r"^0\d+$").any()  # such as a postcode
        if source.kind == "category" or (is_code and source.column not in columning.number):
            known[source.column] = unify_spellings(table.text(source.column))[0]
        else:
            values = read_numbers(table, source.column, source.kind == "number")
            known[source.column] = pl.Series(values, nan_to_null=True)
    if not known:
        raise InputError(f"{table.name} has no column of numbers or categories to impute from.")
    layout = Layout.of(frame := as_frame(pl.DataFrame(known)))
    numbers = layout.numbers(frame)
    filled = Donors(numbers, layout, scale).filled(numbers, lending)
    cells, notes, count = table.cells, list(table.notes), 0
    for j, (name, column) in enumerate(known.items()):
        if 0 < column.null_count() < len(column):
            count += column.null_count()
            whole = layout.with_cells(frame[name], j, np.arange(len(filled)), filled[:, j])
            cells = cells.with_columns(_with_gaps_filled(cells[name], column, whole))
    untouched = [n for n in table.columns if n not in known and table.text(n).null_count()]
    notes.append(f"Filled {counted(count, 'gap')}.")
    if untouched:
        notes.append(f"Gaps stay in columns that took no part: {listed(untouched)}.")
    if bare := [
        n for n, c in known.items() if c.dtype.is_numeric() and c.null_count() and table.unit(n)
    ]:
        notes.append(f"Written as plain numbers, without their unit or sign: {listed(bare)}.")
    result = replace(table, cells=cells)
    amounts = [n for n in table.columns if table.was_numbers(n)] or [
        name for name, column in known.items() if column.dtype.is_numeric()
    ]
    return Output(cells, notes, table.header, [_as_numbers(result, name) for name in amounts])


def _as_numbers(table: Table, name: str) -> pl.Series:
    whole = table.cells[name].cast(pl.Int64, strict=False)
    values = pl.Series(name, table.numbers(name)[0], nan_to_null=True)
    return whole if whole.null_count() == values.null_count() else values


def _with_gaps_filled(cells: pl.Series, known: pl.Series, filled: pl.Series) -> pl.Series:
    is_kept = known.is_not_null()
    if filled.dtype.is_numeric():
        is_whole = (known.drop_nulls() % 1 == 0).all()
        # One column gets one spelling, so numbers with commas or units are all written anew.
        if not cells.cast(pl.Float64, strict=False).eq_missing(known).filter(is_kept).all():
            is_kept = is_kept & False
        values = filled.round().to_numpy() if is_whole else filled.round_sig_figs(12).to_numpy()
        filled = pl.Series(spelt(np.where(known.is_null(), values, filled), []))
    return cells.zip_with(is_kept, filled)
