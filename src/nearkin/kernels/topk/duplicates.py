"""Identical rows ("duplicates"), so that an engine bounds and measures each distinct row once."""

from typing import NamedTuple

import numpy as np

from nearkin.kernels.codegen.compiler import helper, kernel
from nearkin.kernels.topk.collect import HIDDEN, SHARED, Exclusion, Pairs, is_excluded
from nearkin.kernels.topk.ordering import Neighbors, sort

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


class Duplicates(NamedTuple):
    """The rows identical to row r, itself included, are members[spans[r, 0]:spans[r, 1]], in
    rising order. Only the first row of each set has its span filled in."""

    members: np.ndarray  # int32
    spans: np.ndarray  # int32


NO_DUPLICATES = Duplicates(np.empty(0, np.int32), np.empty((0, 2), np.int32))


@kernel
def hash_rows(words: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(words)):
        total = np.uint64(0)
        for j in range(words.shape[1]):
            # Each word is mixed with its column on its own, so that the sum vectorises.
            mixed = (np.uint64(words[row, j]) + np.uint64(j) * _GOLDEN) * _GOLDEN
            mixed = (mixed ^ (mixed >> np.uint64(32))) * _GOLDEN
            total += mixed ^ (mixed >> np.uint64(29))
        out[row] = total


@helper
def _same(values: np.ndarray, one: int, other: int) -> bool:
    same = True
    for j in range(values.shape[1]):
        a, b = values[one, j], values[other, j]
        same &= (a == b) | ((a != a) & (b != b))  # Gaps hash alike, so they must match too.
    return same


@kernel
def find_firsts(values: np.ndarray, hashes: np.ndarray, table: np.ndarray, out: np.ndarray) -> None:
    """Give each row the first row identical to it. `table` is 2ⁿ > rows slots, all -1."""
    last = np.uint64(len(table) - 1)
    for row in range(len(values)):
        slot = hashes[row] & last
        first = row
        while table[slot] >= 0:
            if hashes[table[slot]] == hashes[row] and _same(values, table[slot], row):
                first = table[slot]
                break
            slot = (slot + np.uint64(1)) & last
        table[slot] = out[row] = first


@kernel
def gather(firsts: np.ndarray, duplicates: Duplicates) -> None:
    """Fill in `duplicates`, whose spans start as zeros, by a counting sort."""
    for first in firsts:
        duplicates.spans[first, 1] += 1
    place = 0
    for row in range(len(firsts)):
        size = duplicates.spans[row, 1]
        duplicates.spans[row, 0] = duplicates.spans[row, 1] = place
        place += size
    for row in range(len(firsts)):
        duplicates.members[duplicates.spans[firsts[row], 1]] = row
        duplicates.spans[firsts[row], 1] += 1


@kernel
def tag_sets(duplicates: Duplicates, row_tags: np.ndarray, out: np.ndarray) -> None:
    """Tag the first row of each set so that it is excluded only if all its duplicates are."""
    for row in range(len(row_tags)):
        common = HIDDEN
        for member in range(duplicates.spans[row, 0], duplicates.spans[row, 1]):
            tag = row_tags[duplicates.members[member]]
            if tag != HIDDEN and tag != common:
                common = tag if common == HIDDEN else SHARED
        out[row] = common


@kernel
def expand(
    found: Pairs,
    duplicates: Duplicates,
    exclusion: Exclusion,
    k: int,
    keeps_ties: bool,
    cutoffs: np.ndarray,
    fresh: Neighbors,
    spare: Neighbors,
    out: Pairs,
) -> int:
    """Replace each found row by those of its duplicates that could be in the answer.

    Return their number. If that is more than `out` holds, call again with more room.
    """
    place = 0
    for query in range(len(cutoffs)):
        count = 0
        for i in range(found.starts[query], found.starts[query + 1]):
            fresh.distances[count], fresh.ids[count] = found.distances[i], found.rows[i]
            count += found.distances[i] <= cutoffs[query]
        ordered, start = sort(fresh, count, spare), place
        for i in range(count):
            distance, row = ordered.distances[i], ordered.ids[i]
            if place - start >= k and distance > ordered.distances[i - 1]:
                break
            before = place
            for member in range(duplicates.spans[row, 0], duplicates.spans[row, 1]):
                if place - before >= k and not keeps_ties:
                    break
                if not is_excluded(exclusion, query, duplicates.members[member]):
                    if place < len(out.rows):
                        out.rows[place], out.distances[place] = duplicates.members[member], distance
                    place += 1
        out.starts[query + 1] = place
    return place
