"""Locks and caches that are safe among threads, and in a process that was forked from them."""

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from threading import RLock
from typing import Any
from weakref import WeakKeyDictionary

_locks: WeakKeyDictionary[Any, Any] = WeakKeyDictionary()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_locks.clear)  # The threads that held them are gone.


def lock_of(owner: object) -> AbstractContextManager[Any]:
    """Return an object's own reentrant lock. It is kept apart, so copies and pickles lack it."""
    return _locks.get(owner) or _locks.setdefault(owner, RLock())


class cached_property[Value]:
    """As in `functools`, but two threads that both work the value out both get the first."""

    def __init__(self, method: Callable[[Any], Value]) -> None:
        self._method, self.__doc__ = method, method.__doc__

    def __get__(self, owner: Any, _: Any = None) -> Value:
        if owner is None:
            return self  # type: ignore[return-value]
        return vars(owner).setdefault(self._method.__name__, self._method(owner))


class _BlasLimit:
    """The setting is the whole process's, so the first user makes it and the last undoes it."""

    def __init__(self) -> None:
        self._users = 0
        self._limit: Any = None

    @cached_property
    def _pools(self) -> Any:
        import scipy.linalg  # noqa: F401 (SciPy brings a BLAS of its own, which must be found too.)
        from threadpoolctl import ThreadpoolController

        return ThreadpoolController()

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with lock_of(self):
            if not self._users:
                self._limit = self._pools.limit(limits=1, user_api="blas")
            self._users += 1
        try:
            yield
        finally:
            with lock_of(self):
                self._users -= 1
                if not self._users:
                    self._limit.restore_original_limits()


# BLAS and LAPACK round differently on more threads, so use this where the bits matter.
one_blas_thread = _BlasLimit()
