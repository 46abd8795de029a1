"""What an engine offers the planner: a way to build it, and what that might cost."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

from nearkin.search import costs
from nearkin.search.engines.base import Engine
from nearkin.search.engines.collector import EVERY, QuerySpec

APPROXIMATE = ("ivf", "lsh")


@dataclass(frozen=True)
class SearchConfig:
    """What the user asked for."""

    algorithm: str = "auto"
    recall: float = 1.0
    seed: int = 0

    @property
    def is_forced(self) -> bool:
        return self.algorithm in APPROXIMATE


class Demand(NamedTuple):
    spec: QuerySpec
    recall: float
    queries: int
    coming: int = 0  # the queries that the caller will send next
    is_single: bool = False  # whether they come one at a time
    is_join: bool = False  # whether they are the rows themselves

    @property
    def neighbors(self) -> int:
        """A guess at how many each query finds."""
        return self.spec.k if self.spec.k < EVERY else 10


class Work(NamedTuple):
    """What a pilot counted, as averages for one query."""

    bound_cycles: float
    survivor_cycles: float
    neighbors: float

    def in_join(self) -> Work:
        """A great many survivors are mostly ties, which a join leaves to the scan."""
        bound, survivors = costs.JOIN_FACTORS
        saved = (1 - survivors) * min(self.survivor_cycles, 4 * self.bound_cycles)
        return Work(bound * self.bound_cycles, self.survivor_cycles - saved, self.neighbors)


@dataclass(frozen=True)
class Candidate:
    name: str  # for `Index.plan`
    key: object  # the same for candidates that build the same engine
    build: Callable[[], Engine]
    build_cycles: float
    query_cycles: float  # a hopeful guess, which a pilot replaces
    # The same method in more precise arithmetic, in case this one leaves too many rows to verify.
    finer: Candidate | None = None
    drops_columns: bool = False  # If so, precision cannot rule out all of those rows.
    wrapper: Callable[[Engine], Engine] | None = None  # a step before the engine, with no build
    has_single: bool = False  # whether the engine answers one query in one compiled call
    joins: bool = False  # whether a `SelfJoin` can be built on the engine
    streamed_bytes: float = 0  # that a batch shares, and that one query alone must wait for

    def refined(self, work: Work) -> list[Candidate]:
        left = self.drops_columns * work.survivor_cycles / 2
        hope = costs.FINER_CODES_FACTOR * work.bound_cycles + left
        return [replace(self.finer, query_cycles=hope)] if self.finer else []


@dataclass(frozen=True)
class Deferred:
    """Candidates that take a look at a sample of the rows to find, and their cost at best."""

    find: Callable[[], Iterable[Candidate]]
    build_cycles: float
    query_cycles: float
    joins: bool = False


Offers = list[Candidate | Deferred]
