"""Refuse at once what cannot fit in memory, before the system kills the process for it."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

import psutil

from nearkin.utils.errors import InputError

NEIGHBOR_BYTES = 16
_SURELY_FITS = 1 << 25
_OWN_GROUPS, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# For cgroups 2 and 1: the limit, the usage, and the part of that which is only a cache of files.
_CGROUP_FILES = {
    "": ("memory.max", "memory.current", ("inactive_file", "active_file")),
    "memory": (
        "memory.limit_in_bytes",
        "memory.usage_in_bytes",
        ("total_inactive_file", "total_active_file"),
    ),
}


class TooLarge(InputError, MemoryError):
    """The result would not fit in memory."""


def available_bytes() -> int:
    """Return the free memory: the machine's, or less if a container or `ulimit` says so."""
    return max(0, min([psutil.virtual_memory().available, *_cgroup_rooms(), *_rlimit_rooms()]))


def _cgroup_rooms() -> Iterator[int]:
    """Yield what is left under the limit of this process's control group, and of each above it."""
    lines = _OWN_GROUPS.read_text().splitlines() if _OWN_GROUPS.exists() else []
    for _, controllers, path in (line.split(":", 2) for line in lines):
        if controllers not in _CGROUP_FILES:
            continue
        limit, usage, cache = _CGROUP_FILES[controllers]
        # A container sees its own group as the root, under whatever name it is listed.
        for group in (own := PurePosixPath(path.lstrip("/")), *own.parents):
            folder = _CGROUPS / controllers / group
            with suppress(OSError, ValueError):  # There is no such group, or its limit is "max".
                most, used = (int((folder / name).read_text()) for name in (limit, usage))
                stats = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                yield most - used + sum(int(stats.get(name, 0)) for name in cache)


def _rlimit_rooms() -> Iterator[int]:
    if psutil.LINUX:
        process = psutil.Process()
        for kind, used in ((psutil.RLIMIT_AS, "vms"), (psutil.RLIMIT_DATA, "data")):
            if (most := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                yield most - getattr(process.memory_info(), used)


def fits(size: float) -> bool:
    return size < _SURELY_FITS or size < available_bytes()


def check_fits(size: float, what: str, remedy: str) -> None:
    if not fits(size):
        free = available_bytes()
        raise TooLarge(
            f"{what} would take {size / 1e9:,.1f} GB, and {free / 1e9:,.1f} GB is free. {remedy}"
        )


def check_neighbors_fit(count: float) -> None:
    remedy = "Send fewer queries at a time, or ask for fewer rows"
    check_fits(NEIGHBOR_BYTES * count, "the answer", remedy)
