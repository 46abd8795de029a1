"""One query through a kd-tree, a scan, or the nearest clusters of a scan.

The three take the same arguments: the filter, the mapped length of the radius, the error of the
query's map, and the effort.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import types

from nearkin.kernels.bounds import kd_search
from nearkin.kernels.bounds.frame import Frame, code_error, placed_length, placing_error, tree_error
from nearkin.kernels.bounds.kd_search import Tree, TreeScratch
from nearkin.kernels.bounds.quantize import Dither, Grid, narrow, place
from nearkin.kernels.bounds.scan import (
    ScanScratch,
    Visits,
    all_estimates,
    effort_unit,
    scan,
    visiting_bar,
)
from nearkin.kernels.bounds.shortlist import Shortlist, take
from nearkin.kernels.codegen.binding import Layout, bound_state
from nearkin.kernels.codegen.compiler import helper, kernel
from nearkin.kernels.codegen.emit import F32, Array, Code, Value, Variable, emitted
from nearkin.kernels.single.verify import FAILED, ROOM, Verifier, verify, with_filter
from nearkin.kernels.tiles.base import ERROR, Codes, Tile
from nearkin.kernels.tiles.norms import Norm, Slack

SHORTLIST_ROOM = ROOM // 2
_WIDE = 128  # columns
_MOST_ROUNDS = 16  # of verifying. A batch does better where bounds are so loose.


class Placing(NamedTuple):
    frame: Frame
    mapped: np.ndarray  # the query, after the geometry's map
    picks: np.ndarray  # a 0
    coordinates: np.ndarray
    norms: np.ndarray
    epsilon: float  # of the coordinates
    power_law: tuple[float, float]  # from a distance to a mapped length; NaN if there is none


class TreeSearch(NamedTuple):
    verifier: Verifier
    placing: Placing
    norm: Norm
    slack: Slack
    tree: Tree
    row_error: float  # of the rows' map
    errors: np.ndarray
    limits: np.ndarray
    scratch: TreeScratch


class ScanSearch(NamedTuple):
    verifier: Verifier
    placing: Placing
    tile: Tile
    grid: Grid | Dither
    width: int
    slack: Slack
    rows: Codes
    positions: np.ndarray
    query: Codes
    visits: Visits
    shortlist: Shortlist
    scratch: ScanScratch


class ClusterSearch(NamedTuple):
    scan: ScanSearch
    center_tile: Tile
    centers: Codes
    totals: np.ndarray  # one line, to the centres
    first_pieces: np.ndarray  # cluster c has the pieces from first_pieces[c] to the next one's
    pieces: np.ndarray  # the first and last panel of each


@helper
def _place(placing: Placing, map_error: float) -> float:
    """Return the Euclidean length by which the query may have moved."""
    frame, norms = placing.frame, placing.norms
    place(
        placing.mapped, placing.picks, frame.center, frame.scale, frame.far, placing.coordinates,
        norms,
    )  # fmt: skip
    return placing_error(norms[0], placing.epsilon, map_error * frame.scale)


@kernel
def search_tree(
    layout: Layout, address: int, allowed: np.ndarray, length: float, map_error: float,
    effort: float,
) -> int:  # fmt: skip
    own = bound_state(layout, address)
    question, frame = own.verifier.question, own.placing.frame
    own.errors[0] = tree_error(frame, own.slack, _place(own.placing, map_error) + own.row_error)
    own.limits[0], starts = placed_length(frame, length), question.found.starts
    reached, _ = kd_search.search(
        own.norm, own.slack, own.tree, own.placing.coordinates, own.errors, own.limits,
        question.goal[0], with_filter(own.verifier.proposed, allowed), np.int64(0), starts,
        question.found.rows, own.scratch,
    )  # fmt: skip
    return verify(own.verifier, starts[1]) if reached else FAILED


@helper
def _encode(own: ScanSearch, length: float, map_error: float) -> bool:
    """Say whether the query has a place."""
    placing, frame = _place(own.placing, map_error), own.placing.frame
    narrow(own.tile, own.placing.coordinates, own.grid, np.bool_(True), own.query)
    error = code_error(frame, own.width, own.query.metadata[0, ERROR], placing)
    own.query.metadata[0, ERROR] = error * own.slack.stretch
    own.shortlist.limits[0] = placed_length(frame, length)
    return placing < np.inf


@kernel
def _visit(own: ScanSearch, count: int, allowed: np.ndarray) -> int:
    """Make the first visits, and verify what they leave."""
    question, exclusion = own.verifier.question, with_filter(own.verifier.proposed, allowed)
    rows, lower, upper, counts, limits, tighten_at, capacity, _ = own.shortlist
    counts[0], tighten_at[0], done, found = 0, question.goal[0], np.int64(0), question.found
    shortlist = Shortlist(rows, lower, upper, counts, limits, tighten_at, capacity, tighten_at[0])
    for _round in range(_MOST_ROUNDS):
        done, _offers = scan(
            own.tile, own.rows, own.positions, own.query, own.slack, exclusion, own.visits, done,
            count, np.int64(SHORTLIST_ROOM), shortlist, own.scratch,
        )  # fmt: skip
        if own.width >= _WIDE and counts[0] > 2 * shortlist.k and own.placing.power_law[0] > 0:
            # The true distances of the likeliest rows save fetching many of the others.
            take(shortlist, np.int64(0), shortlist.k, found.starts, found.rows)
            if verify(own.verifier, found.starts[1]) == FAILED:
                break
            factor, power = own.placing.power_law
            length = placed_length(own.placing.frame, (factor * question.cutoffs[0]) ** power)
            limits[0] = min(limits[0], length)
        take(shortlist, np.int64(0), np.int64(ROOM), found.starts, found.rows)
        held = verify(own.verifier, found.starts[1])
        if held == FAILED or done == count:
            return held
    return FAILED


@kernel
def search_scan(
    layout: Layout, address: int, allowed: np.ndarray, length: float, map_error: float,
    effort: float,
) -> int:  # fmt: skip
    own = bound_state(layout, address)
    if not _encode(own, length, map_error):
        return FAILED
    return _visit(own, len(own.visits.panels), allowed)


def _reduced(code: Code, totals: Array, count: Value, combine: Any, neutral: float) -> Value:
    """Numba would take floats one by one."""
    result = Variable(code.constant(neutral, F32, 8))
    with code.loop(0, count, 8) as i:
        some = code.first_lanes(count - i, 8).where(totals.load(i, 8), neutral)
        result.value = combine(result.value, some)
    return result.value.fold(combine)


@emitted(types.float32)
def _least(code: Code, totals: Array, count: Value) -> Value:
    return _reduced(code, totals, count, Value.minimum, np.inf)


@emitted(types.float32)
def _sum(code: Code, totals: Array, count: Value) -> Value:
    return _reduced(code, totals, count, Value.__add__, 0)


@helper
def _list_visits(own: ClusterSearch, low: Any, high: Any, count: int) -> int:
    """List the clusters whose totals are above `low` and at most `high`."""
    for cluster in range(len(own.first_pieces) - 1):
        if own.totals[0, cluster] <= high and own.totals[0, cluster] > low:
            for piece in range(own.first_pieces[cluster], own.first_pieces[cluster + 1]):
                for end in range(2):
                    own.scan.visits.panels[count, end] = own.pieces[piece, end]
                count += 1
    return count


@kernel
def search_clusters(
    layout: Layout, address: int, allowed: np.ndarray, length: float, map_error: float,
    effort: float,
) -> int:  # fmt: skip
    own = bound_state(layout, address)
    if not _encode(own.scan, length, map_error):
        return FAILED
    p = float(own.scan.slack.p)
    all_estimates(own.center_tile, own.centers, own.scan.query, p, own.totals)
    totals, clusters = own.totals[0], len(own.first_pieces) - 1
    nearest = _least(totals, clusters)
    unit = effort_unit(nearest, _sum(totals, clusters) / np.float32(clusters))
    # The nearest clusters come first, and set a limit that few rows elsewhere will beat.
    near, bar = (
        visiting_bar(nearest, unit, min(effort, 1.0) / 3),
        visiting_bar(nearest, unit, effort),
    )
    count = _list_visits(own, near, bar, _list_visits(own, -np.inf, near, 0))
    held = _visit(own.scan, count, allowed)
    if FAILED < held < own.scan.verifier.question.goal[0] and effort < np.inf:
        return _visit(own.scan, _list_visits(own, bar, np.inf, 0), allowed)
    return held
