"""Find the rows that are copies of each other, exactly or nearly.

A copy among the neighbours of a held-out row gives its answer away, so whatever holds rows out must
hold their copies out with them.

Near copies are told by a jump: a row's first m neighbours are far closer than the next. If rows
were drawn independently in D dimensions, (d[m] / d[m + 1]) ** (D * m) would be uniform, so the
threshold follows from the data's own dimension and not from its units.
"""

from typing import Any, NamedTuple

import numpy as np

from nearkin.rules.batches import batches
from nearkin.rules.groups import components, first_of_each, group_numbers_of
from nearkin.search.engines.collector import QuerySpec
from nearkin.search.execution.queries import Stored
from nearkin.search.index import Index
from nearkin.search.rows.duplicates import row_hashes
from nearkin.utils.containers.arrays import Matrix, as_dense, row_blocks
from nearkin.utils.sampling import sample
from nearkin.utils.threads import thread_count

LEAST_SHARE = 0.02  # of the rows. Fewer copies than this cannot move a score or a coverage much.
_LEAST_JUMP, _FALSE_ALARMS = 3.0, 1e-3
_LARGEST_SET, _LARGEST_NEAR_SET = 250, 30
_SAMPLE = 500
_CHANCE_DUPLICATES = 0.1
_FEWEST_SETS, _FEWEST_NEIGHBORS = 15, 10
_WIDEST_TABLE = 500
_COMMON_SHARE = 0.1  # Rows that share values cost a whole search to find, so they must be common.
_TELLING = 0.35  # Copies differ in their targets less than this share of what other neighbours do.


class Graph(NamedTuple):
    """The nearest neighbours among the distinct rows of a matrix, which go by their places."""

    rows: np.ndarray  # the first row at each place
    places: np.ndarray  # of each row
    distances: np.ndarray  # which grow in step with a change in the rows
    ids: np.ndarray

    @classmethod
    def of(cls, matrix: Matrix, metric: str, k: int, device: str) -> Graph:
        places = group_numbers_of(row_hashes(matrix, thread_count(None)))
        rows = np.unique(places, return_index=True)[1]
        distinct = matrix if len(rows) == len(places) else matrix[rows]
        distances, ids = (index := Index(distinct, metric, device=device, copy=False)).search(
            None, k
        )
        return cls(rows, places, _distances(index, distances), ids)


def duplicate_sets(graph: Graph, farthest: np.ndarray | None = None) -> np.ndarray:
    """Return a number for each row, the same for copies, however few or many those are.

    A person will look at these, so a jump is not enough: the rows must be near for this data too.
    That lets the jump be smaller in many dimensions, as it is for a text with one word changed.
    `farthest` may limit the distance to each row's copies.
    """
    distances, ids = graph.distances[:, :_LARGEST_NEAR_SET], graph.ids[:, :_LARGEST_NEAR_SET]
    if ids.shape[1] < _FEWEST_NEIGHBORS:
        return graph.places
    dimension = max(_dimension(distances), 1)
    counts = _copy_counts(distances, dimension, np.clip(1e5 ** (1 / dimension), 1.25, _LEAST_JUMP))
    usual = np.median(np.take_along_axis(distances, counts[:, None], axis=1))
    is_near = distances <= usual * np.clip(1e-4 ** (1 / dimension), 0.2, 0.6)
    if farthest is not None:
        is_near &= distances <= farthest[graph.rows, None]
    is_copy = (np.arange(ids.shape[1]) < counts[:, None]) & is_near
    rows, ranks = np.nonzero(is_copy | (distances <= 1e-6 * usual))
    return components(rows, ids[rows, ranks], len(ids))[graph.places]


def copy_sets(index: Index, least_share: float = LEAST_SHARE) -> np.ndarray:
    """Return a number for each id, the same for copies. With too few copies, all differ."""
    ids, alone = index.ids, np.arange(index.next_id)
    blocks = row_blocks(len(ids), min(index.n_columns, 1000))
    firsts = first_of_each(
        np.concatenate([row_hashes(index._backend.rows(ids[part]), 1) for part in blocks])
    )
    sizes = np.bincount(firsts, minlength=len(ids))
    largest = min(_LARGEST_SET, max(3, len(ids) // 20))
    repeated = np.flatnonzero(sizes > 1)
    is_copied = sizes <= largest
    if len(repeated):
        is_copied[repeated] &= _chance_duplicates(index, ids[repeated]) < _CHANCE_DUPLICATES
    duplicates = np.flatnonzero(is_copied[firsts])
    distinct = ids[(sizes > 0) & is_copied]
    near = _near_pairs(index, distinct, ids[sizes > 0], largest, least_share / 2)
    alike = _pairs_sharing_values(index, distinct, ids[sizes > 0], least_share / 2)
    pairs = np.hstack([[ids[duplicates], ids[firsts[duplicates]]], near, alike])
    sets = components(pairs[0], pairs[1], len(alone))
    sizes = np.bincount(sets)[sets]
    is_copy = (sizes > 1) & (sizes <= largest)
    is_common = is_copy.sum() >= least_share * len(ids)
    return group_numbers_of(np.where(is_copy, sets, -1 - alone)) if is_common else alone


def telling_copies(index: Index, targets: np.ndarray, are_classes: bool) -> np.ndarray:
    """Return `copy_sets` if copies give targets away, and otherwise a set for each id.

    Real tables have rows that nearly coincide by chance, and agree no more than other neighbours.
    The targets decide for all the sets at once: a choice for each would bias what is held out.
    """
    sets = copy_sets(index)
    order = np.argsort(sets, kind="stable")
    pairs = sample(np.flatnonzero(np.diff(sets[order]) == 0), 4 * _SAMPLE)
    if not len(pairs) or len(np.unique(sets[index.ids])) < _FEWEST_SETS:
        return np.arange(len(sets))
    rows, mates = order[pairs], order[pairs + 1]
    others = index.search(Stored(rows, sets), 1)[1][:, 0]
    inside, outside = (
        np.mean(
            targets[rows] != targets[each] if are_classes else abs(targets[rows] - targets[each])
        )
        for each in (mates, others)
    )
    return sets if inside < _TELLING * outside else np.arange(len(sets))


def _surprises(index: Index, columns: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """Return minus the logarithm of the share of the rows that have each of these rows' values."""
    counts = [
        np.searchsorted(known, cells, "right") - np.searchsorted(known, cells)
        for known, cells in zip(columns, as_dense(index.rows(ids)).T, strict=True)
    ]
    return np.log(columns.shape[1] / np.maximum(counts, 1)).T


def _sorted_columns(index: Index) -> np.ndarray | None:
    """Return a sample of each column, unless the rows are wide, as documents and images are."""
    if index.n_columns > _WIDEST_TABLE or index.capabilities.sequences:
        return None
    some = index.rows(sample(index.ids, (1 << 21) // index.n_columns))
    return np.sort(as_dense(some).T, axis=1)


def _chance_duplicates(index: Index, ids: np.ndarray) -> np.ndarray:
    """Return how many duplicates each row would have if the columns were independent.

    Rows of a few yes-or-no answers repeat by chance, and new rows will repeat them too.
    """
    if (columns := _sorted_columns(index)) is None:
        return np.zeros(len(ids))
    blocks = row_blocks(len(ids), index.n_columns // 16)
    totals = [_surprises(index, columns, ids[part]).sum(axis=1) for part in blocks]
    return len(index) * np.exp(-np.concatenate(totals))


def _pairs_sharing_values(
    index: Index, asking: np.ndarray, distinct: np.ndarray, least_share: float
) -> np.ndarray:
    """Pair neighbours that agree exactly in most of what is rare about them.

    They are one record, entered again with another source or date, or with some cells blank.
    """
    pairs, allowed = [np.empty((2, 0), np.int64)], np.isin(np.arange(index.next_id), distinct)
    if len(distinct) < 20 or not len(asking) or (columns := _sorted_columns(index)) is None:
        return pairs[0]

    def among(ids: np.ndarray) -> np.ndarray:
        surprises, rows = _surprises(index, columns, ids), as_dense(index.rows(ids))
        found = index.search(Stored(ids), 10, allowed)[1]
        shared = np.array([((as_dense(index.rows(n)) == rows) * surprises).sum(1) for n in found.T])
        needed = np.maximum(
            0.6 * surprises.sum(axis=1), 2 * np.log(len(index) / _FALSE_ALARMS**0.5)
        )
        ranks, places = np.nonzero(shared > needed)
        return np.array([ids[places], found[places, ranks]])

    some = sample(asking, _SAMPLE)
    if len(np.unique(among(some)[0])) > max(least_share, _COMMON_SHARE) * len(some):
        pairs += [among(asking[part]) for part in row_blocks(len(asking), index.n_columns // 16)]
    return np.hstack(pairs)


def _near_pairs(
    index: Index, asking: np.ndarray, distinct: np.ndarray, largest: int, least_share: float
) -> np.ndarray:
    """Return a line of rows and a line of their near copies. A sample says whether to look."""
    pairs, allowed = [np.empty((2, 0), np.int64)], np.zeros(index.next_id, bool)
    allowed[distinct] = True
    if (k := min(max(2 * largest, 20), len(distinct) - 1)) < _FEWEST_NEIGHBORS or not len(asking):
        return pairs[0]
    distances = _distances(index, index.search(Stored(sample(asking, _SAMPLE)), k, allowed)[0])
    dimension = _dimension(distances)
    counts = _copy_counts(distances[:, : largest + 1], dimension)
    if not counts.any() or np.mean(counts > 0) < least_share:
        return pairs[0]
    # Only as many neighbours, and as far, as the sample's copies would need.
    reach = min(k, largest + 1, 2 * int(np.quantile(counts[counts > 0], 0.99)) + 2)
    widest = np.quantile(distances[counts > 0, counts[counts > 0] - 1], 0.99)
    radius = max(2 * widest * _jumps(1, dimension), 1e-7 * float(np.median(distances[:, -1])))
    spec = QuerySpec(reach, radius ** _power(index) if len(asking) > _SAMPLE else np.inf)
    for some, neighborhoods in batches(index, Stored(asking), spec, allowed, reach):
        is_found = np.arange(reach) < (neighborhoods.stops - neighborhoods.starts)[:, None]
        places = np.minimum(
            neighborhoods.starts[:, None] + np.arange(reach), len(neighborhoods.ids) - 1
        )
        if is_found.any():
            found = np.where(is_found, _distances(index, neighborhoods.distances[places]), radius)
            rows, ranks = np.nonzero(np.arange(reach) < _copy_counts(found, dimension)[:, None])
            pairs.append(np.array([some.ids[rows], neighborhoods.ids[places[rows, ranks]]]))
    return np.hstack(pairs)


def _dimension(distances: np.ndarray) -> float:
    """Twice as many rows lie within 2 ** (1 / D) times the distance."""
    with np.errstate(all="ignore"):
        growth = np.log2(distances[:, -1] / distances[:, distances.shape[1] // 2 - 1])
    growth = growth[np.isfinite(growth)]
    return 1 / max(float(np.median(growth)), 1e-3) if len(growth) else 1


def _power(index: Index) -> int:
    return 2 if index.capabilities.is_squared else 1


def _distances(index: Index, found: Any) -> np.ndarray:
    """Return distances that grow in step with a change in the rows."""
    return np.asarray(found) ** (1 / _power(index))


def _jumps(counts: Any, dimension: float, least: float = _LEAST_JUMP) -> Any:
    return np.maximum(least, _FALSE_ALARMS ** (-1 / (max(dimension, 1) * counts)))


def _copy_counts(distances: np.ndarray, dimension: float, least: float = _LEAST_JUMP) -> np.ndarray:
    """For each line of rising distances, return how many come before the last jump."""
    counts = np.arange(1, distances.shape[1])
    is_jump = distances[:, 1:] > _jumps(counts, dimension, least) * distances[:, :-1]
    return (counts * (is_jump & np.isfinite(distances[:, 1:]))).max(axis=1)
