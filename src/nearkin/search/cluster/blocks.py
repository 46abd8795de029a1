"""From Dask collections to a task for each block of rows, and back."""

from collections.abc import Callable, Sequence
from operator import getitem
from typing import Any, NamedTuple
from uuid import uuid4

import numpy as np

from nearkin.extras import needing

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


def width_of(data: Any, name: str) -> int:
    if data.ndim != 2:
        raise ValueError(f"{name} must have two dimensions (rows and columns), not {data.ndim}")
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


def cut_like(data: Any, lengths: Sequence[int], name: str) -> list[Any]:
    """Cut a Dask or ordinary column, or several, into blocks of these lengths."""
    if hasattr(data, "to_dask_array"):
        data = data.to_dask_array(lengths=True)
    elif not isinstance(data, da.Array):
        data = da.from_array(np.atleast_1d(np.asarray(data)), -1, name=False)
    elif np.isnan(data.shape[0]):
        data = data.copy().compute_chunk_sizes()
    if len(data) != sum(lengths):
        raise ValueError(
            f"X and {name} have inconsistent numbers of samples: {sum(lengths)} and {len(data)}"
        )
    return blocks_of(data.rechunk({0: tuple(lengths)})).tasks


def in_a_tree(combine: Callable[..., Any], tasks: list[Any], *arguments: Any) -> Any:
    """Apply `combine(parts, *arguments)` to a few neighbouring parts at a time, down to one."""
    while len(tasks) > 1:
        tasks = [
            task(combine, tasks[i : i + _FAN_IN], *arguments) for i in range(0, len(tasks), _FAN_IN)
        ]
    return tasks[0]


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
    return da.concatenate(arrays, allow_unknown_chunksizes=True)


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
