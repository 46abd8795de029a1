"""Run queries through the segments on a GPU."""

import os
from collections.abc import Iterator
from threading import Lock
from typing import Any

import numpy as np
import torch

from nearkin.kernels.topk.collect import UNTAGGED
from nearkin.kernels.topk.ordering import Neighbors
from nearkin.search import gpu_memory
from nearkin.search.engines.collector import QuerySpec
from nearkin.search.execution.driver import Deliver, Search
from nearkin.search.execution.queries import Queries
from nearkin.search.gpu.collector import GpuCollector
from nearkin.search.gpu.distances import points_of
from nearkin.search.gpu.engine import LISTED_PAIRS, GpuEngine, capacity_for
from nearkin.search.segments import Segment, id_array
from nearkin.utils.containers.devices import GpuMatrix
from nearkin.utils.memory import check_neighbors_fit
from nearkin.utils.threads import spans

_QUERY_BYTES = 1 << 28  # for a batch's queries in all their forms, and again for a wave's answers
_turns: dict[tuple[int, str], Lock] = {}  # One search fills a GPU, and two could overfill it.


class GpuSearch(Search):
    def __init__(self, queries: Queries, spec: QuerySpec, threads: int) -> None:
        super().__init__(queries, spec, threads)
        self._settings = queries.snapshot.settings
        self._device = gpu_memory.torch_device(self._settings.device)
        self.place = gpu_memory.name_of(self._settings.device)

    def run(self, deliver: Deliver) -> None:
        self._run(lambda span, found: deliver(np.arange(span.start, span.stop), found.on_host()))

    def matrices(self, device_out: str | None = None) -> Neighbors:
        check_neighbors_fit(0 if device_out else len(self.queries) * self.spec.k)
        out = [
            torch.empty((len(self.queries), self.spec.k), dtype=dtype, device=device_out or "cpu")
            for dtype in (torch.float64, torch.int64)
        ]

        def deliver(span: slice, found: GpuCollector) -> None:
            for matrix, flat in zip(out, (found.distances, found.ids), strict=True):
                matrix[span] = flat.view(matrix[span].shape)

        self._run(deliver)
        return Neighbors(*(matrix if device_out else matrix.numpy() for matrix in out))

    def _run(self, deliver: Any) -> None:
        """The queries go in waves. Each meets every block of rows once, a batch at a time."""
        if self.spec.k == 0:
            return
        k, width, device = (
            self.spec.k,
            self.queries.snapshot.no_rows.shape[1],
            self._settings.device,
        )
        size = max(1, min(LISTED_PAIRS // capacity_for(k), _QUERY_BYTES // (20 * width)))
        batches = spans(len(self.queries), size)
        with _turns.setdefault((os.getpid(), device), Lock()), gpu_memory.using(device):
            for wave in spans(len(batches), max(1, _QUERY_BYTES // (24 * (k + 1) * size))):
                held = [
                    (b, GpuCollector(self.spec, b.stop - b.start, self._device))
                    for b in batches[wave]
                ]
                for segment in self.queries.snapshot.segments:
                    self._visit(segment, held)
                for span, collector in held:
                    deliver(span, collector)

    def _visit(self, segment: Segment, held: list[tuple[slice, GpuCollector]]) -> None:
        own, by_id = self.queries.tags, self.queries.row_tags
        excludes = own is not None or by_id is not None or segment.live is not None
        row_tags = segment.tags(by_id) if excludes else None
        for block, engine in self._engines(segment):
            tags = None if row_tags is None else torch.tensor(row_tags[block], device=self._device)
            for span, collector in held:
                points = points_of(self._settings.metric, self._query_values(span))
                both = None if tags is None else (self._query_tags(span), tags)
                self.engines |= dict.fromkeys(engine.search(points, collector, both))
            del engine  # before the next block comes

    def _engines(self, segment: Segment) -> Iterator[tuple[slice, GpuEngine]]:
        """Rows that fit stay on the GPU. Others go there block by block, for each wave."""
        values, settings, built = segment.values, self._settings, segment.built

        def engine(block: slice) -> GpuEngine:
            some = (
                GpuMatrix(values.tensor[block]) if isinstance(values, GpuMatrix) else values[block]
            )
            tensor = gpu_memory.to_gpu(some, settings.device, self.threads)
            segment.release()
            return GpuEngine(settings.metric, tensor, id_array(segment.ids[block]))

        size = everything = len(values)
        if "gpu" not in built:
            size = gpu_memory.room_in_rows(values, settings.device, settings.memory_limit)
            if size >= everything and segment.is_resident:
                built["gpu"] = engine(slice(None))
        if "gpu" in built:
            yield slice(None), built["gpu"]
            return
        self.place = f"{gpu_memory.name_of(settings.device)}, a block of rows at a time"
        for block in spans(everything, size):
            yield block, engine(block)

    def _query_tags(self, span: slice) -> torch.Tensor:
        tags = self.queries.tags
        own = np.full(span.stop - span.start, UNTAGGED) if tags is None else tags[span]
        return torch.tensor(own, device=self._device)

    def _query_values(self, span: slice) -> torch.Tensor:
        values, picks, segments = (
            self.queries.values,
            self.queries.picks,
            self.queries.snapshot.segments,
        )
        if isinstance(values, GpuMatrix):
            values = GpuMatrix(values.tensor[span])
        elif picks is None:
            values = values[span]
        elif len(segments) == 1 and isinstance(segments[0].values, GpuMatrix):
            values = GpuMatrix(segments[0].values.tensor[segments[0].positions_of(picks[span])])
        else:
            values = self.queries.take(np.arange(span.start, span.stop))
        return gpu_memory.to_gpu(values, self._settings.device, self.threads)
