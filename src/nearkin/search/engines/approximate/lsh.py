"""Locality-sensitive hashing: rank the rows by a few hundred hashed bits, and measure the best."""

from collections.abc import Callable

import numpy as np

from nearkin.kernels.distance.points import Points
from nearkin.kernels.tiles.base import Codes
from nearkin.kernels.tiles.counts import SharedBits
from nearkin.kernels.tiles.norms import Norm
from nearkin.kernels.tiles.products import FloatProducts
from nearkin.kernels.tiles.vetting import vetted
from nearkin.search.engines.approximate.base import Approximate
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
from nearkin.utils.locks import cached_property
from nearkin.utils.sampling import sample
from nearkin.utils.threads import spans

_BITS = 256
_ROWS_RANKED = 30_000  # in an audit, whose ranks among them are scaled up
_SPARE_ROWS = 64  # Measuring so few costs little beside ranking all the hashes.


class _Hasher(CountingQuantizer):
    """The sides of random planes through the centre or, for Hamming, a bit from some columns."""

    name, column_bytes = BitQuantizer.name, BitQuantizer.column_bytes

    def __init__(self, rows: Rows, seed: int) -> None:
        super().__init__(rows)
        self.tile = vetted(SharedBits, Norm())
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
        self._planes = PackedPoints(FloatProducts(), np.concatenate(frames)[:_BITS])

    def encode(self, points: Points, picks: np.ndarray, as_queries: bool) -> Codes:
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

    def __init__(self, rows: Rows, seed: int, build_exact: Callable[[], Engine]) -> None:
        super().__init__(rows, sample(rows.positions, 1000))
        self._scan, self._build_exact = Scan(rows, _Hasher(rows, seed)), build_exact

    @cached_property
    def _exact(self) -> Engine:
        return self._build_exact()

    def search(self, batch: Batch) -> None:
        self._exact.search(batch)

    def search_with(self, batch: Batch, effort: float) -> None:
        self._scan.search_for(batch, max(int(effort), batch.collector.spec.k + _SPARE_ROWS))

    @cached_property
    def _ranked(self) -> PackedPoints:
        hasher, picks = self._scan.quantizer, sample(self.rows.distinct.positions, _ROWS_RANKED)
        return PackedPoints(hasher.tile, hasher.encode(self.rows.points, picks, False))

    def efforts_needed(self, queries: Points, neighbors: np.ndarray) -> np.ndarray:
        hasher, ranks = self._scan.quantizer, np.empty(neighbors.shape)
        for part in spans(len(neighbors) * bool(neighbors.size), 16):
            codes = hasher.encode(queries, np.arange(part.start, part.stop, dtype=np.int32), True)
            hashed = hasher.encode(self.rows.points, neighbors[part].ravel(), False)
            theirs = PackedPoints(hasher.tile, hashed).estimates(codes)
            for line, lengths in enumerate(self._ranked.estimates(codes)):
                own = theirs[line].reshape(len(theirs), -1)[line]
                ranks[part.start + line] = np.sort(lengths[lengths < own.max()]).searchsorted(own)
        # A rank in a sample may be too low by chance.
        step = len(self.rows.distinct.positions) / self._ranked.count
        efforts = (ranks + 1 + np.sqrt(ranks * (1 - 1 / step))) * step
        return efforts.clip(_SPARE_ROWS)
