"""Refuse at once what cannot fit in memory, before the system kills the process for it."""

import psutil

from nearkin.utils.errors import InputError

NEIGHBOUR_BYTES = 16
_SURELY_FITS = 1 << 28


class TooLarge(InputError, MemoryError):
    """The result would not fit in memory."""


def fits(size: float) -> bool:
    return size < _SURELY_FITS or size < psutil.virtual_memory().available


def check_fits(size: float, what: str, remedy: str) -> None:
    if not fits(size):
        free = psutil.virtual_memory().available
        raise TooLarge(
            f"{what} would take {size / 1e9:,.1f} GB, and {free / 1e9:,.1f} GB is free. {remedy}"
        )


def check_neighbours_fit(count: float) -> None:
    remedy = "Send fewer queries at a time, or ask for fewer rows"
    check_fits(NEIGHBOUR_BYTES * count, "the answer", remedy)
