"""What `Index` needs of whatever holds its rows: this machine (`local`), or a Dask cluster."""

import re
from numbers import Integral, Real
from typing import Any, Self

import numpy as np

from nearkin.kernels.topk.collect import Answers
from nearkin.search.engines.candidates import APPROXIMATE, SearchConfig
from nearkin.search.engines.collector import QuerySpec
from nearkin.search.engines.registry import check_suits
from nearkin.search.metrics.encoding import Encoding
from nearkin.search.metrics.registry import resolve
from nearkin.search.segments import IndexSettings, Snapshot
from nearkin.utils.containers.arrays import Matrix, is_sparse
from nearkin.utils.containers.devices import checked_device
from nearkin.utils.containers.ragged import Ragged
from nearkin.utils.errors import InputError
from nearkin.utils.threads import thread_count

ALGORITHMS = ("auto", "brute", "kd_tree", "ball_tree", *APPROXIMATE)
_LEAST_MEMORY = 16_000_000


def _checked_config(algorithm: Any, recall: Any, seed: Any) -> SearchConfig:
    if algorithm not in ALGORITHMS:
        raise InputError(f"algorithm must be one of {', '.join(ALGORITHMS)}, not {algorithm!r}")
    if not (isinstance(recall, Real) and 0 < float(recall) <= 1):
        raise InputError(f"recall must be a number above 0 and at most 1, not {recall!r}")
    if algorithm in APPROXIMATE and recall == 1:
        raise InputError(f"algorithm={algorithm!r} is approximate, so it needs a recall below 1")
    if not isinstance(seed, Integral) or seed < 0:
        raise InputError(f"random_state must be a whole number of at least 0, not {seed!r}")
    return SearchConfig(algorithm, float(recall), int(seed))


def _checked_bytes(limit: Any) -> int | None:
    size = limit
    if isinstance(limit, str) and (match := re.fullmatch(r"([\d.]+) *([MGT])(I?)B", limit.upper())):
        size = float(match[1]) * (1024 if match[3] else 1000) ** (2 + "MGT".index(match[2]))
    if limit is not None and not (isinstance(size, Real) and _LEAST_MEMORY <= float(size) < np.inf):
        raise InputError(
            f"memory_limit must be bytes or text such as '2 GB', from 16 MB up: {limit!r}"
        )
    return None if limit is None else int(size)


class Backend:
    """The methods are those of `Index`. `snapshot` has the settings, and any rows held here."""

    snapshot: Snapshot
    is_sharded = False

    def start(
        self,
        values: Matrix,
        encoding: Encoding | None,
        device: str,
        metric: Any,
        p: float,
        metric_params: Any,
        algorithm: str,
        recall: float,
        n_jobs: int | None,
        memory_limit: Any,
        random_state: int,
    ) -> None:
        """Fix the settings, estimating some from `values`, and start with no rows."""
        config = _checked_config(algorithm, recall, random_state)
        resources = thread_count(n_jobs), checked_device(device), _checked_bytes(memory_limit)
        self.n_jobs, self.measured_recall, self.plan = n_jobs, 1.0, "no search yet"
        settings = IndexSettings(
            resolve(metric, p, metric_params, values, encoding), config, *resources
        )
        check_suits(config, settings.metric, values)
        no_rows = (
            values[:0]
            if is_sparse(values) or isinstance(values, Ragged)
            else np.empty((0, values.shape[1]))
        )
        self.snapshot = Snapshot(settings, encoding, no_rows)

    def __copy__(self) -> Self:
        copy = object.__new__(type(self))
        copy.__dict__.update(self.__dict__)
        return copy

    def __len__(self) -> int:
        raise NotImplementedError

    def ids(self) -> Any:
        raise NotImplementedError

    def rows(self, ids: Any) -> Matrix:
        raise NotImplementedError

    def search(self, Q: Any, k: int, allowed: Any) -> Any:
        raise NotImplementedError

    def within(self, Q: Any, radius: float, allowed: Any) -> Any:
        raise NotImplementedError

    def count_within(self, Q: Any, radius: float, allowed: Any) -> Any:
        raise NotImplementedError

    def ids_within(self, Q: Any, radius: Any) -> tuple[np.ndarray, np.ndarray]:
        raise NotImplementedError

    def pairs_within(self, radius: float) -> np.ndarray:
        raise NotImplementedError

    def prepare(self, k: int) -> None:
        raise NotImplementedError

    def find(self, Q: Any, spec: QuerySpec, allowed: Any = None, coming: int = 0) -> Answers:
        raise NotImplementedError

    def check_room_within(self, Q: Any, radius: Any) -> None:
        raise NotImplementedError

    def add(self, X: Any, keys: int | None = None) -> np.ndarray:
        """`keys` is the number of rows that the caller has keys for."""
        raise NotImplementedError

    def update(self, ids: Any, X: Any) -> None:
        raise NotImplementedError

    def remove(self, ids: Any) -> None:
        raise NotImplementedError
