"""What the text in a column means: a gap, a number, a date or a category."""

import re
import unicodedata
from collections import Counter

import polars as pl

from nearkin.readers.options import DecimalMark

_GAPS = ["", "?", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "\\n"]
# These can be real categories, but never numbers.
_GAPS_AMONG_NUMBERS = [*_GAPS, "none", "missing", "nil", "-", "--", "–", "—", "."]
_MAGNITUDES = {"k", "m", "b", "bn", "mn"}
_CODES = "USD|EUR|GBP|JPY|CNY|INR|CHF|CAD|AUD|NZD|SEK|NOK|DKK|PLN|CZK|BRL|MXN|ZAR|SGD|HKD"
_CURRENCY = rf"(?:[A-Z]{{0,2}}\p{{Sc}}|{_CODES})"
_TRUTHS = {
    **dict.fromkeys(("true", "t", "yes", "y", "1"), "1"),
    **dict.fromkeys(("false", "f", "no", "n", "0"), "0"),
}


def _number_pattern(decimal: str, thousands: str) -> str:
    grouped = f"[1-9][0-9]{{0,2}}(?:[{thousands} '’][0-9]{{3}})+"
    grouped += "|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}" * (decimal == ".")  # India's 12,00,000
    digits = f"(?:(?:{grouped}|[0-9]+)(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)"
    return f"^[+-]?{digits}(?:[eE][+-]?[0-9]+)?$"


_NUMBER = {"point": _number_pattern(".", ","), "comma": _number_pattern(",", ".")}
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = (
    r"(?i)^(?:\d{1,4}[-/.]\d{1,2}[-/.]\d{2,4}|\d{4}[-/.]\d{1,2}[-/.]\d|\d{1,2}:\d\d"
    rf"|\d{{1,2}}(?:st|nd|rd|th|\.)?[- ]{_MONTH}[-., ]+\d\d"
    rf"|{_MONTH}\.? \d{{1,2}}(?:st|nd|rd|th)?,? \d{{4}})"
)


def gaps_among_numbers(cells: pl.Series) -> pl.Series:
    """Flag the cells that stand for a missing value in a column of numbers."""
    return cells.str.to_lowercase().is_in(_GAPS_AMONG_NUMBERS)


def gaps_among_text(cells: pl.Series) -> pl.Series:
    """Flag the cells that stand for a missing value in a column of text."""
    lower = cells.str.to_lowercase()
    gaps = lower.is_in(_GAPS)
    others = cells.filter(~gaps)
    # Among two-letter codes, NA is Namibia or North America.
    among_codes = len(others) > 0 and others.str.contains("^[A-Z]{2}$").all()
    return gaps & (lower != "na") if among_codes else gaps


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
    if len(known) > len(cells) / 2 and known.n_unique() == 1:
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


def are_dates(cells: pl.Series) -> pl.Series:
    """Flag the cells that begin as a date or a time of day does."""
    return cells.str.contains(_DATE)


def without_point_zero(cells: pl.Series) -> pl.Series:
    """pandas writes 3 as 3.0 once its column has a gap."""
    return cells.str.replace(r"^([-+]?\d+)[.,]0{1,2}$", "$1")


def fold(text: str) -> str:
    """Return a key that ignores letter case, spacing and how an accent was encoded."""
    return re.sub(r"\s+", " ", unicodedata.normalize("NFKC", text)).strip().casefold()


def _spelling_key(spelling: str) -> str:
    return fold(spelling).removesuffix(".")


def without_padding(cells: pl.Series) -> pl.Series:
    """A spreadsheet saves 007 as 7, and pandas as 7.0."""
    return without_point_zero(cells).str.replace(r"^0+(\d+)$", "$1")


def respelt_like(cells: pl.Series, known: list[str]) -> pl.Series:
    """Give new cells the known spelling, where one alone differs only in case, in padding with
    zeros, or in the words for true and false."""
    strange = cells.filter(~cells.is_in(known)).drop_nulls().unique()
    if not (len(strange) and known):
        return cells
    truths = _TRUTHS if sorted(_TRUTHS.get(fold(k), "") for k in known) == ["0", "1"] else {}
    folds = bool(truths) or any(len(spelling) > 2 for spelling in known)

    def keys(spellings: pl.Series) -> list[str]:
        bare = (_spelling_key(each) if folds else each for each in without_padding(spellings))
        return [truths.get(each, each) for each in bare]

    own = keys(pl.Series(known))
    counts = Counter(own)
    by_key = {key: spelling for key, spelling in zip(own, known, strict=True) if counts[key] == 1}
    pairs = zip(strange, keys(strange), strict=True)
    return cells.replace({old: by_key.get(key, old) for old, key in pairs})


def unify_spellings(cells: pl.Series) -> tuple[pl.Series, dict[str, str]]:
    """Respell cells that differ only in case, spacing or a final full stop, in the commonest way.

    Returns the cells and the replacements made. A column of one- and two-letter codes is left
    alone, because there the case carries meaning: 'a' and 'A', or the genotypes 'Aa' and 'aa'.
    """
    known = cells.drop_nulls()
    order = known.unique_counts().to_numpy().astype(int)
    spellings = known.unique(maintain_order=True)[(-order).argsort(kind="stable")].to_list()
    if all(len(spelling) <= 2 for spelling in spellings):
        return cells, {}
    keys = {spelling: _spelling_key(spelling) for spelling in spellings}
    commonest = {keys[spelling]: spelling for spelling in reversed(spellings)}
    changes = {old: new for old in spellings if (new := commonest[keys[old]]) != old}
    return (cells.replace(changes) if changes else cells), changes
