"""What all the estimators share: an `Index` behind scikit-learn's conventions."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass
from functools import partial, wraps
from numbers import Real
from typing import Any, ClassVar, Self, cast

import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.metrics import DistanceMetric
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from nearkin.kernels.rules.votes import Neighborhoods
from nearkin.rules.batches import count_rows
from nearkin.search.execution.queries import Stored
from nearkin.search.index import Index
from nearkin.search.metrics.capabilities import Capabilities, capabilities_of
from nearkin.search.metrics.encoding import SequenceEncoding
from nearkin.utils.checks import check_count
from nearkin.utils.containers.arrays import is_mapped
from nearkin.utils.containers.devices import (
    GpuMatrix,
    all_on_host,
    in_step,
    is_dask,
    on_host,
    output_device,
    to_device,
    unwrapped,
)
from nearkin.utils.containers.frames import as_frame, number_types
from nearkin.utils.containers.ragged import Ragged
from nearkin.utils.containers.vectors import with_vectors_spread
from nearkin.utils.docstrings import fill_docstring
from nearkin.utils.errors import InputError
from nearkin.utils.locks import lock_of

_PLAIN = (np.ndarray, GpuMatrix, sparse.csr_array, sparse.csr_matrix)

# scikit-learn reads an estimator's parameters from its constructor, which this writes.
estimator_dataclass = dataclass(eq=False, repr=False, kw_only=True)


def _is_sharded(model: Any) -> bool:
    return hasattr(model, "_index") and model._index.is_sharded


def _undecorated(name: str, arguments: Any, options: Any, model: Any, X: Any) -> Any:
    """A name, unlike the function behind a decorator, can be pickled."""
    return getattr(type(model), name).__wrapped__(model, X, *arguments, **options)


def _snapshot(model: Any) -> Any:
    """A change gives a model a new `__dict__`, so this view keeps the state of the moment."""
    view = object.__new__(type(model))
    view.__dict__ = model.__dict__
    return view


def on_snapshot[Method: Callable[..., Any]](method: Method) -> Method:
    """Make a method see the model from before or after another thread's change, never between."""

    @wraps(method)
    def answer(self: Any, *arguments: Any, **options: Any) -> Any:
        return method(_snapshot(self), *arguments, **options)

    return cast(Method, answer)


def answers_in_kind[Method: Callable[..., Any]](method: Method) -> Method:
    """Make a method of queries `X` give tensors for those on a GPU, and lazy arrays for Dask's."""

    @wraps(method)
    def answer(self: Any, X: Any = None, *arguments: Any, **options: Any) -> Any:
        model = _snapshot(self)
        if type(X) is np.ndarray and not _is_sharded(model):
            return method(model, X, *arguments, **options)
        if not (is_dask(X) or _is_sharded(model)):
            return to_device(method(model, X, *arguments, **options), output_device(X))
        from nearkin.estimators import distributed

        return distributed.answer(
            partial(_undecorated, method.__name__, arguments, options), model, X
        )

    return cast(Method, answer)


def unpacked_metric(metric: Any, params: Any) -> tuple[Any, Any]:
    """Turn scikit-learn's `DistanceMetric` into a name and parameters, which it only pickles."""
    if not isinstance(metric, DistanceMetric):
        return metric, params
    name, (p, vector, matrix, *more) = (
        type(metric).__name__.partition("Distance")[0].lower(),
        metric.__getstate__(),
    )
    if name == "pyfunc":
        return more[0], more[1]
    known = {
        "minkowski": {"p": p, "w": vector if len(vector) else None},
        "seuclidean": {"V": vector},
        "mahalanobis": {"VI": matrix},
    }
    return name, known.get(name)


class Transactional:
    @contextmanager
    def _changed(self) -> Iterator[Self]:
        """Change a copy and then take its state, so that a failure changes nothing.

        Threads take turns, or one would drop the other's change.
        """
        with lock_of(self):
            fresh = object.__new__(type(self))
            fresh.__dict__.update(self.__dict__)
            yield fresh
            self.__dict__ = fresh.__dict__


@estimator_dataclass
class NeighborsBase(Transactional, BaseEstimator):
    algorithm: str = "auto"
    leaf_size: int = 30
    metric: Any = "minkowski"
    p: float | None = 2
    metric_params: dict[str, Any] | None = None
    n_jobs: int | None = None
    recall: float = 1.0
    device: str = "cpu"

    _takes_shards: ClassVar[bool] = False  # If not, Dask rows are brought into memory.

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_index")

    @property
    def _can(self) -> Capabilities:
        return capabilities_of(self.metric)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = not self._can.sequences
        tags.input_tags.string = self._can.sequences == "strings"
        tags.input_tags.pairwise = tags.input_tags.positive_only = self._can.is_precomputed
        tags.input_tags.allow_nan = self._can.allows_nan or self._can.sequences == "series"
        return tags

    def _check_parameters(self) -> None:
        check_count("leaf_size", self.leaf_size)
        if self.p is not None and not (isinstance(self.p, Real) and float(self.p) > 0):
            raise InputError(f"p must be a number above 0, or infinity, not {self.p!r}")
        if (
            isinstance(self.metric_params, dict)
            and "p" in self.metric_params
            and self.p is not None
        ):
            # Users filter this warning by its text, which is therefore scikit-learn's.
            message = (
                "Parameter p is found in metric_params. The corresponding parameter from __init__"
                " is ignored."
            )
            warnings.warn(message, SyntaxWarning, stacklevel=4)

    def _validated(self, X: Any, reset: bool) -> Any:
        if self._can.sequences:
            return self._sequences(X, reset)
        if is_dask(X) and self._takes_shards:
            from nearkin.search.distributed.blocks import example_of

            validate_data(self, example_of(X), reset=reset, skip_check_array=True)
            return X
        X = with_vectors_spread(unwrapped(X))
        # A plain array needs none of scikit-learn's conversions, which outlast a small search.
        if type(X) in _PLAIN and X.ndim == 2 and X.size and X.dtype.kind in "biuf":
            if reset:
                self.__dict__.pop("feature_names_in_", None)
                self.n_features_in_ = X.shape[1]
            if X.shape[1] == self.n_features_in_ and not hasattr(self, "feature_names_in_"):
                return X
        takes_names = self._can.takes_categories
        if not takes_names and number_types(X) and len(X):
            return validate_data(self, X, reset=reset, skip_check_array=True).to_numpy()
        X = on_host(X)
        if sparse.issparse(X):
            if self._can.is_precomputed and X.format not in ("csr", "csc", "coo", "lil"):
                raise TypeError(
                    f"The {X.format} format is not supported due to its handling of explicit zeros"
                )
        elif takes_names and count_rows(X):  # These take categories too.
            return validate_data(self, X, reset=reset, skip_check_array=True)
        # `Index` looks for NaN and infinity as it copies.
        checked = validate_data(self, X, reset=reset, accept_sparse="csr", ensure_all_finite=False)
        return X if is_mapped(X) else checked

    def _sequences(self, X: Any, reset: bool) -> Ragged:
        """Queries may have any length, so `n_features_in_` is only that of the longest series."""
        if not reset:
            return self._encoding.encode(X, "X")
        self.__dict__.pop("feature_names_in_", None)
        if (frame := as_frame(X)) is not None and all(isinstance(n, str) for n in frame.columns):
            self.feature_names_in_ = np.array(frame.columns, object)
        if not len(rows := self._encoding.encode(X, "X")):
            raise InputError("X has no rows")
        self.n_features_in_ = int(rows.lengths.max()) if self._can.sequences == "series" else 1
        return rows

    @property
    def _encoding(self) -> SequenceEncoding:
        names = getattr(self, "feature_names_in_", None)
        return SequenceEncoding(self._can.sequences or "", None if names is None else [*names])

    def _fit_index(self, X: Any) -> None:
        """Index validated rows."""
        p, params = 2 if self.p is None else self.p, self.metric_params
        metric, params = unpacked_metric(self.metric, params)
        settings = self.algorithm, self.recall, self.n_jobs, self.device
        self._set_index(Index(X, metric, p, params, *settings))

    def _set_index(self, index: Index) -> None:
        self._index, self.n_samples_fit_, p = index, len(index), 2 if self.p is None else self.p
        self._allowed: np.ndarray | None = None
        self._findable = len(index)
        self.effective_metric_, self.effective_metric_params_ = (
            self.metric,
            self._index.metric_params,
        )
        if self._can.takes_p:
            given: dict[str, Any] = {"p": p, "w": None} | self.effective_metric_params_
            named = {1: "manhattan", 2: "euclidean", np.inf: "chebyshev"}.get(given["p"])
            is_plain = named is not None and given["w"] is None
            self.effective_metric_, self.effective_metric_params_ = (
                (named, {}) if is_plain else (self.metric, given)
            )

    def _fit(self, X: Any, *targets: Any) -> None:
        with self._changed() as fresh:
            fresh._check_parameters()
            fresh._fit_in_place(*in_step(X, *targets))

    def _fit_in_place(self, X: Any, *targets: Any) -> None:
        if isinstance(X, NeighborsBase):
            X = X._index.all_rows
        elif hasattr(X, "query_radius"):  # scikit-learn's KDTree or BallTree
            X = np.asarray(X.data)
        self._fit_index(self._validated(X, reset=True))

    @fill_docstring
    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Add training rows, or fit if there are none yet.

        The new rows are numbered on from the last, and the metric's parameters stay as they are.

        Parameters
        ----------
        X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features)
            The new rows.
        %(y_ignored)s

        Returns
        -------
        %(self)s

        Examples
        --------
        >>> from nearkin import NearestNeighbors
        >>> model = NearestNeighbors(n_neighbors=1).fit([[0], [1]])
        >>> model.partial_fit([[5]]).kneighbors([[4]])
        (array([[1.]]), array([[2]]))
        """
        return self._add(X)

    def _add(self, X: Any, *targets: Any) -> Self:
        with self._changed() as fresh:
            if fresh.__sklearn_is_fitted__():
                fresh._add_in_place(*all_on_host(X, *targets))
            else:
                fresh._fit(X, *targets)
        return self

    def _add_in_place(self, X: Any, *targets: Any) -> None:
        self._index = copy(self._index)
        self._index.add(self._validated(X, reset=False))
        self._set_index(self._index)

    @fill_docstring
    def remove(self, ids: Any) -> Self:
        """Remove training rows. The others keep their numbers, and no number is used again.

        Parameters
        ----------
        ids : array-like of int of shape (n_rows,)
            The numbers of the rows, counted from 0 in the order in which they were given.

        Returns
        -------
        %(self)s

        Examples
        --------
        >>> from nearkin import NearestNeighbors
        >>> model = NearestNeighbors(n_neighbors=1).fit([[0], [1], [5]])
        >>> model.remove([1]).kneighbors([[2]])
        (array([[2.]]), array([[0]]))
        """
        check_is_fitted(self)
        with self._changed() as fresh:
            fresh._remove_in_place(on_host(ids))
        return self

    def _remove_in_place(self, ids: Any) -> None:
        self._index = copy(self._index)
        self._index.remove(ids)
        self._set_index(self._index)

    @property
    def measured_recall_(self) -> float:
        """The last search's recall, as measured on a sample of your queries; 1 if it was exact."""
        return self._index.measured_recall

    @property
    def plan_(self) -> str:
        """The engines that the last search used, and where they ran."""
        return self._index.plan

    # Real code reads these private attributes of scikit-learn's estimators.
    _tree = None

    @property
    def _fit_X(self) -> Any:
        return self._index.all_rows

    @property
    def _fit_method(self) -> str:
        return "brute" if self.algorithm == "auto" else self.algorithm

    def _queries(self, X: Any) -> Any:
        """Validate queries. None means each training row against the rest."""
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        self._index.n_jobs = self.n_jobs
        return Stored(self._index.ids) if X is None else self._validated(X, False)

    def _graph(self, parts: list[Neighborhoods], mode: str) -> Any:
        """Return a CSR matrix whose rows list the neighbours in order, zero distances included."""
        ends = np.cumsum(np.concatenate([[0], *(part.stops - part.starts for part in parts)]))
        ids = np.concatenate([part.ids for part in parts])
        values = (
            np.concatenate([part.distances for part in parts])
            if mode == "distance"
            else np.ones(len(ids))
        )
        is_array = get_config().get("sparse_interface") == "sparray"
        graph = sparse.csr_matrix((values, ids, ends), shape=(len(ends) - 1, self._index.next_id))
        return sparse.csr_array(graph) if is_array else graph


def check_mode(mode: Any) -> None:
    if mode not in ("connectivity", "distance"):
        raise InputError(
            'Unsupported mode, must be one of "connectivity", or "distance"'
            f' but got "{mode}" instead'
        )
