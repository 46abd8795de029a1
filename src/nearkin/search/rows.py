"""The rows of one segment, and what every engine needs to know about them."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from nearkin.kernels.twins import Twins, find_firsts, gather, hash_rows
from nearkin.search.arrays import Matrix, row_blocks
from nearkin.search.metrics import Metric
from nearkin.search.space import Space, sample
from nearkin.search.threads import for_each


class Distinct(NamedTuple):
    """The rows that an engine indexes. With `twins`, each stands for all rows identical to it."""

    positions: np.ndarray  # int32
    twins: Twins | None


class Rows:
    """Points, and their ids in rising order. Neither ever changes."""

    def __init__(self, metric: Metric, values: Matrix, ids: np.ndarray, threads: int) -> None:
        self.metric, self.values, self.ids, self.threads = metric, values, ids, threads
        self.points = metric.points(values, threads)
        self.width: int = values.shape[1]
        self.is_sparse = not isinstance(values, np.ndarray)
        if self.is_sparse:
            cells = values.nnz / len(ids) + 1
            self.row_bytes = int(cells * (4 + values.dtype.itemsize))
            cycles = 25 * cells if metric.formula.skips_zeros else 10 * self.width
        else:
            self.row_bytes = self.width * values.itemsize
            cycles = self.width * (0.1 if values.itemsize == 1 else 0.45)
        self.query_bytes = 4 * self.row_bytes if self.is_sparse else 16 * self.width  # in a batch
        # One distance, with the row in the cache, and with the row fetched from memory.
        self.measure_cycles = (15 + cycles) * metric.effort
        self.verify_cycles = 50 + max(self.measure_cycles, self.row_bytes / 4)
        # Bounds with a rough power cost more than those with a square.
        self.norm_effort = 1 if not metric.geometry or metric.geometry.p in (1, 2, np.inf) else 6

    def __reduce__(self) -> tuple[type, tuple[Metric, Matrix, np.ndarray, int]]:
        return Rows, (self.metric, self.values, self.ids, self.threads)

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def positions(self) -> np.ndarray:
        return np.arange(len(self), dtype=np.int32)

    def only(self, positions: np.ndarray) -> "Rows":
        """Return the same rows for an engine that is to index only these distinct ones."""
        part = object.__new__(Rows)
        vars(part).update(vars(self), distinct=self.distinct._replace(positions=positions))
        vars(part).pop("space", None)
        return part

    @cached_property
    def are_bits(self) -> bool:
        """Say whether every value is 0 or 1, where that is quick to tell."""
        if self.is_sparse:
            return bool(np.isin(self.values.data, (0, 1)).all())
        return bool(self.values.dtype == np.uint8 and self.values.max() <= 1)

    @cached_property
    def space(self) -> Space:
        assert self.metric.geometry is not None
        return Space(self.metric.geometry, self.points, self.distinct.positions)

    @cached_property
    def distinct(self) -> Distinct:
        """Identical rows tie, so no bound can separate them. If they are common, index one each."""
        values, positions = self.values, self.positions
        picked = values[
            sample(positions, min(int(4 * np.sqrt(len(self))), (1 << 22) // self.width))
        ]
        # A sample of s rows holds about s² t / 2n pairs of twins if each row has t twins.
        twins_per_row = _pairs_of_twins(picked) * 2 * len(self) / max(len(picked), 1) ** 2
        if twins_per_row < 2:
            return Distinct(positions, None)
        hashes = np.empty(len(self), np.uint64)
        blocks = row_blocks(*values.shape)
        for_each(lambda rows: hash_rows(_words(values[rows]), hashes[rows]), blocks, self.threads)
        table = np.full(1 << (len(self) * 3 // 2).bit_length(), -1, np.int32)
        firsts = np.empty_like(positions)
        find_firsts(values, hashes, table, firsts)
        twins = Twins(np.empty_like(positions), np.zeros((len(self), 2), np.int32))
        gather(firsts, twins)
        return Distinct(positions[firsts == positions], twins)


def _words(values: np.ndarray) -> np.ndarray:
    """Return the bits of rows, in the widest words that fit. Adding 0 turns -0.0 into 0.0."""
    size = next(size for size in (8, 4, 1) if values.shape[1] * values.itemsize % size == 0)
    return (values + 0).view(f"u{size}")


def _pairs_of_twins(values: np.ndarray) -> int:
    keys = np.empty(len(values), np.uint64)
    hash_rows(_words(values), keys)
    sizes = np.unique(keys, return_counts=True)[1]
    return int((sizes * (sizes - 1)).sum()) // 2
