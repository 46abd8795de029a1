"""The engine that bounds every pair with a tile, on narrow codes."""

import numpy as np

from nearkin.kernels import scan as kernels
from nearkin.kernels.ordering import PADDING
from nearkin.kernels.points import Points
from nearkin.kernels.shortlist import Shortlist, take
from nearkin.kernels.tiles import ERROR, FACTS, Codes
from nearkin.search.arrays import aligned_zeros, row_blocks
from nearkin.search.batch import Batch, Engine
from nearkin.search.coders import Coder
from nearkin.search.collector import EVERY
from nearkin.search.panels import NO_STARTS, empty_panels, interleave
from nearkin.search.rows import Rows
from nearkin.search.threads import for_each

OFFER_CYCLES = 60  # to put one row on a shortlist, and to drop it again
_CHECKPOINT_CYCLES = 200_000  # less scanning than this does not repay a return to Python


class Scan(Engine):
    def __init__(self, rows: Rows, coder: Coder) -> None:
        self._coder, self._tile, self.twins = coder, coder.tile, rows.distinct.twins
        self._pair_cycles = coder.pair_cycles(coder.width) * rows.norm_effort
        self.batch_size = 960 if coder.width <= 32 else 480 if coder.width <= 256 else 240

        lanes = self._tile.rows
        self._positions = _scrambled(coder.in_order(rows), lanes)
        words = empty_panels(self._tile, len(self._positions), coder.width * coder.column_bytes)
        self._codes = Codes(words, aligned_zeros((len(words), FACTS, lanes), np.float32), NO_STARTS)
        self._block = int(np.clip((1 << 18) // words.shape[1], 1, 512 // lanes))

        def encode_block(block: slice) -> None:
            codes = self._encode(rows.points, np.maximum(self._positions[block], 0), False)
            panels = slice(block.start // lanes, block.stop // lanes)
            interleave(self._tile, codes.words, words[panels])
            self._codes.facts[panels] = codes.facts.reshape(-1, lanes, FACTS).transpose(0, 2, 1)

        blocks = row_blocks(len(self._positions), rows.width, lanes)
        for_each(encode_block, blocks, rows.threads)

    def _encode(self, points: Points, picks: np.ndarray, as_queries: bool) -> Codes:
        codes = self._coder.encode(points, picks, as_queries)
        codes.facts[:, ERROR] *= self._coder.slack.stretch
        return codes

    def search(self, batch: Batch) -> None:
        tile, count, k = self._tile, len(batch), batch.collector.goal.k
        # The last tile is filled with copies of a query, which a reach of -NaN keeps quiet.
        picks = np.minimum(np.arange(count + -count % tile.queries, dtype=np.int32), count - 1)
        queries = self._encode(batch.queries, picks, True)
        scratch = kernels.Scratch(
            np.full(len(picks), -np.nan, np.float32),
            np.empty((tile.queries, tile.rows), np.float32),
            np.empty(tile.queries, np.int64),
        )
        room = 512 + (8 * -(-k // 2) if k < EVERY else 0)
        shortlist = _empty_shortlist(count, room + self._block * tile.rows, k)
        shortlist.limits[:] = self._coder.limits(batch.collector.cutoffs)
        starts, taken = np.zeros(count + 1, np.int64), np.empty_like(shortlist.rows)

        def verify(above: int, most: int) -> None:
            take(shortlist, above, most, starts, taken)
            if starts[-1]:
                batch.verify(starts, taken)
                limits = self._coder.limits(batch.collector.cutoffs)
                np.minimum(shortlist.limits, limits, out=shortlist.limits)

        part = batch.part(len(self._codes.words))
        panel_cycles = count * tile.rows * self._pair_cycles
        panel = part.start
        checkpoint = panel + max(self._block, int(_CHECKPOINT_CYCLES / panel_cycles))
        if self._coder.slack.unseen:  # There is no limit at all before the first checkpoint.
            checkpoint = part.start + min(self._block, 4 + 4 * k // tile.rows)
        while panel < part.stop:
            panel, offers = kernels.scan(
                tile, self._codes, self._positions, queries, self._coder.slack, batch.exclusion,
                panel, min(checkpoint, part.stop), self._block, shortlist, scratch,
            )  # fmt: skip
            batch.survivor_cycles += offers * OFFER_CYCLES
            # Where upper bounds are loose, the true distances of the likeliest rows give a better
            # limit. It improves with the logarithm of the rows seen, and so is renewed as often.
            if panel < min(checkpoint, part.stop):
                verify(room * 3 // 4, k)
                verify(room * 3 // 4, EVERY)
            elif panel < part.stop:
                verify(min(4 * k + 16, room * 3 // 4), k)
                verify(room, EVERY)
                checkpoint += 2 * (panel - part.start)
        if count > 1 or self._coder.slack.unseen:
            verify(2 * k, k)
        verify(0, EVERY)
        batch.bound_cycles += (part.stop - part.start) * panel_cycles


def _scrambled(positions: np.ndarray, lanes: int) -> np.ndarray:
    """Shuffle whole panels, or sorted rows could each beat the one before. -1 fills the last."""
    panels = np.append(positions, np.full(-len(positions) % lanes, -1, np.int32)).reshape(-1, lanes)
    return panels[np.random.default_rng(0).permutation(len(panels))].ravel()


def _empty_shortlist(queries: int, capacity: int, k: int) -> Shortlist:
    size = queries * capacity + PADDING
    return Shortlist(
        rows=np.empty(size, np.int32),
        lower=np.empty(size, np.float32),
        upper=np.empty(size, np.float32),
        counts=np.zeros(queries, np.int64),
        limits=np.empty(queries, np.float32),
        tighten_at=np.full(queries, k),
        capacity=capacity,
        k=k,
    )
