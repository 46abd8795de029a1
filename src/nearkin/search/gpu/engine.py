"""Find each query's neighbours among some rows that are on the GPU."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from triton import next_power_of_2

from nearkin.kernels.distance.points import Dense
from nearkin.search.gpu import screens
from nearkin.search.gpu.collector import GpuCollector
from nearkin.search.gpu.distances import measure, points_of
from nearkin.search.gpu.screens import PANEL, GpuTile, Screen, Shortlists, padded
from nearkin.search.metrics.base import Metric
from nearkin.search.rows.space import Space
from nearkin.utils.sampling import sample
from nearkin.utils.threads import spans

LISTED_PAIRS = 1 << 24  # the room in all the shortlists of a batch
_MEASURED_PAIRS = 1 << 22  # at once
_GROWTH = 4  # of the rows seen, from one round to the next
_MEASURE_COST = 40  # of one pair, where bounding it by differences costs 1


def capacity_for(k: int) -> int:
    """A round adds about (_GROWTH − 1) k rows to a list, and the rest is for loose bounds."""
    return next_power_of_2(max(512, 8 * k - 8))


@dataclass(frozen=True)
class GpuBatch:
    """Some of a collector's queries, with the lengths beyond which they need no rows."""

    points: Dense
    collector: GpuCollector
    members: torch.Tensor
    limits: torch.Tensor
    tags: tuple[torch.Tensor, torch.Tensor] | None  # of all the queries, and of the rows

    def only(self, chosen: Any) -> GpuBatch:
        return replace(self, members=self.members[chosen], limits=self.limits[chosen])


class GpuEngine:
    def __init__(self, metric: Metric, values: torch.Tensor, ids: np.ndarray) -> None:
        assert metric.geometry is not None
        self._metric, self._geometry, device = metric, metric.geometry, values.device
        self._rows: Any = metric.geometry.as_rows(points_of(metric, values))
        has_no_gaps = ids[-1] - ids[0] == len(ids) - 1
        self._ids = (
            torch.arange(ids[0], ids[-1] + 1, device=device)
            if has_no_gaps
            else torch.tensor(ids, device=device)
        )
        picks = sample(np.arange(len(ids)), 25)
        self._sample = Dense(*(part[picks].cpu().numpy() for part in self._rows))
        self._space = Space(metric.geometry, self._sample, np.arange(len(picks)))
        # In a random order, the rows seen so far give a fair limit for the rest.
        generator = torch.Generator(device).manual_seed(0)
        self._order = torch.randperm(len(ids), generator=generator, device=device)
        # With few columns, neighbours are too close for float16 to tell apart.
        takes_products = self._space.p == 2 and self._space.width > 4
        self._tiles = [screens.PRODUCTS] * takes_products + [screens.DIFFERENCES]
        self._screens: dict[GpuTile, Screen] = {}

    def search(
        self,
        queries: Dense,
        collector: GpuCollector,
        tags: tuple[torch.Tensor, torch.Tensor] | None,
    ) -> list[str]:
        """Add to the collector every row that can be in an answer, and name the screens used."""
        members = torch.arange(len(queries.values), device=self._order.device)
        tags = tags and (tags[0], padded(tags[1][self._order]))
        batch, used = (
            GpuBatch(queries, collector, members, self._limits(collector, queries), tags),
            [],
        )
        for tile in self._tiles:
            if tile not in self._screens:
                self._screens[tile] = Screen(tile, self._space, self._rows, self._order)
            used.append(tile.name)
            batch, counts = self._in_rounds(self._screens[tile], batch)
            if len(counts) and tile != self._tiles[-1]:
                needs_finer = counts > len(self._ids) // _MEASURE_COST
                self._in_steps(self._screens[tile], batch.only(~needs_finer))
                batch = batch.only(needs_finer)
            if not len(batch.members):
                return used
        self._in_steps(self._screens[tile], batch)
        return used

    def _limits(self, collector: GpuCollector, queries: Dense) -> torch.Tensor:
        if not len(collector.ids):
            return collector.cutoffs.float()  # They are all infinite.
        asking = Dense(None, queries.summaries.cpu().numpy())
        cutoffs = self._geometry.relative(collector.cutoffs.cpu().numpy(), self._sample, asking)
        limits = self._space.limits(cutoffs)
        limits[collector.cutoffs.isinf().cpu().numpy()] = np.inf  # A chord has a greatest length.
        return torch.tensor(limits, device=self._order.device)

    def _shortlists(self, screen: Screen, batch: GpuBatch, capacity: int) -> Shortlists:
        tags = batch.tags and (batch.tags[0][batch.members], batch.tags[1])
        codes = screen.encode(batch.points, batch.members)
        return Shortlists(screen, codes, batch.limits, tags, capacity)

    def _in_rounds(self, screen: Screen, batch: GpuBatch) -> tuple[GpuBatch, torch.Tensor]:
        """Screen ever more rows, tightening the limits in between, and measure last.

        Return the queries whose lists overflowed, and how many rows each was offered.
        """
        k = batch.collector.spec.k
        lists = self._shortlists(screen, batch, capacity_for(k))
        start, stop = 0, 2 * k + -2 * k % PANEL
        while start < screen.codes.length:
            lists.visit(slice(start, min(stop, screen.codes.length)))
            lists.tighten(k)
            start, stop = stop, stop * _GROWTH
        self._verify(batch, lists)
        overflowed = (lists.counts > lists.capacity).nonzero()[:, 0]
        return replace(batch, limits=lists.limits).only(overflowed), lists.counts[overflowed]

    def _in_steps(self, screen: Screen, batch: GpuBatch) -> None:
        """For queries with many rows that no bound rules out: measure as often as lists fill."""
        if not len(batch.members):
            return
        capacity = max(1, min(LISTED_PAIRS // len(batch.members), screen.codes.length) // PANEL)
        lists = self._shortlists(screen, batch, capacity * PANEL)
        start, panels = 0, capacity  # So many cannot overflow.
        while start < screen.codes.length:
            stop = min(start + panels * PANEL, screen.codes.length)
            lists.counts.zero_()
            lists.visit(slice(start, stop))
            if (fullest := int(lists.counts.max())) <= lists.capacity:
                self._verify(batch, lists)
                exact = self._limits(batch.collector, batch.points)[batch.members]
                start, lists.limits[:] = stop, torch.minimum(lists.limits, exact)
            panels = max(capacity, (stop - start or panels * PANEL) * capacity // (2 * fullest + 1))

    def _verify(self, batch: GpuBatch, lists: Shortlists) -> None:
        queries, lanes = lists.pairs()
        for part in spans(len(lanes), _MEASURED_PAIRS):
            members, rows = batch.members[queries[part]], self._order[lanes[part]]
            distances = measure(self._metric, self._rows, rows, batch.points, members)
            batch.collector.add(members, distances, self._ids[rows])
