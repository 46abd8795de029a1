"""Quantizers for Canberra and Bray-Curtis distance, which only a scan bounds.

Rounding two values to float32 moves a ratio of their difference to their size by under 2⁻²³.
"""

import numpy as np

from nearkin.kernels.distance.formulas import BrayCurtis, Canberra
from nearkin.kernels.distance.points import Points
from nearkin.kernels.tiles.base import ERROR, Codes
from nearkin.kernels.tiles.norms import Norm, Slack
from nearkin.kernels.tiles.ratios import RatioOfSums, SummedRatios
from nearkin.search.quantization.packing import blank_codes
from nearkin.search.quantization.scalar import Quantizer
from nearkin.search.rows.base import Rows
from nearkin.search.rows.space import rounding_fuzz

_WIDEST = 1 << 20
_RANGE = 2.0**100  # Sizes beyond this, or below its inverse, are coded as 0.


def _in_range(points: Points, picks: np.ndarray) -> tuple[Codes, np.ndarray]:
    """Return float32 codes, and the number of cells that each point has lost."""
    values = points.values.take(picks, axis=0)
    if values.dtype.kind != "f":
        return blank_codes(values.astype(np.float32)), np.zeros(len(values))
    sizes = np.abs(values)
    is_lost = (sizes > np.float64(_RANGE)) | ((sizes < np.float64(1 / _RANGE)) & (sizes > 0))
    values[is_lost] = 0
    return blank_codes(values.astype(np.float32)), np.count_nonzero(is_lost, axis=1)


class CanberraQuantizer(Quantizer):
    name, column_bytes = "float32 Canberra", 4

    def __init__(self, rows: Rows) -> None:
        self.width, self.tile = rows.width, SummedRatios(Norm())
        self.slack = Slack.of(rounding_fuzz(rows.width))

    def limits(self, distances: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            return distances.astype(np.float32)

    def encode(self, points: Points, picks: np.ndarray, as_queries: bool) -> Codes:
        codes, lost = _in_range(points, picks)
        codes.metadata[:, ERROR] = lost + self.width * 2.0**-23  # No term is more than 1.
        return codes


class BrayCurtisQuantizer(Quantizer):
    name, column_bytes = "float32 Bray-Curtis", 4

    def __init__(self, rows: Rows) -> None:
        self.width, self.tile = rows.width, RatioOfSums(Norm())
        self.slack = Slack.of(rounding_fuzz(rows.width))

    def limits(self, distances: np.ndarray) -> np.ndarray:
        return (1 - 1 / (1 + distances)).astype(np.float32)

    def encode(self, points: Points, picks: np.ndarray, as_queries: bool) -> Codes:
        codes, lost = _in_range(points, picks)
        codes.metadata[:, ERROR] = (lost > 0) + 2.0**-23  # Nor is the whole ratio.
        return codes


def ratio_quantizer(rows: Rows) -> type[CanberraQuantizer | BrayCurtisQuantizer] | None:
    if rows.width >= _WIDEST:
        return None
    if isinstance(rows.metric.formula, Canberra):
        return CanberraQuantizer
    return BrayCurtisQuantizer if isinstance(rows.metric.formula, BrayCurtis) else None
