"""One query through a kd-tree, a scan, or the nearest clusters of a scan.

The three take the same arguments: the filter, the mapped length of the radius, the error of the
query's map, and the effort.
"""

from typing import Any, NamedTuple

import numpy as np

from nearkin.kernels.bounds import kd_search
from nearkin.kernels.bounds.frame import Frame, code_error, placed_length, placing_error, tree_error
from nearkin.kernels.bounds.kd_search import Tree, TreeScratch
from nearkin.kernels.bounds.norms import Norm, Slack
from nearkin.kernels.bounds.quantize import Grid, narrow, place
from nearkin.kernels.bounds.scan import ScanScratch, Visits, all_estimates, scan, visiting_bar
from nearkin.kernels.bounds.shortlist import Shortlist, take
from nearkin.kernels.bounds.tiles import ERROR, Codes, Tile
from nearkin.kernels.codegen.binding import Layout, bound_state
from nearkin.kernels.codegen.compiler import helper, kernel
from nearkin.kernels.single.verify import FAILED, ROOM, Verifier, verify, with_filter

SHORTLIST_ROOM = ROOM // 2
_MOST_ROUNDS = 16  # of verifying. A batch does better where bounds are so loose.


class Placing(NamedTuple):
    frame: Frame
    mapped: np.ndarray  # the query, after the geometry's map
    picks: np.ndarray  # a 0
    coordinates: np.ndarray
    norms: np.ndarray
    epsilon: float  # of the coordinates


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
    grid: Grid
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


@helper
def _list_visits(own: ClusterSearch, low: Any, high: Any, count: int) -> int:
    """List the clusters whose totals are above `low` and at most `high`."""
    for cluster in range(len(own.first_pieces) - 1):
        if low < own.totals[0, cluster] <= high:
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
    all_estimates(own.scan.tile, own.centers, own.scan.query, float(own.scan.slack.p), own.totals)
    nearest = np.float32(np.inf)
    for cluster in range(len(own.first_pieces) - 1):
        nearest = min(nearest, own.totals[0, cluster])
    # The nearest clusters come first, and set a limit that few rows elsewhere will beat.
    near, bar = visiting_bar(nearest, min(effort, 1.0) / 3), visiting_bar(nearest, effort)
    count = _list_visits(own, near, bar, _list_visits(own, -np.inf, near, 0))
    held = _visit(own.scan, count, allowed)
    if FAILED < held < own.scan.verifier.question.goal[0] and effort < np.inf:
        return _visit(own.scan, _list_visits(own, bar, np.inf, 0), allowed)
    return held
