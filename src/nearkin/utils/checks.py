"""Checks on parameters, which fail by name."""

from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np

from nearkin.utils.errors import InputError


def check_count(name: str, value: Any) -> int:
    if not isinstance(value, (int, Integral)) or isinstance(value, bool) or value < 1:
        raise InputError(f"{name} must be a whole number of at least 1, not {value!r}")
    return int(value)


def check_choice(name: str, value: Any, choices: Collection[Any]) -> None:
    if not np.isscalar(value) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")


def check_between(name: str, value: Any, low: float, high: float) -> float:
    """Accept a number strictly inside a range."""
    if not (isinstance(value, Real) and low < float(value) < high):
        raise InputError(f"{name} must be a number above {low} and below {high}, not {value!r}")
    return float(value)


def check_amount(name: str, value: Any) -> float:
    if not (isinstance(value, Real) and 0 <= float(value) < np.inf):
        raise InputError(f"{name} must be a number of 0 or more, not {value!r}")
    return float(value)
