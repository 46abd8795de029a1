"""What the text in a column means: a gap, a date, a category or a formula."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable
from typing import Any

import polars as pl

_MISSING = ["", "?", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "\\n"]
_ERRORS = ["#div/0!", "#ref!", "#value!", "#num!", "#name?", "#null!"]  # of spreadsheets
# These can be real categories, but never numbers.
_MISSING_AMONG_NUMBERS = [*_MISSING, "none", "missing", "nil", "-", "--", "–", "—", ".", *_ERRORS]
# These mean nothing else, where "NA" may be North America, "Na" sodium and "Null" a surname.
SURELY_MISSING = ["", "?", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "\\N"]
# pandas reads all of these as a gap, so a model must not tell them apart.
MISSING_LIKE = [*SURELY_MISSING, "NA", "N/A", "n/a", "#NA", "None"]
_FORMULA = r"(?s)^[=@+\-\t\r]."
# Signs, numbers and amounts, such as '++', '-1' and '-5 °C', are nothing that a spreadsheet runs.
_AMOUNT = r"(\p{Sc}|[A-Z]{3} )?[\d.,][\d., ]*([eE][+-]?\d+)? ?([%\p{Sc}]|[°\p{L}][\p{L}²³]*)?"
_HARMLESS = f"^([+-]+|[+-]{_AMOUNT})$"
_TRUTHS = {
    **dict.fromkeys(("true", "t", "yes", "y", "1"), "1"),
    **dict.fromkeys(("false", "f", "no", "n", "0"), "0"),
}


_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = (
    r"(?i)^(?:\d{1,4}[-/.]\d{1,2}[-/.]\d{2,4}|\d{4}[-/.]\d{1,2}[-/.]\d|\d{1,2}:\d\d"
    rf"|\d{{1,2}}(?:st|nd|rd|th|\.)?[- ]{_MONTH}[-., ]+\d\d"
    rf"|{_MONTH}\.? \d{{1,2}}(?:st|nd|rd|th)?,? \d{{4}})"
)


def _flagged(cells: pl.Series, test: Callable[[pl.Series], pl.Series]) -> pl.Series:
    """Test each short spelling once, since a long column repeats few of them."""
    short = cells.filter(cells.str.len_bytes() < 8).unique()
    return cells.is_in(short.filter(test(short)).to_list())


def missing_among_numbers(cells: pl.Series) -> pl.Series:
    """Flag the cells that stand for a missing value in a column of numbers."""
    return _flagged(cells, lambda short: short.str.to_lowercase().is_in(_MISSING_AMONG_NUMBERS))


def missing_among_text(cells: pl.Series) -> pl.Series:
    """Flag the cells that stand for a missing value in a column of text."""
    missing = _flagged(cells, lambda short: short.str.to_lowercase().is_in(_MISSING))
    if not missing.any() or missing.all():
        return missing
    # Among short codes, NA is Namibia or North America, and Na is sodium.
    others = cells.filter(~missing).unique()
    among_codes = others.str.contains("^([A-Z]{2,5}|[A-Z][a-z]?)$").all()
    among_codes = among_codes and (others.str.len_bytes() > 1).any() and "No" not in others
    return missing & (cells.str.to_lowercase() != "na") if among_codes else missing


def would_run(cells: Any) -> Any:
    """Flag the cells, of a series or an expression, that a spreadsheet would take for formulas."""
    return cells.str.contains(_FORMULA) & ~cells.str.contains(_HARMLESS)


def without_guards(cells: pl.Series) -> pl.Series:
    """Take off the apostrophe that keeps a formula text. Those round a label, as in '-1', stay."""
    if not (is_marked := cells.str.starts_with("'")).any():
        return cells
    bare = cells.str.slice(1)
    return bare.zip_with(is_marked & would_run(bare.str.strip_suffix("'")), cells)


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
        bare = (
            _spelling_key(each) if folds else each
            for each in without_padding(spellings).str.replace(
                r"^\+(\d)|^(-?\d+\.\d*[1-9])0+$", "$1$2"
            )
        )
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
