"""The rows of an index that this process holds, in memory, in a file or on a GPU."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np

from nearkin.kernels.topk.collect import Answers
from nearkin.kernels.topk.ordering import Neighbors
from nearkin.search.backend import Backend
from nearkin.search.engines.collector import EVERY, QuerySpec
from nearkin.search.execution import members, results
from nearkin.search.execution.driver import WORKING_BYTES, Search
from nearkin.search.execution.queries import Queries, Stored, checked_queries, matrix_like
from nearkin.search.gpu_limits import unfit_for_gpu
from nearkin.search.keys import check_key_count
from nearkin.search.metrics.capabilities import capabilities_of
from nearkin.search.metrics.encoding import (
    SequenceEncoding,
    as_numbers,
    encoding_for,
    with_vectors_for,
)
from nearkin.search.planner import FEW_QUERIES
from nearkin.search.segments import Snapshot, id_array
from nearkin.search.serving.server import MOST_K, Server
from nearkin.search.serving.short_path import ShortPath
from nearkin.utils.containers.arrays import (
    Matrix,
    as_matrix,
    check_all,
    is_mapped,
    is_sparse,
    query_rows,
    take_rows,
)
from nearkin.utils.containers.devices import (
    CPU,
    in_step,
    on_host,
    output_device,
    to_device,
)
from nearkin.utils.errors import InputError
from nearkin.utils.locks import cached_property, lock_of
from nearkin.utils.memory import NEIGHBOR_BYTES, available_bytes, fits
from nearkin.utils.threads import thread_count

_A_LINE, _FLAT = np.newaxis, ...  # indices that give one query's neighbours their shape
_ONE_LIST = np.empty(1, object)


class LocalIndex(Backend):
    _output_device: str | None = None  # of the answers, if the stored rows are the queries

    def __init__(self, X: Any, copy: bool, settings: dict[str, Any]) -> None:
        can = capabilities_of(settings["metric"])
        self._output_device, X = output_device(X), with_vectors_for(can, X)
        values = as_numbers(encoding := encoding_for(settings["metric"], X), X, "X")
        count = values.shape[0]
        self.start(values, encoding, **settings)
        # Sequences are never the caller's own array, and never change.
        is_file, copy = is_mapped(X) and not can.sequences, copy and not can.sequences
        self.take_in(X if is_file else values, range(count), copy, count)

    def take_in(self, values: Matrix, ids: np.ndarray | range, copy: bool, total_rows: int) -> None:
        """Add first rows. A file is searched in blocks if all the rows would not fit in memory."""
        is_file, snapshot = is_mapped(values), self.snapshot
        if isinstance(snapshot.encoding, SequenceEncoding):
            values, is_file = snapshot.encoding.encode(values, "X"), False
        elif not is_file:
            values = as_matrix(values, "X")
        if values.shape != (len(ids), snapshot.no_rows.shape[1]) or is_sparse(values) != is_sparse(
            snapshot.no_rows
        ):
            raise InputError("the rows do not match their ids or the index")
        if is_file and not snapshot.settings.metric.capabilities.is_precomputed:
            limit = snapshot.settings.memory_limit or available_bytes() // 2
            # A row is held once, with its codes or its place in a tree, and some bookkeeping.
            row_bytes = values.shape[1] * (values.itemsize + 1.5 * max(values.itemsize, 4)) + 100
            if (block_rows := max(1, int(0.6 * limit / row_bytes))) < total_rows:
                self.snapshot = snapshot.with_file(values, ids, block_rows)
                return
        values = np.asarray(values) if is_file else values
        self.snapshot = _with_rows(snapshot, values, id_array(ids), copy and not is_file)

    @cached_property
    def _server(self) -> Server:
        return Server()

    def __copy__(self) -> Self:
        twin = super().__copy__()
        vars(twin)["_server"] = self._server.__copy__()
        return twin

    def __len__(self) -> int:
        return self.snapshot.size

    def ids(self) -> np.ndarray:
        return self.snapshot.ids()

    def rows(self, ids: Any) -> Matrix:
        snapshot = self.snapshot
        return snapshot.take(snapshot.checked_ids(ids))

    def search(self, Q: Any, k: int, allowed: Any) -> tuple[np.ndarray, np.ndarray]:
        is_plain = type(k) is int and 0 < k <= MOST_K
        if is_plain and (found := self._server.answer(self.snapshot, Q, k, np.inf, False, allowed)):
            return self._taken(*found, _A_LINE)
        device = self._output_device_of(Q)
        distances, ids = self._answer(
            lambda search: search.matrices(device), Q, QuerySpec(k), allowed
        )
        return distances, ids

    def within(self, Q: Any, radius: float, allowed: Any) -> tuple[np.ndarray, np.ndarray]:
        is_plain = isinstance(radius, (float, int)) and radius >= 0
        if is_plain and (
            found := self._server.answer(self.snapshot, Q, EVERY, radius, False, allowed)
        ):
            distances, ids = _ONE_LIST.copy(), _ONE_LIST.copy()
            distances[0], ids[0] = self._taken(*found, _FLAT)
            return distances, ids
        distances, ids = self._answer(results.as_lists, Q, QuerySpec(EVERY, radius), allowed)
        return to_device((distances, ids), self._output_device_of(Q))

    def _taken(self, path: ShortPath, count: int, shape: Any) -> tuple[np.ndarray, np.ndarray]:
        found = path.distances[shape, :count].copy(), path.ids[shape, :count].copy()
        self.measured_recall, self.plan = path.recall, path.plan
        self._server.paths.append(path)
        return found

    def prepare(self, k: int) -> None:
        with lock_of(self):
            self._server.prepare(self.snapshot, k)
            self._server.follow(self.snapshot)

    def count_within(self, Q: Any, radius: float, allowed: Any) -> np.ndarray:
        counts = self._answer(members.as_counts, Q, QuerySpec(EVERY, radius), allowed)
        return to_device(counts, self._output_device_of(Q))

    def ids_within(self, Q: Any, radius: Any) -> tuple[np.ndarray, np.ndarray]:
        return self._answer(members.as_members, Q, QuerySpec(EVERY, radius), None)

    def pairs_within(self, radius: float) -> np.ndarray:
        return self._answer(members.as_pairs, None, QuerySpec(EVERY, radius), None)

    def _output_device_of(self, Q: Any) -> str | None:
        return self._output_device if Q is None else output_device(Q)

    def check_room_within(self, Q: Any, radius: Any) -> None:
        count = len(Q.ids) if isinstance(Q, Stored) else np.shape(Q)[0]
        if not fits(NEIGHBOR_BYTES * len(self) * count):
            self._answer(results.check_lists_fit, Q, QuerySpec(EVERY, radius), None)

    def find(self, Q: Any, spec: QuerySpec, allowed: Any = None, coming: int = 0) -> Answers:
        k, radius, _ = spec
        is_plain = type(radius) is float and type(k) is int and radius >= 0
        is_plain = is_plain and (k == EVERY or (0 < k <= MOST_K and radius == np.inf))
        if is_plain and (found := self._server.answer(self.snapshot, Q, *spec, allowed)):
            neighbors = Neighbors(*self._taken(*found, _FLAT))
            if k == EVERY or found[1] >= k:
                return Answers(np.array([0, found[1]]), neighbors)

        def in_full(search: Search) -> Answers:
            results.check_k_found(spec.k, search.spec.k)
            return results.as_flat(search)

        return self._answer(in_full, Q, spec, allowed, coming)

    def _answer[Result](
        self,
        form: Callable[[Search], Result],
        Q: Any,
        spec: QuerySpec,
        allowed: Any,
        coming: int = 0,
    ) -> Result:
        threads = thread_count(self.n_jobs)
        queries = checked_queries(self.snapshot, Q, allowed, threads)
        if isinstance(spec.radius, np.ndarray) and spec.radius.shape not in ((), (len(queries),)):
            raise InputError("radius must be one number, or one for each query")
        spec = results.checked_spec(
            spec, self.snapshot.settings.metric.capabilities, queries.least_available()
        )
        search = new_search(queries, spec, threads)
        search.coming = coming
        result, self.measured_recall = form(search), search.recall
        if len(queries) + coming <= FEW_QUERIES and queries.subset is None:
            self._server.count_call(queries.snapshot, spec.k or 1)
        self.plan = f"{' and '.join(search.engines) or 'nothing'} on {search.place}"
        return result

    def add(self, X: Any, keys: int | None = None) -> np.ndarray:
        with self._changing():
            snapshot, values = self._new_rows(X)
            check_key_count(keys, values.shape[0])
            ids = snapshot.next_id + np.arange(values.shape[0])
            snapshot.past_sizes.add(snapshot.next_id)
            self._publish(_with_rows(snapshot, values, ids.copy()))
        return ids

    def update(self, ids: Any, X: Any) -> None:
        ids, X = in_step(ids, X)
        with self._changing():
            (snapshot, values), ids = self._new_rows(X), self.snapshot.checked_ids(ids)
            if len(ids) != values.shape[0]:
                raise InputError(f"there are {len(ids)} ids for {values.shape[0]} rows")
            rising, order = np.unique(ids, return_index=True)
            if len(rising) < len(ids):
                raise InputError("ids lists the same row more than once")
            check_all(values, partial(snapshot.settings.metric.domain.check, "X"), 1)
            self._publish(_with_rows(snapshot.without(ids), take_rows(values, order), rising))

    def remove(self, ids: Any) -> None:
        with self._changing():
            self._publish(self.snapshot.without(self.snapshot.checked_ids(ids)))

    def _publish(self, snapshot: Snapshot) -> None:
        self._server.catch_up(snapshot)
        self.snapshot = snapshot
        self._server.follow(snapshot)

    def _changing(self) -> AbstractContextManager[Any]:
        if self.snapshot.settings.metric.capabilities.is_precomputed:
            raise InputError("an index of precomputed distances cannot change")
        return lock_of(self)

    def _new_rows(self, X: Any) -> tuple[Snapshot, Matrix]:
        snapshot = self.snapshot
        X = with_vectors_for(snapshot.settings.metric.capabilities, X)
        if snapshot.encoding:
            snapshot = replace(snapshot, encoding=snapshot.encoding.extended(X))
        values = matrix_like(snapshot, X, "X")
        is_alike = is_sparse(values) == is_sparse(snapshot.no_rows)
        return snapshot, values if is_alike else query_rows(on_host(values), snapshot.no_rows)


def _with_rows(snapshot: Snapshot, values: Matrix, ids: np.ndarray, copy: bool = True) -> Snapshot:
    return snapshot.with_rows(snapshot.settings.stored(values, copy), ids) if len(ids) else snapshot


def new_search(queries: Queries, spec: QuerySpec, threads: int) -> Search:
    """Prepare a search on the index's device, or on the processor if that cannot take it."""
    settings, rows = queries.snapshot.settings, queries.snapshot.no_rows
    working_bytes = min(WORKING_BYTES, (settings.memory_limit or 1 << 60) // 5)
    search = Search(queries, spec, threads, working_bytes)
    if settings.device == CPU:
        return search
    k = EVERY if spec.has_radius else spec.k
    if obstacle := unfit_for_gpu(settings.metric, rows, settings.config, k):
        search.place += f", since the GPU engine does not take {obstacle}"
        return search
    from nearkin.search.gpu.driver import GpuSearch

    return GpuSearch(queries, spec, threads)
