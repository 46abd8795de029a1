"""Rows in narrow codes, and the shortlists that queries get from them."""

from typing import NamedTuple

import numpy as np
import torch
from triton import cdiv

from nearkin.kernels.distance.points import Dense
from nearkin.kernels.gpu import screen as kernels
from nearkin.kernels.gpu.encode import ERROR, encode
from nearkin.search.rows.space import Space, rounding_fuzz
from nearkin.utils.containers.devices import is_interpreted
from nearkin.utils.threads import spans

PANEL = 256  # Points are padded to a multiple of this, and so of any tile's sides.
_MAPPED_VALUES = 1 << 25  # A geometry may copy so many at once, in float64.


class GpuTile(NamedTuple):
    name: str
    dtype: torch.dtype
    queries: int
    rows: int
    columns: int  # in a step; widths are padded to a multiple
    warps: int
    stages: int


PRODUCTS = GpuTile("float16 products", torch.float16, 128, 128, 64, 8, 3)
DIFFERENCES = GpuTile("float32 differences", torch.float32, 64, 128, 1, 4, 1)


class GpuCodes(NamedTuple):
    values: torch.Tensor
    metadata: torch.Tensor

    @property
    def length(self) -> int:
        return self.metadata.shape[1]


def padded(values: torch.Tensor) -> torch.Tensor:
    return torch.nn.functional.pad(values, (0, -len(values) % PANEL))


class Screen:
    def __init__(self, tile: GpuTile, space: Space, rows: Dense, order: torch.Tensor) -> None:
        self.tile, self.space = tile, space
        self.width = cdiv(space.width, tile.columns) * tile.columns
        self.uses_products = tile.dtype == torch.float16
        # A listed total gives up its last bits to a lane's number, which is like as many roundings.
        self.fuzz = rounding_fuzz(tile.rows + (0 if self.uses_products else self.width))
        self.cancelled = kernels.cancellation(self.width) if self.uses_products else 0.0
        self._frame = torch.tensor(np.append(space.center, space.scale), device=order.device)
        self.codes = self.encode(rows, order)

    def encode(self, points: Dense, picks: torch.Tensor) -> GpuCodes:
        space, count = self.space, cdiv(len(picks), PANEL) * PANEL
        shape = (count, self.width) if self.uses_products else (self.width, count)
        codes = torch.zeros(shape, dtype=self.tile.dtype, device=picks.device)
        by_point = codes if self.uses_products else codes.T
        metadata = torch.full((3, count), np.nan, dtype=torch.float32, device=picks.device)
        size = _MAPPED_VALUES // points.values.shape[1] if space.geometry.copies else len(picks)
        at_once = PANEL if is_interpreted() else 8 if self.uses_products else 32
        for block in spans(len(picks), max(size, PANEL) + -size % PANEL):
            mapped, errors = space.geometry.map(points, picks[block]), metadata[ERROR.value, block]
            values: torch.Tensor = mapped.values
            encode[cdiv(len(errors), at_once),](
                values.contiguous(), mapped.picks, len(errors), space.width, self._frame, space.far,
                by_point[block], *by_point.stride(), metadata[:, block], count, at_once,
                128 if self.uses_products else 16,
            )  # fmt: skip
            errors[:] = space.error_length(errors + mapped.error * space.scale)
        return GpuCodes(codes, metadata)


class Shortlists:
    """For each of some queries, the rows that may be within its limit, which is a length."""

    def __init__(
        self,
        screen: Screen,
        queries: GpuCodes,
        limits: torch.Tensor,
        tags: tuple[torch.Tensor, torch.Tensor] | None,
        capacity: int,
    ) -> None:
        """`tags` are those of the queries and of the rows."""
        self._screen, self._queries, self.capacity = screen, queries, capacity
        self._tags = (None, None) if tags is None else (padded(tags[0]), tags[1])
        self._limits = padded(limits)
        self._counts = torch.zeros_like(self._limits, dtype=torch.int32)
        self.limits, self.counts = self._limits[: len(limits)], self._counts[: len(limits)]
        self._rows = self.counts.new_empty((len(limits), capacity))
        self._lists = (
            self._limits,
            self._counts,
            self._rows,
            self.limits.new_empty(self._rows.shape),
        )

    def visit(self, span: slice) -> None:
        """Screen some whole panels of rows."""
        screen, tile, queries = self._screen, self._screen.tile, self._queries
        tiles = queries.length // tile.queries * ((span.stop - span.start) // tile.rows)
        kernels.screen[tiles,](
            *queries, self._tags[0], queries.length, *screen.codes, self._tags[1],
            screen.codes.length, span.start, *self._lists, self.capacity, screen.fuzz,
            screen.cancelled, int(screen.space.p), screen.width, tile.queries, tile.rows,
            tile.columns, num_warps=tile.warps, num_stages=tile.stages,
        )  # fmt: skip

    def tighten(self, k: int) -> None:
        """The capacity must be a power of two, and at least k."""
        screen, queries, rows = self._screen, self._queries, self._screen.codes
        kernels.tighten[len(self.counts),](
            queries.metadata, queries.length, rows.metadata, rows.length, *self._lists, k,
            screen.fuzz,
            screen.cancelled, int(screen.space.p), self.capacity,
            num_warps=max(1, self.capacity // 1024),
        )  # fmt: skip

    def pairs(self) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the queries and rows in all the lists that have not overflowed."""
        counts = torch.where(self.counts <= self.capacity, self.counts, 0)
        slots = torch.arange(self.capacity, dtype=torch.int32, device=counts.device)
        queries, slots = (slots < counts[:, None]).nonzero(as_tuple=True)
        return queries, self._rows[queries, slots]
