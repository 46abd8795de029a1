"""Tiles for the metrics that divide differences by sizes. Coordinates are float32, under 2¹⁰⁰."""

from dataclasses import dataclass

from nearkin.kernels.codegen.emit import F32, Array, Code, Value
from nearkin.kernels.tiles.base import Tile

_LEAST = 2.0**-126  # as a divisor, so that 0 / 0 is 0


@dataclass(frozen=True)
class SummedRatios(Tile):
    """Canberra distance."""

    def step(self, sums: Value, rows: Value, query: Value, p: Value) -> Value:
        x, q = rows.view(F32), query.view(F32)
        return sums + abs(x - q) / (abs(x) + abs(q)).maximum(_LEAST)


@dataclass(frozen=True)
class RatioOfSums(Tile):
    """d / (1 + d), where d is Bray-Curtis distance. Unlike d, rounding can hardly move it.

    The first half of the sums holds Σ|x − q|, and the second Σ|x + q|.
    """

    sum_bytes = 8

    def zeros(self, code: Code) -> Value:
        return code.constant(0, F32, 2 * self.rows)

    def step(self, sums: Value, rows: Value, query: Value, p: Value) -> Value:
        x, q = rows.view(F32), query.view(F32)
        return sums + abs(x - q).shuffle(range(2 * self.rows), abs(x + q))

    def estimate(self, totals: Value, row_facts: Array, query_facts: Array) -> Value:
        differences = totals[: self.rows]
        return differences / (differences + totals[self.rows :]).maximum(_LEAST)
