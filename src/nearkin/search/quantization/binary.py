"""Quantizers for the metrics that count columns: Hamming and the boolean ones."""

import numpy as np

from nearkin.kernels.distance.formulas import Boolean, Hamming
from nearkin.kernels.distance.points import Points
from nearkin.kernels.tiles.base import COUNT, ERROR, SCALE, Codes
from nearkin.kernels.tiles.counts import ByteMatches, SharedBits
from nearkin.kernels.tiles.norms import Norm, Slack
from nearkin.kernels.tiles.vetting import vetted
from nearkin.search.quantization.packing import blank_codes
from nearkin.search.quantization.scalar import Quantizer
from nearkin.search.rows.base import Rows
from nearkin.search.rows.space import rounding_fuzz
from nearkin.utils.containers.arrays import row_blocks
from nearkin.utils.threads import for_each

_FOUR_BITS = np.arange(16, dtype=np.uint8)
_SHARED = np.bitwise_count(_FOUR_BITS[:, None] & _FOUR_BITS)


def _packed(values: np.ndarray) -> np.ndarray:
    return np.packbits(values if values.dtype in (np.uint8, bool) else values != 0, axis=1)


def _count_bits(packed: np.ndarray) -> np.ndarray:
    return np.einsum("ij->i", np.bitwise_count(packed), dtype=np.uint16)


def bit_codes(values: np.ndarray, as_queries: bool) -> Codes:
    """Code which values are not 0, for `SharedBits`."""
    packed = _packed(values)
    words = np.stack([packed >> 4, packed & 15], axis=-1).reshape(len(values), -1)
    codes = blank_codes(
        _SHARED.take(words, axis=0).reshape(len(values), -1) if as_queries else words
    )
    codes.metadata[:, COUNT], codes.metadata[:, SCALE] = _count_bits(packed), values.shape[1]
    return codes


def hashed_bytes(values: np.ndarray, rows: Rows) -> np.ndarray:
    """Return a byte for each value, which is the same for values that are equal to a row's."""
    if rows.values.dtype == np.uint8:  # Any other value equals no row's, whatever its code.
        return np.clip(values, 0, 255).astype(np.uint8)
    bits = np.add(values, 0, dtype=np.float64).view(np.uint64)  # without the sign of -0.0
    return ((bits ^ (bits >> 32)) * np.uint64(0x9E3779B97F4A7C15) >> 56).astype(np.uint8)


def boolean_formula(rows: Rows) -> Boolean | None:
    """Return the metric as a formula on counts of bits, if it is one for these rows."""
    formula = rows.metric.formula
    if isinstance(formula, Hamming) and rows.are_bits:
        return Boolean("hamming")
    return formula if isinstance(formula, Boolean) else None


class CountingQuantizer(Quantizer):
    """Lengths are the metric's own distances."""

    unseen = 0.0

    def __init__(self, rows: Rows) -> None:
        self.width = rows.width
        self.slack = Slack.of(rounding_fuzz(0), unseen=self.unseen)

    def limits(self, distances: np.ndarray) -> np.ndarray:
        return np.minimum(distances, 3).astype(np.float32)  # None of these metrics exceeds 2.


class BitQuantizer(CountingQuantizer):
    name, column_bytes = "bit", 1 / 4

    def __init__(self, rows: Rows) -> None:
        super().__init__(rows)
        formula = boolean_formula(rows)
        assert formula is not None
        self.tile = vetted(SharedBits, Norm(), formula)
        self._compares_values = formula.name == "hamming"

    def in_order(self, rows: Rows) -> np.ndarray:
        counts, positions = np.empty(len(rows), np.uint16), rows.distinct.positions

        def count(block: slice) -> None:
            counts[block] = _count_bits(_packed(rows.values[block]))

        for_each(count, row_blocks(len(rows), rows.width // 4), rows.threads)
        return positions[np.argsort(counts[positions], kind="stable")]

    def encode(self, points: Points, picks: np.ndarray, as_queries: bool) -> Codes:
        codes = bit_codes(values := points.values.take(picks, axis=0), as_queries)
        if as_queries and self._compares_values:  # A 2 differs from a 1, though its bit does not.
            codes.metadata[:, ERROR] = ((values != 0) & (values != 1)).mean(axis=1)
        return codes


class CategoryQuantizer(CountingQuantizer):
    """Hash each value to a byte. Bytes that differ prove that values do, so it is a lower bound."""

    name, column_bytes = "category", 1
    unseen = np.inf

    def __init__(self, rows: Rows) -> None:
        super().__init__(rows)
        self._rows, self.tile = rows, ByteMatches(Norm())

    def encode(self, points: Points, picks: np.ndarray, as_queries: bool) -> Codes:
        values = points.values.take(picks, axis=0)
        codes = blank_codes(np.zeros((len(picks), self.width + -self.width % 4), np.uint8))
        codes.words[:, : self.width] = hashed_bytes(values, self._rows)
        codes.metadata[:, COUNT], codes.metadata[:, SCALE] = codes.words.shape[1], 1 / self.width
        return codes


def counting_quantizer(rows: Rows) -> type[CountingQuantizer] | None:
    if rows.width >= 1 << 16:  # The tile counts bits in 16.
        return None
    if boolean_formula(rows):
        return BitQuantizer
    return CategoryQuantizer if isinstance(rows.metric.formula, Hamming) else None
