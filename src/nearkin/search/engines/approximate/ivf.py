"""Clustered search: a scan that shows each query only the clusters whose centres are near it.

A query visits every cluster whose centre's total is within (1 + effort) times the nearest centre's.
So a query deep inside a cluster visits few, and one that lies between many visits more.
"""

from functools import partial
from itertools import pairwise

import numpy as np
from scipy import sparse

from nearkin.kernels.bounds.scan import Visits
from nearkin.kernels.bounds.tiles import Codes
from nearkin.search import costs
from nearkin.search.engines.approximate.calibration import CALIBRATION_QUERIES, Approximate
from nearkin.search.engines.base import Batch
from nearkin.search.engines.candidates import (
    Candidate,
)
from nearkin.search.engines.scan import Scan, Screening, scalar_scans
from nearkin.search.quantization.packing import PackedPoints
from nearkin.search.quantization.scalar import ScalarQuantizer, scalar_quantizers
from nearkin.search.rows.base import Rows
from nearkin.utils.arrays import row_blocks
from nearkin.utils.threads import for_each, spans

_ROUNDS = 6  # of k-means
_SAMPLE_PER_CLUSTER = 40


def cluster_count(rows: int) -> int:
    return 16 * int(np.clip(min(1.5 * np.sqrt(rows), rows / 150) // 16, 1, 256))


def build_pairs(rows: int) -> float:
    """Return about how many distances the clustering computes."""
    return cluster_count(rows) * (rows + _ROUNDS * _SAMPLE_PER_CLUSTER * cluster_count(rows))


class Ivf(Approximate):
    batch_size = 2048

    def __init__(self, rows: Rows, quantizer: ScalarQuantizer, seed: int) -> None:
        positions, self._quantizer = rows.distinct.positions, quantizer
        shuffled = np.random.default_rng(seed).permutation(rows.positions)
        held_out = min(CALIBRATION_QUERIES, len(rows) // 2)
        super().__init__(rows, shuffled[:held_out])
        count = min(cluster_count(len(positions)), len(rows) - held_out)
        size = min(_SAMPLE_PER_CLUSTER * count, max(count, len(rows) // 3))
        self._centers = self._k_means(shuffled[held_out:][:size], count)

        homes = self._homes(positions)
        lanes, sizes = quantizer.tile.rows, np.bincount(homes, minlength=count)
        panel_edges = np.append(0, np.cumsum(-(-sizes // lanes)))
        order, layout = (
            np.argsort(homes, kind="stable"),
            np.full(panel_edges[-1] * lanes, -1, np.int32),
        )
        shifts = panel_edges[:-1] * lanes - (np.cumsum(sizes) - sizes)
        layout[np.arange(len(order)) + shifts.repeat(sizes)] = positions[order]
        self._scan = Scan(rows, quantizer, layout)
        # A large cluster takes several visits.
        pieces = [
            (cluster, start + piece.start, start + piece.stop)
            for cluster, (start, stop) in enumerate(pairwise(panel_edges.tolist()))
            for piece in spans(stop - start, self._scan.block)
        ]
        self._piece_clusters, self._piece_panels = np.array(pieces)[:, 0], np.array(pieces)[:, 1:]

    def _k_means(self, picks: np.ndarray, count: int) -> PackedPoints:
        points = self._quantizer.space.place(self.rows.points, picks).coordinates
        blocks = row_blocks(len(points), count, 4)
        coded = [self._quantizer.narrow(points[block], True) for block in blocks]
        centers, homes = points[:count].copy(), np.empty(len(points), np.int32)

        def targets() -> PackedPoints:
            return PackedPoints(
                self._quantizer.tile,
                self._quantizer.narrow(centers, False),
                self._quantizer.slack.p,
            )

        for _ in range(_ROUNDS):
            for_each(
                partial(_assign, targets(), coded, blocks, homes),
                range(len(blocks)),
                self.rows.threads,
            )
            members = sparse.csc_array(
                (np.ones(len(homes), np.float32), homes, np.arange(len(homes) + 1)),
                (count, len(homes)),
            )
            sizes = np.bincount(homes, minlength=count)[:, None]
            np.divide(members @ points, sizes, out=centers, where=sizes > 0)
        return targets()

    def _to_centers(self, picks: np.ndarray) -> np.ndarray:
        return self._centers.estimates(self._quantizer.encode(self.rows.points, picks, True))

    def _homes(self, positions: np.ndarray) -> np.ndarray:
        homes = np.empty(len(positions), np.uint16)

        def assign(block: slice) -> None:
            homes[block] = self._to_centers(positions[block]).argmin(axis=1)

        for_each(
            assign,
            row_blocks(len(positions), max(self.rows.width, self._centers.count) // 4, 4),
            self.rows.threads,
        )
        return homes

    def efforts_needed(self, queries: np.ndarray, neighbors: np.ndarray) -> np.ndarray:
        totals = self._to_centers(queries)
        nearest = np.maximum(totals.min(axis=1, keepdims=True), 1e-30)
        theirs = np.take_along_axis(
            totals, self._homes(neighbors.ravel()).reshape(neighbors.shape), axis=1
        )
        return np.maximum(theirs.astype(np.float64) / nearest - 1, 0)

    def search(self, batch: Batch) -> None:
        self._scan.search(batch)

    def search_with(self, batch: Batch, effort: float) -> None:
        screening = Screening(self._scan, batch, batch.collector.spec.k)
        totals = self._centers.estimates(screening.queries)
        batch.bound_cycles += totals.size * (
            3 + self._scan.panel_cycles / self._quantizer.tile.rows
        )
        everyone, homes = np.arange(len(batch)), totals.argmin(axis=1)
        # Home first, which sets a limit that few rows elsewhere will beat.
        self._visit(screening, everyone, homes)
        bars = np.maximum(totals[everyone, homes], 1e-30) * np.float32(
            min(1 + effort * (1 + 1e-6), 1e8)
        )
        totals[everyone, homes] = np.nan
        self._visit(screening, *np.divmod(np.flatnonzero(totals <= bars[:, None]), totals.shape[1]))
        screening.finish()
        if len(short := np.flatnonzero(batch.collector.cutoffs == np.inf)):  # of k neighbours
            queries, clusters = np.nonzero(totals[short] > bars[short, None])
            self._visit(screening, short[queries], clusters)
            screening.finish()

    def _visit(self, screening: Screening, queries: np.ndarray, clusters: np.ndarray) -> None:
        """Make these visits, turned round so that each cluster meets all its queries at once."""
        sizes = np.bincount(clusters, minlength=self._centers.count)
        stops, wanted = np.cumsum(sizes), sizes[self._piece_clusters] > 0
        spans = np.column_stack([stops - sizes, stops])[self._piece_clusters[wanted]]
        askers = queries[np.argsort(clusters.astype(np.uint16), kind="stable")]
        screening.visit(Visits(self._piece_panels[wanted], spans, askers))


def _assign(
    centers: PackedPoints, coded: list[Codes], blocks: list[slice], homes: np.ndarray, part: int
) -> None:
    homes[blocks[part]] = centers.estimates(coded[part]).argmin(axis=1)


def candidate(rows: Rows, seed: int) -> Candidate:
    quantizer, scan = scalar_quantizers(rows)[0], scalar_scans(rows)
    pairs = build_pairs(len(rows)) + 1.2 * CALIBRATION_QUERIES * len(rows)
    build = 2 * scan.build_cycles + pairs * quantizer.pair_cycles(rows.width) * rows.norm_effort
    query = 2 * costs.SHORTLIST + scan.query_cycles / 20
    return Candidate("ivf", Ivf, lambda: Ivf(rows, quantizer(rows, None), seed), build, query)
