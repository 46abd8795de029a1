"""Run a tile over all the panels."""

from typing import Any, NamedTuple

import numpy as np

from nearkin.kernels.bounds.shortlist import Shortlist, tighten
from nearkin.kernels.codegen.compiler import helper, kernel, shared
from nearkin.kernels.codegen.emit import Array, Code, Value, emitted, lowest_bit
from nearkin.kernels.tiles.base import (
    CANCELLATION,
    ERROR,
    SQUARED_NORM,
    Codes,
    Tile,
    compare,
    norm_of,
    queries_per_tile,
    rows_per_panel,
    seat_query,
    store_estimates,
)
from nearkin.kernels.tiles.norms import Norm, Slack, root
from nearkin.kernels.topk.collect import Exclusion, is_excluded

_NEGATIVE_NAN = np.float32(-np.nan)
_LEAD_BYTES = 2048  # that are on their way from memory


class Visits(NamedTuple):
    """Visit v shows the panels in panels[v, 0]:panels[v, 1] to the queries that are listed in
    askers[spans[v, 0]:spans[v, 1]]. Its panels stay in the cache while those queries pass."""

    panels: np.ndarray
    spans: np.ndarray
    askers: np.ndarray


class ScanScratch(NamedTuple):
    queries: Codes  # those of one visit, interleaved
    reach: np.ndarray  # float32, for each of those
    totals: np.ndarray  # float32, one tile
    masks: np.ndarray  # int64, one for each query of a tile


@shared
def effort_unit(nearest: Any, mean: Any) -> Any:
    """Return how far beyond the nearest centre's total a query visits clusters, at effort 1.

    By the nearest total alone, a query that is far from every centre would visit most of them.
    """
    near, gap = np.abs(nearest), np.abs(mean - nearest)
    return near ** np.float32(0.4) * gap ** np.float32(0.6) + np.float32(1e-30)


@shared
def visiting_bar(nearest: Any, unit: Any, effort: float) -> Any:
    """Return the largest total to a cluster's centre at which a query visits the cluster."""
    return nearest + unit * np.float32(effort * (1 + 1e-5))


@emitted()
def _fetch_positions(code: Code, tile: Tile, positions: Array, panel: Value) -> None:
    if tile.is_single:
        positions.prefetch(panel * tile.rows)


@helper
def length_bounds(
    norm: Norm, slack: Slack, total: float, error: float, squared_norms: float
) -> tuple[Any, Any]:
    """Return the least and the greatest true length, from a tile's total and two points' sums."""
    shortest = root(norm, total, slack.p)
    longest = root(norm, total + np.float32(3 * CANCELLATION) * squared_norms, slack.p)
    lower = max(np.float32(0), (shortest - error) / slack.fuzz)
    return lower, longest * slack.stretch + error + slack.unseen


@helper
def _bounds(
    tile: Tile,
    slack: Slack,
    total: float,
    queries: Codes,
    query: int,
    rows: Codes,
    panel: int,
    lane: int,
) -> tuple[Any, Any]:
    error = queries.metadata[query, ERROR] + rows.metadata[panel, ERROR, lane]
    norms = queries.metadata[query, SQUARED_NORM] + rows.metadata[panel, SQUARED_NORM, lane]
    return length_bounds(norm_of(tile), slack, total, error, norms)


@kernel
def scan(
    tile: Tile,
    rows: Codes,
    positions: np.ndarray,
    queries: Codes,
    slack: Slack,
    exclusion: Exclusion,
    visits: Visits,
    visit: int,
    stop: int,
    room: int,
    shortlist: Shortlist,
    scratch: ScanScratch,
) -> tuple[int, int]:
    """Make the visits from `visit` up to `stop`, or until some query has more than `room` rows.

    `positions` gives the row in each lane. Return the next visit and the number of rows
    shortlisted. Errors come multiplied by `slack.stretch`, so the tile's test
    L ≤ limit · fuzz + e keeps every row within the limit.
    """
    height, width, near = queries_per_tile(tile), rows_per_panel(tile), scratch.queries
    offers, crowded, listed, count = 0, False, -1, 0
    lead = 1 + _LEAD_BYTES // rows.words.shape[1]
    while visit < stop and not crowded:
        if visits.spans[visit, 0] != listed:
            listed, count = visits.spans[visit, 0], visits.spans[visit, 1] - visits.spans[visit, 0]
            for i in range(count):
                asker = visits.askers[listed + i]
                seat_query(tile, queries, asker, near, i)
                scratch.reach[i] = shortlist.limits[asker] * slack.fuzz + near.metadata[i, ERROR]
            for i in range(count, count + height):  # This keeps the rest of the last tile quiet.
                scratch.reach[i] = _NEGATIVE_NAN
        end = visits.panels[visit, 1]
        jump = visits.panels[min(visit + 1, stop - 1), 0] - end
        for first in range(0, count, height):
            for panel in range(visits.panels[visit, 0], end):
                coming = panel + lead + jump * (panel + lead >= end)
                _fetch_positions(tile, positions, coming)
                found = compare(
                    tile, rows, panel, coming, near, first, scratch.reach, None, slack.p,
                    scratch.totals, scratch.masks,
                )  # fmt: skip
                while found:
                    offset = lowest_bit(found)
                    found &= found - 1
                    if first + offset >= count:
                        break
                    line, mask = np.uint64(first + offset), scratch.masks[offset]
                    query = np.uint64(visits.askers[np.uint64(listed + first + offset)])
                    start, held = np.int64(query) * shortlist.capacity, shortlist.counts[query]
                    while mask:
                        lane = lowest_bit(mask)
                        mask &= mask - 1
                        row = positions[np.uint64(panel * width + lane)]
                        if row < 0 or is_excluded(exclusion, query, row):
                            continue
                        slot, total = np.uint64(start + held), scratch.totals[offset, lane]
                        bounds = _bounds(tile, slack, total, near, line, rows, panel, lane)
                        shortlist.rows[slot] = row
                        shortlist.lower[slot], shortlist.upper[slot] = bounds
                        held += 1
                        offers += 1
                    shortlist.counts[query] = held
                    if held >= shortlist.tighten_at[query]:
                        tighten(shortlist, np.int64(query))
                        scratch.reach[line] = (
                            shortlist.limits[query] * slack.fuzz + near.metadata[line, ERROR]
                        )
                    crowded |= shortlist.counts[query] > room
        visit += 1
    return visit, offers


@kernel
def seat_queries(tile: Tile, queries: Codes, out: Codes) -> None:
    for line in range(len(queries.words)):
        seat_query(tile, queries, line, out, line)


@kernel
def all_estimates(tile: Tile, rows: Codes, queries: Codes, p: float, out: np.ndarray) -> None:
    """Write out the tile's estimate for every pair, as a matrix product would.

    The queries must be interleaved.
    """
    for first in range(0, len(out), queries_per_tile(tile)):
        for panel in range(len(rows.words)):
            store_estimates(tile, rows, panel, queries, first, p, out)
