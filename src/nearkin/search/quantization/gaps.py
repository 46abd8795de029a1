"""Quantizers for the metrics that skip gaps. These are no lengths, so only a scan bounds them."""

import numpy as np

from nearkin.kernels.distance.formulas import Gower, NanEuclidean
from nearkin.kernels.distance.points import Dense, Points
from nearkin.kernels.tiles.base import COUNT, ERROR, Codes
from nearkin.kernels.tiles.differences import FloatsWithNan
from nearkin.kernels.tiles.norms import CappedNorm, Slack
from nearkin.search.metrics.geometry import Geometry
from nearkin.search.quantization.packing import blank_codes
from nearkin.search.quantization.scalar import Quantizer
from nearkin.search.rows.base import Rows
from nearkin.search.rows.space import Space, rounding_fuzz
from nearkin.utils.sampling import sample


class NanQuantizer(Quantizer):
    """For `nan_euclidean`."""

    name, column_bytes = "float32 with gaps", 4

    def __init__(self, rows: Rows) -> None:
        self._space, self.width = (
            Space(Geometry(), rows.points, rows.distinct.positions),
            rows.width,
        )
        self.tile, self.slack = FloatsWithNan(), self._space.slack(rows.width)

    def limits(self, distances: np.ndarray) -> np.ndarray:
        return self._space.limits(distances)

    def encode(self, points: Points, picks: np.ndarray, as_queries: bool) -> Codes:
        missing = np.isnan(values := points.values.take(picks, axis=0))
        filled = Dense(np.where(missing, self._space.center, values), points.summaries)
        placed = self._space.place(filled, np.arange(len(picks), dtype=np.int32))
        placed.coordinates[:, : self.width][missing] = np.nan
        codes = blank_codes(placed.coordinates)
        # An error is scaled up with the distance: by √width, if only one column is shared.
        codes.metadata[:, ERROR] = self._space.error_length(placed.errors()) * np.sqrt(self.width)
        codes.metadata[:, COUNT] = self.width
        return codes


class GowerQuantizer(Quantizer):
    """Numbers are coded in units of their ranges, and categories by their ranks."""

    name, column_bytes = "float32 Gower", 4

    def __init__(self, rows: Rows) -> None:
        self.width, self.tile = rows.width, FloatsWithNan(CappedNorm())
        self.slack = Slack.of(rounding_fuzz(rows.width))
        self._ranges, values = rows.metric.parameters.columns[0], rows.points.values
        self._categories = {j: np.unique(values[:, j]) for j in np.flatnonzero(self._ranges == 0)}
        some = np.sort(values[sample(rows.positions, 255)].astype(np.float64), axis=0)
        middles = np.count_nonzero(some == some, axis=0) // 2  # NaN sorts last.
        self._center = np.nan_to_num(some[middles, np.arange(rows.width)])

    def limits(self, distances: np.ndarray) -> np.ndarray:
        return distances.astype(np.float32)

    def encode(self, points: Points, picks: np.ndarray, as_queries: bool) -> Codes:
        values = points.values.take(picks, axis=0).astype(np.float64)
        with np.errstate(over="ignore"):
            coordinates = (values - self._center) / np.where(self._ranges, self._ranges, np.inf)
            codes = blank_codes(coordinates := coordinates.astype(np.float32))
        # The mean of the columns' roundings is at most the largest. Some may underflow.
        largest = np.fmax.reduce(np.abs(coordinates), axis=1, initial=2.0**-90)
        codes.metadata[:, ERROR], codes.metadata[:, COUNT] = largest * 2.0**-23, 1
        for j, known in self._categories.items():
            ranks = np.searchsorted(known, values[:, j])
            is_known = known.take(ranks, mode="clip") == values[:, j]
            coordinates[:, j] += np.where(is_known, ranks, -1)  # A gap stays one.
        return codes


def gap_quantizer(rows: Rows) -> type[NanQuantizer | GowerQuantizer] | None:
    if rows.width >= 1 << 20:
        return None
    if isinstance(rows.metric.formula, Gower) and len(rows) <= 1 << 24:  # Ranks must fit float32.
        return GowerQuantizer
    return NanQuantizer if isinstance(rows.metric.formula, NanEuclidean) else None
