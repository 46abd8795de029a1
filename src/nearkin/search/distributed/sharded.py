"""An index whose rows stay on the workers of a Dask cluster."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple, NoReturn

import numpy as np

from nearkin.kernels.topk.collect import Answers
from nearkin.kernels.topk.ordering import Neighbors
from nearkin.search.backend import Backend
from nearkin.search.distributed import shards
from nearkin.search.distributed.blocks import (
    Blocks,
    Held,
    blocks_of,
    dask,
    distributed,
    in_a_tree,
    lazy_like,
    shared,
    task,
    width_of,
)
from nearkin.search.distributed.metric_params import estimated, joined_encodings
from nearkin.search.distributed.placement import holders_of, preferring, shard_places
from nearkin.search.distributed.shards import PartialAnswers, QueryBlock
from nearkin.search.engines.collector import EVERY, QuerySpec
from nearkin.search.execution.filters import checked_filter, mask_of
from nearkin.search.execution.queries import Stored, checked_queries
from nearkin.search.execution.results import checked_spec
from nearkin.search.metrics.capabilities import capabilities_of
from nearkin.search.metrics.encoding import Encoding, as_numbers, encoding_for
from nearkin.search.segments import Snapshot
from nearkin.utils.containers.arrays import Matrix, check_all, stacked, take_rows
from nearkin.utils.containers.devices import is_dask, on_host
from nearkin.utils.errors import InputError
from nearkin.utils.threads import spans

_BLOCK_NEIGHBORS = 1 << 20  # in one answer, where we cut the queries ourselves


def _encoding_of(block: Any, metric: Any) -> Encoding | None:
    return encoding_for(metric, block) if block.shape[0] else None


def _as_numbers(block: Any, encoding: Encoding | None) -> Matrix:
    return as_numbers(encoding, block, "X")


def _measured(values: Matrix) -> tuple[int, int, Matrix]:
    return values.shape[0], shards.bytes_of(values), values[:0].copy()


def _checked_rows(values: Matrix, snapshot: Snapshot, first_row: int) -> None:
    check_all(values, partial(snapshot.settings.metric.domain.check, "X"), 1, first_row)


def _checked_block(block: Any, snapshot: Snapshot) -> QueryBlock:
    return QueryBlock(checked_queries(snapshot, block, None, 1).values)


def _first(value: Any, _: Any) -> Any:
    return value


def _as_matrices(k: int, found: PartialAnswers) -> tuple[np.ndarray, ...]:
    return tuple(
        part[: k * (n := len(found.answers.starts) - 1)].reshape(n, k)
        for part in found.answers.neighbors
    )


def _as_counts(found: PartialAnswers) -> tuple[np.ndarray, ...]:
    return (np.diff(found.answers.starts),)


def _as_lists(found: PartialAnswers) -> tuple[np.ndarray, ...]:
    pieces = [slice(*ends) for ends in pairwise(found.answers.starts.tolist())]
    return tuple(
        np.fromiter((part[p] for p in pieces), object, len(pieces))
        for part in found.answers.neighbors
    )


class Masks(NamedTuple):
    """`allowed`, on the workers: a task for each shard, and the number of rows in all."""

    tasks: list[Any]
    rows: int


class ShardedIndex(Backend):
    """Its own snapshot has the settings and no rows."""

    is_sharded = True
    payload: list[Any] | None = None  # for each shard, what an estimator keeps beside its rows

    def __init__(self, X: Any, settings: dict[str, Any]) -> None:
        metric, blocks = settings["metric"], blocks_of(X).tasks
        if capabilities_of(metric).is_precomputed:
            raise InputError("precomputed distances cannot be sharded")
        self.start(np.zeros((1, width_of(X, "X"))), None, **settings)  # Bad settings fail at once.
        if hasattr(X, "columns") or X.dtype.kind not in "biuf":
            blocks = list(dask.persist(*blocks))
            encoding = in_a_tree(
                joined_encodings, [task(_encoding_of, b, shared(metric)) for b in blocks]
            ).compute()
        else:
            encoding = None
        known = shared(encoding)
        blocks = list(dask.persist(*(task(_as_numbers, block, known) for block in blocks)))
        measures = dask.compute(*(task(_measured, block) for block in blocks))
        if not (used := [(block, *m) for block, m in zip(blocks, measures, strict=True) if m[0]]):
            raise InputError("X has no rows")
        blocks, lengths, sizes, empties = map(list, zip(*used, strict=True))
        starts, snapshot = np.cumsum([0, *lengths]).tolist(), shared(self.snapshot)
        dask.compute(
            *(task(_checked_rows, b, snapshot, s) for b, s in zip(blocks, starts, strict=False))
        )

        params = estimated(capabilities_of(metric), settings["metric_params"] or {}, blocks)
        settings["metric_params"] = params
        self.start(empties[0], encoding, **settings)
        self.snapshot = replace(self.snapshot, next_id=starts[-1])
        # Dask runs tasks side by side, so each takes one thread unless it is told otherwise.
        fixed = {
            name: self.snapshot.settings.metric.params[name] for name in params
        }  # Shards see no categories.
        own = shared(settings | {"n_jobs": self.n_jobs or 1, "metric_params": fixed})
        built, self.edges = [], [0]
        for run, worker in shard_places(blocks, sizes):
            with preferring(worker):
                built.append(task(shards.build, blocks[run], starts[run.start], own))
            self.edges.append(starts[run.stop])
        self.shards = list(dask.persist(*built))
        del blocks, used, built  # Each block is freed once its shard is built.
        dask.compute(*(task(id, shard) for shard in self.shards))

    def __reduce_ex__(self, protocol: Any) -> Any:
        if distributed.futures_of(self.shards):
            raise TypeError("an index whose rows are on a cluster cannot be pickled; fit again")
        return super().__reduce_ex__(protocol)

    def __len__(self) -> int:
        return self.snapshot.next_id

    def ids(self) -> Any:
        return range(len(self))

    def rows(self, ids: Any) -> Matrix:
        ids = np.atleast_1d(ids)
        if ids.dtype.kind not in "iu" or not 0 <= ids.min(initial=0) <= ids.max(initial=0) < len(
            self
        ):
            raise InputError(f"ids must be whole numbers from 0 to {len(self) - 1}")
        homes = np.searchsorted(self.edges, ids, "right") - 1
        parts = [task(shards.rows_at, self.shards[h], ids[homes == h]) for h in np.unique(homes)]
        order = np.argsort(np.argsort(homes, kind="stable"))
        return take_rows(stacked(dask.compute(*parts)), order) if parts else self.snapshot.no_rows

    def check_room_within(self, Q: Any, radius: Any) -> None:
        """Dask watches the memory of its workers."""

    def _refuse(self, *_: Any) -> NoReturn:
        raise InputError("an index of Dask rows cannot change; build a new one")

    add = update = remove = _refuse  # type: ignore[assignment]

    def search(self, Q: Any, k: int, allowed: Any) -> Any:
        allowed = self._masks(allowed)
        k = self._checked(QuerySpec(k), Q, allowed).k
        example, form = np.empty((0, k)), partial(_as_matrices, k)
        return self._in_form(
            form, (example, example.astype(np.int64)), Q, QuerySpec(max(k, 1)), allowed
        )

    def within(self, Q: Any, radius: float, allowed: Any) -> Any:
        return self._in_form(
            _as_lists, (np.empty(0, object),) * 2, Q, QuerySpec(EVERY, radius), allowed
        )

    def count_within(self, Q: Any, radius: float, allowed: Any) -> Any:
        example = (np.empty(0, np.int64),)
        return self._in_form(_as_counts, example, Q, QuerySpec(EVERY, radius), allowed)[0]

    def pairs_within(self, radius: float) -> NoReturn:
        raise InputError("an index of Dask rows lists no pairs; use within(None, radius)")

    def prepare(self, k: int) -> None:
        dask.compute(*(task(shards.prepare, shard, k) for shard in self.shards))

    def _masks(self, allowed: Any) -> Masks:
        if allowed is None or isinstance(allowed, Masks):
            return allowed or Masks([None] * len(self.shards), len(self))
        mask = mask_of(checked_filter(allowed, self.snapshot), len(self))
        return Masks([shared(part) for part in np.split(mask, self.edges[1:-1])], int(mask.sum()))

    def _checked(self, spec: QuerySpec, Q: Any, allowed: Masks) -> QuerySpec:
        available = allowed.rows - (Q is None or isinstance(Q, Stored))
        return checked_spec(spec, self.snapshot.settings.metric.capabilities, available)

    def _in_form(
        self, form: Callable[..., Any], example: Any, Q: Any, spec: QuerySpec, allowed: Any
    ) -> Any:
        blocks = self.blocks(Q, spec)
        tasks = [task(form, found) for found in self.searches(blocks, Q, spec, allowed)]
        lazy = lazy_like(example, blocks._replace(tasks=tasks))
        return lazy if is_lazy(Q) else dask.compute(*lazy)

    def find(self, Q: Any, spec: QuerySpec, allowed: Any = None, coming: int = 0) -> Answers:
        parts = [
            p.answers for p in dask.compute(*self.searches(self.blocks(Q, spec), Q, spec, allowed))
        ]
        starts = np.cumsum(np.concatenate([[0], *(np.diff(part.starts) for part in parts)]))
        sides = zip(*(part.neighbors for part in parts), strict=True)
        return Answers(starts, Neighbors(*map(np.concatenate, sides)))

    def blocks(self, Q: Any, spec: QuerySpec) -> Blocks:
        """Return tasks that each give a checked `QueryBlock` of the queries."""
        size = max(
            1,
            _BLOCK_NEIGHBORS // (spec.k if isinstance(spec.k, int) and 16 < spec.k < EVERY else 16),
        )
        if is_dask(Q):
            width = self.snapshot.no_rows.shape[1]
            if width_of(Q, "Q") != width and self.snapshot.encoding is None:
                raise InputError(f"Q has {width_of(Q, 'Q')} columns, but the index has {width}")
            blocks, snapshot = blocks_of(Q), shared(self.snapshot)
            return blocks._replace(tasks=[task(_checked_block, b, snapshot) for b in blocks.tasks])
        if isinstance(Q, Stored) and Q.groups is not None:
            raise InputError("an index of Dask rows cannot leave out groups")
        if is_lazy(Q) and not np.ndim(spec.radius):
            lengths = np.diff(self.edges).tolist()
            pieces = [
                (s, span)
                for s, n in zip(self.shards, lengths, strict=True)
                for span in spans(n, size)
            ]
            tasks = [task(shards.own_rows, *piece) for piece in pieces]
            return Blocks(tasks, [span.stop - span.start for _, span in pieces])
        own = np.atleast_1d(Q.ids) if isinstance(Q, Stored) else None
        values = _checked_block(on_host(Q), self.snapshot).values if own is None else self.rows(own)
        cuts = spans(values.shape[0], size) or [slice(0, 0)]
        each = values, own, spec.radius if np.ndim(spec.radius) else None
        tasks = [shared(QueryBlock(*(e if e is None else e[cut] for e in each))) for cut in cuts]
        return Blocks(tasks, [cut.stop - cut.start for cut in cuts])

    def searches(
        self,
        blocks: Blocks,
        Q: Any,
        spec: QuerySpec,
        allowed: Any = None,
        payload: list[Any] | None = None,
        with_rows: bool = False,
    ) -> list[Any]:
        """Return a task for each block's whole answer. `payload` has a task for each shard."""
        allowed = self._masks(allowed)
        masks, spec = allowed.tasks, self._checked(spec, Q, allowed)
        known = shared(spec._replace(radius=np.max(spec.radius)))
        self.plan = f"{len(self.shards)} shards on Dask"
        found: list[list[Any]] = [[] for _ in blocks.tasks]
        # A lone shard may go wherever the queries are.
        homes = holders_of(self.shards) if self.shards[1:] else [[]]
        for shard, home, mask, load in zip(
            self.shards, homes, masks, payload or [{}] * len(masks), strict=True
        ):
            with preferring(home):
                for parts, block in zip(found, blocks.tasks, strict=True):
                    parts.append(task(shards.search, shard, block, known, mask, load, with_rows))
        held = shared(Held(self.shards, masks, payload))
        return [task(_first, in_a_tree(shards.merge, parts, known), held) for parts in found]


def is_lazy(Q: Any) -> bool:
    """Dask queries get lazy answers, and so do all the stored rows, which are Dask's too."""
    return Q is None or is_dask(Q) or (isinstance(Q, Stored) and isinstance(Q.ids, range))
