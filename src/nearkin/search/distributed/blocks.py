"""From Dask collections to a task for each block of rows, and back."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from operator import getitem
from typing import Any, NamedTuple
from uuid import uuid4

import numpy as np

from nearkin.utils.containers.categories import exact_array
from nearkin.utils.containers.devices import is_dask
from nearkin.utils.errors import InputError, needing

with needing("dask", "A cluster"):
    import dask
    import dask.array as da
    import distributed as distributed

_FAN_IN = 8


class Blocks(NamedTuple):
    tasks: list[Any]
    lengths: list[float]  # NaN where only computing would tell


def task(function: Callable[..., Any], *arguments: Any) -> Any:
    """Dask neither hashes nor looks inside any argument, but for tasks and lists of them."""
    return dask.delayed(function, pure=False)(*arguments)


def shared(value: Any) -> Any:
    """Put a value in the graph once, however many tasks use it."""
    return dask.delayed(value, name=f"{type(value).__name__}-{uuid4().hex}", traverse=False)


class Held:
    """Dask frees a computed task once its owner is gone, though a lazy result may still need it.
    In that result's graph, this holds on to it, and travels as None."""

    def __init__(self, *tasks: Any) -> None:
        self._tasks = tasks

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()


def width_of(data: Any, name: str) -> int:
    if data.ndim != 2:
        raise InputError(f"{name} must have two dimensions (rows and columns), not {data.ndim}")
    return len(data.columns) if hasattr(data, "columns") else data.shape[1]


def example_of(data: Any) -> Any:
    """Return a made-up row with the columns of a collection, without computing anything."""
    if hasattr(data, "columns"):
        return data._meta_nonempty[:1].fillna(dict.fromkeys(data.select_dtypes("number"), 1))
    return np.zeros((1, width_of(data, "X")), data.dtype)


def blocks_of(data: Any) -> Blocks:
    if not isinstance(data, da.Array):
        return Blocks(data.to_delayed(), [np.nan] * data.npartitions)
    whole = data.rechunk({1: -1}) if data.ndim > 1 and data.numblocks[1] > 1 else data
    return Blocks(whole.to_delayed().ravel().tolist(), list(whole.chunks[0]))


@contextmanager
def cut_like(data: Any, lengths: Sequence[int], name: str) -> Iterator[list[Any]]:
    """Cut a Dask or ordinary column, or several, into blocks of these lengths.

    Compute them inside the context. Afterwards Dask may free what they are cut from.
    """
    whole = None if is_dask(data) else np.atleast_1d(exact_array(data))
    tasks, sizes = blocks_of(data) if whole is None else Blocks([shared(whole)], [len(whole)])
    tasks = [task(np.asarray, each) for each in tasks]  # Dask would make pandas' types objects.
    if np.isnan(sizes).any():
        tasks = list(dask.persist(*tasks))
        sizes = list(dask.compute(*(task(len, each) for each in tasks)))
    if sum(sizes) != sum(lengths):
        raise InputError(
            f"X and {name} have inconsistent numbers of samples: {sum(lengths)} and {sum(sizes)}"
        )
    edges = np.cumsum([0, *sizes]).tolist()

    def rows(start: int, stop: int) -> Any:
        homes = range(bisect_right(edges, start) - 1, bisect_left(edges, stop))
        cuts = {h: slice(max(0, start - edges[h]), stop - edges[h]) for h in homes if sizes[h]}
        return task(np.concatenate, [task(getitem, tasks[h], cut) for h, cut in cuts.items()])

    yield [rows(*ends) for ends in pairwise(np.cumsum([0, *lengths]).tolist())]


def in_a_tree(combine: Callable[..., Any], tasks: list[Any], *arguments: Any) -> Any:
    """Apply `combine(parts, *arguments)` to a few neighbouring parts at a time, down to one."""
    while len(tasks) > 1:
        tasks = [
            task(combine, tasks[i : i + _FAN_IN], *arguments) for i in range(0, len(tasks), _FAN_IN)
        ]
    return tasks[0]


class _Unfused(da.Array):
    """Fusing tasks would drop their preference for the workers that hold the shards."""

    @staticmethod
    def __dask_optimize__(graph: Any, keys: Any, **_: Any) -> Any:
        return graph.cull(set(dask.core.flatten(keys)))


def lazy_like(example: Any, blocks: Blocks) -> Any:
    """Join the blocks' results into Dask arrays. Each is an array like `example`, or several."""
    if isinstance(example, tuple | list):
        parts = [
            lazy_like(
                part, blocks._replace(tasks=[task(getitem, each, i) for each in blocks.tasks])
            )
            for i, part in enumerate(example)
        ]
        return parts if isinstance(example, list) else tuple(parts)
    arrays = [
        da.from_delayed(each, (length, *example.shape[1:]), meta=example[:0])
        for each, length in zip(*blocks, strict=True)
    ]
    whole = da.concatenate(arrays, allow_unknown_chunksizes=True)
    return _Unfused(whole.dask, whole.name, whole.chunks, meta=example[:0])


def none_like(example: Any) -> Any:
    """Return the answer to no queries."""
    return [*map(none_like, example)] if isinstance(example, tuple | list) else example[:0]


def mapped(method: Callable[..., Any], owner: Any, data: Any, example: Any) -> Any:
    """Lazily apply `method(owner, block)`. The owner travels to each worker once."""
    blocks, (method, owner, nothing) = (
        blocks_of(data),
        map(shared, (method, owner, none_like(example))),
    )
    tasks = [task(_unless_empty, method, owner, block, nothing) for block in blocks.tasks]
    return lazy_like(example, blocks._replace(tasks=tasks))


def _unless_empty(method: Callable[..., Any], owner: Any, block: Any, nothing: Any) -> Any:
    return method(owner, block) if block.shape[0] else nothing
