"""The best neighbours found so far, in tensors."""

import numpy as np
import torch

from nearkin.kernels.topk.collect import Answers
from nearkin.kernels.topk.ordering import Neighbors
from nearkin.search.engines.collector import QuerySpec

_BEYOND_ALL_IDS = 1 << 62


class GpuCollector:
    """Flat lists, ordered by (query, distance, id)."""

    def __init__(self, spec: QuerySpec, count: int, device: torch.device) -> None:
        self.spec, self._numbers = spec, torch.arange(count + 1, device=device)
        self._queries = self.ids = self._numbers[:0]
        # The (distance, id) of the last row that can be in each query's answer.
        self.cutoffs = torch.full((count,), np.inf, dtype=torch.float64, device=device)
        self._last_ids = torch.full((count,), _BEYOND_ALL_IDS, device=device)
        self.distances = self.cutoffs[:0]

    def _admitted(self, *found: torch.Tensor) -> list[torch.Tensor]:
        queries, distances, ids = found
        cutoffs = self.cutoffs[queries]
        is_in = torch.where(
            distances == cutoffs, ids <= self._last_ids[queries], distances < cutoffs
        )
        kept = is_in.nonzero()[:, 0]
        return [part[kept] for part in found]

    def add(self, queries: torch.Tensor, distances: torch.Tensor, ids: torch.Tensor) -> None:
        if len(self.ids):
            held = self._queries, self.distances, self.ids
            new = self._admitted(queries, distances, ids)
            if not len(new[0]):
                return
            queries, distances, ids = map(torch.cat, zip(held, new, strict=True))
        order = ids.argsort()
        for key in (distances, queries.int()):
            order = order[key[order].argsort(stable=True)]
        queries, distances, ids = queries[order], distances[order], ids[order]

        starts = torch.searchsorted(queries, self._numbers)
        kth = starts[:-1] + (self.spec.k - 1)
        is_full, kth = kth < starts[1:], kth.clamp(max=len(ids) - 1)
        self.cutoffs = torch.where(is_full, distances[kth], np.inf)
        if not self.spec.keeps_ties:
            self._last_ids = torch.where(is_full, ids[kth], _BEYOND_ALL_IDS)
        self._queries, self.distances, self.ids = self._admitted(queries, distances, ids)

    def on_host(self) -> Answers:
        starts = torch.searchsorted(self._queries, self._numbers)
        starts, *found = (part.cpu().numpy() for part in (starts, self.distances, self.ids))
        return Answers(starts, Neighbors(*found))
