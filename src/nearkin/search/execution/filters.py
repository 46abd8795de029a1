"""The rows that a search may find, given as a mask or as a list of ids."""

from collections.abc import Set
from typing import Any

import numpy as np

from nearkin.search.segments import Snapshot
from nearkin.utils.containers.devices import on_host
from nearkin.utils.errors import InputError


def checked_filter(allowed: Any, snapshot: Snapshot) -> np.ndarray:
    """Return a mask, which may end before the newest ids, or else rising int64 ids."""
    if type(allowed) is not np.ndarray:
        allowed = np.asarray([*allowed] if isinstance(allowed, Set) else on_host(allowed))
    count = snapshot.next_id
    if allowed.ndim != 1 or (len(allowed) and allowed.dtype.kind not in "biu"):
        raise InputError("allowed must be a list of ids, or a boolean for each id given so far")
    if allowed.dtype.kind == "b":
        # Any other length is a slip, such as a boolean for each row that is left.
        if len(allowed) != count and not (
            len(allowed) < count and len(allowed) in snapshot.past_sizes
        ):
            raise InputError(
                f"allowed must be {count} booleans, one for each id given so far, removed ones"
                f" too, but has {len(allowed)}"
            )
        return np.ascontiguousarray(allowed)
    ids = allowed.astype(np.int64)
    ids.sort()
    if len(ids) == count > 2 and ids[0] >= 0 and ids[-1] <= 1:
        raise InputError("allowed has a 0 or 1 for each row. For a mask, convert it to booleans")
    if len(ids) and not 0 <= ids[0] <= ids[-1] < count:
        stray = ids[0] if ids[0] < 0 else ids[-1]
        raise InputError(f"allowed has the id {stray}, which is not between 0 and {count - 1}")
    return ids


def count_of(allowed: np.ndarray) -> int:
    """Return the number of ids in a checked filter, removed and repeated ones too."""
    return int(np.count_nonzero(allowed)) if allowed.dtype.kind == "b" else len(allowed)


def ids_of(allowed: np.ndarray) -> np.ndarray:
    return allowed.nonzero()[0] if allowed.dtype.kind == "b" else allowed


def mask_of(allowed: np.ndarray, next_id: int) -> np.ndarray:
    """Return a new mask with a boolean for each id."""
    mask = np.zeros(next_id, bool)
    if allowed.dtype.kind == "b":
        mask[: len(allowed)] = allowed
    else:
        mask[allowed] = True
    return mask
