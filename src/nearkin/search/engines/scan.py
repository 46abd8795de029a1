"""The engine that bounds every pair with a tile, on narrow codes."""

from dataclasses import replace
from functools import partial

import numpy as np

from nearkin.kernels.bounds import scan as kernels
from nearkin.kernels.bounds.scan import Visits
from nearkin.kernels.bounds.shortlist import Shortlist, take
from nearkin.kernels.distance.points import Points
from nearkin.kernels.single.bounded import SHORTLIST_ROOM, ScanSearch, search_scan
from nearkin.kernels.single.verify import Verifier
from nearkin.kernels.tiles.base import ERROR, Codes, Tile
from nearkin.kernels.topk.ordering import PADDING
from nearkin.search import costs
from nearkin.search.engines.base import Batch, Engine, Single, bound_search
from nearkin.search.engines.candidates import (
    Candidate,
    Deferred,
    Demand,
    Offers,
)
from nearkin.search.engines.collector import EVERY
from nearkin.search.quantization import projection
from nearkin.search.quantization.binary import counting_quantizer
from nearkin.search.quantization.gaps import gap_quantizer
from nearkin.search.quantization.packing import empty_panels, fill_panels
from nearkin.search.quantization.ratios import ratio_quantizer
from nearkin.search.quantization.scalar import (
    Int16Quantizer,
    Quantizer,
    ScalarQuantizer,
    scalar_quantizers,
)
from nearkin.search.rows.base import Rows
from nearkin.utils.containers.arrays import row_blocks
from nearkin.utils.threads import for_each


class Scan(Engine):
    def __init__(
        self, rows: Rows, quantizer: Quantizer, positions: np.ndarray | None = None
    ) -> None:
        """`positions` gives the row for each lane of each panel, or -1; by default, any order."""
        self.quantizer, self.duplicates, tile = quantizer, rows.distinct.duplicates, quantizer.tile
        self.panel_cycles = tile.rows * quantizer.pair_cycles(quantizer.width) * rows.norm_effort
        self.batch_size = 960 if quantizer.width <= 32 else 480 if quantizer.width <= 256 else 240
        # With no upper bounds lists fill sooner, and each that is full costs a return to Python.
        self.room = 1536 if quantizer.slack.unseen else 512
        self.query_bytes = 16 * self.room + 12_000
        self.positions = (
            _scrambled(quantizer.in_order(rows), tile.rows) if positions is None else positions
        )
        self.codes = empty_panels(
            tile, len(self.positions), quantizer.width * quantizer.column_bytes
        )
        # The number of panels in a visit.
        self.block = min(max(1, (1 << 18) // self.codes.words.shape[1]), 512 // tile.rows)

        def encode_block(block: slice) -> None:
            codes = self.encode(rows.points, np.maximum(self.positions[block], 0), False)
            fill_panels(tile, codes, self.codes, block.start)

        for_each(encode_block, row_blocks(len(self.positions), rows.width, tile.rows), rows.threads)

    def encode(self, points: Points, picks: np.ndarray, as_queries: bool) -> Codes:
        codes = self.quantizer.encode(points, picks, as_queries)
        codes.metadata[:, ERROR] *= self.quantizer.slack.stretch
        return codes

    def search(self, batch: Batch) -> None:
        self.search_for(batch, batch.collector.spec.k)

    @property
    def is_small(self) -> bool:  # type: ignore[override]
        return self.quantizer.column_bytes <= 1

    def single(self, verifier: Verifier, mapped: np.ndarray) -> Single | None:
        edges = np.arange(0, len(self.codes.words) + self.block, self.block)
        panels = np.minimum(edges, len(self.codes.words)).repeat(2)[1:-1].reshape(-1, 2)
        state = self.single_state(verifier, mapped, panels)
        return state and bound_search(search_scan, state)

    def single_state(
        self, verifier: Verifier, mapped: np.ndarray, panels: np.ndarray
    ) -> ScanSearch | None:
        """`panels` has the first and the last of each visit."""
        quantizer = self.quantizer
        if not isinstance(quantizer, ScalarQuantizer) or quantizer.slack.unseen:
            return None
        tile, placing = replace(quantizer.tile, is_single=True), quantizer.space.placing(mapped)
        query = quantizer.blank(placing.coordinates)
        visits = Visits(panels, np.tile([0, 1], (len(panels), 1)), np.zeros(1, np.int64))
        shortlist, _ = _empty_shortlist(1, SHORTLIST_ROOM + self.block * tile.rows, 1)
        return ScanSearch(
            verifier, placing, tile, quantizer.grid, quantizer.width, quantizer.slack, self.codes,
            self.positions, query, visits, shortlist, _scratch(tile, query),
        )  # fmt: skip

    def search_for(self, batch: Batch, k: int) -> None:
        """Verify every row whose code may be among the k nearest."""
        part = batch.part(len(self.codes.words))
        edges = np.arange(part.start, part.stop + self.block, self.block)
        if self.quantizer.slack.unseen:  # There is no limit at all before the first checkpoint.
            edges = np.append(
                part.start, edges + min(self.block, 4 + 4 * k // self.quantizer.tile.rows)
            )
        spans = np.empty((len(edges) - 1, 2), np.int64)
        spans[:] = 0, len(batch)
        panels = np.minimum(edges, part.stop).repeat(2)[1:-1].reshape(-1, 2)
        screening = Screening(self, batch, k)
        screening.visit(Visits(panels, spans, np.arange(len(batch))))
        screening.finish()


class Screening:
    """One batch's shortlists, as its queries visit some of a scan's panels."""

    def __init__(self, scan: Scan, batch: Batch, k: int) -> None:
        self._scan, self._batch, self._k = scan, batch, k
        tile, count = scan.quantizer.tile, len(batch)
        self.queries = scan.encode(batch.queries, np.arange(count, dtype=np.int32), True)
        self._scratch = _scratch(tile, self.queries)
        self._room = scan.room + (8 * -(-k // 2) if k < EVERY else 0)
        capacity = self._room + scan.block * tile.rows
        self._shortlist, self._taken = _empty_shortlist(count, capacity, k)
        self._shortlist.limits[:] = scan.quantizer.limits(batch.cutoffs())
        self._starts = np.zeros(count + 1, np.int64)

    def visit(self, visits: Visits) -> None:
        scan, batch, k, room = self._scan, self._batch, self._k, self._room
        cycles = scan.panel_cycles * float(
            np.diff(visits.panels).ravel() @ np.diff(visits.spans).ravel()
        )
        done, count = 0, len(visits.panels)
        checkpoint = (
            1 if scan.quantizer.slack.unseen else 1 + int(count * costs.CHECKPOINT / (cycles + 1))
        )
        while done < count:
            done, offers = kernels.scan(
                scan.quantizer.tile, scan.codes, scan.positions, self.queries, scan.quantizer.slack,
                batch.exclusion, visits, done, min(checkpoint, count), room, self._shortlist,
                self._scratch,
            )  # fmt: skip
            batch.survivor_cycles += offers * costs.OFFER
            # Where upper bounds are loose, the true distances of the likeliest rows give a better
            # limit. It improves with the logarithm of the rows seen, and so is renewed as often.
            if done < min(checkpoint, count):
                self._verify(room // 8, k)  # Fuller lists are served too, to save returns.
                self._verify(room * 2 // 5, EVERY)
            elif done < count:
                self._verify(min(4 * k + 16, room * 3 // 4), k)
                self._verify(room, EVERY)
                checkpoint *= 3
        batch.bound_cycles += cycles

    def finish(self) -> None:
        if len(self._batch) > 1 or self._scan.quantizer.slack.unseen:
            self._verify(2 * self._k, self._k)
        self._verify(0, EVERY)

    def _verify(self, above: int, most: int) -> None:
        """For each query with more than `above` rows, verify the `most` likeliest."""
        take(self._shortlist, above, most, self._starts, self._taken)
        if self._starts[-1]:
            self._batch.verify(self._starts, self._taken)
            limits = self._shortlist.limits
            np.minimum(limits, self._scan.quantizer.limits(self._batch.cutoffs()), out=limits)


def _scratch(tile: Tile, queries: Codes) -> kernels.ScanScratch:
    lines = len(queries.words) + tile.queries
    return kernels.ScanScratch(
        Codes(*(np.zeros((lines, each.shape[1]), each.dtype) for each in queries)),
        np.empty(lines, np.float32),
        np.empty((tile.queries, tile.rows), np.float32),
        np.empty(tile.queries, np.int64),
    )


def _scrambled(positions: np.ndarray, lanes: int) -> np.ndarray:
    """Shuffle whole panels, or sorted rows could each beat the one before. -1 fills the last."""
    panels = np.append(positions, np.full(-len(positions) % lanes, -1, np.int32)).reshape(-1, lanes)
    return panels[np.random.default_rng(0).permutation(len(panels))].ravel()


def _empty_shortlist(queries: int, capacity: int, k: int) -> tuple[Shortlist, np.ndarray]:
    """Also return room for all its rows."""
    # malloc keeps one large block for the next batch. Several would go back to the system, and
    # faulting their pages in again takes a third of a narrow scan.
    rows, lower, upper, taken = np.empty((4, queries * capacity + PADDING), np.int32)
    shortlist = Shortlist(
        rows=rows,
        lower=lower.view(np.float32),
        upper=upper.view(np.float32),
        counts=np.zeros(queries, np.int64),
        limits=np.empty(queries, np.float32),
        tighten_at=np.full(queries, k),
        capacity=capacity,
        k=k,
    )
    return shortlist, taken


def candidates(rows: Rows, demand: Demand) -> Offers:
    if not isinstance(rows.values, np.ndarray):
        return []
    of_floats = gap_quantizer(rows) or ratio_quantizer(rows)
    if only := of_floats or counting_quantizer(rows):
        encoding = costs.ENCODE_FLOATS if of_floats else costs.ENCODE_COUNTS
        build = costs.SETUP + len(rows) * encoding.at(rows.width)
        query = len(rows) * only.pair_cycles(rows.width) + costs.SHORTLIST
        name, make = f"{only.name} scan", lambda: Scan(rows, only(rows))
        return [Candidate(name, only, make, build, query, joins=of_floats is not None)]
    if not rows.has_space:
        return []
    families = [
        each for each in projection.FAMILIES if rows.width >= 64 and rows.space.p in each.powers
    ]
    return [scalar_scans(rows), *(_projected(rows, family, demand) for family in families)]


def scalar_scans(
    rows: Rows, onto: projection.Projection | None = None, survivors: float = 0
) -> Candidate:
    """Return the scan on the coarsest codes, which leads on to the finer ones."""
    found, width = None, onto.width if onto else rows.width
    build = costs.SETUP + len(rows) * (
        costs.ENCODE_SCALARS.at(rows.width) + (onto.cycles if onto else 0)
    )
    for quantizer in reversed(scalar_quantizers(rows)):
        query = len(rows) * quantizer.pair_cycles(width) * rows.norm_effort + costs.SHORTLIST
        found = Candidate(
            f"{quantizer.name} scan" + (f" of {onto}" if onto else ""),
            (quantizer, type(onto), width),
            partial(_scalar_scan, rows, quantizer, onto),
            build,
            query + survivors * (quantizer is scalar_quantizers(rows)[0]),
            found,
            drops_columns=onto is not None,
            has_single=onto is None,
            streamed_bytes=len(rows) * width * quantizer.column_bytes,
            # A join's lists have little room, so its bounds must be tight, or be made so.
            joins=not rows.space.geometry.is_lifted
            and (issubclass(quantizer, Int16Quantizer) or (quantizer.sums_floats and not onto)),
        )
    assert found is not None
    return found


def _scalar_scan(
    rows: Rows, quantizer: type[ScalarQuantizer], onto: projection.Projection | None
) -> Scan:
    return Scan(rows, quantizer(rows, onto))


def _projected(rows: Rows, family: projection.Family, demand: Demand) -> Deferred:
    def find() -> list[Candidate]:
        trials = projection.trials(rows, family, demand.neighbors)
        found = [scalar_scans(rows, *trial) for trial in trials]
        return sorted(found, key=lambda c: c.build_cycles + demand.queries * c.query_cycles)[:1]

    sampled = projection.sample_size(rows, family) * rows.width
    looking = costs.SETUP / 2 + family.sample_cycles * sampled
    return Deferred(
        find,
        scalar_scans(rows).build_cycles + 4 * looking,  # It often comes to nothing.
        len(rows) * scalar_quantizers(rows)[0].pair_cycles(rows.width // 4) + costs.SHORTLIST,
        scalar_scans(rows).joins,
    )
