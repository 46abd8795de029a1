"""The contract between the driver and the engines."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from nearkin.kernels.codegen.binding import bind
from nearkin.kernels.distance.points import Points
from nearkin.kernels.single.verify import Verifier
from nearkin.kernels.topk.collect import NO_FILTER, Exclusion, Pairs
from nearkin.kernels.topk.duplicates import Duplicates
from nearkin.search.engines.collector import EVERY, Collector
from nearkin.search.metrics.base import some_points
from nearkin.search.rows.base import Rows
from nearkin.utils.threads import stop_if_abandoned

_CACHE_BYTES = 1 << 18
_MOST_CYCLES = 1e9


@dataclass
class Batch:
    """Some queries on their way through one segment."""

    rows: Rows
    queries: Points
    collector: Collector
    duplicates: (
        Duplicates | None
    )  # if set, each row that the engine proposes stands for all its duplicates
    exclusion: Exclusion  # of the rows that the engine proposes
    member_exclusion: Exclusion  # of single rows
    share: tuple[int, int] = (0, 1)  # search only part i of n of the rows
    positions: np.ndarray | None = None  # of the queries, if they are these rows themselves
    # The work so far: the engine's own, and that spent on the rows that it could not rule out.
    bound_cycles: float = 0.0
    survivor_cycles: float = 0.0

    def __len__(self) -> int:
        return len(self.collector.cutoffs)

    def cutoffs(self) -> np.ndarray:
        """Return the distances beyond which the queries need no rows, as bounds take them."""
        return self._relative(self.collector.cutoffs)

    def nearest(self) -> np.ndarray:
        """Return each query's least distance so far, in the same form."""
        starts, (distances, _) = self.collector.answers
        return self._relative(np.where(np.diff(starts), distances[starts[:-1]], np.inf))

    def _relative(self, lengths: np.ndarray) -> np.ndarray:
        geometry = self.rows.metric.geometry
        return geometry.relative(lengths, self.rows.points, self.queries) if geometry else lengths

    def part(self, count: int) -> slice:
        """Return this batch's share of range(count)."""
        index, parts = self.share
        return slice(count * index // parts, count * (index + 1) // parts)

    @contextmanager
    def only(self, members: np.ndarray) -> Iterator[Batch]:
        """Give a batch of some of the queries, and take in its answers afterwards."""
        queries = some_points(self.queries, members)
        collector = Collector(self.collector.spec.of(members), len(members))
        collector.cutoffs[:] = self.collector.cutoffs[members]
        proposed, single = (
            each._replace(query_tags=each.query_tags[members]) if len(each.row_tags) else each
            for each in (self.exclusion, self.member_exclusion)
        )
        part = Batch(self.rows, queries, collector, self.duplicates, proposed, single, self.share)
        part.positions = None if self.positions is None else self.positions[members]
        yield part
        self.collector.absorb(collector.answers, members)
        self.bound_cycles += part.bound_cycles
        self.survivor_cycles += part.survivor_cycles

    def verify(self, starts: np.ndarray, picks: np.ndarray, scattered: bool = True) -> None:
        """Measure and collect the rows picks[starts[q]:starts[q + 1]] for each query q."""
        stop_if_abandoned()
        if starts[-1] == 0:
            return
        ahead = self.rows.ahead if scattered else 0
        distances = self.rows.metric.measure_within(
            self.rows.points, self.queries, starts, picks, ahead, self.collector.cutoffs
        )
        found = Pairs(starts, picks, distances)
        self.collector.add(found, self.rows.ids, self.member_exclusion, self.duplicates)
        self.survivor_cycles += len(distances) * self.rows.verify_cycles

    def verify_proposals(self, propose: Callable[[int, np.ndarray, np.ndarray], int]) -> None:
        """Verify for an engine that finishes one query after another.

        `propose(first query, starts, rows)` fills the arrays until `rows` is full, and returns the
        first query that it did not finish.
        """
        k = self.collector.spec.k
        done, room = 0, len(self) * (2 * k if k < EVERY else 128) + 1024
        while done < len(self):
            starts, rows = np.zeros(len(self) + 1, np.int64), np.empty(room, np.int32)
            reached = propose(done, starts, rows)
            starts[reached:] = starts[reached]
            self.verify(starts, rows)
            if reached == done or room < 1 << 19:
                room *= 4
            done = reached

    def verify_all(self, positions: np.ndarray) -> None:
        """Measure and collect these rows for every query, a cacheful at a time."""
        # With few queries, larger blocks save more calls than the cache would save time.
        block_bytes = max(_CACHE_BYTES, 32 * _CACHE_BYTES // len(self))
        size = max(16, min((1 << 16) // len(self), block_bytes // self.rows.row_bytes))
        # Long sequences take so long that Ctrl-C would not be heard.
        size = min(size, 4 + int(_MOST_CYCLES / len(self) / self.rows.measure_cycles))
        start = 0
        while start < len(positions):
            # Each merge copies the answers so far, so blocks grow with those.
            block = positions[
                start : start + max(size, self.collector.answers.starts[-1] // (4 * len(self)))
            ]
            self.verify(
                np.arange(len(self) + 1) * len(block), np.tile(block, len(self)), scattered=False
            )
            start += len(block)


# One of the searches in `kernels.single.bounded`, bound to its arrays.
Single = Callable[[np.ndarray, float, float, float], int]


def bound_search(kernel: Any, state: tuple[Any, ...]) -> Single:
    return bind(kernel, state, NO_FILTER, 0.0, 0.0, 0.0)


class Engine:
    """A way to propose, for each query, every row that could be in its answer."""

    batch_size: int  # the number of queries that it works best on
    query_bytes = 20_000  # its scratch for each query
    neighbor_bytes = 300  # and for each neighbour, with the collector's
    duplicates: Duplicates | None = None  # set if it proposes only the first of identical rows
    is_small = False  # whether it takes so little memory that another engine may stand beside it
    splits_rows = True  # whether it honours `Batch.share`
    sweeps = False  # whether it makes use of `Collector.unmeasured`
    locates = False  # whether it has `locate`, and is quicker on nearby queries in turn

    def search(self, batch: Batch) -> None:
        raise NotImplementedError

    def single(self, verifier: Verifier, mapped: np.ndarray) -> Single | None:
        """Return a compiled search for the verifier's one query, if this engine has one."""
        return None

    def row_order(self) -> np.ndarray | None:
        """Return the positions of the indexed rows with nearby ones together, if that is known."""
        return None

    def locate(self, queries: Points) -> np.ndarray:
        """Return uint16 keys that sort nearby queries together."""
        raise NotImplementedError
