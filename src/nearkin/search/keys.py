"""The user's own names for the rows of an index, which stand in for ids."""

from collections.abc import Iterator, Set
from contextlib import contextmanager
from numbers import Integral
from typing import Any

import numpy as np

from nearkin.utils.containers.devices import on_host
from nearkin.utils.errors import InputError
from nearkin.utils.locks import cached_property


def key_array(keys: Any, name: str = "keys") -> np.ndarray:
    """Return int64 keys, or Python strings in an array of objects."""
    keys = [*keys] if isinstance(keys, Set | range) else [keys] if np.isscalar(keys) else keys
    keys = np.array(keys, object) if isinstance(keys, list | tuple) else np.asarray(on_host(keys))
    kinds = {*map(type, keys.flat)} if keys.dtype == object else {keys.dtype.type}
    if keys.ndim == 1 and all(issubclass(kind, str) for kind in kinds):
        return np.array([*map(str, keys)], object)
    is_whole = keys.ndim == 1 and all(issubclass(k, Integral) and k is not bool for k in kinds)
    if is_whole and -(2**63) <= int(keys.min(initial=0)) <= int(keys.max(initial=0)) < 2**63:
        return keys.astype(np.int64)
    found = " and ".join(sorted(kind.__name__ for kind in kinds))
    raise InputError(
        f"{name} must be a list of strings, or of whole numbers that fit in 64 bits, but has the"
        f" shape {keys.shape} and holds {found}"
    )


def check_key_count(keys: int | None, rows: int) -> None:
    if keys not in (None, rows):
        raise InputError(f"there are {keys} keys for {rows} rows")


class Keys:
    """A key for each id given so far. It is written before its row, so a search always finds it."""

    def __init__(self, by_id: np.ndarray, live: np.ndarray) -> None:
        self.by_id, self._count = by_id, len(by_id)  # The array may have room for more.
        self._first_live = live

    @classmethod
    def empty(cls) -> Keys:
        return cls(np.empty(0, object), np.empty(0, np.int64))

    def __copy__(self) -> Keys:
        return Keys(self.by_id[: self._count].copy(), np.array([*self.ids.values()], np.int64))

    @cached_property
    def ids(self) -> dict[Any, int]:
        """Of the live rows."""
        live = self._first_live
        return dict(zip(self.by_id[live].tolist(), live.tolist(), strict=True))

    def of(self, ids: Any) -> np.ndarray:
        """Return the keys for an array of ids, or for an array of such arrays."""
        ids = on_host(ids)
        if isinstance(ids, list) or ids.dtype == object:
            return np.fromiter(map(self.of, ids), object, len(ids))
        return self.by_id[ids]

    def _checked(self, keys: Any, name: str) -> np.ndarray:
        keys = key_array(keys, name)
        if len(keys) and self._count and keys.dtype != self.by_id.dtype:
            kind = "strings" if self.by_id.dtype == object else "whole numbers"
            raise InputError(
                f"this index's keys are {kind}, and {keys[:1].tolist()[0]!r} is not one"
            )
        return keys

    def ids_of(self, keys: Any) -> np.ndarray:
        try:
            return np.array(
                [self.ids[key] for key in self._checked(keys, "keys").tolist()], np.int64
            )
        except KeyError as error:
            raise InputError(f"the index has no key {error.args[0]!r}") from None

    def filter_of(self, allowed: Any, next_id: int) -> Any:
        """Turn a list of keys into ids, passing over those that are not here. Leave a mask."""
        cells = allowed if isinstance(allowed, list | tuple | Set) else np.ravel(on_host(allowed))
        if isinstance(next(iter(cells), None), bool | np.bool_):
            return allowed
        found = map(self.ids.get, self._checked(allowed, "allowed").tolist())
        return np.array([each for each in found if each is not None and each < next_id], np.int64)

    @contextmanager
    def adding(self, keys: Any) -> Iterator[np.ndarray]:
        """Give the next ids these keys, unless the block that adds their rows fails."""
        keys, known, start = self._checked(keys, "keys"), self.ids, self._count
        rows, new = len(keys), dict[Any, int]()
        for id_, key in enumerate(keys.tolist(), start):
            if new.setdefault(key, id_) != id_:
                raise InputError(f"the key {key!r} is given more than once")
            if key in known:
                raise InputError(f"the key {key!r} is already in use; `update` replaces a row")
        if rows and (start + rows > len(self.by_id) or not start):
            grown = np.zeros(start + max(rows, start), keys.dtype)
            grown[:start] = self.by_id[:start]
            self.by_id = grown
        self.by_id[start : start + rows] = keys
        yield keys
        known.update(new)
        self._count += rows

    def forget(self, ids: np.ndarray) -> None:
        for key in self.by_id[ids].tolist():
            self.ids.pop(key, None)
