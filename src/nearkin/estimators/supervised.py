"""What classifiers and regressors share, and how each way of finding neighbours feeds them."""

from collections.abc import Callable, Iterator
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from scipy import sparse
from sklearn.base import MultiOutputMixin, is_classifier

from nearkin.estimators.base import NeighborsBase, estimator_dataclass, on_snapshot
from nearkin.estimators.mixins import KNeighborsMixin, RadiusNeighborsMixin
from nearkin.kernels.rules.votes import Neighborhoods
from nearkin.rules import neighbor_lists, weighting
from nearkin.rules.batches import batches, count_rows, some_rows
from nearkin.rules.conformal import Calibration, calibration_rows
from nearkin.rules.copies import telling_copies
from nearkin.rules.groups import merged_groups
from nearkin.rules.weighting import Weighting, Weights
from nearkin.search.engines.collector import QuerySpec
from nearkin.search.execution.queries import Stored, repeats_among
from nearkin.search.index import Index
from nearkin.utils.checks import check_choice
from nearkin.utils.containers.categories import exact_array
from nearkin.utils.containers.devices import in_step, on_host
from nearkin.utils.containers.frames import new_frame
from nearkin.utils.docstrings import fill_docstring
from nearkin.utils.errors import InputError
from nearkin.utils.threads import for_each, spans, thread_count

_NEIGHBORS_FOR_THREADS = 40_000


class WeightedNeighbors(NamedTuple):
    """A batch of queries, with their neighbours and those neighbours' votes."""

    queries: Any
    neighborhoods: Neighborhoods
    votes: np.ndarray


@estimator_dataclass
class Predictor(MultiOutputMixin, NeighborsBase):
    weights: Weights = "uniform"

    # scikit-learn's `fit` takes no weights, so routing sends none here unless it is asked to.
    __metadata_request__fit: ClassVar = {"sample_weight": False}

    @fill_docstring
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Copy the training rows and their targets.

        Parameters
        ----------
        %(X_fit)s
        %(y_fit)s
        %(sample_weight)s

        Returns
        -------
        %(self)s

        Examples
        --------
        >>> from nearkin import KNeighborsRegressor
        >>> model = KNeighborsRegressor(2).fit([[0], [1]], [10, 20], sample_weight=[3, 1])
        >>> model.predict([[0.5]])
        array([12.5])
        """
        self._fit(X, y, sample_weight)
        return self

    @fill_docstring
    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Add training rows and their targets, or fit if there are none yet.

        The new rows are numbered on from the last, and the metric's parameters stay as they are.

        Parameters
        ----------
        X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features)
            The new rows.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs), default=None
            Their targets. They must be given: None is an error.
        %(sample_weight)s

        Returns
        -------
        %(self)s

        Examples
        --------
        >>> from nearkin import KNeighborsRegressor
        >>> model = KNeighborsRegressor(1).fit([[0], [1]], [10, 20])
        >>> model.partial_fit([[9]], [90]).predict([[8]])
        array([90.])
        """
        return self._add(X, y, sample_weight)

    def _checked_targets(self, y: Any, count: int) -> np.ndarray:
        if y is None:
            raise InputError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        y = y.toarray() if sparse.issparse(y) else exact_array(y)
        if y.ndim not in (1, 2) or y.size == 0:
            raise InputError(f"y must have one or two dimensions, but its shape is {y.shape}")
        if len(y) != count:
            raise InputError(f"X and y have inconsistent numbers of samples: {count} and {len(y)}")
        return y

    def _fit_in_place(self, X: Any, *targets: Any) -> None:
        super()._fit_in_place(X)
        if self._index.is_sharded:
            from nearkin.estimators.distributed import fit_targets

            fit_targets(self, *targets)
            self._fit_rule()
            return
        (y, sample_weight), count = map(on_host, targets), self.n_samples_fit_
        self._fit_targets(self._checked_targets(y, count))
        weights = weighting.checked_row_weights(sample_weight, count)
        if len(weights) and not weights.any():
            raise InputError("sample_weight is zero for all rows; at least one must be non-zero")
        self._set_row_weights(weights)
        self._fit_rule()

    def _add_in_place(self, X: Any, *targets: Any) -> None:
        (y, sample_weight), before = targets, self._index.next_id
        super()._add_in_place(X)
        count = self._index.next_id - before
        self._add_targets(self._checked_targets(y, count))
        old, new = self._row_weights, weighting.checked_row_weights(sample_weight, count)
        if len(old) or len(new):
            old = np.concatenate(
                [old if len(old) else np.ones(before), new if len(new) else np.ones(count)]
            )
        self._set_row_weights(old)
        self._fit_rule()

    def _remove_in_place(self, ids: Any) -> None:
        super()._remove_in_place(ids)
        weights = (
            self._row_weights.copy() if len(self._row_weights) else np.ones(self._index.next_id)
        )
        weights[np.asarray(ids, np.int64)] = 0  # So they leave the class shares too.
        self._set_row_weights(weights)
        self._fit_rule()

    def _set_row_weights(self, weights: np.ndarray) -> None:
        self._row_weights = weights
        self._findable = int(np.count_nonzero(weights)) if len(weights) else len(self._index)
        self._allowed = weights > 0 if self._findable < len(self._index) else None

    def _counted_rows(self) -> np.ndarray:
        """Return, for each row number, whether that row votes."""
        return (
            self._row_weights > 0 if len(self._row_weights) else np.ones(self._index.next_id, bool)
        )

    def _fit_targets(self, y: np.ndarray) -> None:
        raise NotImplementedError

    def _add_targets(self, y: np.ndarray) -> None:
        raise NotImplementedError

    def _check_whole(self, feature: str) -> None:
        if self._index.is_sharded:
            raise InputError(f"{feature} is not available for a model that was fitted on Dask rows")

    def _fit_rule(self) -> None:
        """Check and prepare the parameters of the decision rule."""
        self._weighting()
        self._prepare_rule()
        self._remembered: dict[str, Any] = {}

    def _prepare_rule(self) -> None:
        pass

    @fill_docstring
    def set_params(self, **params: Any) -> Self:
        """Change parameters.

        A new decision rule takes effect at once, and a new metric at the next fit.

        Parameters
        ----------
        **params : dict
            The new values, under the names that the constructor takes.

        Returns
        -------
        %(self)s

        Examples
        --------
        >>> from nearkin import KNeighborsRegressor
        >>> model = KNeighborsRegressor(1).fit([[0], [1]], [10, 20])
        >>> model.set_params(n_neighbors=2).predict([[0]])
        array([15.])
        """
        with self._changed() as fresh:
            super(Predictor, fresh).set_params(**params)
            if fresh.__sklearn_is_fitted__() and params.keys() - {"n_jobs"}:
                fresh._remembered = {"is stale": True}
        return self

    def _queries(self, X: Any) -> Any:
        queries = super()._queries(X)
        if "is stale" in self._remembered:
            self._fit_rule()
        return queries

    def _variant(self, **changes: Any) -> Self:
        """Return a fitted estimator on the same index and targets, with another decision rule."""
        variant = object.__new__(type(self))
        variant.__dict__.update(self.__dict__, **changes)
        variant._fit_rule()
        return variant

    def _weighting(self) -> Weighting:
        return weighting.parse(self.weights, self._index.capabilities)

    def _neighborhoods(self, queries: Any, per_query: int) -> Iterator[tuple[Any, Neighborhoods]]:
        raise NotImplementedError

    def _weighted(self, queries: Any, neighborhoods: Neighborhoods) -> WeightedNeighbors:
        return WeightedNeighbors(
            queries, neighborhoods, self._weighting().votes(neighborhoods, self._row_weights)
        )

    def _answer(
        self, queries: Any, decide: Callable[[WeightedNeighbors], np.ndarray], per_query: int = 0
    ) -> np.ndarray:
        """Apply a rule to validated queries, a batch at a time."""
        # With ties or a radius, each of many identical queries may have as many neighbours.
        is_open = getattr(self, "include_ties", True) and isinstance(self._index, Index)
        if is_open and (firsts := repeats_among(queries, thread_count(self.n_jobs))) is not None:
            distinct, places = np.unique(firsts, return_inverse=True)
            return self._answer_each(queries[distinct], decide, per_query)[places]
        return self._answer_each(queries, decide, per_query)

    def _answer_each(
        self, queries: Any, decide: Callable[[WeightedNeighbors], np.ndarray], per_query: int
    ) -> np.ndarray:
        out, done = None, 0
        for some, neighborhoods in self._neighborhoods(queries, per_query):
            answers = self._on_all_cores(decide, some, neighborhoods)
            if len(answers) == count_rows(queries):
                out = answers  # To return here would leave generators to be closed, slowly.
                continue
            if out is None:
                out = np.empty((count_rows(queries), *answers.shape[1:]), answers.dtype)
            out[done : done + len(answers)] = answers
            done += len(answers)
        assert out is not None
        return out

    def _threads_for(self, neighbors: int) -> int:
        """A user's function is called from one thread only, since it may not expect more."""
        is_worth_it = neighbors > _NEIGHBORS_FOR_THREADS and not callable(self.weights)
        return thread_count(self.n_jobs) if is_worth_it else 1

    def _on_all_cores(
        self,
        decide: Callable[[WeightedNeighbors], np.ndarray],
        queries: Any,
        neighborhoods: Neighborhoods,
    ) -> np.ndarray:
        if (threads := self._threads_for(len(neighborhoods.ids))) == 1:
            return decide(self._weighted(queries, neighborhoods))
        parts, answers = (
            spans(len(neighborhoods.starts), -(-len(neighborhoods.starts) // threads)),
            {},
        )

        def work(part: slice) -> None:
            answers[part.start] = decide(
                self._weighted(some_rows(queries, part), neighbor_lists.some(neighborhoods, part))
            )

        for_each(work, parts, threads)
        return np.concatenate([answers[part.start] for part in parts])

    def _decide(self, weighted: WeightedNeighbors) -> np.ndarray:
        raise NotImplementedError

    def _scored(self, score: Callable[..., float], X: Any, y: Any, sample_weight: Any) -> float:
        X, y, sample_weight = in_step(X, y, sample_weight)
        predicted = on_host(self.predict(X))
        truth = exact_array(y) if isinstance(y, list | tuple) else on_host(y)
        return score(truth, predicted, sample_weight=on_host(sample_weight))

    def _remember(self, topic: str, work_out: Callable[[], Any]) -> Any:
        """Work something out once for the present parameters."""
        if topic not in self._remembered:
            self._remembered[topic] = work_out()
        return self._remembered[topic]

    def _calibrations(self) -> list[Calibration]:
        return self._remember("calibrations", lambda: self._left_out_calibrations(None))

    def _left_out_calibrations(self, groups: np.ndarray | None) -> list[Calibration]:
        """Leave out each training row in turn, with its copies and its group."""
        targets, rows = self._stored_targets(), np.flatnonzero(self._counted_rows())
        units = telling_copies(self._index, targets, is_classifier(self))
        units = units if groups is None else merged_groups(units, groups)
        if len(rows) - np.bincount(units[rows]).max() < getattr(self, "n_neighbors", 1):
            units = np.arange(len(units))
        calibrations = []
        for output, truth in enumerate(targets.T):
            classes = truth if is_classifier(self) else np.zeros(len(truth), np.int32)
            some = calibration_rows(rows, classes)
            scores = self._nonconformity(Stored(some, units), truth[some], output)
            calibrations.append(Calibration(scores, classes[some], units[some]))
        return calibrations

    def _stored_targets(self) -> np.ndarray:
        """Return a line for each row number: quantities, or class numbers."""
        raise NotImplementedError

    def _nonconformity(self, queries: Any, truth: np.ndarray, output: int) -> np.ndarray:
        raise NotImplementedError

    def _outputs(self, weighted: WeightedNeighbors) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield, for each output, the rows' labels and the votes as they finally count."""
        raise NotImplementedError

    def targets_of(self, ids: np.ndarray) -> np.ndarray:
        """Return the targets of some training rows.

        Parameters
        ----------
        ids : ndarray of int of shape (n_rows,)
            The numbers of the rows.

        Returns
        -------
        targets : ndarray of shape (n_rows,)
            Their labels or values. With several outputs, those of the first.
        """
        raise NotImplementedError

    @on_snapshot
    @fill_docstring
    def explain(self, X: Any) -> Any:
        """List the neighbours behind each prediction.

        Parameters
        ----------
        %(X_query)s

        Returns
        -------
        %(explanation)s

        Examples
        --------
        >>> from nearkin import KNeighborsClassifier
        >>> model = KNeighborsClassifier(2).fit([[0], [1], [9]], ["a", "a", "b"])
        >>> model.explain([[0.75]]).select("neighbor", "distance", "label", "share").rows()
        [(1, 0.25, 'a', 0.5), (0, 0.75, 'a', 0.5)]
        """
        self._check_whole("explain")
        parts, done = [], 0
        for some, neighborhoods in self._neighborhoods(self._queries(X := on_host(X)), 0):
            weighted, (queries, places) = (
                self._weighted(some, neighborhoods),
                neighbor_lists.entries(neighborhoods),
            )
            predictions, ids = (
                self._decide(weighted).reshape(len(neighborhoods.starts), -1),
                neighborhoods.ids[places],
            )
            for output, (labels, votes) in enumerate(self._outputs(weighted)):
                parts.append({
                    "query": done + queries,
                    "output": np.full(len(ids), output),
                    "rank": places - neighborhoods.starts[queries] + 1,
                    "neighbor": ids,
                    "distance": neighborhoods.distances[places],
                    "label": labels[ids],
                    "share": weighting.shares(neighborhoods, votes),
                    "prediction": predictions[queries, output],
                })  # fmt: skip
            done += len(neighborhoods.starts)
        columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        outputs, order = columns.pop("output"), np.arange(len(columns["query"]))
        if predictions.shape[1] > 1:
            columns, order = (
                {"query": columns["query"], "output": outputs} | columns,
                np.lexsort((outputs, columns["query"])),
            )
        return new_frame({name: cells[order] for name, cells in columns.items()}, like=X)


@estimator_dataclass
class KPredictor(KNeighborsMixin, Predictor):
    include_ties: bool = False

    _takes_shards = True

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_choice("include_ties", self.include_ties, (False, True))

    def _spec(self, queries: Any, k: int, needs_scale: bool) -> QuerySpec:
        k = self._checked_k(queries, k)
        reach = min(k + 1, self._available(queries)) if needs_scale else k
        return QuerySpec(reach, keeps_ties=bool(self.include_ties))

    def _widest(
        self, queries: Any, k: int, needs_scale: bool, per_query: int = 0
    ) -> Iterator[tuple[Any, Neighborhoods]]:
        """Find enough neighbours for every number of them up to k."""
        spec = self._spec(queries, k, needs_scale)
        for some, neighborhoods in batches(self._index, queries, spec, self._allowed, per_query):
            self._check_listed(neighborhoods, k)
            yield some, neighborhoods

    def _neighborhoods(self, queries: Any, per_query: int) -> Iterator[tuple[Any, Neighborhoods]]:
        needs_scale = self._weighting().needs_scale
        for some, neighborhoods in self._widest(queries, self.n_neighbors, needs_scale, per_query):
            yield some, self._own_part(neighborhoods) if needs_scale else neighborhoods

    def _own_part(self, neighborhoods: Neighborhoods) -> Neighborhoods:
        return neighbor_lists.nearest(neighborhoods, int(self.n_neighbors), self.include_ties)


class RadiusPredictor(RadiusNeighborsMixin, Predictor):
    def _neighborhoods(self, queries: Any, per_query: int) -> Iterator[tuple[Any, Neighborhoods]]:
        return batches(
            self._index, queries, QuerySpec(radius=self.radius), self._allowed, per_query
        )
