"""Ids and labels of any type, numbered from 0."""

from itertools import repeat
from typing import Any

import numpy as np

from nearkin.utils.containers.categories import check_same_type, exact_array
from nearkin.utils.errors import InputError
from nearkin.utils.locks import cached_property

Labels = tuple[np.ndarray, np.ndarray]  # the sorted distinct values, and each row's place there


def lacks_value(value: Any) -> bool:
    """None, or NaN or pandas' NA, neither of which is plainly equal to itself."""
    return value is None or not isinstance(same := value == value, bool | np.bool_) or not same


def narrowest_ids(classes: np.ndarray, codes: np.ndarray) -> Labels:
    return classes, codes.astype(np.uint8 if len(classes) <= 256 else np.int32, copy=False)


def factorize(labels: np.ndarray) -> Labels:
    if labels.dtype.kind in "iu" and 0 <= labels.min() <= labels.max() < 4 * len(labels) + 1000:
        is_class = np.bincount(labels.astype(np.intp)) > 0  # Sorting would outlast a tree's build.
        return narrowest_ids(
            np.flatnonzero(is_class).astype(labels.dtype), (np.cumsum(is_class) - 1)[labels]
        )
    return narrowest_ids(*np.unique(labels, return_inverse=True))


def as_ids(ids: Any, name: str) -> np.ndarray:
    """Return a flat array in which no id has changed its type, as NumPy would make 1 beside "a"."""
    if isinstance(ids, list | tuple) and (len(set(map(type, ids))) != 1 or not np.isscalar(ids[0])):
        return np.fromiter(ids, object, len(ids))
    if (array := exact_array(ids)).ndim != 1:
        raise InputError(f"{name} must be a flat list of ids, but its shape is {array.shape}")
    return array


def _keys(ids: np.ndarray) -> list[Any]:
    """Return Python objects. NumPy would make a time a date or an int, according to its unit."""
    if ids.dtype.kind in "mM":
        microseconds = ids.astype(f"{ids.dtype.kind}8[us]")
        ids = np.where(microseconds == ids, microseconds.astype(object), ids.astype(object))
    return ids.tolist()


class Vocabulary:
    def __init__(self, ids: np.ndarray) -> None:
        self.ids = ids

    @classmethod
    def of(cls, ids: np.ndarray, name: str) -> tuple[Vocabulary, np.ndarray]:
        """Also return each id's number. Objects may not sort, so they go as they come."""
        if ids.dtype == object:
            known = cls(np.fromiter(dict.fromkeys(ids.tolist()), object))
            numbers = known.numbers(ids)
            has_gap = any(map(lacks_value, known.ids))
        else:
            distinct, numbers = factorize(ids)
            known, has_gap = cls(distinct), bool((distinct != distinct).any())
        if has_gap:
            raise InputError(f"{name} has a missing id")
        return known, numbers.astype(np.int32, copy=False)

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def _numbers(self) -> dict[Any, int]:
        return {each: number for number, each in enumerate(_keys(self.ids))}

    @cached_property
    def _one_of_each_type(self) -> list[Any]:
        return [*{type(each): each for each in self._numbers}.values()]

    def numbers(self, ids: np.ndarray) -> np.ndarray:
        """Return each id's number, or -1 if it is unknown."""
        numbers = np.fromiter(map(self._numbers.get, _keys(ids), repeat(-1)), np.int32, len(ids))
        if (is_unknown := numbers < 0).any():
            check_same_type(self._one_of_each_type, _keys(ids[is_unknown]), "the known ids")
        return numbers
