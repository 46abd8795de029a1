"""What an `Index` tells about itself."""

from copy import copy
from typing import Any, Self

import numpy as np

from nearkin.search.backend import Backend
from nearkin.search.keys import Keys
from nearkin.search.metrics.capabilities import Capabilities
from nearkin.search.segments import Snapshot
from nearkin.utils.containers.arrays import Matrix, is_sparse, read_only
from nearkin.utils.containers.sequences import as_given
from nearkin.utils.locks import lock_of


class IndexAttributes:
    """`Index` documents these."""

    _backend: Backend
    _keys: Keys | None = None

    @classmethod
    def _on(cls, backend: Backend, keys: Keys | None = None) -> Self:
        index = object.__new__(cls)
        index._backend, index._keys = backend, keys
        return index

    def __copy__(self) -> Self:
        """Return an index that shares these rows and engines, and changes on its own."""
        with lock_of(self):
            return self._on(self._backend.__copy__(), copy(self._keys))

    def __len__(self) -> int:
        return len(self._backend)

    def __repr__(self) -> str:
        return f"<Index of {len(self)} rows, {self.n_columns} columns, {self.metric_name}>"

    @property
    def _snapshot(self) -> Snapshot:
        return self._backend.snapshot

    @property
    def n_jobs(self) -> int | None:
        return self._backend.n_jobs

    @n_jobs.setter
    def n_jobs(self, n_jobs: int | None) -> None:
        self._backend.n_jobs = n_jobs

    @property
    def measured_recall(self) -> float:
        return self._backend.measured_recall

    @property
    def plan(self) -> str:
        return self._backend.plan

    @property
    def is_sharded(self) -> bool:
        return self._backend.is_sharded

    @property
    def capabilities(self) -> Capabilities:
        return self._snapshot.settings.metric.capabilities

    @property
    def n_columns(self) -> int:
        return self._snapshot.no_rows.shape[1]

    @property
    def ids(self) -> np.ndarray:
        """The rows' ids or keys, oldest first: the order of the queries when `Q` is None."""
        return self._named(self._backend.ids())

    @property
    def all_rows(self) -> Matrix:
        """The rows in the order of `ids`. They may be the index's own, and must not be changed."""
        if self.capabilities.sequences:
            return as_given(self._backend.rows(self._backend.ids()))
        if len(segments := self._snapshot.segments) == 1 and segments[0].live is None:
            values = segments[0].values
            if isinstance(values, np.ndarray) or is_sparse(values):
                return read_only(values)
        return read_only(self._backend.rows(self._backend.ids()))

    @property
    def next_id(self) -> int:
        """The id of the next row to be added. All lower ones have been given out."""
        return self._snapshot.next_id

    @property
    def device(self) -> str:
        return self._snapshot.settings.device

    @property
    def memory_limit(self) -> int | None:
        return self._snapshot.settings.memory_limit

    @property
    def metric_name(self) -> str:
        return self._snapshot.settings.metric.name

    @property
    def metric_params(self) -> dict[str, Any]:
        """The metric's parameters, the estimated ones included."""
        return dict(self._snapshot.settings.metric.params)

    def _named(self, ids: Any) -> Any:
        return ids if self._keys is None else self._keys.of(ids)

    def _numbered(self, ids: Any) -> Any:
        return ids if self._keys is None else self._keys.ids_of(ids)
