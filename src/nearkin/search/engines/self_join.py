"""The engine for a scan whose queries are its own rows: each pair is bounded once, not twice.

Blocks of rows meet as in a round-robin tournament, so that no two threads write to one list. The
rows are in a random order, so after a share f of them a row has met about k f of its k nearest,
and its limit can be set by those. The scan searches again for a row whose limit proves too low.
"""

import math
from functools import partial
from typing import Any

import numpy as np

from nearkin.kernels.bounds import join as kernels
from nearkin.kernels.bounds.join import GIVEN_UP, Join, Lists
from nearkin.kernels.codegen.binding import bind
from nearkin.kernels.codegen.compress import LANES
from nearkin.kernels.tiles.base import ERROR, Codes, Tile
from nearkin.kernels.tiles.norms import Slack
from nearkin.kernels.topk.collect import UNTAGGED, Exclusion
from nearkin.search.engines.base import Batch, Engine
from nearkin.search.engines.collector import NOTHING_EXCLUDED, QuerySpec
from nearkin.search.engines.scan import Scan
from nearkin.search.quantization.packing import seated
from nearkin.search.quantization.scalar import Int16Quantizer, Quantizer
from nearkin.search.rows.base import Rows
from nearkin.utils.containers.arrays import aligned_zeros, row_blocks
from nearkin.utils.threads import for_each, spans

LEAST_SHARE = 0.7  # of the rows, that must be queries
_FEWEST_ROWS = 4000
_CACHE_BYTES = 1 << 18
_TASK_CYCLES = 1e8  # at most, so that Ctrl-C is felt


def suits(rows: Rows, spec: QuerySpec, spare_bytes: int, scan: Any = None) -> bool:
    """Say whether a join could repay itself, and keep the promise on memory.

    Until the scan is known, its codes are taken to be bytes.
    """
    if spec.has_radius or len(rows) < max(_FEWEST_ROWS, 40 * spec.k):
        return False
    code_bytes = scan.quantizer.column_bytes * scan.quantizer.width if scan else rows.width
    # Beside the rows are their fine codes, the scan's codes, and those again in two forms.
    held = rows.row_bytes + 2 * rows.width + 3 * code_bytes + 8 * _capacity(spec.k)
    # The lists may take the answer's room, since they shrink before it is written.
    promised = 2.5 * max(rows.row_bytes, 4 * rows.width) + 16 * spec.k
    return len(rows) * (held - promised) <= spare_bytes


def _capacity(k: int) -> int:
    return -(-(3 * k // 2 + 32) // LANES) * LANES


def _rank(k: int, share: float) -> int:
    """Return a rank among a share of the rows that is seldom nearer than the k-th of all."""
    return min(k, math.ceil(k * share + 2.8 * math.sqrt(k * share * (1 - share)) + 1.5))


class SelfJoin(Engine):
    """Its queries must come with their positions, and with no neighbours yet."""

    batch_size, splits_rows = 2400, False
    query_bytes, neighbor_bytes = 1000, 100

    def __init__(
        self, scan: Scan, rows: Rows, k: int, tags: np.ndarray | None, skips_own: bool, threads: int
    ) -> None:
        """`tags` are those of the rows that the scan proposes. With `skips_own`, each row also has
        its tag as a query."""
        self._scan, self.duplicates = scan, scan.duplicates
        self._positions = np.random.default_rng(0).permutation(rows.distinct.positions)
        self._places = _places_of(self._positions, rows)
        exclusion = NOTHING_EXCLUDED
        if tags is not None:
            # Identical rows share a list, though each may have other rows to skip.
            tags, is_alone = tags[self._positions], np.bincount(self._places) == 1
            exclusion = Exclusion(tags, np.where(skips_own & is_alone, tags, UNTAGGED))
        join = _encoded(scan.quantizer, rows, self._positions, exclusion, threads)
        lists = _empty_lists(len(join.queries.words), k)
        _play(join, lists, k, scan.panel_cycles / join.tile.rows, threads)
        self._lines, self._counts, self._limits = lists.places, lists.counts, lists.limits

    def search(self, batch: Batch) -> None:
        assert batch.positions is not None
        places = self._places[batch.positions]
        starts = np.append(0, np.cumsum(self._counts[places], dtype=np.int64))
        picks = np.empty(starts[-1], np.int32)
        kernels.take(self._lines, self._counts, places, self._positions, starts, picks)
        batch.verify(starts, picks)
        is_open = ~(self._scan.quantizer.limits(batch.cutoffs()) <= self._limits[places])
        if is_open.any():
            batch.collector.forget(is_open)
            again = np.flatnonzero(is_open)
            for part in spans(len(again), self._scan.batch_size):
                with batch.only(again[part]) as some:
                    self._scan.search(some)


def _places_of(positions: np.ndarray, rows: Rows) -> np.ndarray:
    """Return each row's place, which identical rows share."""
    places = np.empty(len(rows), np.int32)
    places[positions] = np.arange(len(positions))
    if (duplicates := rows.distinct.duplicates) is not None:
        places[duplicates.members] = places.repeat(np.diff(duplicates.spans).ravel())
    return places


def _encoded(
    quantizer: Quantizer, rows: Rows, positions: np.ndarray, exclusion: Exclusion, threads: int
) -> Join:
    tile = quantizer.tile
    unit = math.lcm(tile.rows, tile.queries)
    picks = np.resize(positions, len(positions) + -len(positions) % unit)

    def coded(by: Quantizer, stride: int, seats: bool) -> Codes:
        shapes = by.encode(rows.points, picks[:1], True)
        widths = (-(-shapes.words.shape[1] // stride) * stride, *(a.shape[1] for a in shapes[1:]))
        pairs = zip(shapes, widths, strict=True)
        whole = Codes(*(aligned_zeros((len(picks), n), a.dtype.type) for a, n in pairs))

        def fill(block: slice) -> None:
            codes = by.encode(rows.points, picks[block], True)
            codes.metadata[:, ERROR] *= by.slack.stretch
            for out, part in zip(whole, seated(tile, codes) if seats else codes, strict=True):
                out[block][: len(part), : part.shape[1]] = part

        for_each(fill, row_blocks(len(picks), rows.width, unit), threads)
        return whole

    queries = coded(quantizer, 1, True)
    finer: tuple[Tile | None, Slack, Codes] = None, quantizer.slack, queries
    if isinstance(quantizer, Int16Quantizer):
        fine = Int16Quantizer(rows, None)
        finer = fine.tile, fine.slack, coded(fine, fine.tile.rows * fine.tile.word, False)
    panels = Scan(rows, quantizer, picks).codes
    return Join(tile, quantizer.slack, panels, queries, *finer, exclusion, len(positions))


def _empty_lists(count: int, k: int) -> Lists:
    shape = count + 1, _capacity(k)
    return Lists(
        places=np.empty(shape, np.int32),
        lower=np.empty(shape, np.float32),
        counts=np.zeros(count, np.int32),
        prune_at=np.full(count, 2 * LANES, np.int32),
        limits=np.full(count, np.inf, np.float32),
        reach=np.full(count, np.inf, np.float32),
    )


def _play(join: Join, lists: Lists, k: int, pair_cycles: float, threads: int) -> None:
    tile, count = join.tile, len(lists.counts)
    unit = math.lcm(tile.rows, tile.queries)
    # With an odd number of blocks, each round has one that meets itself. Early guesses need many
    # rounds, and each round should give all threads the same number of meetings.
    wanted = max(24, count / math.sqrt(_TASK_CYCLES / pair_cycles), 4 * threads)
    blocks = min(2 * threads * math.ceil(wanted / (2 * threads)), count // unit // 2 * 2 + 2) - 1
    edges = (np.arange(blocks + 1) * (count // unit) // blocks * unit).tolist()
    row_bytes = join.queries.words.shape[1] + join.fine.words.shape[1]
    visit = min(512, _CACHE_BYTES // row_bytes) // tile.rows * tile.rows or tile.rows

    def scratch() -> tuple[np.ndarray, np.ndarray]:
        return np.empty((tile.queries, tile.rows), np.float32), np.empty(tile.queries, np.int64)

    join_blocks = bind(kernels.join_blocks, (join, lists), (0, 0), (0, 0), 0, 0, *scratch())

    def meet(rank: int, pair: tuple[int, int]) -> None:
        one, other = ((edges[block], edges[block + 1]) for block in pair)
        join_blocks(one, other, visit, rank, *scratch())

    for turn in range(blocks):
        pairs = [(one, other) for one in range(blocks) if one <= (other := (turn - one) % blocks)]
        for_each(partial(meet, _rank(k, (turn + 1) / blocks)), pairs, threads)
        if np.mean(lists.limits[:1000] == GIVEN_UP) > 0.5:  # Too many rows tie.
            lists.limits[:], lists.counts[:] = GIVEN_UP, 0
            return
    parts = spans(join.size, 4096)
    for_each(lambda part: kernels.finish(join, lists, part.start, part.stop, k), parts, threads)
