"""Fill gaps from the nearest rows that have the missing column."""

import warnings
from numbers import Real
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.impute import MissingIndicator
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from nearkin.estimators.base import Transactional, estimator_dataclass
from nearkin.rules.tables.imputation import Donors, ImputeParams
from nearkin.rules.tables.schema import Schema
from nearkin.rules.weighting import Weights
from nearkin.utils.containers.devices import on_host
from nearkin.utils.containers.frames import as_frame
from nearkin.utils.containers.vectors import with_vectors_spread
from nearkin.utils.docstrings import fill_docstring
from nearkin.utils.errors import InputError


@fill_docstring
@estimator_dataclass
class KNNImputer(TransformerMixin, Transactional, BaseEstimator):
    """Fill each missing value from the k nearest training rows that have that feature.

    Whatever scikit-learn's imputer takes gives the same array, or what `set_output` asks for. A
    frame with text comes back as a frame, with its names and types: its categories and booleans are
    filled with the neighbours' commonest value, and its whole numbers are rounded.

    Parameters
    ----------
    missing_values : number, str, np.nan or None, default=np.nan
        The value that marks a cell as missing.
    n_neighbors : int, default=5
        The number of rows that each missing value is filled from.
    weights : str or callable, default="uniform"
        How much a neighbour at distance d counts.

        - "uniform": 1.
        - "distance", or a power such as "distance^2": 1 / d, to that power.
        - "rank": the number of neighbours, less the number that are strictly nearer.
        - A function that takes a matrix of distances and returns weights of the same shape.
    metric : "nan_euclidean" or callable, default="nan_euclidean"
        The distance between two rows. "nan_euclidean" is Euclidean distance over the features that
        both have, scaled up for those left out. A function is called as
        ``metric(query, row, missing_values=np.nan)``.
    copy : bool, default=True
        If False, a writable array of floats is filled in place, unless a column is added or left
        out.
    add_indicator : bool, default=False
        Whether to add, for each feature that had missing values in `fit`, a column that is 1 where
        the value was missing and 0 elsewhere.
    keep_empty_features : bool, default=False
        Whether to keep a feature that had no value at all in `fit`, and fill it with 0. If False,
        it is left out with a warning.
    aggregate : {"mean", "median"}, default="mean"
        Whether a number is filled with the weighted mean or the weighted median of the neighbours'.
    scale : {"standard", "minmax", "robust"}, default=None
        Scales the features inside the distance only: by their standard deviation, their range or
        their interquartile range. Use it when their units differ. None leaves them as they are.
    %(n_jobs)s

    Attributes
    ----------
    indicator_ : MissingIndicator or None
        Knows which features get an indicator column. It is None without `add_indicator`.
    %(feature_attributes)s

    Examples
    --------
    >>> import numpy as np
    >>> from nearkin import KNNImputer
    >>> KNNImputer(n_neighbors=1).fit_transform([[1, 10], [2, np.nan], [9, 90]])
    array([[ 1., 10.],
           [ 2., 10.],
           [ 9., 90.]])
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
        X, marker = on_host(X), None if self._gaps_are_nan() else self.missing_values
        if (frame := as_frame(X := with_vectors_spread(X))) is not None and len(frame):
            validate_data(self, X, reset=reset, skip_check_array=True)
            if reset:
                self._layout = Schema.of(frame, marker).as_scikit_learn_reads_it()
            given, numbers = frame, self._layout.numbers(frame, marker)
            check_array(numbers, ensure_all_finite="allow-nan", input_name="X")
            if not self._layout.has_categories:
                is_narrow = all(dtype == nw.Float32 for dtype in frame.schema.values())
                given = numbers.astype(np.float32 if is_narrow else np.float64)
        else:
            finite = "allow-nan" if marker is None else True
            given = validate_data(
                self, X, reset=reset, dtype=(np.float64, np.float32), ensure_all_finite=finite
            )
            if reset:
                self._layout = Schema([None] * given.shape[1])
            if self._layout.has_categories:
                raise InputError("X must be a data frame with categories, as it was in fit")
            numbers = np.array(given, np.float64, order="C")
        if isinstance(marker, Real):
            is_number = [categories is None for categories in self._layout.categories]
            cells = given if isinstance(given, np.ndarray) else numbers
            numbers[(cells == marker) & is_number] = np.nan
        return given, numbers

    @fill_docstring
    def fit(self, X: Any, y: Any = None) -> Self:
        """Copy the rows that will lend their values.

        Parameters
        ----------
        X : {array-like, data frame} of shape (n_samples, n_features)
            The training rows, which may have missing values themselves. A data frame may have
            categories, but no dates.
        %(y_ignored)s

        Returns
        -------
        %(self)s

        Examples
        --------
        >>> from nearkin import KNNImputer
        >>> KNNImputer().fit([[1, 10], [9, 90]]).n_features_in_
        2
        """
        with self._changed() as fresh:
            fresh._set_rows(fresh._read(X, reset=True)[1])
        return self

    def _lending(self) -> ImputeParams:
        return ImputeParams(self.n_neighbors, self.weights, self.aggregate).checked()

    def _set_rows(self, numbers: np.ndarray) -> None:
        self._lending()
        self._donors = Donors(numbers, self._layout, self.scale, self.metric)
        counts = self._donors.counts
        self._has_values, self._has_missing = counts > 0, counts < len(numbers)
        self.indicator_ = None
        if self.add_indicator:
            example = np.where(self._has_missing, np.nan, 0)[None]
            self.indicator_ = MissingIndicator(error_on_new=False).fit(example)

    def transform(self, X: Any) -> Any:
        """Fill the missing values of some rows. Known cells never change.

        Parameters
        ----------
        X : {array-like, data frame} of shape (n_queries, n_features)
            The rows to fill.

        Returns
        -------
        X_filled : ndarray or data frame of shape (n_queries, n_features_out)
            The filled rows, with the columns that `get_feature_names_out` names. A data frame with
            text comes back as a data frame.

        Examples
        --------
        >>> import numpy as np
        >>> from nearkin import KNNImputer
        >>> KNNImputer(n_neighbors=2).fit([[1, 10], [3, 20], [9, 90]]).transform([[2, np.nan]])
        array([[ 2., 15.]])
        """
        check_is_fitted(self)
        given, numbers = self._read(X, reset=False)
        missing, kept = np.isnan(numbers), self._has_values | self.keep_empty_features
        if not kept.all():
            names = self._names(None)[~kept].tolist()
            warnings.warn(
                f"Leaving out the columns {names}, which had no value in fit.", stacklevel=3
            )
        self._donors.index.n_jobs = self.n_jobs
        filled = self._donors.filled(numbers, self._lending())
        indicators = missing[:, self._has_missing & self.add_indicator].astype(np.float64)
        if isinstance(given, nw.DataFrame):
            return self._filled_frame(given, filled, missing, kept, indicators)
        if not self.copy and given.flags.writeable and kept.all() and not self.add_indicator:
            np.copyto(given, filled, where=missing)
            return given
        return np.hstack([filled[:, kept], indicators], dtype=given.dtype)

    def _filled_frame(
        self,
        frame: Any,
        filled: np.ndarray,
        missing: np.ndarray,
        kept: np.ndarray,
        indicators: np.ndarray,
    ) -> Any:
        whole = nw.from_native(self._layout.with_cells_of(frame, filled, missing & kept))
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

    def _names(self, input_features: Any) -> np.ndarray:
        return OneToOneFeatureMixin.get_feature_names_out(self, input_features)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the names of the columns that `transform` gives.

        Parameters
        ----------
        input_features : array-like of str of shape (n_features,), default=None
            The names of the features. None means those seen in `fit`, or else "x0", "x1" and so on.

        Returns
        -------
        names : ndarray of str of shape (n_features_out,)
            The features that are kept, and then any indicator columns.

        Examples
        --------
        >>> import numpy as np
        >>> from nearkin import KNNImputer
        >>> imputer = KNNImputer(add_indicator=True).fit([[1, 10], [2, np.nan]])
        >>> imputer.get_feature_names_out(["age", "pay"]).tolist()
        ['age', 'pay', 'missingindicator_pay']
        """
        names = self._names(input_features)
        flags = [
            f"missingindicator_{name}" for name in names[self._has_missing & self.add_indicator]
        ]
        return np.array([*names[self._has_values | self.keep_empty_features], *flags], object)
