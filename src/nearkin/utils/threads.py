"""One pool of Python threads for all kernels, which release the GIL.

Numba's own threading layers abort under concurrent callers or hang a forked child.
"""

import os
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from contextvars import ContextVar, copy_context
from functools import cache
from numbers import Integral

import joblib

from nearkin.utils.errors import InputError


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """Keyed by process, because threads do not survive a fork. They start only when needed."""
    return ThreadPoolExecutor(max(32, os.cpu_count() or 1), "nearkin")


@cache
def _cores(process: int) -> int:
    return joblib.cpu_count()  # This honours CPU affinity and container quotas.


def thread_count(n_jobs: int | None) -> int:
    """Resolve `n_jobs`: None is every usable core, -1 all, -2 all but one, and so on."""
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise InputError(f"n_jobs must be None or a whole number other than 0, not {n_jobs!r}")
    if n_jobs is not None and n_jobs > 0:
        return int(n_jobs)
    cores = _cores(os.getpid())
    if n_jobs is not None:
        return max(1, cores + 1 + int(n_jobs))
    limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(cores, int(limit) or cores) if limit.isdecimal() else cores


def spans(count: int, size: int) -> list[slice]:
    """Cut range(count) into slices of `size`."""
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def in_background(work: Callable[..., object], *arguments: object) -> None:
    """Start work that nobody waits for. An error in it is logged."""
    with suppress(RuntimeError):  # Python is shutting down.
        _pool(os.getpid()).submit(work, *arguments).add_done_callback(Future.result)


class _Abandoned(Exception):
    """Another thread has failed, and its error is the one to report."""


_failures: ContextVar[Sequence[BaseException]] = ContextVar("failures", default=())


def stop_if_abandoned() -> None:
    """Call this now and then in long work, so that an error or Ctrl-C elsewhere ends it."""
    if _failures.get():
        raise _Abandoned


def for_each[Item](work: Callable[[Item], object], items: Sequence[Item], threads: int) -> None:
    """Do the work on up to `threads` threads, the caller's included. An error stops them all."""
    if min(threads, len(items)) <= 1:
        for item in items:
            work(item)
        return
    waiting, failures = deque(items), list[BaseException]()

    def drain() -> None:
        _failures.set(failures)
        try:
            while not failures:
                try:
                    item = waiting.popleft()
                except IndexError:
                    return
                work(item)
        except BaseException as error:
            failures.append(error)

    helpers = []
    with suppress(RuntimeError):  # While Python shuts down, the caller works alone.
        for _ in range(min(threads, len(items)) - 1):
            helpers.append(_pool(os.getpid()).submit(copy_context().run, drain))
    try:
        copy_context().run(drain)
        for helper in helpers:
            if not (helper.cancel() or failures):
                helper.result()
    except BaseException as error:
        failures.append(error)
    if failures:
        raise failures[0]
