"""Locality-sensitive hashing: rank the rows by a few hundred hashed bits, and measure the best."""

from collections.abc import Callable

import numpy as np

from nearkin.kernels.bounds import tiles
from nearkin.kernels.bounds.norms import Norm
from nearkin.kernels.distance.points import Points
from nearkin.search.engines.approximate.calibration import Approximate
from nearkin.search.engines.base import Batch, Engine
from nearkin.search.engines.scan import Scan
from nearkin.search.quantization.binary import (
    BitQuantizer,
    CountingQuantizer,
    bit_codes,
    hashed_bytes,
)
from nearkin.search.quantization.packing import PackedPoints
from nearkin.search.rows.base import Rows
from nearkin.utils.arrays import row_blocks
from nearkin.utils.locks import cached_property
from nearkin.utils.sampling import sample
from nearkin.utils.threads import for_each

_BITS = 256
_ROWS_RANKED = 30_000  # in calibration; ranks among them are scaled up


class _Hasher(CountingQuantizer):
    """The sides of random planes through the centre or, for Hamming, a bit from some columns."""

    name, column_bytes = BitQuantizer.name, BitQuantizer.column_bytes
    tile = tiles.SharedBits(Norm())

    def __init__(self, rows: Rows, seed: int) -> None:
        super().__init__(rows)
        self._rows, self.width, random = rows, _BITS, np.random.default_rng(seed)
        if rows.metric.geometry is None:
            self._columns = np.resize(random.permutation(rows.width), _BITS)
            self._tables = random.integers(2, size=(_BITS, 256), dtype=np.uint8)
            self._tables[:, 1] = 1 - self._tables[:, 0]  # Bits stay bits.
            return
        # Planes at right angles repeat each other less than independent ones.
        width = -(-rows.space.width // 8) * 8
        frames = [
            np.linalg.qr(random.normal(size=(width, min(width, _BITS))))[0].T
            for _ in range(0, _BITS, width)
        ]
        self._planes = PackedPoints(tiles.FloatProducts(), np.concatenate(frames)[:_BITS])

    def encode(self, points: Points, picks: np.ndarray, as_queries: bool) -> tiles.Codes:
        if self._rows.metric.geometry is None:
            values = points.values.take(picks, axis=0)[:, self._columns]
            bits = self._tables[np.arange(_BITS), hashed_bytes(values, self._rows)]
        else:
            bits = self._planes.estimates(self._rows.space.place(points, picks).coordinates) > 0
        return bit_codes(bits, as_queries)

    def limits(self, distances: np.ndarray) -> np.ndarray:
        return np.full(len(distances), 2, np.float32)  # A true distance says nothing about hashes.


class Lsh(Approximate):
    """The effort is the number of rows that are measured."""

    batch_size = 96
    knows_efforts = False

    def __init__(self, rows: Rows, seed: int, build_exact: Callable[[], Engine]) -> None:
        super().__init__(rows, rows.positions)
        self._scan, self._build_exact = Scan(rows, _Hasher(rows, seed)), build_exact

    @cached_property
    def _exact(self) -> Engine:
        return self._build_exact()

    def search(self, batch: Batch) -> None:
        self._exact.search(batch)

    def search_with(self, batch: Batch, effort: float) -> None:
        self._scan.search_for(batch, max(int(effort), batch.collector.spec.k))

    def least_effort(self, k: int) -> float:
        return k + 64  # Measuring so few costs little beside ranking all the hashes.

    def efforts_needed(self, queries: np.ndarray, neighbors: np.ndarray) -> np.ndarray:
        hasher, points, positions = (
            self._scan.quantizer,
            self.rows.points,
            self.rows.distinct.positions,
        )
        others = PackedPoints(
            hasher.tile, hasher.encode(points, sample(positions, _ROWS_RANKED), False)
        )
        ranks = np.empty(neighbors.shape)

        def rank(part: slice) -> None:
            codes = hasher.encode(points, queries[part], True)
            theirs = PackedPoints(
                hasher.tile, hasher.encode(points, neighbors[part].ravel(), False)
            ).estimates(codes)
            for line, lengths in enumerate(others.estimates(codes)):
                own = theirs[line].reshape(len(theirs), -1)[line]
                ranks[part.start + line] = np.searchsorted(
                    np.sort(lengths[lengths < own.max()]), own
                )

        for_each(rank, row_blocks(len(queries), 4096), self.rows.threads)
        return (ranks + 1) * len(positions) / others.count
