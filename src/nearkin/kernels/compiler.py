"""The one place that sets Numba's options and keeps compiled code on disk."""

import hashlib
import os
import pickle
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core import serialize
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.registry import cpu_target
from platformdirs import user_cache_path

# Kernels allocate nothing, so reference counting is off: it would cost two atomic operations for
# each array passed to a helper.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that Python calls, on first use, and keep the code on disk."""
    dispatcher = numba.njit(**_OPTIONS)(function)
    dispatcher._cache = _DiskCache(f"{function.__module__}.{function.__name__}")
    return dispatcher


def helper(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that only kernels call, and inline it there."""
    return numba.njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function)


@cache
def has_feature(name: str) -> bool:
    """Say whether Numba's target has an instruction set. Using one that it lacks is fatal."""
    return f"+{name}" in _target()[-1].split(",")


def _target() -> tuple[str, ...]:
    return cpu_target.target_context.codegen().magic_tuple()


@cache
def _cache_folder() -> Path | None:
    """Return a private, writable folder named for the kernels' sources and the compiler."""
    sources = [path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))]
    compiler = (numba.__version__, numba.config.BOUNDSCHECK, _target(), sys.version)
    version = _digest((sources, compiler))
    user = os.getuid() if hasattr(os, "getuid") else 0
    chosen = numba.config.CACHE_DIR
    for root in (
        Path(chosen, "nearkin") if chosen else user_cache_path("nearkin"),
        Path(tempfile.gettempdir(), f"nearkin-{user}"),
    ):
        with suppress(OSError):
            root.mkdir(mode=0o700, parents=True, exist_ok=True)
            # The files hold code, so a folder that belongs to someone else is never used.
            if root.lstat().st_uid == user:
                (root / version).mkdir(exist_ok=True)
                return root / version
    return None


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:24]


class _DiskCache(NullCache):
    """One file for each signature, written by renaming, so that processes need no lock.

    Numba's own cache numbers its files in a shared index, which two processes can scramble, and
    it misses edits to a function's callees.
    """

    def __init__(self, name: str) -> None:
        self._name = name

    def _path(self, signature: Any) -> Path | None:
        folder = _cache_folder()
        return folder and folder / f"{self._name}-{_digest(signature)}"

    def load_overload(self, signature: Any, context: Any) -> Any:
        if (path := self._path(signature)) is None:
            return None
        try:
            parts = pickle.loads(path.read_bytes())
        except (OSError, EOFError, pickle.UnpicklingError):
            return None
        # Numba would first load all that it needs to compile, which takes half a second.
        return CompileResult._rebuild(context, *parts)

    def save_overload(self, signature: Any, result: Any) -> None:
        if (path := self._path(signature)) is None:
            return
        with suppress(OSError):  # A full disk costs only the time to compile again.
            with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
                file.write(serialize.dumps(result._reduce()))
            Path(file.name).replace(path)
