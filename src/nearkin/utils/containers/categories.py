"""Categories, labels and ids: keeping them exact, and turning them into codes and 0/1 features."""

from collections import Counter
from collections.abc import Iterable, Mapping
from datetime import date
from itertools import repeat
from numbers import Integral, Number
from typing import Any

import numpy as np

from nearkin.utils.errors import InputError


def is_missing(cell: Any) -> bool:
    return cell is None or (isinstance(cell, float) and np.isnan(cell))


def commonest_first(cells: Iterable[Any]) -> list[Any]:
    return [cell for cell, _ in Counter(cells).most_common() if not is_missing(cell)]


def codes_of(cells: list[Any], codes: Mapping[Any, float], unknown: float, what: str) -> np.ndarray:
    """Return each cell's code, or NaN if it is missing."""
    known = {
        cell: codes.get(cell, unknown) for cell in dict.fromkeys(cells) if not is_missing(cell)
    }
    check_same_type(codes, (cell for cell in known if cell not in codes), what)
    return np.fromiter(map(known.get, cells, repeat(np.nan), strict=False), np.float64, len(cells))


def one_hot(codes: np.ndarray, count: int) -> np.ndarray:
    """An unknown code has all zeros, and a missing one all NaN."""
    indicators = codes[:, None] == np.arange(count)
    return (
        np.where(missing[:, None], np.nan, indicators)
        if (missing := np.isnan(codes)).any()
        else indicators
    )


_FAMILIES = (Number, np.bool_), (str,), (bytes,), (date, np.datetime64)


def exact_array(values: Any) -> np.ndarray:
    """As `np.asarray`, which would round whole numbers to floats if only some fit in int64."""
    array = np.asarray(values)
    if isinstance(values, list | tuple) and array.dtype.kind == "f" and (array >= 2**53).any():
        objects = np.array(values, object)
        if all(isinstance(value, Integral) for value in objects.flat):
            return objects if array.min() < 0 else objects.astype(np.uint64)
    return array


def check_same_type(known: Iterable[Any], given: Iterable[Any], what: str) -> None:
    """Refuse "1" where 1 was learned, which would pass for something new."""
    ours = {type(value) for value in known}
    for value in given:
        family = next((each for each in _FAMILIES if isinstance(value, each)), None)
        if ours and family and not any(issubclass(kind, family) for kind in ours):
            names = " or ".join(sorted(kind.__name__ for kind in ours))
            raise InputError(
                f"{what} are of type {names}, but {value!r} is of type {type(value).__name__}"
            )
