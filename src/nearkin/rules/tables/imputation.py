"""The rule that fills a gap from the nearest rows that have the missing column."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from nearkin.kernels.rules.votes import Neighborhoods
from nearkin.rules import averaging, weighting
from nearkin.rules.batches import BATCH_NEIGHBORS
from nearkin.rules.scaling import center_and_spread
from nearkin.rules.tables.schema import Schema
from nearkin.rules.voting import ClassVote
from nearkin.rules.weighting import NO_ROW_WEIGHTS, Weights
from nearkin.search.engines.self_join import LEAST_SHARE
from nearkin.search.index import Index
from nearkin.search.metrics.functions import AllowingNan
from nearkin.utils.checks import check_choice, check_count
from nearkin.utils.errors import InputError
from nearkin.utils.threads import spans


class ImputeParams(NamedTuple):
    k: int
    weights: Weights = "uniform"
    aggregate: str = "mean"

    def checked(self) -> ImputeParams:
        check_count("n_neighbors", self.k)
        check_choice("aggregate", self.aggregate, ("mean", "median"))
        if weighting.parse(self.weights).needs_scale:
            raise InputError(f"weights cannot be a kernel such as {self.weights!r} here")
        return self


class Donors:
    """Rows that lend their values: float64, with NaN for gaps and a category as its number."""

    def __init__(
        self, numbers: np.ndarray, layout: Schema, scale: str | None, metric: Any = "nan_euclidean"
    ) -> None:
        if scale is not None:
            check_choice("scale", scale, ("standard", "minmax", "robust"))
        if callable(metric):
            metric = AllowingNan(partial(metric, missing_values=np.nan))
        else:
            check_choice("metric", metric, ["nan_euclidean"])
        self.numbers, self.layout, self._is_scaled = numbers, layout, scale is not None
        self._is_known = ~np.isnan(numbers.T, order="C")
        self.counts = np.count_nonzero(self._is_known, axis=1)  # of each column's values
        self._centers, self._spreads = np.zeros(len(self.counts)), np.ones(len(self.counts))
        for j in np.flatnonzero(self.counts) if scale else ():
            if layout.categories[j] is None and np.ptp(cells := numbers[self._is_known[j], j]):
                center, spread = center_and_spread(cells[:, None], scale or "")
                self._centers[j], self._spreads[j] = center.item(), spread.item()
        self.index = Index(self._points(numbers), metric, copy=False)

    def _points(self, numbers: np.ndarray) -> np.ndarray:
        scaled = (numbers - self._centers) / self._spreads if self._is_scaled else numbers
        return self.layout.for_distance(scaled)

    def filled(self, numbers: np.ndarray, params: ImputeParams) -> np.ndarray:
        """Return a copy with no gaps. A column of which no donor has a value gets 0.

        One search serves all of a row's gaps, if it goes deep enough to find k donors for each.
        The few cells for which it does not get a deeper one, and then one among their donors alone.
        """
        missing, k = np.isnan(numbers), params.k
        filled, points = np.where(missing, 0, numbers), self._points(numbers)
        missing &= self.counts > 0
        for columns, depth, allowed in self._rounds(missing, k):
            lacking = np.flatnonzero(missing[:, columns].any(axis=1))
            if len(lacking) > LEAST_SHARE * len(numbers) and numbers.shape == self.numbers.shape:
                lacking = np.arange(len(numbers))  # These may be the donors, whose join is quicker.
            for part in spans(len(lacking), max(1, BATCH_NEIGHBORS // depth)):
                rows = lacking[part]
                distances, ids = self.index.search(points[rows], depth, allowed)
                for j in columns:
                    if len(lines := np.flatnonzero(missing[rows, j])):
                        wanted = min(k, self.counts[j])
                        done, neighborhoods = _first(
                            distances[lines], ids[lines], self._is_known[j], wanted
                        )
                        missing[rows[lines[done]], j] = False
                        filled[rows[lines[done]], j] = self._values(j, neighborhoods, params)
        return filled

    def _rounds(
        self, missing: np.ndarray, k: int
    ) -> Iterator[tuple[np.ndarray, int, np.ndarray | None]]:
        """Yield columns, how deep to search, and among which rows, as the caller closes
        `missing`."""
        count = len(self.numbers)
        is_usual = missing.any(axis=0) & (self.counts > 0.2 * count)
        rarest = (self.counts[is_usual] / count).min(initial=1)
        depth = int((k + 1 + 3 * np.sqrt(k * (1 - rarest))) / rarest)
        for times in (1, 5):
            yield np.flatnonzero(is_usual), min(times * depth, count), None
        for j in np.flatnonzero(missing.any(axis=0)):
            yield np.array([j]), int(min(k, self.counts[j])), self._is_known[j]

    def _values(self, j: int, neighborhoods: Neighborhoods, params: ImputeParams) -> np.ndarray:
        """A cell with no donor at a defined distance is filled from the whole column."""
        votes = weighting.parse(params.weights).votes(neighborhoods, NO_ROW_WEIGHTS)
        is_known, lent = self._is_known[j], self.numbers[neighborhoods.ids, j]
        neighborhoods = neighborhoods._replace(
            ids=np.arange(len(lent))
        )  # so that the column need not be copied
        if categories := self.layout.categories[j]:
            sizes = np.bincount(self.numbers[is_known, j].astype(np.intp), None, len(categories))
            classes, codes = np.arange(len(categories)), lent.astype(np.int32)
            vote = ClassVote(classes, codes, NO_ROW_WEIGHTS, tie_break="nearest", known_sizes=sizes)
            return vote.winners(neighborhoods, votes)
        if params.aggregate == "median":
            values = averaging.quantiles(neighborhoods, votes, lent[None], np.array([0.5])).ravel()
        else:
            values = averaging.means(neighborhoods, votes, lent[None]).ravel()
        if (is_lonely := np.isnan(values)).any():
            values[is_lonely] = getattr(np, params.aggregate)(self.numbers[is_known, j])
        return values


def _first(
    distances: np.ndarray, ids: np.ndarray, is_known: np.ndarray, k: int
) -> tuple[np.ndarray, Neighborhoods]:
    """Return the lines that have k donors, or no more to find, and those lines' first k donors."""
    lends = is_known[ids]
    ranks = np.cumsum(lends, axis=1, dtype=np.int32)
    done = (ranks[:, -1] >= k) | (distances[:, -1] == np.inf)
    chosen = lends & (ranks <= k) & done[:, None]
    stops = np.cumsum(counts := np.minimum(ranks[done, -1], k), dtype=np.int64)
    return done, Neighborhoods(
        stops - counts, stops, distances[chosen], ids[chosen], np.zeros(len(stops))
    )
