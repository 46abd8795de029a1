"""Estimators with Dask rows or Dask queries.

Targets stay beside their shards. A block's neighbours bring theirs along, and so make a small
training set, on which an ordinary copy of the estimator gives the answers.
"""

import warnings
from collections.abc import Callable
from contextlib import nullcontext
from copy import copy
from functools import reduce
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from nearkin.estimators.labels import merged_labels
from nearkin.kernels.topk.collect import Answers
from nearkin.kernels.topk.ordering import Neighbors
from nearkin.rules.voting import ClassVote
from nearkin.rules.weighting import NO_ROW_WEIGHTS, checked_row_weights
from nearkin.search.distributed import blocks
from nearkin.search.distributed.blocks import dask, shared, task
from nearkin.search.distributed.sharded import Masks, is_lazy
from nearkin.search.distributed.shards import ROWS, PartialAnswers, QueryBlock
from nearkin.search.metrics.capabilities import Capabilities
from nearkin.utils.containers.arrays import Matrix, take_rows
from nearkin.utils.containers.devices import is_dask, on_host
from nearkin.utils.errors import InputError

Method = Callable[[Any, Any], Any]  # of an estimator and some queries
_TARGETS, _WEIGHTS = "targets", "weights"


def _payload(y: Any, weights: Any, count: int) -> dict[str, np.ndarray]:
    payload = {_TARGETS: np.asarray(y)}
    return payload if weights is None else payload | {_WEIGHTS: checked_row_weights(weights, count)}


def _summary(payload: dict[str, np.ndarray], blank: Any) -> tuple[int, Any]:
    y, weights = payload[_TARGETS], payload.get(_WEIGHTS, NO_ROW_WEIGHTS)
    voters = int(np.count_nonzero(weights)) if len(weights) else len(y)
    (blank := copy(blank))._fit_targets(blank._checked_targets(y, len(y)))
    if not is_classifier(blank):
        return voters, y[:1].copy()  # One row shows the shape.
    return voters, [(own, ClassVote(own, codes, weights).sizes) for own, codes in blank._labels]


def _fit_classes(model: Any, summaries: Any) -> None:
    """Join each shard's classes, and their sizes."""
    labels, sizes = [], []
    for parts in zip(*summaries, strict=True):
        classes, codes = reduce(merged_labels, ((own, np.arange(len(own))) for own, _ in parts))
        labels.append((classes, codes[:0]))
        sizes.append(np.bincount(codes, np.concatenate([each for _, each in parts])))
    model._set_labels(labels, sizes)


def _take_targets(model: Any, y: np.ndarray) -> None:
    """Give a copy of the model the targets of some rows, which are numbered anew."""
    if not is_classifier(model):
        return model._fit_targets(y)
    outputs = zip(model._labels, y.reshape(len(y), -1).T, strict=True)
    model._labels = [(c, np.searchsorted(c, own).astype(np.int32)) for (c, _), own in outputs]
    return model._prepare_rule()


def _voters(payload: dict[str, np.ndarray]) -> np.ndarray:
    return payload[_WEIGHTS] > 0


def fit_targets(model: Any, y: Any, sample_weight: Any) -> None:
    """Leave the targets on the workers. The model learns only such things as the classes."""
    if y is None:
        model._checked_targets(y, 0)
    lengths = np.diff(model._index._backend.edges).tolist()
    has_each = sample_weight is not None and (is_dask(sample_weight) or np.ndim(sample_weight))
    blank = shared(type(model)())
    with (
        blocks.cut_like(y, lengths, "y") as targets,
        blocks.cut_like(sample_weight, lengths, "sample_weight")
        if has_each
        else nullcontext([sample_weight] * len(lengths)) as weights,
    ):
        each = zip(targets, weights, lengths, strict=True)
        model._index._backend.payload = payloads = dask.persist(
            *(task(_payload, *parts) for parts in each)
        )
        found = dask.compute(*(task(_summary, payload, blank) for payload in payloads))
    voters, summaries = zip(*found, strict=True)
    if not sum(voters):
        raise InputError("sample_weight is zero for all rows; at least one must be non-zero")
    model._findable, model._row_weights = sum(voters), NO_ROW_WEIGHTS
    if sum(voters) < sum(lengths):
        model._allowed = Masks([task(_voters, each) for each in payloads], sum(voters))
    if is_classifier(model):
        _fit_classes(model, summaries)
    else:
        model._fit_targets(summaries[0])


class _GatheredNeighbors:
    """Stands in for the index, and hands out answers that are known already, in their order."""

    is_sharded = True

    def __init__(self, found: PartialAnswers, capabilities: Capabilities) -> None:
        self._found, self._done, self.capabilities = found, 0, capabilities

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
    capabilities: Capabilities,
    block: QueryBlock,
    found: PartialAnswers,
    nothing: Any,
) -> Any:
    if not block.values.shape[0]:
        return nothing
    local = copy(model)
    local._index, local._row_weights = (
        _GatheredNeighbors(found, capabilities),
        found.payload.get(_WEIGHTS, NO_ROW_WEIGHTS),
    )
    _take_targets(local, found.payload[_TARGETS])
    return method(local, block.values)


def _decisions(method: Method, model: Any, X: Any, nothing: Any) -> blocks.Blocks:
    index, queries = model._index._backend, model._queries(X)
    spec = model._spec(queries, model.n_neighbors, model._weighting().needs_scale)
    needs_rows = getattr(model, "aggregate", None) == "linear"
    bare = _for_workers(model)
    bare._index = bare._allowed = None
    vars(bare).pop("feature_names_in_", None)  # The blocks come as checked numbers.
    asked, fixed = (
        index.blocks(queries, spec),
        [*map(shared, (method, bare)), model._index.capabilities],
    )
    found = index.searches(asked, queries, spec, model._allowed, index.payload, needs_rows)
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
    is_sharded = hasattr(model, "_index") and model._index.is_sharded
    if not is_sharded:
        return blocks.mapped(method, *_example(method, model, X))
    if not hasattr(model, "predict"):  # It has no targets, and finds neighbours within a radius.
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
