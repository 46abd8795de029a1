"""Neighbours without distances. Each is one integer, so that a plain sort orders a batch."""

import numpy as np

from nearkin.kernels.codegen.compiler import kernel
from nearkin.kernels.topk.collect import Exclusion, is_excluded
from nearkin.kernels.topk.duplicates import Duplicates

ID_BITS = 48  # The query's number is above these.


@kernel
def encode_members(
    starts: np.ndarray,
    rows: np.ndarray,
    duplicates: Duplicates,
    exclusion: Exclusion,
    ids: np.ndarray,
    floors: np.ndarray,
    out: np.ndarray,
) -> int:
    """Write each query's rows, and their duplicates, that it may find and that have ids above its
    floor. Return how many there are."""
    count, has_sets = 0, len(duplicates.members) > 0
    has_no_gaps = ids[-1] - ids[0] == len(ids) - 1
    for query in range(len(starts) - 1):
        for i in range(starts[query], starts[query + 1]):
            first, stop = np.int64(i), np.int64(i + 1)
            if has_sets:
                first, stop = duplicates.spans[rows[i], 0], duplicates.spans[rows[i], 1]
            for member in range(first, stop):
                row = duplicates.members[member] if has_sets else rows[member]
                id_ = ids[0] + row if has_no_gaps else ids[row]
                if id_ > floors[query] and not is_excluded(exclusion, query, row):
                    out[count], count = (query << ID_BITS) | id_, count + 1
    return count


@kernel
def scatter_members(
    starts: np.ndarray, ids: np.ndarray, places: np.ndarray, out: np.ndarray
) -> None:
    """Copy each query's ids to its place in `out`, which may be a column of a matrix."""
    for query in range(len(places)):
        shift = places[query] - starts[query]
        for i in range(starts[query], starts[query + 1]):
            out[np.uint64(i + shift)] = ids[np.uint64(i)]
