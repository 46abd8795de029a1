"""What runs on the workers: searching one shard, and merging the answers of several."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nearkin.kernels.topk.collect import Answers
from nearkin.search.engines.collector import EVERY, Collector, QuerySpec
from nearkin.search.local import LocalIndex
from nearkin.utils.containers.arrays import Matrix, stacked, take_rows

ROWS = "rows"


@dataclass(frozen=True)
class Shard:
    index: LocalIndex
    first_id: int
    size_in_bytes: int

    def __sizeof__(self) -> int:
        """Dask goes by this when it decides what to move, and what to put on disk."""
        return self.size_in_bytes


@dataclass(frozen=True)
class QueryBlock:
    """Some queries. If they are stored rows, each must skip its own id."""

    values: Matrix
    own_ids: np.ndarray | None = None
    radii: np.ndarray | None = None  # if each has its own


@dataclass(frozen=True)
class PartialAnswers:
    """The answers from some shards, and what a decision rule needs to know of the rows in them."""

    answers: Answers
    ids: np.ndarray  # of those rows, in rising order; empty if there is no payload
    payload: dict[str, Matrix] = field(default_factory=dict)


def build(blocks: list[Matrix], first_id: int, settings: dict[str, Any]) -> Shard:
    values = stacked(blocks) if blocks[1:] else blocks[0]
    # Dask never changes a block, so it needs no copy. An engine adds about half as much again.
    return Shard(LocalIndex(values, False, settings), first_id, 3 * bytes_of(values) // 2)


def bytes_of(values: Matrix) -> int:
    return values.nbytes if isinstance(values, np.ndarray) else 12 * values.nnz


def own_rows(shard: Shard, span: slice) -> QueryBlock:
    places = np.arange(span.start, span.stop)
    return QueryBlock(shard.index.rows(places), shard.first_id + places)


def rows_at(shard: Shard, ids: np.ndarray) -> Matrix:
    return shard.index.rows(ids - shard.first_id)


def search(
    shard: Shard,
    block: QueryBlock,
    spec: QuerySpec,
    allowed: np.ndarray | None,
    payload: dict[str, Any],
    with_rows: bool,
) -> PartialAnswers:
    """`payload` has arrays with a line for each of the shard's rows. ROWS may join them."""
    spec = spec if block.radii is None else spec._replace(radius=block.radii)
    index, collector = shard.index, Collector(spec, block.values.shape[0])
    available = len(index) if allowed is None else int(allowed.sum())
    k = spec.k if spec.k >= EVERY else min(spec.k + (block.own_ids is not None), available)
    if k:
        starts, found = index.find(block.values, spec._replace(k=k), allowed)
        answers = Answers(starts, found._replace(ids=found.ids + shard.first_id))
        collector.absorb(answers, own_ids=block.own_ids)
    collector.trim()
    ids = np.unique(collector.answers.neighbors.ids) if payload else np.empty(0, np.int64)
    places = ids - shard.first_id
    carried = {name: each[places] for name, each in payload.items()}
    return PartialAnswers(
        collector.answers, ids, carried | ({ROWS: index.rows(places)} if with_rows else {})
    )


def prepare(shard: Shard, k: int) -> None:
    shard.index.prepare(k)


def merge(parts: list[PartialAnswers], spec: QuerySpec) -> PartialAnswers:
    """The parts come from shards in the order of their ids."""
    collector = Collector(spec, len(parts[0].answers.starts) - 1)
    for part in parts:
        collector.absorb(part.answers)
    collector.trim()
    ids = np.concatenate([part.ids for part in parts])
    kept = np.flatnonzero(np.isin(ids, collector.answers.neighbors.ids))
    payload = {
        name: take_rows(stacked([p.payload[name] for p in parts]), kept)
        for name in parts[0].payload
    }
    return PartialAnswers(collector.answers, ids[kept], payload)
