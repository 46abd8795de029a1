"""The engine for rows that lie in separate clusters: one scan for each, with its own centre.

Codes are only as precise as a row is near the centre, so one centre cannot serve clusters that are
far apart. Separate scans also let a query skip each cluster whose ball is out of its reach.
"""

from functools import partial

import numpy as np

from nearkin.kernels.distance.points import Points
from nearkin.kernels.tiles.differences import FloatDifferences
from nearkin.search import costs
from nearkin.search.engines.base import Batch, Engine
from nearkin.search.engines.candidates import (
    Candidate,
    Deferred,
    Demand,
    Offers,
)
from nearkin.search.engines.scan import Scan, scalar_scans
from nearkin.search.quantization import estimates
from nearkin.search.quantization.packing import PackedPoints
from nearkin.search.quantization.scalar import ScalarQuantizer, scalar_quantizers
from nearkin.search.rows.base import Rows
from nearkin.utils.containers.arrays import row_blocks
from nearkin.utils.threads import for_each


class ClusteredScan(Engine):
    batch_size = 960
    locates = True

    def __init__(self, rows: Rows, centers: np.ndarray, quantizer: type[ScalarQuantizer]) -> None:
        self._space, self.duplicates = rows.space, rows.distinct.duplicates
        self._centers, self._count = PackedPoints(FloatDifferences(), centers), len(centers)
        positions = rows.distinct.positions
        homes, reach = np.empty(len(positions), np.uint16), np.empty(len(positions))

        def assign(block: slice) -> None:
            lengths, errors = self._to_centers(rows.points, positions[block])
            homes[block], reach[block] = lengths.argmin(axis=1), lengths.min(axis=1) + errors

        for_each(assign, row_blocks(len(positions), max(rows.width, self._count)), rows.threads)
        self._fuzz = rows.space.slack(rows.space.width).fuzz
        self._radii = np.zeros(self._count)
        np.maximum.at(self._radii, homes, reach * self._fuzz)
        edges = np.cumsum(np.bincount(homes, minlength=self._count))[:-1]
        members = np.split(positions[np.argsort(homes, kind="stable")], edges)
        self._scans: dict[int, Scan] = {}

        def build(cluster: int) -> None:
            part = rows.only(members[cluster])
            self._scans[cluster] = Scan(part, quantizer(part, None))

        for_each(build, np.unique(homes).tolist(), rows.threads)

    def _to_centers(self, points: Points, picks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        placed = self._space.place(points, picks)
        totals = self._centers.estimates(placed.coordinates)
        return np.sqrt(totals), self._space.error_length(placed.errors())

    def locate(self, queries: Points) -> np.ndarray:
        everyone = np.arange(len(queries.values), dtype=np.int32)
        return self._to_centers(queries, everyone)[0].argmin(axis=1)

    def search(self, batch: Batch) -> None:
        lengths, errors = self._to_centers(batch.queries, np.arange(len(batch), dtype=np.int32))
        # By the triangle inequality, no row of a cluster is nearer than this.
        gaps = lengths / self._fuzz - errors[:, None] - self._radii
        is_home = lengths.argmin(axis=1)[:, None] == np.arange(self._count)
        batch.bound_cycles += lengths.size * costs.DISTANCE_TO_CENTER.at(self._space.width)
        # A query's own cluster comes first, and sets the limit that rules out the others.
        for wanted in (is_home, ~is_home):
            limits = self._space.limits(batch.cutoffs()) * self._fuzz
            visits = wanted & (gaps <= limits[:, None])
            if wanted is not is_home:  # Any engine has one shortlist for a query; these are more.
                batch.bound_cycles += visits.sum() * costs.SHORTLIST
            for cluster in np.flatnonzero(visits.any(axis=0)).tolist():
                if scan := self._scans.get(cluster):
                    with batch.only(np.flatnonzero(visits[:, cluster])) as visitors:
                        scan.search(visitors)


def candidates(rows: Rows, demand: Demand) -> Offers:
    if not (rows.has_space and rows.width > 8 and rows.space.p == 2):
        return []
    plain = scalar_scans(rows)

    def find() -> list[Candidate]:
        found = estimates.find_clusters(rows)
        is_separate = found and found.share < 0.75
        return [_on(rows, found, plain, scalar_quantizers(rows))] if found and is_separate else []

    looking = 20 * estimates.sampling_cycles(rows)  # It often comes to nothing.
    return [Deferred(find, plain.build_cycles + looking, plain.query_cycles / 4)]


def _on(
    rows: Rows, found: estimates.Clusters, plain: Candidate, quantizers: list[type[ScalarQuantizer]]
) -> Candidate:
    centers, share, visits = found
    to_centers = len(centers) * costs.DISTANCE_TO_CENTER.at(rows.width)
    return Candidate(
        f"{plain.name} of {len(centers)} clusters",
        (ClusteredScan, quantizers[0]),
        partial(ClusteredScan, rows, centers, quantizers[0]),
        plain.build_cycles + 2 * len(centers) * costs.SETUP + len(rows) * to_centers,
        visits * costs.SHORTLIST + share * plain.query_cycles + 2 * to_centers,
        plain.finer and _on(rows, found, plain.finer, quantizers[1:]),
    )
