"""Telling the columns that identify a row or a subject from those that describe it."""

import re

import numpy as np

from nearkin.readers.table import Table

_ID_WORDS = {"id", "uid", "uuid", "guid", "identifier"}
_DATE_WORDS = {"date", "datum", "datetime", "timestamp", "created", "updated", "dob"}
_PEOPLE = (
    "patient|subject|participant|person|individual|user|customer|client|student|speaker|employee"
    "|member|respondent"
)
_THINGS = f"({_PEOPLE}|lesion|passenger|sample|specimen|case|record|serial|hospital|image|account)"
_NUMBERED_THING = re.compile(
    f"({_THINGS}|household|device|order)(id|no|nr|num|number|code|codenumber|key|ref)"
)
_ROW_NUMBER_NAME = re.compile(r"index|idx|row(no|nr|num|number|id|names?)?|unnamed\d+|column1")
# A column called only 'subject' may hold a few topics instead of many people.
_MOST_VALUES_OF_A_CATEGORY = 10
_FEWEST_ROWS_IN_A_RUN = 10


def says_id(name: str) -> bool:
    """Tell whether a name begins or ends with the word 'id': 'lesion_id', 'userId', 'ID code'."""
    words = words_of(name)
    return bool(words) and (words[0] in _ID_WORDS or words[-1] in _ID_WORDS)


def names_a_person(name: str) -> bool:
    return re.match(_PEOPLE, "".join(words_of(name))) is not None


def is_id(table: Table, column: str) -> bool:
    """Judge by a column's name and, where that leaves doubt, by its values."""
    joined = "".join(words_of(column))
    if says_id(column) or _NUMBERED_THING.fullmatch(joined):
        return True
    return (
        re.fullmatch(f"{_THINGS}(name)?|pid|mrn|ssn", joined) is not None
        and (cells := table.cells(column)).n_unique() > _MOST_VALUES_OF_A_CATEGORY
        and not cells.str.contains(r"^-?\d*[.,]\d*[1-9]").any()
    )


def names_a_row_number(column: str) -> bool:
    return _ROW_NUMBER_NAME.fullmatch("".join(words_of(column))) is not None


def is_row_number(column: str, values: np.ndarray) -> bool:
    """Recognise an exported index, which gives away the label if the file is sorted by it."""
    if any((v % 1 != 0).any() or len(np.unique(v)) < len(v) for v in (values[:1000], values)):
        return False
    steps = np.diff(values)
    in_order = len(values) >= _FEWEST_ROWS_IN_A_RUN and ((steps > 0).all() or (steps < 0).all())
    # Sorting or filtering a table shuffles its index or leaves holes, but it stays dense.
    dense = np.ptp(values) < 2 * len(values)
    if names_a_row_number(column):
        return bool(dense or in_order or not column.startswith("column"))
    complete = len(values) >= _FEWEST_ROWS_IN_A_RUN and np.ptp(values) == len(values) - 1
    return bool(complete or (in_order and dense))


def is_date_number(column: str, values: np.ndarray) -> bool:
    """Recognise 20240131, and a spreadsheet's day numbers or Unix times if the name says so."""
    if (known := values[~np.isnan(values)]).min() <= 10_000:
        return False
    year, month, day = known // 10_000, known // 100 % 100, known % 100
    is_spelt = (abs(year - 2000) < 100) & (month >= 1) & (month <= 12) & (day >= 1) & (day <= 31)
    is_count = (known < 80_000) | (known > 1e8)
    return bool(is_spelt.all() or (_DATE_WORDS & set(words_of(column)) and is_count.all()))


def words_of(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
