"""What a search is after, and the best neighbours found so far."""

from typing import Any, NamedTuple

import numpy as np

from nearkin.kernels.topk.collect import Answers, Exclusion, Pairs, collect, excludes_any
from nearkin.kernels.topk.duplicates import Duplicates, expand
from nearkin.kernels.topk.ordering import PADDING, Neighbors

EVERY = 1 << 40  # a k that no answer reaches
NOTHING_EXCLUDED = Exclusion(np.empty(0, np.int64), np.empty(0, np.int64))


class QuerySpec(NamedTuple):
    """The k nearest rows within a radius, with or without the rows tied with the k-th.

    The radius may be an array with one for each query.
    """

    k: int = EVERY
    radius: Any = np.inf
    keeps_ties: bool = False

    def of(self, queries: np.ndarray | slice) -> QuerySpec:
        """Return the goal of some of the queries."""
        is_each = isinstance(self.radius, np.ndarray)
        return self._replace(radius=self.radius[queries]) if is_each else self

    @property
    def has_radius(self) -> bool:
        return self.k >= EVERY or isinstance(self.radius, np.ndarray) or self.radius < np.inf


def _room(size: int) -> Neighbors:
    return Neighbors(np.empty(size + PADDING), np.empty(size + PADDING, np.int64))


def _count(found: Pairs, radii: np.ndarray, duplicates: Duplicates | None) -> np.ndarray:
    """Count each query's rows within its radius. A set of identical rows counts by its size."""
    size = found.starts[-1]
    weights = found.distances[:size] <= radii.repeat(np.diff(found.starts))
    if duplicates is not None:
        weights = weights * np.diff(duplicates.spans[found.rows[:size]]).ravel()
    return np.diff(np.append(0, weights.cumsum())[found.starts])


class Unmeasured:
    """Rows within a batch's radii, for a caller who needs no distances. Bounds alone find most.

    They are counted or, if the queries have floors, those with higher ids are listed.
    """

    def __init__(self, queries: int, floors: np.ndarray | None) -> None:
        self.counts, self.floors = np.zeros(queries, np.int64), floors
        self.codes: list[np.ndarray] = []  # from `encode_members`

    def absorb(self, other: Unmeasured) -> None:
        self.counts += other.counts
        self.codes += other.codes


class Collector:
    """The answers of a batch of queries. No row beyond a query's cutoff can enter its answer."""

    def __init__(self, spec: QuerySpec, queries: int, unmeasured: Unmeasured | None = None) -> None:
        self.spec, self.unmeasured = spec, unmeasured
        self.cutoffs = np.full(queries, spec.radius)
        self.answers = Answers(np.zeros(queries + 1, np.int64), _room(0))

    def add(
        self,
        found: Pairs,
        row_ids: np.ndarray,
        exclusion: Exclusion,
        duplicates: Duplicates | None = None,
    ) -> None:
        """Take in measured pairs of rows whose ids rise. With `duplicates`, each row stands for all
        the rows identical to it."""
        if self.unmeasured and self.unmeasured.floors is None and not excludes_any(exclusion):
            self.unmeasured.counts += _count(found, self.cutoffs, duplicates)
            return
        if duplicates is not None:
            found, exclusion = self._with_duplicates(found, duplicates, exclusion), NOTHING_EXCLUDED
        self._merge(found, row_ids, row_ids[-1] - row_ids[0] == len(row_ids) - 1, exclusion)

    def _merge(
        self, found: Pairs, ids: np.ndarray, has_no_gaps: bool, exclusion: Exclusion
    ) -> None:
        new, held = len(found.distances), self.answers
        out = Answers(np.zeros(len(held.starts), np.int64), _room(held.starts[-1] + new))
        k, _, keeps_ties = self.spec
        scratch = _room(new), _room(new)
        collect(
            held, found, ids, has_no_gaps, exclusion, k, keeps_ties, self.cutoffs, *scratch, out
        )
        self.answers = out

    def absorb(
        self,
        other: Answers,
        members: np.ndarray | slice = slice(None),
        own_ids: np.ndarray | None = None,
    ) -> None:
        """Take in the answers that some of the same queries got from other rows."""
        starts, (distances, ids) = np.zeros_like(self.answers.starts), other.neighbors
        starts[1:][members] = np.diff(other.starts)
        np.cumsum(starts, out=starts)
        found = Pairs(starts, np.arange(starts[-1], dtype=np.int32), distances[: starts[-1]])
        self._merge(
            found, ids, False, NOTHING_EXCLUDED if own_ids is None else Exclusion(ids, own_ids)
        )

    def of_some(self, is_wanted: np.ndarray) -> Answers:
        """Return the answers of the flagged queries."""
        counts = np.diff(self.answers.starts)
        places = np.flatnonzero(is_wanted.repeat(counts))
        starts = np.append(0, np.cumsum(counts[is_wanted]))
        return Answers(starts, Neighbors(*(part[places] for part in self.answers.neighbors)))

    def forget(self, is_wrong: np.ndarray) -> None:
        """Make the flagged queries begin again."""
        counts = np.diff(self.answers.starts)
        kept = np.append(np.repeat(~is_wrong, counts), np.ones(PADDING, bool))
        neighbors = Neighbors(*(part[: len(kept)][kept] for part in self.answers.neighbors))
        self.answers = Answers(np.append(0, np.cumsum(counts * ~is_wrong)), neighbors)
        self.cutoffs[is_wrong] = self.spec.of(is_wrong).radius

    def trim(self) -> None:
        """Give up the spare room, before the answers are kept for long."""
        starts, (distances, ids) = self.answers
        self.answers = Answers(
            starts, Neighbors(distances[: starts[-1]].copy(), ids[: starts[-1]].copy())
        )

    def _with_duplicates(self, found: Pairs, duplicates: Duplicates, exclusion: Exclusion) -> Pairs:
        k, _, keeps_ties = self.spec
        scratch = _room(len(found.distances)), _room(len(found.distances))
        size, needed = -1, 3 * len(found.distances)
        while size < needed:
            size = needed
            out = Pairs(np.zeros_like(found.starts), np.empty(size, np.int32), np.empty(size))
            needed = expand(
                found, duplicates, exclusion, k, keeps_ties, self.cutoffs, *scratch, out
            )
        return out._replace(distances=out.distances[:needed])
