"""Which blocks make a shard, and which worker should hold it."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from nearkin.search.distributed.blocks import dask, distributed

# Each shard costs every query a shortlist of its own, so large ones are quicker. But each thread
# needs a few, for the work to come out even.
SHARD_BYTES = (16 << 20, 128 << 20)
_SHARDS_FOR_A_THREAD = 4


def holders_of(tasks: list[Any]) -> list[list[str]]:
    """Return the workers that hold each computed task. Without a cluster, there are none."""
    futures = distributed.futures_of(tasks)
    holders = futures[0].client.who_has(futures) if futures else {}
    return [list(holders.get(each.key, ())) for each in tasks]


def preferring(workers: list[str]) -> AbstractContextManager[Any]:
    """Only a preference, so that Dask can turn to another worker when one is lost."""
    return dask.annotate(workers=workers, allow_other_workers=True) if workers else nullcontext()


def shard_places(blocks: list[Any], sizes: list[int]) -> Iterator[tuple[slice, list[str]]]:
    """Yield runs of computed blocks, each with a worker: one that has them, unless it is full."""
    futures, holders = distributed.futures_of(blocks), holders_of(blocks)
    threads = futures[0].client.nthreads() if futures else {}
    per_thread = sum(sizes) / (sum(threads.values()) or dask.system.CPU_COUNT)
    room = {worker: count * per_thread for worker, count in threads.items()}
    for run in _runs(sizes, int(np.clip(1.05 * per_thread / _SHARDS_FOR_A_THREAD, *SHARD_BYTES))):
        size = sum(sizes[run])
        near = [w for each in holders[run] for w in each if room.get(w, 0) > size / 2]
        chosen = sorted(near or room, key=lambda worker: (near.count(worker), room[worker]))[-1:]
        for worker in chosen:
            room[worker] -= size
        yield run, chosen


def _runs(sizes: list[int], most: int) -> Iterator[slice]:
    start, total = 0, 0
    for place, size in enumerate(sizes):
        if total and total + size > most:
            yield slice(start, place)
            start, total = place, 0
        total += size or 1
    yield slice(start, len(sizes))
