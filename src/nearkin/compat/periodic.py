"""A box whose opposite walls meet. A query near a wall is also asked from beyond the other."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from nearkin.compat.ranges import Pairs, Ranges
from nearkin.search.index import Index
from nearkin.utils.threads import spans

_AT_ONCE = 1 << 15  # queries


class PeriodicRanges(Ranges):
    def __init__(self, index: Index, sides: np.ndarray, p: float) -> None:
        """A side of 0 has no walls."""
        super().__init__(index)
        self._sides, self._p, self._plain = sides, p, Ranges(index)
        # Below this radius, a row can be in reach of only one copy of a query.
        self._once = sides[sides > 0].min() / 2.001

    def _wrapped(self, queries: np.ndarray) -> np.ndarray:
        return np.mod(queries, self._sides, out=queries.copy(), where=self._sides > 0)

    def _images(self, queries: np.ndarray, reach: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return the copies of the queries from which the box is within reach, and whose they are.

        Along each axis, any row is nearest to the query itself or to its copy by way of the nearer
        wall. The queries themselves come first.
        """
        points, owners, gaps = (
            self._wrapped(queries),
            np.arange(len(queries)),
            np.zeros(len(queries)),
        )
        reach = np.broadcast_to(reach, len(queries)) * (1 + 1e-9) + 1e-15 * self._sides.max()
        for axis in np.flatnonzero(self._sides):
            side, places = self._sides[axis], points[:, axis]
            gap = np.minimum(places, side - places) / reach[owners]
            with np.errstate(over="ignore"):
                grown = gaps + gap**self._p  # as a share of the reach, to the power p
            near = np.flatnonzero(grown <= 1)
            copies = points[near]
            copies[:, axis] += np.where(places[near] < side / 2, side, -side)
            points, owners = np.vstack([points, copies]), np.append(owners, owners[near])
            gaps = np.append(gaps, grown[near])
        return points, owners

    def _meets_once(self, radius: Any) -> bool:
        return bool(np.max(radius, initial=0) < self._once)

    def nearest(self, queries: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        distances, ids = self._plain.nearest(self._wrapped(queries), k)
        if not (k := ids.shape[1]):
            return distances, ids
        for block in spans(len(queries), _AT_ONCE):
            points, owners = self._images(queries[block], distances[block, -1])
            size = block.stop - block.start
            points, owners = points[size:], block.start + owners[size:]
            more_distances, more_ids = self._plain.nearest(points, k)
            changed = np.unique(owners)
            numbers, rows, lengths = _nearest_copies(
                np.append(changed, owners).repeat(k),
                np.append(ids[changed], more_ids),
                np.append(distances[changed], more_distances),
            )
            picks = np.lexsort((lengths, numbers))[
                numbers.searchsorted(changed)[:, None] + range(k)
            ]
            distances[changed], ids[changed] = lengths[picks], rows[picks]
        return distances, ids

    def counts(self, queries: np.ndarray, radius: Any) -> np.ndarray:
        is_long = np.broadcast_to(radius >= self._once, len(queries))
        short, long = np.flatnonzero(~is_long), np.flatnonzero(is_long)
        points, owners = self._images(queries[short], reach := _of(radius, short))
        found = self._plain.counts(points, _of(reach, owners))
        counts = np.bincount(short[owners], found, len(queries)).astype(np.int64)
        for numbers, _, _ in self.measured(queries[long], _of(radius, long)):
            np.add.at(counts, long[numbers], 1)
        return counts

    def members(self, queries: np.ndarray, radius: Any) -> tuple[np.ndarray, np.ndarray]:
        points, owners = self._images(queries, radius)
        starts, ids = self._plain.members(points, _of(radius, owners))
        bits = len(self.index).bit_length()
        codes = np.sort((owners << bits).repeat(np.diff(starts)) | ids)
        if not self._meets_once(radius):
            codes = codes[np.diff(codes, prepend=-1) > 0]
        return codes.searchsorted(np.arange(len(queries) + 1) << bits), codes & ((1 << bits) - 1)

    def own_pairs(self, rows: np.ndarray, radius: float) -> np.ndarray:
        if not self._meets_once(radius):
            return _rising_pairs(np.arange(len(rows)), *self.members(rows, radius))
        points, owners = (each[len(rows) :] for each in self._images(rows, radius))
        across = _rising_pairs(owners, *self._plain.members(points, radius))
        pairs = self._plain.own_pairs(rows, radius)
        pairs.resize((len(pairs) + len(across), 2), refcheck=False)  # This saves a copy.
        pairs[len(pairs) - len(across) :] = across
        return pairs

    def measured(self, queries: np.ndarray, radius: Any) -> Iterator[Pairs]:
        # With a long reach, each query has many copies that each meet many rows.
        size = _AT_ONCE // 8 if self._meets_once(radius) else 1 + (1 << 18) // (len(self.index) + 1)
        for block in spans(len(queries), size):
            points, owners = self._images(queries[block], reach := _of(radius, block))
            parts = self._plain.measured(points, _of(reach, owners))
            numbers, ids, distances = map(np.concatenate, zip(*parts, strict=True))
            yield _nearest_copies(block.start + owners[numbers], ids, distances)


def _of(radius: Any, queries: Any) -> Any:
    return radius[queries] if np.ndim(radius) else radius


def _rising_pairs(owners: np.ndarray, starts: np.ndarray, ids: np.ndarray) -> np.ndarray:
    firsts = owners.repeat(np.diff(starts))
    return np.column_stack([firsts[is_rising := firsts < ids], ids[is_rising]])


def _nearest_copies(numbers: np.ndarray, ids: np.ndarray, distances: np.ndarray) -> Pairs:
    """Keep each pair of a query and a row once, at its least distance, in the order of both."""
    order = np.argsort(numbers * (ids.max(initial=0) + 1) + ids)
    numbers, ids = numbers[order], ids[order]
    firsts = np.flatnonzero(np.diff(numbers, prepend=-1) | np.diff(ids, prepend=-1))
    return numbers[firsts], ids[firsts], np.minimum.reduceat(distances[order], firsts)
