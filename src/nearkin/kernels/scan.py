"""Run a tile over all the panels."""

from typing import Any, NamedTuple

import numpy as np

from nearkin.kernels.collect import Exclusion, is_excluded
from nearkin.kernels.compiler import helper, kernel
from nearkin.kernels.emit import lowest_bit
from nearkin.kernels.norms import Slack, root
from nearkin.kernels.shortlist import Shortlist, tighten
from nearkin.kernels.tiles import (
    CANCELLATION,
    ERROR,
    SQUARED_NORM,
    Codes,
    Tile,
    compare,
    norm_of,
    queries_per_tile,
    rows_per_panel,
    store_totals,
)


class Scratch(NamedTuple):
    reach: np.ndarray  # float32, one for each query
    totals: np.ndarray  # float32, one tile
    masks: np.ndarray  # int64, one for each query of a tile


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
    error = queries.facts[query, ERROR] + rows.facts[panel, ERROR, lane]
    norms = queries.facts[query, SQUARED_NORM] + rows.facts[panel, SQUARED_NORM, lane]
    shortest = root(norm_of(tile), total, slack.p)
    longest = root(norm_of(tile), total + np.float32(3 * CANCELLATION) * norms, slack.p)
    lower = max(np.float32(0), (shortest - error) / slack.fuzz)
    return lower, longest * slack.stretch + error + slack.unseen


@kernel
def scan(
    tile: Tile,
    rows: Codes,
    positions: np.ndarray,
    queries: Codes,
    slack: Slack,
    exclusion: Exclusion,
    panel: int,
    stop: int,
    block: int,
    shortlist: Shortlist,
    scratch: Scratch,
) -> tuple[int, int]:
    """Shortlist rows from `panel` on, up to `stop` or until a query lacks room for another block.

    `block` panels stay in the cache while all the queries pass. `positions` gives the row in each
    lane. Return the next panel and the number of rows shortlisted. Errors come multiplied by
    `slack.stretch`, so the tile's test L ≤ limit · fuzz + e keeps every row within the limit.
    """
    count, height, width = len(shortlist.counts), queries_per_tile(tile), rows_per_panel(tile)
    for i in range(count):
        scratch.reach[i] = shortlist.limits[i] * slack.fuzz + queries.facts[i, ERROR]
    offers, crowded = 0, False
    while panel < stop and not crowded:
        end = min(panel + block, stop)
        for first in range(0, count, height):
            for at in range(panel, end):
                found = compare(
                    tile, rows, at, queries, first, scratch.reach, slack.p, scratch.totals,
                    scratch.masks,
                )  # fmt: skip
                while found:
                    offset = lowest_bit(found)
                    found &= found - 1
                    query, mask = np.uint64(first + offset), scratch.masks[offset]
                    if first + offset >= count:
                        break
                    start, held = (first + offset) * shortlist.capacity, shortlist.counts[query]
                    while mask:
                        lane = lowest_bit(mask)
                        mask &= mask - 1
                        row = positions[np.uint64(at * width + lane)]
                        if row < 0 or is_excluded(exclusion, query, row):
                            continue
                        slot = np.uint64(start + held)
                        shortlist.rows[slot] = row
                        shortlist.lower[slot], shortlist.upper[slot] = _bounds(
                            tile,
                            slack,
                            scratch.totals[offset, lane],
                            queries,
                            query,
                            rows,
                            at,
                            lane,
                        )
                        held += 1
                        offers += 1
                    shortlist.counts[query] = held
                    if held >= shortlist.tighten_at[query]:
                        tighten(shortlist, np.int64(query))
                        limit = shortlist.limits[query]
                        scratch.reach[query] = limit * slack.fuzz + queries.facts[query, ERROR]
                    crowded |= held + block * width > shortlist.capacity
        panel = end
    return panel, offers


@kernel
def all_totals(tile: Tile, panels: np.ndarray, points: Codes, out: np.ndarray) -> None:
    """Write out the tile's total for every pair, as for a matrix product."""
    for panel in range(len(panels)):
        for first in range(0, len(out), queries_per_tile(tile)):
            store_totals(tile, panels, panel, points, first, out)
