"""Numbers as people write them: with either decimal mark, grouped thousands, signs and units."""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import polars as pl

from nearkin.readers.cells import missing_among_numbers
from nearkin.readers.options import DecimalMark
from nearkin.utils.errors import quoted

_MAGNITUDES = {"k", "m", "b", "bn", "mn"}
_CODES = "USD|EUR|GBP|JPY|CNY|INR|CHF|CAD|AUD|NZD|SEK|NOK|DKK|PLN|CZK|BRL|MXN|ZAR|SGD|HKD"
_CURRENCY = rf"(?:[A-Z]{{0,2}}\p{{Sc}}|{_CODES})"


def _number_pattern(decimal: str, thousands: str) -> str:
    grouped = f"[1-9][0-9]{{0,2}}(?:[{thousands} '’][0-9]{{3}})+"
    grouped += "|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}" * (decimal == ".")  # India's 12,00,000
    digits = f"(?:(?:{grouped}|[0-9]+)(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)"
    return f"^[+-]?{digits}(?:[eE][+-]?[0-9]+)?$"


_NUMBER = {"point": _number_pattern(".", ","), "comma": _number_pattern(",", ".")}


class Numbers(NamedTuple):
    """What a column holds, read as numbers."""

    values: np.ndarray  # NaN where there is none
    other_text: np.ndarray  # the positions of the cells that are neither numbers nor gaps
    unit: str = ""
    mark: DecimalMark = "point"

    def spelt(self, values: np.ndarray, example: str) -> list[str]:
        """Write values with the column's decimal mark, and the unit or sign of one of its cells."""
        before, after = (
            re.sub("[-−+()]", "", each) for each in re.split(r"[.,]?\d.*\d|\d", example, maxsplit=1)
        )
        before, after = (before, after) if self.unit else ("", "")
        digits = (repr(abs(value)).removesuffix(".0") for value in values.tolist())
        return [
            "-" * int(value < 0)
            + before
            + (text.replace(".", ",") if self.mark == "comma" else text)
            + after
            for value, text in zip(values, digits, strict=True)
        ]


class AmbiguousNumber(ValueError):
    def __init__(self, position: int, cell: str, point: float, comma: float) -> None:
        readings = f"{quoted(cell)} could be {point:.10g} or {comma:.10g}"
        super().__init__(f"{readings}. Give --decimal point or --decimal comma.")
        self.position = position


def read_number_cells(
    cells: pl.Series,
    mark: DecimalMark | None,
    mark_of_table: Callable[[], DecimalMark | None],
    separator: str | None,
) -> Numbers:
    """Read with the `mark` given, or that which the column shows, or else the table's."""
    # Most columns are plain digits, which need none of the patterns.
    plain = cells.cast(pl.Float64, strict=False).fill_nan(None)
    is_other = plain.is_null()
    other_text = np.flatnonzero(is_other)
    words = cells.filter(is_other)
    other_text = other_text[~missing_among_numbers(words).to_numpy()]
    has_more = words.unique().str.contains("[0-9]").any() or not plain.is_finite().all()
    if not (has_more or _point_may_group(cells.filter(~is_other), mark)):
        return Numbers(plain.to_numpy(), other_text)
    bare, unit = in_one_unit(cells)
    marks: list[DecimalMark] = [mark] if mark else ["point", "comma"]
    readings = {each: parse_numbers(bare, each) for each in marks}
    fewest = min(each.null_count() for each in readings.values())
    mark, *rivals = (each for each in marks if readings[each].null_count() == fewest)
    if rivals and len(differ := (readings["point"] != readings["comma"]).arg_true()):
        # Where semicolons separate the cells, a point may well separate thousands.
        is_plain = separator != ";" and not bare.str.contains(",", literal=True).any()
        if not (mark := mark_of_table() or ("point" if is_plain else None)):
            at = differ[0]
            raise AmbiguousNumber(at, cells[at], readings["point"][at], readings["comma"][at])
    values = readings[mark]
    other_text = np.flatnonzero(values.is_null() & ~missing_among_numbers(cells))
    return Numbers(values.to_numpy(), other_text, unit, mark)


def _point_may_group(cells: pl.Series, mark: DecimalMark | None) -> bool:
    """Say whether there is a point, and three digits follow each. Most tell by their start."""
    return all(
        mark == "comma" or some.str.contains(r"^[^.]*(\.\d{3})?$").all()
        for some in (cells.head(50), cells)
    ) and bool(cells.str.contains(".", literal=True).any())


def common_mark(cells: pl.Series) -> DecimalMark | None:
    """Return the mark of the cells that can be read in one way only, if they agree."""
    cells = cells.filter(cells.str.contains("[.,]")).unique().str.strip_chars()
    point = parse_numbers(cells, "point").is_not_null()
    comma = parse_numbers(cells, "comma").is_not_null()
    only_point, only_comma = (point & ~comma).any(), (comma & ~point).any()
    return None if only_point == only_comma else "point" if only_point else "comma"


def parse_numbers(cells: pl.Series, decimal: DecimalMark) -> pl.Series:
    """Return each cell's value, or null where it is not a finite number with that decimal mark."""
    bare = (
        cells.str.replace("−", "-", literal=True)
        .str.replace_all(r"\s", " ")
        .str.replace(rf"^{_CURRENCY} *-$", "0")  # An accountant's zero.
        .str.replace(rf" *(?:%|{_CURRENCY}) *", "")
        .str.replace(r"^\((.*)\)$", "-$1")  # An accountant's minus sign.
    )
    digits = bare.str.replace_all("[, '’]" if decimal == "point" else "[. '’]", "")
    values = digits.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    valid = bare.str.contains(_NUMBER[decimal]) & values.is_finite()
    return pl.select(pl.when(valid).then(values)).to_series()


def in_one_unit(cells: pl.Series) -> tuple[pl.Series, str]:
    """Take 'mm' off '39.1 mm', if most cells end in a unit and it is always the same one.

    Also return the unit or sign. A cell with another one than the rest is made unreadable.
    """
    units = cells.str.extract(r"^[-+−]?[\d.,\s]*\d\s?([\p{L}°][\p{L}/²³]*)$")
    marks, known, unit = cells.str.extract(f"(%|{_CURRENCY})"), units.drop_nulls(), ""
    if len(known) > (~missing_among_numbers(cells)).sum() / 2 and known.n_unique() == 1:
        cells = cells.str.strip_suffix(unit := known[0]).str.strip_chars()
        marks = units if unit.lower() in _MAGNITUDES else marks
    if not (seen := set(marks.drop_nulls())):
        return cells, unit
    # A bare 5 beside $5 is dollars, but beside 5% or 5k it may be anything.
    is_sized = cells.str.contains("[1-9]") if any(map(changes_size, seen)) else marks.is_not_null()
    usual = marks.fill_null("").filter(is_sized).mode().sort().last()
    is_usual = ~is_sized | (marks.fill_null("") == usual)
    return cells.zip_with(is_usual, cells + "?"), unit or str(usual or "")


def changes_size(unit: str) -> bool:
    return unit == "%" or unit.lower() in _MAGNITUDES


def are_numbers(cells: pl.Series) -> pl.Series:
    """Flag the cells that are numbers with either decimal mark."""
    return parse_numbers(cells, "point").is_not_null() | parse_numbers(cells, "comma").is_not_null()
