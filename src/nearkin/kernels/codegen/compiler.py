"""The one place that sets Numba's options and keeps compiled code on disk."""

import hashlib
import os
import pickle
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any
from uuid import uuid4

import numba
from numba.core import serialize
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import register_jitable

from nearkin.kernels.codegen.machine import host
from nearkin.utils.caches import cache_folders, sealed, unsealed

# Kernels allocate nothing, so reference counting is off: it would cost two atomic operations for
# each array passed to a helper.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}

if hasattr(os, "register_at_fork"):
    # A fork waits for another thread's compilation, or the child would find the lock held for ever.
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that Python calls, on first use, and keep the code on disk."""
    dispatcher = numba.njit(**_OPTIONS)(function)
    dispatcher._cache = _DiskCache(f"{function.__module__}.{function.__name__}")
    return dispatcher


def helper(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that only kernels call, and inline it there."""
    return numba.njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function)


def shared[Function: Callable[..., Any]](function: Function) -> Function:
    """Let kernels call a plain function on numbers, which Python calls on whole arrays."""
    return register_jitable(**_OPTIONS)(function)


def _marks(name: str) -> list[Path]:
    return [folder / f"passed-{_digest(name)}" for folder in islice(_cache_folders(), 1)]


def has_passed(name: str) -> bool:
    return any(mark.exists() for mark in _marks(name))


def passes_once(name: str, check: Callable[[], bool]) -> bool:
    """Run a check of compiled code, unless this compiler has passed it on this processor."""
    if has_passed(name):
        return True
    if passes := check():
        for mark in _marks(name):
            with suppress(OSError):
                mark.touch()
    return passes


@cache
def _version() -> str:
    """Return a name for the kernels' sources and the compiler."""
    sources = [path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py"))]
    return _digest((sources, numba.__version__, numba.config.BOUNDSCHECK, host(), sys.version))


def _cache_folders() -> Iterator[Path]:
    chosen = numba.config.CACHE_DIR
    return cache_folders(_version(), Path(chosen, "nearkin") if chosen else None)


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:24]


class _DiskCache(NullCache):
    """One file for each signature, written by renaming, so that processes need no lock.

    Numba's own cache numbers its files in a shared index, which two processes can scramble, and
    it misses edits to a function's callees.
    """

    def __init__(self, name: str) -> None:
        self._name = name

    def _file_name(self, signature: Any) -> str:
        return f"{self._name}-{_digest(signature)}"

    def load_overload(self, signature: Any, context: Any) -> Any:
        name = self._file_name(signature)
        for folder in _cache_folders():
            with suppress(OSError):
                # Damaged machine code would crash every later run, or give wrong neighbours.
                if content := unsealed(name.encode(), (folder / name).read_bytes()):
                    # Numba would first spend half a second loading all that it needs to compile.
                    return CompileResult._rebuild(context, *pickle.loads(content))
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        name = self._file_name(signature)
        content = sealed(name.encode(), serialize.dumps(result._reduce()))
        for folder in _cache_folders():
            staged = folder / f".{uuid4().hex}"
            with suppress(OSError):  # If no folder takes it, the next process compiles again.
                try:
                    staged.write_bytes(content)
                    staged.replace(folder / name)
                    return
                finally:
                    staged.unlink(missing_ok=True)
