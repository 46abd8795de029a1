"""What all the resamplers share: their input, and imbalanced-learn's `sampling_strategy`."""

import sys
from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, OneToOneFeatureMixin
from sklearn.utils import Tags
from sklearn.utils.validation import validate_data

from nearkin.estimators.base import Transactional, estimator_dataclass
from nearkin.estimators.labels import checked_labels
from nearkin.rules.batches import some_rows
from nearkin.rules.tables.schema import Schema
from nearkin.search.index import Index
from nearkin.search.metrics.domains import Domain
from nearkin.utils.checks import check_count
from nearkin.utils.containers.arrays import Matrix, as_matrix, check_all, take_rows
from nearkin.utils.containers.categories import exact_array
from nearkin.utils.containers.devices import all_on_host
from nearkin.utils.containers.frames import as_frame
from nearkin.utils.containers.vectors import with_vectors_spread
from nearkin.utils.docstrings import fill_docstring
from nearkin.utils.errors import InputError
from nearkin.utils.locks import cached_property
from nearkin.utils.threads import thread_count


@dataclass(frozen=True)
class Data:
    """The rows as numbers, and the labels as places in `classes`."""

    X: Any
    y: Any
    numbers: Matrix
    layout: Schema | None  # if X is a frame
    classes: np.ndarray
    codes: np.ndarray
    sizes: np.ndarray

    def name(self, code: int) -> Any:
        return self.classes[code : code + 1].tolist()[0]

    def code_of(self, label: Any) -> int:
        if label not in (labels := self.classes.tolist()):
            raise InputError(
                f"sampling_strategy names {label!r}, which is not among {self.classes}"
            )
        return labels.index(label)

    def members(self, code: int) -> np.ndarray:
        return np.flatnonzero(self.codes == code)

    def index(self, rows: np.ndarray | None, n_jobs: int | None, device: str) -> Index:
        return Index(self.points(rows), n_jobs=n_jobs, device=device, copy=False)

    def points(self, rows: np.ndarray | None) -> Matrix:
        """As in SMOTE-NC, a different category counts as the median spread of the numbers."""
        values = self.numbers if rows is None else take_rows(self.numbers, rows)
        if self.layout is None or not self.layout.has_categories:
            return values
        return self.layout.for_distance(values, self._mismatch)

    @cached_property
    def _mismatch(self) -> float:
        assert self.layout is not None
        spreads = self.numbers[:, [each is None for each in self.layout.categories]].std(axis=0)
        return float(np.median(spreads[spreads > 0])) if spreads.any() else 1.0

    def pick(self, data: Any, rows: np.ndarray) -> Any:
        """Return some rows of X or y, in the form that they came in."""
        if sparse.issparse(data):
            return data.tocsr()[rows]
        if isinstance(data, list | tuple):
            return [data[row] for row in rows]
        return some_rows(
            data if hasattr(data, "take") or hasattr(data, "shape") else np.asarray(data), rows
        )


def named_classes(strategy: Any, sizes: np.ndarray, auto: str) -> list[int]:
    everyone, smallest, largest = range(len(sizes)), int(sizes.argmin()), int(sizes.argmax())
    choices = {
        "minority": [smallest],
        "majority": [largest],
        "not minority": [code for code in everyone if code != smallest],
        "not majority": [code for code in everyone if code != largest],
        "all": list(everyone),
    }
    del choices["majority" if auto == "not majority" else "minority"]
    if not isinstance(strategy, str) or strategy not in ("auto", *choices):
        raise InputError(
            f"sampling_strategy can be auto, {', '.join(choices)} here, not {strategy!r}"
        )
    return choices[auto if strategy == "auto" else strategy]


def rows_to_add(strategy: Any, data: Data) -> dict[int, int]:
    strategy, sizes = strategy(data.y) if callable(strategy) else strategy, data.sizes
    if isinstance(strategy, dict):
        wanted = {data.code_of(label): size for label, size in strategy.items()}
    elif isinstance(strategy, Real):
        if len(sizes) != 2 or not 0 < float(strategy) <= 1:
            raise InputError("a number as sampling_strategy needs two classes, and to be in (0, 1]")
        # As it was written, and a hair more: in floats, 100 × 0.29 falls short of 29.
        share = float(Fraction(str(strategy))) * (1 + 1e-12)
        wanted = {1 - int(sizes.argmax()): int(sizes.max() * share)}
    else:
        wanted = dict.fromkeys(named_classes(strategy, sizes, "not majority"), sizes.max())
    for code, size in wanted.items():
        if not isinstance(size, Integral) or size < sizes[code]:
            raise InputError(
                f"sampling_strategy asks for {size} rows of class {data.name(code)!r},"
                f" which has {sizes[code]} already"
            )
    return {code: int(wanted[code] - sizes[code]) for code in sorted(wanted)}


def classes_to_thin(strategy: Any, data: Data) -> list[int]:
    strategy = strategy(data.y) if callable(strategy) else strategy
    if isinstance(strategy, Iterable) and not isinstance(strategy, str | dict):
        return sorted({data.code_of(label) for label in strategy})
    return named_classes(strategy, data.sizes, "not minority")


def neighbor_count(name: str, value: Any) -> int:
    """imbalanced-learn also takes a search object, whose count includes the row itself."""
    return check_count(name, value.n_neighbors - 1 if hasattr(value, "kneighbors") else value)


@estimator_dataclass
class Sampler(OneToOneFeatureMixin, Transactional, BaseEstimator):
    sampling_strategy: Any = "auto"
    n_jobs: int | None = None
    device: str = "cpu"

    _sampling_type: ClassVar[str]  # which imbalanced-learn's ensembles read

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """Pass for imbalanced-learn's class of the same name, as its combined samplers demand.

        `isinstance` reads this first, so it makes no difference which library was imported first.
        """
        for package in ("imblearn.over_sampling", "imblearn.under_sampling"):
            if namesake := getattr(sys.modules.get(package), type(self).__name__, None):
                namesake.register(type(self))
        return type(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.input_tags.sparse = True
        return tags

    @fill_docstring
    def fit(self, X: Any, y: Any) -> Self:
        """Resample only to set the fitted attributes. To get the rows, use `fit_resample`.

        Parameters
        ----------
        %(resample_parameters)s

        Returns
        -------
        %(self)s

        Examples
        --------
        >>> from nearkin import SMOTE
        >>> SMOTE().fit([[0], [1], [2], [10], [12]], [0, 0, 0, 1, 1]).sampling_strategy_
        {1: 1}
        """
        self.fit_resample(X, y)
        return self

    @fill_docstring
    def fit_resample(self, X: Any, y: Any) -> tuple[Any, Any]:
        """Resample rows and their labels. Do this to training rows only.

        Parameters
        ----------
        %(resample_parameters)s

        Returns
        -------
        X_resampled : {array-like, sparse matrix, data frame} of shape (n_samples_out, n_features)
            The rows, in the form and with the types that `X` came in.
        y_resampled : array-like of shape (n_samples_out,)
            Their labels, in the form that `y` came in.

        Examples
        --------
        >>> from nearkin import SMOTE
        >>> X, y = SMOTE().fit_resample([[0], [1], [2], [10], [12]], [0, 0, 0, 1, 1])
        >>> len(X), y
        (6, [0, 0, 0, 1, 1, 1])
        """
        with self._changed() as fresh:
            return fresh._resample(fresh._read(*all_on_host(X, y)))

    def _resample(self, data: Data) -> tuple[Any, Any]:
        raise NotImplementedError

    def _read(self, X: Any, y: Any) -> Data:
        if y is None:
            raise InputError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        layout = None
        if (frame := as_frame(X := with_vectors_spread(X))) is not None:
            validate_data(self, X, skip_check_array=True)
            numbers = (layout := Schema.of(frame)).numbers(frame)
        else:
            numbers = as_matrix(
                validate_data(self, X, accept_sparse="csr", ensure_all_finite=False), "X"
            )
        check_all(numbers, partial(Domain().check, "X"), thread_count(self.n_jobs))
        outputs = checked_labels(_without_one_hot(y))
        if len(outputs) > 1:
            raise InputError("y must have one column of labels, or a single 1 in each row")
        ((classes, codes),) = outputs
        if len(codes) != numbers.shape[0]:
            raise InputError(
                f"X and y have inconsistent numbers of samples: {numbers.shape[0]} and {len(codes)}"
            )
        if len(classes) < 2:
            raise InputError(
                f"y has only one class, {classes.tolist()[0]!r}, and resampling needs more"
            )
        return Data(X, y, numbers, layout, classes, codes, np.bincount(codes))


def _without_one_hot(y: Any) -> np.ndarray:
    labels = exact_array(y.toarray() if sparse.issparse(y) else y)
    is_binary = labels.ndim == 2 and labels.shape[1] > 1 and np.isin(labels, (0, 1)).all()
    return labels.argmax(axis=1) if is_binary and (labels.sum(axis=1) == 1).all() else labels


def renumbered(data: Any) -> Any:
    """Give pandas' objects a fresh index, since new rows have none."""
    is_pandas = nw.dependencies.is_pandas_dataframe(data) or nw.dependencies.is_pandas_series(data)
    return data.reset_index(drop=True) if is_pandas else data
