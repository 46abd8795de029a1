"""Fill gaps from the nearest rows that have the missing column."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.impute import MissingIndicator
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from nearkin.estimators import averaging, weighting
from nearkin.estimators.base import BATCH_NEIGHBOURS, Transactional, parameters
from nearkin.estimators.parameters import check_choice, check_count
from nearkin.estimators.tables import Layout, with_columns
from nearkin.estimators.voting import Ballot
from nearkin.estimators.weighting import NO_ROW_WEIGHTS, Weights
from nearkin.kernels.votes import Neighbourhoods
from nearkin.search.encoding import as_frame
from nearkin.search.functions import AllowingGaps
from nearkin.search.index import Index
from nearkin.search.threads import spans

_SPREADS: dict[str, Any] = {
    "standard": lambda known: known.std(),
    "minmax": np.ptp,
    "robust": lambda known: np.subtract(*np.percentile(known, [75, 25])) or known.std(),
}


@dataclass(frozen=True)
class _Column:
    """One training column, and how its gaps are filled."""

    values: np.ndarray  # with 0 for a gap
    is_known: np.ndarray
    n_categories: int  # 0 for numbers
    aggregate: str

    def fill(self, hoods: Neighbourhoods, votes: np.ndarray) -> np.ndarray:
        """A cell with no donor at a defined distance is filled from the whole column."""
        if self.n_categories:
            classes, codes = np.arange(self.n_categories), self.values.astype(np.int32)
            return Ballot(classes, codes, self.is_known * 1.0, tie_break="nearest").winners(
                hoods, votes
            )
        if self.aggregate == "median":
            filled = averaging.quantiles(hoods, votes, self.values[None], np.array([0.5])).ravel()
        else:
            filled = averaging.means(hoods, votes, self.values[None]).ravel()
        if (gaps := np.isnan(filled)).any():
            filled[gaps] = getattr(np, self.aggregate)(self.values[self.is_known])
        return filled


@parameters
class KNNImputer(TransformerMixin, Transactional, BaseEstimator):
    """Fill each gap from the k nearest rows that have that column, as scikit-learn does.

    A data frame comes back as a frame, with its names and types. Its categories and booleans are
    filled with the neighbours' commonest value, and its whole numbers are rounded.

    Parameters
    ----------
    missing_values, n_neighbors, copy, add_indicator, keep_empty_features
        As in scikit-learn.
    weights : str or function, default="uniform"
        ``"distance"``, or another of the classifier's weights that is no kernel.
    metric : "nan_euclidean" or function, default="nan_euclidean"
    aggregate : {"mean", "median"}, default="mean"
    scale : {None, "standard", "minmax", "robust"}, default=None
        Scales the columns inside the distance only.
    n_jobs : int, optional

    Examples
    --------
    >>> KNNImputer(n_neighbors=1).fit_transform([[1, 10], [2, np.nan], [9, 90]])[1]
    array([ 2., 10.])
    """

    missing_values: Any = np.nan
    n_neighbors: int = 5
    weights: Weights = "uniform"
    metric: Any = "nan_euclidean"
    copy: bool = True
    add_indicator: bool = False
    keep_empty_features: bool = False
    aggregate: str = "mean"
    scale: str | None = None
    n_jobs: int | None = None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self._gaps_are_nan()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _gaps_are_nan(self) -> bool:
        return not np.isscalar(self.missing_values) or self.missing_values != self.missing_values

    def _read(self, X: Any, reset: bool) -> tuple[Any, np.ndarray]:
        """Return the frame or the array to fill, and its cells as float64 with NaN for gaps."""
        if (frame := as_frame(X)) is not None and len(frame):
            validate_data(self, X, reset=reset, skip_check_array=True)
            if reset:
                self._layout = Layout.of(frame)
            given, numbers = frame, self._layout.numbers(frame)
            check_array(numbers, ensure_all_finite="allow-nan", input_name="X")
        else:
            finite = "allow-nan" if self._gaps_are_nan() else True
            given = validate_data(
                self, X, reset=reset, dtype=(np.float64, np.float32), ensure_all_finite=finite
            )
            if reset:
                self._layout = Layout([None] * given.shape[1])
            if any(categories is not None for categories in self._layout.categories):
                raise ValueError("X must be a data frame with categories, as it was in fit")
            numbers = np.array(given, np.float64, order="C")
        if not self._gaps_are_nan():
            for j in range(numbers.shape[1]):
                numbers[self._is_marker(given, numbers, j), j] = np.nan
        return given, numbers

    def _is_marker(self, given: Any, numbers: np.ndarray, j: int) -> np.ndarray:
        if (categories := self._layout.categories[j]) is None:
            return (numbers if isinstance(given, nw.DataFrame) else given)[
                :, j
            ] == self.missing_values
        return np.isin(
            numbers[:, j], [i for i, c in enumerate(categories) if c == self.missing_values]
        )

    def fit(self, X: Any, y: Any = None) -> Self:
        """Copy the rows that will lend their values."""
        with self._changed() as fresh:
            fresh._set_rows(fresh._read(X, reset=True)[1])
        return self

    def _set_rows(self, numbers: np.ndarray) -> None:
        check_count("n_neighbors", self.n_neighbors)
        check_choice("aggregate", self.aggregate, ("mean", "median"))
        if self.scale is not None:
            check_choice("scale", self.scale, _SPREADS)
        if not callable(self.metric):
            check_choice("metric", self.metric, ["nan_euclidean"])
        if weighting.parse(self.weights, "nan_euclidean").needs_scale:
            raise ValueError(f"weights cannot be a kernel such as {self.weights!r} here")
        self._numbers, known = numbers, np.count_nonzero(~np.isnan(numbers), axis=0)
        self._has_values, self._has_gaps = known > 0, known < len(numbers)
        self._centres, self._spreads = np.zeros(len(known)), np.ones(len(known))
        for j in np.flatnonzero(self._has_values) if self.scale else ():
            if self._layout.categories[j] is None and np.ptp(
                cells := numbers[~np.isnan(numbers[:, j]), j]
            ):
                self._centres[j], self._spreads[j] = (
                    np.median(cells),
                    _SPREADS[self.scale or ""](cells),
                )
        self.indicator_ = None
        if self.add_indicator:
            self.indicator_ = MissingIndicator(error_on_new=False).fit(
                np.where(self._has_gaps, np.nan, 0)[None]
            )
        metric = self.metric
        if callable(metric):
            metric = AllowingGaps(partial(metric, missing_values=np.nan))
        self._index = Index(self._points(numbers), metric, n_jobs=self.n_jobs, copy=False)

    def _points(self, numbers: np.ndarray) -> np.ndarray:
        return self._layout.for_distance(
            (numbers - self._centres) / self._spreads if self.scale else numbers
        )

    def transform(self, X: Any) -> Any:
        """Return X with its gaps filled. Known cells never change."""
        check_is_fitted(self)
        given, numbers = self._read(X, reset=False)
        gaps, kept = np.isnan(numbers), self._has_values | self.keep_empty_features
        if not kept.all():
            names = self._names(None)[~kept].tolist()
            warnings.warn(
                f"Leaving out the columns {names}, which had no value in fit.", stacklevel=3
            )
        filled = np.where(gaps, 0, numbers)
        for rows, j, values in self._fills(numbers, gaps & self._has_values):
            filled[rows, j] = values
        indicators = gaps[:, self._has_gaps & self.add_indicator]
        if isinstance(given, nw.DataFrame):
            return self._filled_frame(given, filled, gaps, kept, indicators)
        if not self.copy and given.flags.writeable and kept.all() and not self.add_indicator:
            np.copyto(given, filled, where=gaps)
            return given
        return np.hstack([filled[:, kept], indicators], dtype=given.dtype)

    def _filled_frame(
        self,
        frame: Any,
        filled: np.ndarray,
        gaps: np.ndarray,
        kept: np.ndarray,
        indicators: np.ndarray,
    ) -> Any:
        columns = {
            j: self._layout.with_cells(series, j, np.flatnonzero(gaps[:, j]), filled[gaps[:, j], j])
            for j, series in enumerate(frame.iter_columns())
            if gaps[:, j].any() and kept[j] and self._layout.categories[j] != []
        }
        whole = nw.from_native(with_columns(frame, columns))
        whole = whole.drop(
            [name for name, stays in zip(whole.columns, kept, strict=True) if not stays]
        )
        names = self.get_feature_names_out()[np.count_nonzero(kept) :]
        backend = nw.get_native_namespace(whole)
        flags = (
            nw.new_series(n, flag, backend=backend)
            for n, flag in zip(names, indicators.T, strict=True)
        )
        return (whole.with_columns(*flags) if len(names) else whole).to_native()

    def _fills(
        self, numbers: np.ndarray, gaps: np.ndarray
    ) -> Iterator[tuple[np.ndarray, int, np.ndarray]]:
        """Yield rows, a column, and the values for those cells.

        One search serves all of a row's gaps, if it goes deep enough to find k donors for each.
        The few cells for which it does not get a deeper one, and then one among their donors alone.
        """
        self._index.n_jobs, count = self.n_jobs, len(self._index)
        is_known = ~np.isnan(self._numbers.T)
        shares, gaps, points = is_known.mean(axis=1), gaps.copy(), self._points(numbers)
        is_usual = gaps.any(axis=0) & (shares > 0.2)
        rarest = shares[is_usual].min(initial=1)
        usual = int((self.n_neighbors + 1 + 3 * np.sqrt(self.n_neighbors * (1 - rarest))) / rarest)

        def column(j: int) -> _Column:
            values = np.where(is_known[j], self._numbers[:, j], 0)
            return _Column(
                values, is_known[j], len(self._layout.categories[j] or ()), self.aggregate
            )

        def fill(
            wanted: np.ndarray, depth: int, allowed: np.ndarray | None
        ) -> Iterator[tuple[np.ndarray, int, np.ndarray]]:
            lacking = np.flatnonzero(gaps[:, wanted].any(axis=1))
            for part in spans(len(lacking), max(1, BATCH_NEIGHBOURS // depth)):
                rows = lacking[part]
                distances, ids = self._index.search(points[rows], depth, allowed)
                for j in wanted:
                    if len(lines := np.flatnonzero(gaps[rows, j])):
                        k = min(self.n_neighbors, int(is_known[j].sum()))
                        done, hoods = _donors(distances[lines], ids[lines], is_known[j], k)
                        votes = weighting.parse(self.weights, "").votes(hoods, NO_ROW_WEIGHTS)
                        gaps[rows[lines[done]], j] = False
                        yield rows[lines[done]], j, column(j).fill(hoods, votes)

        for depth in (usual, 5 * usual):
            yield from fill(np.flatnonzero(is_usual), min(depth, count), None)
        for j in np.flatnonzero(gaps.any(axis=0)):
            yield from fill(
                np.array([j]), min(self.n_neighbors, int(is_known[j].sum())), is_known[j]
            )

    def _names(self, input_features: Any) -> np.ndarray:
        return OneToOneFeatureMixin.get_feature_names_out(self, input_features)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        names = self._names(input_features)
        flags = [f"missingindicator_{name}" for name in names[self._has_gaps & self.add_indicator]]
        return np.array([*names[self._has_values | self.keep_empty_features], *flags], object)


def _donors(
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
