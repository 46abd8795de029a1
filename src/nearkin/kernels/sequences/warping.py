"""Dynamic time warping of one query against a panel of series.

D[i, j] = cost(i, j) + min(D[i − 1, j − 1], D[i − 1, j], D[i, j − 1]), where the cost sums the
channels' squared differences in their order. In float64 nothing is fused, so the bits do not depend
on the order of the cells or on a row's lane. The same loop in float32 gives bounds.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nearkin.kernels.codegen.compiler import helper, kernel
from nearkin.kernels.codegen.emit import F64, I32, Buffer, Code, Spec, Value, Variable, emitted
from nearkin.kernels.distance.points import Sequences

_STRIP = 4  # steps of the query that go through the panel together, their cells in registers
_STEPS = range(_STRIP)
_LIFT = 2.0**600


@dataclass(frozen=True)
class Lanes(Spec):
    count: int
    has_channels: bool


class Panel(NamedTuple):
    """One thread's scratch. All but the first two are float32 for bounds, or float64."""

    rows: Buffer  # int32: the row in each lane
    center: Buffer  # float64: what is subtracted from each step, as many as the longest series has
    query: Buffer  # steps × channels, after `_STRIP` steps that match nothing
    steps: Buffer  # the rows' steps and channels × lanes
    above: Buffer  # one line of D, from column -1 on
    windows: Buffer
    totals: Buffer

    @classmethod
    def of(cls, dtype: Any, lanes: int, longest: int, channels: int) -> Panel:
        shapes = (_STRIP + longest, channels), (longest * channels, lanes), (longest + 1, lanes)
        return cls(
            np.empty(lanes, np.int32),
            np.zeros(longest * channels),
            *(np.full(shape, -np.inf, dtype) for shape in (*shapes, lanes, lanes)),
        )


@helper
def window_between(window: float, one: int, other: int) -> int:
    """Return the steps that a window allows. It widens until it joins the two series' ends.

    A share is rounded up, as in the UCR archive's published results.
    """
    longer = max(one, other)
    steps = np.ceil(window * longer - 1e-9) if window < 1 else min(window, longer)
    return max(int(steps), abs(one - other))


def _least(one: Value, other: Value) -> Value:
    """Floats that are not negative order as integers do, which more of a core's units compare."""
    if one.kind == F64:
        return one.minimum(other)
    return one.view(I32).apply("umin", other.view(I32)).view(one.kind)


class _Strip:
    """The cells of a few steps of the query, as they move along the panel a column at a time."""

    def __init__(
        self, code: Code, lanes: Lanes, panel: Panel, first: Value, start: Value, factor: Value
    ) -> None:
        self._code, self._panel, self._first, self._factor = code, panel, first, factor
        self._lanes, self._has_channels = lanes.count, lanes.has_channels
        self.column = Variable(start)
        self._corner = Variable(panel.above[start].load(0, self._lanes))
        self._never = never = self._corner.value.like(np.inf)
        panel.above[start][0] = never
        self.cells = [Variable((first + i).equals(-1).where(never.like(0), never)) for i in _STEPS]
        self._steps = [panel.query[first + _STRIP + i] for i in _STEPS]
        self._firsts = [step[0] for step in self._steps]

    def _plus_square(self, total: Value, x: Value, q: Value) -> Value:
        if x.kind != F64:
            return (x - q).times_plus(x - q, total)
        difference = (x - q) * self._factor
        return total + difference * difference

    def _costs(self, j: Value) -> Sequence[Value]:
        channels = self._panel.query.shape[1]
        costs = [Variable(self._never.like(0)) for _ in _STEPS]
        for channel in self._code.each(channels):
            x = self._panel.steps[j * channels + channel].load(0, self._lanes)
            for cost, step in zip(costs, self._steps, strict=True):
                cost.value = self._plus_square(cost.value, x, step[channel])
        return [cost.value for cost in costs]

    def advance(self, is_at_edge: bool) -> None:
        """At the edge of the band, some cells are outside some lanes' windows."""
        panel, j = self._panel, self.column.value
        costs = self._costs(j) if self._has_channels else None
        diagonal, up = self._corner.value, panel.above[j + 1].load(0, self._lanes)
        self._corner.value = up
        for i, cell in enumerate(self.cells):
            best, diagonal = _least(_least(diagonal, cell.value), up), cell.value
            if costs:
                up = best + costs[i]
            else:
                up = self._plus_square(best, panel.steps[j].load(0, self._lanes), self._firsts[i])
            if is_at_edge:
                apart = abs(self._first + i - j).to(up.kind)
                up = (panel.windows.load(0, self._lanes) >= apart).where(up, self._never)
            cell.value = up
        panel.above[j + 1][0] = up
        self.column.value = j + 1


@emitted()
def _fill(
    code: Code,
    shape: Lanes,
    panel: Panel,
    n: Value,
    m: Value,
    narrowest: Value,
    widest: Value,
    limit: Value,
    factor: Value,
) -> None:
    """Leave the last line of D in `panel.above`, except that cells beyond `limit` are just that.

    D never falls along a path, so the columns where every lane is beyond the limit are skipped.
    """
    lanes, limit = shape.count, limit.to(panel.above.kind)

    def is_live(cells: Value) -> Value:
        return (cells <= limit).mask().differs(0)

    def is_dead(j: Value) -> Value:
        return ~is_live(panel.above[j + 1].load(0, lanes))

    never = code.constant(np.inf, panel.above.kind, lanes)
    for j in code.each(m):
        panel.above[j + 1][0] = never
    first = Variable(0 - ((0 - n) & (_STRIP - 1)))
    panel.above[0][0] = first.value.equals(0).where(never.like(0), never)
    low, high = Variable(code.constant(0)), Variable(code.constant(1))  # the live columns
    with code.repeat_while(lambda: (first.value < n) & (low.value < high.value)):
        i = first.value
        start, stop = low.value.maximum(i - widest), m.minimum(i + _STRIP + widest)
        sure = stop.minimum(high.value + _STRIP)
        strip = _Strip(code, shape, panel, i, start, factor)
        column = strip.column
        with code.repeat_while(lambda: column.value < sure.minimum(i + _STRIP - 1 - narrowest)):
            strip.advance(is_at_edge=True)
        with code.repeat_while(lambda: column.value < sure.minimum(i + 1 + narrowest)):
            strip.advance(is_at_edge=False)

        def goes_on() -> Value:
            least = strip.cells[0].value
            for cell in strip.cells[1:]:
                least = _least(least, cell.value)
            return (column.value < sure) | ((column.value < stop) & is_live(least))

        with code.repeat_while(goes_on):
            strip.advance(is_at_edge=True)
        low.value, high.value, first.value = start, column.value, i + _STRIP
        with code.repeat_while(lambda: (low.value < high.value) & is_dead(high.value - 1)):
            high.value -= 1
        with code.repeat_while(
            lambda: (low.value < high.value) & is_dead(low.value.minimum(m - 1))
        ):
            low.value += 1


@helper
def set_query(panel: Panel, queries: Sequences, query: int, scale: float) -> None:
    first, channels = queries.starts[query], queries.channels
    for i in range(queries.starts[query + 1] - first):
        for c in range(channels):
            value = queries.values[(first + i) * channels + c]
            panel.query[_STRIP + i, c] = (value - panel.center[c]) * scale


@helper
def warp(
    lanes: Lanes,
    panel: Panel,
    n: int,
    rows: Sequences,
    count: int,
    window: float,
    scale: float,
    limit: float,
    factor: float,
) -> None:
    """Set the totals of the first `count` of `panel.rows`, for a query of n steps."""
    m, narrowest, widest, channels = 0, 1 << 30, 0, rows.channels
    for lane in range(count):
        m = max(m, rows.starts[panel.rows[lane] + 1] - rows.starts[panel.rows[lane]])
    for lane in range(len(panel.rows)):
        row = panel.rows[min(lane, count - 1)]
        first, length = rows.starts[row], rows.starts[row + 1] - rows.starts[row]
        panel.windows[lane] = steps = window_between(window, n, length)
        narrowest, widest = min(narrowest, steps), max(widest, steps)
        at, size = np.uint64(first * channels), np.uint64(length * channels * (lane < count))
        for j in range(size):
            panel.steps[j, np.uint64(lane)] = (rows.values[at + j] - panel.center[j]) * scale
        for j in range(size, np.uint64(m * channels)):
            panel.steps[j, np.uint64(lane)] = np.inf
    _fill(lanes, panel, n, m, narrowest, widest, limit, factor)
    for lane in range(count):
        row = panel.rows[lane]
        panel.totals[lane] = panel.above[rows.starts[row + 1] - rows.starts[row], lane]


@kernel
def measure(
    lanes: Lanes,
    panel: Panel,
    window: float,
    rows: Sequences,
    queries: Sequences,
    starts: np.ndarray,
    picks: np.ndarray,
    cutoffs: np.ndarray,
    out: np.ndarray,
) -> None:
    """Set out[i] to the distance from query q to row picks[i], for i in starts[q]:starts[q + 1].

    One that is beyond the query's cutoff may be given as infinite.
    """
    for query in range(len(starts) - 1):
        n = queries.starts[query + 1] - queries.starts[query]
        most = max((cutoffs[query] * (1 + 1e-9)) ** 2, 2.0**-800)
        if starts[query] < starts[query + 1]:
            set_query(panel, queries, query, 1.0)
        for first in range(starts[query], starts[query + 1], len(panel.rows)):
            count = min(len(panel.rows), starts[query + 1] - first)
            for lane in range(count):
                panel.rows[lane], out[first + lane] = picks[first + lane], 0.0
            # Squares of differences below 1e-154 lose digits. A power of two lifts them, exactly.
            for factor, limit in ((1.0, most), (_LIFT, 2.0**400)):
                warp(lanes, panel, n, rows, count, window, 1.0, limit, factor)
                least = np.inf
                for lane in range(count):
                    if out[first + lane] < 2.0**-450:
                        total = panel.totals[lane]
                        out[first + lane] = np.sqrt(total) / factor if total <= limit else np.inf
                    least = min(least, out[first + lane])
                if least >= 2.0**-450:
                    break
