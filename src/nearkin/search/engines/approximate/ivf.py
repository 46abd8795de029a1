"""Clustered search: a scan that shows each query only the clusters whose centres are near it.

A query visits every cluster whose centre is nearly as close as the nearest, and the effort says how
nearly. So a query deep inside a cluster visits few, and one that lies between many visits more.
"""

from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import scipy

from nearkin.kernels.bounds.scan import Visits, effort_unit, visiting_bar
from nearkin.kernels.distance.points import Points
from nearkin.kernels.single.bounded import ClusterSearch, search_clusters
from nearkin.kernels.single.verify import FAILED, Verifier
from nearkin.kernels.tiles.base import ERROR, Codes
from nearkin.search import costs
from nearkin.search.engines.approximate.base import Approximate
from nearkin.search.engines.base import Batch, Single, bound_search
from nearkin.search.engines.candidates import Candidate, Demand, SearchConfig
from nearkin.search.engines.scan import Scan, Screening, scalar_scans
from nearkin.search.quantization.packing import PackedPoints
from nearkin.search.quantization.scalar import (
    Int4Sketcher,
    Int8Quantizer,
    ScalarQuantizer,
    scalar_quantizers,
)
from nearkin.search.rows.base import Rows
from nearkin.utils.containers.arrays import aligned_zeros, row_blocks
from nearkin.utils.locks import cached_property
from nearkin.utils.sampling import sample
from nearkin.utils.threads import for_each, spans

_ROUNDS = 6  # of k-means
_SAMPLE_PER_CLUSTER = 40
_HELD_OUT = 1000
_BEYOND_CACHE = 1 << 22  # bytes of codes
_COARSEST_SKETCH = 0.06  # its error, over the length to a nearest row


def cluster_count(rows: int) -> int:
    return 16 * int(np.clip(min(1.5 * np.sqrt(rows), rows / 150) // 16, 1, 256))


def build_pairs(rows: int, clusters: int) -> float:
    """Return about how many distances the clustering computes."""
    return clusters * (rows + _ROUNDS * _SAMPLE_PER_CLUSTER * clusters)


class Clustering(NamedTuple):
    """What is costly to learn, in a form that suits any processor."""

    centers: np.ndarray  # mapped by the metric's geometry, and not placed
    homes: np.ndarray  # each row's cluster, as uint16


class Ivf(Approximate):
    batch_size = 2048

    def __init__(
        self,
        rows: Rows,
        quantizer: ScalarQuantizer,
        config: SearchConfig,
        known: Clustering | None = None,
        fineness: int = 1,
    ) -> None:
        """`fineness` multiplies the number of clusters."""
        positions, self._quantizer, space = rows.distinct.positions, quantizer, quantizer.space
        self._config = config
        shuffled = np.random.default_rng(config.seed).permutation(rows.positions)
        held_out = min(_HELD_OUT, len(rows) // 2)
        super().__init__(rows, shuffled[:held_out])
        self.clustering = known or self._cluster(shuffled[held_out:], fineness)
        count, homes = len(self.clustering.centers), self.clustering.homes[positions]
        centers = np.zeros((count, -(-space.width // 8) * 8), np.float32)
        centers[:, : space.width] = (self.clustering.centers - space.center) * space.scale
        self._centers = self._targets(space.lifted(centers))

        lanes, sizes = quantizer.tile.rows, np.bincount(homes, minlength=count)
        panel_edges = np.append(0, np.cumsum(-(-sizes // lanes)))
        order = np.argsort(homes, kind="stable")
        (layout := aligned_zeros((panel_edges[-1] * lanes,), np.int32)).fill(-1)
        shifts = panel_edges[:-1] * lanes - (np.cumsum(sizes) - sizes)
        layout[np.arange(len(order)) + shifts.repeat(sizes)] = positions[order]
        self._scan = Scan(rows, quantizer, layout)
        self.is_small = self._scan.is_small
        # A large cluster takes several visits.
        pieces = [
            (cluster, start + piece.start, start + piece.stop)
            for cluster, (start, stop) in enumerate(pairwise(panel_edges.tolist()))
            for piece in spans(stop - start, self._scan.block)
        ]
        self._piece_clusters = np.array(pieces)[:, 0]
        self._piece_panels = np.array(pieces)[:, 1:].copy()

    def _targets(self, centers: np.ndarray) -> PackedPoints:
        quantizer = self._quantizer
        return PackedPoints(quantizer.tile, quantizer.narrow(centers, False), quantizer.slack.p)

    def _cluster(self, shuffled: np.ndarray, fineness: int) -> Clustering:
        rows, space = self.rows, self._quantizer.space
        count = min(fineness * cluster_count(len(rows.distinct.positions)), len(shuffled))
        size = min(_SAMPLE_PER_CLUSTER * count, max(count, len(rows) // 3))
        centers = self._k_means(shuffled[:size], count)
        targets, homes = self._targets(centers), np.empty(len(rows), np.uint16)

        def assign(block: slice) -> None:
            codes = self._quantizer.encode(rows.points, rows.positions[block], True)
            homes[block] = targets.estimates(codes).argmin(axis=1)

        for_each(assign, row_blocks(len(rows), max(rows.width, count) // 4, 4), rows.threads)
        return Clustering(centers[:, : space.width] / np.float64(space.scale) + space.center, homes)

    def _k_means(self, picks: np.ndarray, count: int) -> np.ndarray:
        space = self._quantizer.space
        points = space.place(self.rows.points, picks).coordinates
        points[:, space.width - 1] *= not space.geometry.is_lifted  # Rows cluster as they are.
        blocks = row_blocks(len(points), count, 4)
        coded = [self._quantizer.narrow(points[block], True) for block in blocks]
        centers, homes = points[:count].copy(), np.empty(len(points), np.int32)
        for _ in range(_ROUNDS):
            for_each(
                partial(_assign, self._targets(centers), coded, blocks, homes),
                range(len(blocks)),
                self.rows.threads,
            )
            members = scipy.sparse.csc_array(
                (np.ones(len(homes), np.float32), homes, np.arange(len(homes) + 1)),
                (count, len(homes)),
            )
            sizes = np.bincount(homes, minlength=count)[:, None]
            np.divide(members @ points, sizes, out=centers, where=sizes > 0)
        return centers

    def _totals(self, queries: Points) -> np.ndarray:
        everyone = np.arange(len(queries.values), dtype=np.int32)
        return self._centers.estimates(self._quantizer.encode(queries, everyone, True))

    def efforts_needed(self, queries: Points, neighbors: np.ndarray) -> np.ndarray:
        totals = self._totals(queries)
        theirs = np.take_along_axis(totals, self.clustering.homes[neighbors], axis=1)
        nearest = totals.min(axis=1, keepdims=True)
        unit = effort_unit(nearest, totals.mean(axis=1, keepdims=True))
        return ((theirs.astype(np.float64) - nearest) / unit).clip(0, 1e30)

    @cached_property
    def sketch(self) -> Scan | None:
        """One query waits for memory, so it gains from codes of half the size, if those are fine
        enough. They may take a tenth of the misses that the recall allows."""
        rows, misses = self.rows, min(1 - self._config.recall, 0.05)
        is_large = rows.width >= 48 and self._scan.codes.words.size >= _BEYOND_CACHE
        if not (is_large and misses and isinstance(self._quantizer, Int8Quantizer)):
            return None
        sketcher = Int4Sketcher(rows, misses / 10, self._config.seed)
        if sketcher.tile.target != self._quantizer.tile.target:  # They share each query's codes.
            return None
        picks = sample(self.held_out, 100).astype(np.int32)
        errors = sketcher.encode(rows.points, picks, False).metadata[:, ERROR]
        lengths = sketcher.limits(self.first_guesses(rows.values[picks], rows.ids[picks]))
        if np.median(errors) > _COARSEST_SKETCH * np.median(lengths):
            return None
        return Scan(rows, sketcher, self._scan.positions)

    def single(self, verifier: Verifier, mapped: np.ndarray) -> Single | None:
        scan = (self.sketch or self._scan).single_state(verifier, mapped, self._piece_panels.copy())
        assert scan is not None
        tile, centers = replace(self._quantizer.tile, is_single=True), self._centers.panels
        totals = np.empty((1, len(centers.words) * scan.tile.rows), np.float32)
        firsts = np.searchsorted(self._piece_clusters, np.arange(self._centers.count + 1))
        state = ClusterSearch(scan, tile, centers, totals, firsts, self._piece_panels)
        search = bound_search(search_clusters, state)
        return partial(_unless_exact, search) if self.sketch else search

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
        with np.errstate(over="ignore"):
            nearest = totals[everyone, homes]
            bars = visiting_bar(nearest, effort_unit(nearest, totals.mean(axis=1)), effort)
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


def _unless_exact(
    search: Single, allowed: np.ndarray, length: float, map_error: float, effort: float
) -> int:
    return search(allowed, length, map_error, effort) if effort < np.inf else FAILED


def _assign(
    centers: PackedPoints, coded: list[Codes], blocks: list[slice], homes: np.ndarray, part: int
) -> None:
    homes[blocks[part]] = centers.estimates(coded[part]).argmin(axis=1)


def candidate(
    rows: Rows, demand: Demand, config: SearchConfig, known: Clustering | None
) -> Candidate:
    quantizer, scan = scalar_quantizers(rows)[0], scalar_scans(rows)
    # Many single queries repay smaller clusters, as long as the centres stay in the cache.
    clusters, is_busy = cluster_count(len(rows)), demand.is_single and demand.queries > len(rows)
    fineness = 2 if is_busy and clusters * rows.width <= 1 << 17 else 1
    pairs = 0 if known else build_pairs(len(rows), fineness * clusters) + _HELD_OUT * len(rows)
    build = 2 * scan.build_cycles + pairs * quantizer.pair_cycles(rows.width) * rows.norm_effort
    query = 2 * costs.SHORTLIST + scan.query_cycles / 20
    make = partial(Ivf, rows, config=config, known=known, fineness=fineness)
    return Candidate("ivf", Ivf, lambda: make(quantizer(rows, None)), build, query, has_single=True)
