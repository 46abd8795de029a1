"""Estimators with Dask rows or Dask queries.

Targets stay beside their shards. A block's neighbours bring theirs along, and so make a small
training set, on which an ordinary copy of the estimator gives the answers.
"""

import warnings
from collections.abc import Callable
from contextlib import nullcontext
from copy import copy
from typing import Any

import numpy as np

from nearkin.kernels.topk.collect import Answers
from nearkin.kernels.topk.ordering import Neighbors
from nearkin.rules.weighting import NO_ROW_WEIGHTS, checked_row_weights
from nearkin.search.distributed import blocks
from nearkin.search.distributed.blocks import dask, shared, task
from nearkin.search.distributed.sharded import Masks, ShardedIndex, is_lazy
from nearkin.search.distributed.shards import ROWS, PartialAnswers, QueryBlock
from nearkin.utils.arrays import Matrix, take_rows
from nearkin.utils.devices import is_dask, on_host
from nearkin.utils.errors import InputError

Method = Callable[[Any, Any], Any]  # of an estimator and some queries
_TARGETS, _WEIGHTS = "targets", "weights"


def _payload(y: Any, weights: Any, count: int) -> dict[str, np.ndarray]:
    payload = {_TARGETS: np.asarray(y)}
    return payload if weights is None else payload | {_WEIGHTS: checked_row_weights(weights, count)}


def _summary(payload: dict[str, np.ndarray], blank: Any) -> tuple[int, Any]:
    y, weights = payload[_TARGETS], payload.get(_WEIGHTS, NO_ROW_WEIGHTS)
    voters = int(np.count_nonzero(weights)) if len(weights) else len(y)
    return voters, blank._summarize(blank._checked_targets(y, len(y)), weights)


def _voters(payload: dict[str, np.ndarray]) -> np.ndarray:
    return payload[_WEIGHTS] > 0


def fit_targets(model: Any, y: Any, sample_weight: Any) -> None:
    """Leave the targets on the workers. The model learns only such things as the classes."""
    if y is None:
        model._checked_targets(y, 0)
    lengths = np.diff(model._index.edges).tolist()
    has_each = sample_weight is not None and (is_dask(sample_weight) or np.ndim(sample_weight))
    blank = shared(type(model)())
    with (
        blocks.cut_like(y, lengths, "y") as targets,
        blocks.cut_like(sample_weight, lengths, "sample_weight")
        if has_each
        else nullcontext([sample_weight] * len(lengths)) as weights,
    ):
        each = zip(targets, weights, lengths, strict=True)
        model._payload = dask.persist(*(task(_payload, *parts) for parts in each))
        found = dask.compute(*(task(_summary, payload, blank) for payload in model._payload))
    voters, summaries = zip(*found, strict=True)
    if not sum(voters):
        raise InputError("sample_weight is zero for all rows; at least one must be non-zero")
    model._findable, model._row_weights = sum(voters), NO_ROW_WEIGHTS
    if sum(voters) < sum(lengths):
        model._allowed = Masks([task(_voters, each) for each in model._payload], sum(voters))
    model._fit_summaries(summaries)


class _GatheredNeighbors:
    """Stands in for the index, and hands out answers that are known already, in their order."""

    def __init__(self, found: PartialAnswers, metric_name: str) -> None:
        self._found, self._done, self.metric_name = found, 0, metric_name

    def __len__(self) -> int:
        return len(self._found.ids)

    def find(self, queries: Matrix, *_: Any) -> Answers:
        starts, (distances, ids) = self._found.answers
        starts = starts[self._done : self._done + queries.shape[0] + 1]
        self._done, flat = self._done + queries.shape[0], slice(starts[0], starts[-1])
        places = np.searchsorted(self._found.ids, ids[flat])
        return Answers(starts - starts[0], Neighbors(distances[flat], places))

    def rows(self, places: np.ndarray) -> Matrix:
        return take_rows(self._found.payload[ROWS], places)


def _decide(
    method: Method,
    model: Any,
    metric_name: str,
    block: QueryBlock,
    found: PartialAnswers,
    nothing: Any,
) -> Any:
    if not block.values.shape[0]:
        return nothing
    local = copy(model)
    local._index, local._row_weights = (
        _GatheredNeighbors(found, metric_name),
        found.payload.get(_WEIGHTS, NO_ROW_WEIGHTS),
    )
    local._take_targets(found.payload[_TARGETS])
    return method(local, block.values)


def _decisions(method: Method, model: Any, X: Any, nothing: Any) -> blocks.Blocks:
    index, queries = model._index, model._queries(X)
    spec = model._spec(queries, model.n_neighbors, model._weighting().needs_scale)
    needs_rows = getattr(model, "aggregate", None) == "linear"
    bare = _for_workers(model)
    bare._index = bare._payload = bare._allowed = None
    vars(bare).pop("feature_names_in_", None)  # The blocks come as checked numbers.
    asked, fixed = index.blocks(queries, spec), [*map(shared, (method, bare)), index.metric_name]
    found = index.searches(asked, queries, spec, model._allowed, model._payload, needs_rows)
    pairs = zip(asked.tasks, found, strict=True)
    return asked._replace(tasks=[task(_decide, *fixed, *pair, shared(nothing)) for pair in pairs])


def _for_workers(model: Any) -> Any:
    """Return a copy that later changes do not reach. Dask runs tasks side by side."""
    twin = copy(model)
    twin._index, twin.n_jobs = copy(model._index), model.n_jobs or 1
    return twin


def _joined(parts: Any) -> Any:
    if isinstance(parts[0], list):
        return [*map(_joined, zip(*parts, strict=True))]
    return np.concatenate(parts)


def answer(method: Method, model: Any, X: Any) -> Any:
    """Apply a public method where the rows, the queries or both are Dask's."""
    is_sharded = isinstance(getattr(model, "_index", None), ShardedIndex)
    if not is_sharded:
        return blocks.mapped(method, *_example(method, model, X))
    if not hasattr(model, "_payload"):  # It has no targets, and finds neighbours within a radius.
        return method(model, X)
    if not is_lazy(X):
        return _joined(dask.compute(*_decisions(method, model, on_host(X), None).tasks))
    # One query shows the shape and the type of the answers, and checks the other arguments.
    with warnings.catch_warnings(action="ignore"):
        some = blocks.example_of(X) if X is not None else model._index.rows([0])
        (example,) = dask.compute(*_decisions(method, model, some, None).tasks)
    return blocks.lazy_like(example, _decisions(method, model, X, blocks.none_like(example)))


def _example(method: Method, model: Any, X: Any) -> tuple[Any, Any, Any]:
    """Return the model to send, the queries, and the answer to a made-up one."""
    # A made-up query may have no rows within the radius, which some rules refuse.
    has_radius = hasattr(model, "radius") and hasattr(model, "_row_weights")
    with warnings.catch_warnings(action="ignore"):
        example = method(
            model._variant(radius=np.inf) if has_radius else model, blocks.example_of(X)
        )
    return _for_workers(model) if hasattr(model, "_index") else copy(model), X, example
