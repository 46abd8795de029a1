"""The rule that fills a gap from the nearest rows that have the missing column."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from nearkin.estimators import averaging, weighting
from nearkin.estimators.batches import BATCH_NEIGHBOURS
from nearkin.estimators.parameters import check_choice, check_count
from nearkin.estimators.tables import Layout
from nearkin.estimators.voting import Ballot
from nearkin.estimators.weighting import NO_ROW_WEIGHTS, Weights
from nearkin.kernels.votes import Neighbourhoods
from nearkin.search.functions import AllowingGaps
from nearkin.search.index import Index
from nearkin.search.threads import spans
from nearkin.search.whitening import deviation
from nearkin.utils.errors import InputError

_SPREADS: dict[str, Any] = {
    "standard": deviation,
    "minmax": np.ptp,
    "robust": lambda known: np.subtract(*np.percentile(known, [75, 25])) or deviation(known),
}


class Lending(NamedTuple):
    k: int
    weights: Weights = "uniform"
    aggregate: str = "mean"

    def checked(self) -> "Lending":
        check_count("n_neighbors", self.k)
        check_choice("aggregate", self.aggregate, ("mean", "median"))
        if weighting.parse(self.weights, "nan_euclidean").needs_scale:
            raise InputError(f"weights cannot be a kernel such as {self.weights!r} here")
        return self


class Donors:
    """Rows that lend their values: float64, with NaN for gaps and a category as its number."""

    def __init__(
        self, numbers: np.ndarray, layout: Layout, scale: str | None, metric: Any = "nan_euclidean"
    ) -> None:
        if scale is not None:
            check_choice("scale", scale, _SPREADS)
        if callable(metric):
            metric = AllowingGaps(partial(metric, missing_values=np.nan))
        else:
            check_choice("metric", metric, ["nan_euclidean"])
        self.numbers, self.layout, self._is_scaled = numbers, layout, scale is not None
        self._is_known = ~np.isnan(numbers.T, order="C")
        self.counts = np.count_nonzero(self._is_known, axis=1)  # of each column's values
        self._centres, self._spreads = np.zeros(len(self.counts)), np.ones(len(self.counts))
        for j in np.flatnonzero(self.counts) if scale else ():
            if layout.categories[j] is None and np.ptp(cells := numbers[self._is_known[j], j]):
                self._centres[j], self._spreads[j] = np.median(cells), _SPREADS[scale or ""](cells)
        self.index = Index(self._points(numbers), metric, copy=False)

    def _points(self, numbers: np.ndarray) -> np.ndarray:
        scaled = (numbers - self._centres) / self._spreads if self._is_scaled else numbers
        return self.layout.for_distance(scaled)

    def filled(self, numbers: np.ndarray, lending: Lending) -> np.ndarray:
        """Return a copy with no gaps. A column of which no donor has a value gets 0.

        One search serves all of a row's gaps, if it goes deep enough to find k donors for each.
        The few cells for which it does not get a deeper one, and then one among their donors alone.
        """
        gaps, k = np.isnan(numbers), lending.k
        filled, points = np.where(gaps, 0, numbers), self._points(numbers)
        gaps &= self.counts > 0
        for columns, depth, allowed in self._rounds(gaps, k):
            lacking = np.flatnonzero(gaps[:, columns].any(axis=1))
            for part in spans(len(lacking), max(1, BATCH_NEIGHBOURS // depth)):
                rows = lacking[part]
                distances, ids = self.index.search(points[rows], depth, allowed)
                for j in columns:
                    if len(lines := np.flatnonzero(gaps[rows, j])):
                        wanted = min(k, self.counts[j])
                        done, hoods = _first(
                            distances[lines], ids[lines], self._is_known[j], wanted
                        )
                        gaps[rows[lines[done]], j] = False
                        filled[rows[lines[done]], j] = self._values(j, hoods, lending)
        return filled

    def _rounds(
        self, gaps: np.ndarray, k: int
    ) -> Iterator[tuple[np.ndarray, int, np.ndarray | None]]:
        """Yield columns, how deep to search, and among which rows, as the caller closes `gaps`."""
        count = len(self.numbers)
        is_usual = gaps.any(axis=0) & (self.counts > 0.2 * count)
        rarest = (self.counts[is_usual] / count).min(initial=1)
        depth = int((k + 1 + 3 * np.sqrt(k * (1 - rarest))) / rarest)
        for times in (1, 5):
            yield np.flatnonzero(is_usual), min(times * depth, count), None
        for j in np.flatnonzero(gaps.any(axis=0)):
            yield np.array([j]), int(min(k, self.counts[j])), self._is_known[j]

    def _values(self, j: int, hoods: Neighbourhoods, lending: Lending) -> np.ndarray:
        """A cell with no donor at a defined distance is filled from the whole column."""
        votes = weighting.parse(lending.weights, "").votes(hoods, NO_ROW_WEIGHTS)
        is_known, lent = self._is_known[j], self.numbers[hoods.ids, j]
        hoods = hoods._replace(ids=np.arange(len(lent)))  # so that the column need not be copied
        if categories := self.layout.categories[j]:
            sizes = np.bincount(self.numbers[is_known, j].astype(np.intp), None, len(categories))
            classes, codes = np.arange(len(categories)), lent.astype(np.int32)
            ballot = Ballot(classes, codes, NO_ROW_WEIGHTS, tie_break="nearest", known_sizes=sizes)
            return ballot.winners(hoods, votes)
        if lending.aggregate == "median":
            values = averaging.quantiles(hoods, votes, lent[None], np.array([0.5])).ravel()
        else:
            values = averaging.means(hoods, votes, lent[None]).ravel()
        if (is_lonely := np.isnan(values)).any():
            values[is_lonely] = getattr(np, lending.aggregate)(self.numbers[is_known, j])
        return values


def _first(
    distances: np.ndarray, ids: np.ndarray, is_known: np.ndarray, k: int
) -> tuple[np.ndarray, Neighbourhoods]:
    """Return the lines that have k donors, or no more to find, and those lines' first k donors."""
    lends = is_known[ids]
    ranks = np.cumsum(lends, axis=1, dtype=np.int32)
    done = (ranks[:, -1] >= k) | (distances[:, -1] == np.inf)
    chosen = lends & (ranks <= k) & done[:, None]
    stops = np.cumsum(counts := np.minimum(ranks[done, -1], k), dtype=np.int64)
    return done, Neighbourhoods(
        stops - counts, stops, distances[chosen], ids[chosen], np.zeros(len(stops))
    )
