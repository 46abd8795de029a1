"""Labels, ids and categories, which must be told apart exactly and never change their type."""

from collections.abc import Iterable
from datetime import date
from numbers import Integral, Number
from typing import Any

import numpy as np

from nearkin.utils.errors import InputError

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
