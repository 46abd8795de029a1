"""The engine for edit distance: strings by length, with counts of their characters."""

from functools import partial

import numpy as np

from nearkin.kernels.distance.points import Sequences
from nearkin.kernels.sequences.sliced import BINS, BLOCK, Planes, slice_strings
from nearkin.kernels.sequences.string_scan import (
    RUN,
    Counted,
    Scratch,
    count_characters,
    scan,
)
from nearkin.search import costs
from nearkin.search.engines.base import Batch, Engine
from nearkin.search.engines.candidates import Candidate, Demand, Offers
from nearkin.search.metrics.base import some_points
from nearkin.search.metrics.sequences import EditDistance
from nearkin.search.rows.base import Rows
from nearkin.utils.containers.ragged import starts_of

_CODES = 1 << 16  # Rarer code points share these.
_MOST_CYCLES = 2e8  # between returns to Python, so that Ctrl-C is heard


def _bins_of(codes: np.ndarray) -> np.ndarray:
    """Give the commonest characters a bin each, and deal the others out over half of the bins."""
    counts = np.bincount(codes[:: 1 + len(codes) // 100_000] % _CODES)
    seen = np.flatnonzero(counts)
    bins = np.resize(np.arange(BINS // 2, BINS, dtype=np.uint8), _CODES)
    ranks = np.arange(len(seen))
    bins[seen[np.argsort(-counts[seen], kind="stable")]] = np.where(
        ranks < BINS, ranks, BINS - 1 - ranks % (BINS // 2)
    )
    return bins


class StringScan(Engine):
    batch_size = 256
    splits_rows = False

    def __init__(self, rows: Rows) -> None:
        positions, self.duplicates = rows.distinct
        lengths = rows.values.lengths[positions].astype(np.uint16)
        positions = positions[np.argsort(lengths, kind="stable")]
        strings = some_points(rows.points, positions)
        assert isinstance(strings, Sequences)
        counts = np.zeros((BINS, len(positions) + RUN), np.uint8)
        firsts = starts_of(np.bincount(lengths))
        bins, planes = _bins_of(strings.values), Planes.empty(np.diff(strings.starts))
        slice_strings(strings, bins, planes)
        earliest = np.minimum.reduceat(positions, np.arange(0, len(positions), BLOCK))
        self._counted = Counted(strings, positions, firsts, bins, counts, planes, earliest)
        count_characters(self._counted)

    def search(self, batch: Batch) -> None:
        queries, (k, _, keeps_ties) = batch.queries, batch.collector.spec
        assert isinstance(queries, Sequences)
        # If a query skips the first of some identical rows, the next may come after other ties.
        keeps_ties |= self.duplicates is not None and len(batch.exclusion.row_tags) > 0
        scratch, goal = Scratch.of(self._counted, queries), (k, keeps_ties, batch.collector.cutoffs)
        batch.verify_proposals(
            partial(scan, scratch, self._counted, queries, batch.exclusion, *goal, _MOST_CYCLES)
        )
        batch.bound_cycles += scratch.work[0]


def candidates(rows: Rows, demand: Demand) -> Offers:
    if not isinstance(rows.metric, EditDistance):
        return []
    build = costs.SETUP / 4 + len(rows) * costs.COUNT_CHARACTERS.at(rows.row_bytes / 4)
    query = len(rows) * rows.measure_cycles / 20
    return [Candidate("string scan", StringScan, partial(StringScan, rows), build, query)]
