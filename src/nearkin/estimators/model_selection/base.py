"""The search over parameters that the two self-tuning estimators share."""

from collections.abc import Iterable
from dataclasses import field
from numbers import Integral
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn import config_context
from sklearn.base import (
    BaseEstimator,
    MultiOutputMixin,
    clone,
    is_classifier,
)
from sklearn.metrics import check_scoring
from sklearn.model_selection import GroupKFold, StratifiedGroupKFold, check_cv
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, get_tags, indexable
from sklearn.utils.validation import check_is_fitted

from nearkin.estimators.base import answers_in_kind, estimator_dataclass
from nearkin.estimators.model_selection.cross_fitting import cross_fitted
from nearkin.estimators.model_selection.folds import Problem, Split, Steps
from nearkin.estimators.model_selection.scoring import Scorer, default_scoring
from nearkin.estimators.model_selection.trials import SPACE, Trials
from nearkin.rules import k_grid
from nearkin.rules.batches import some_rows
from nearkin.rules.tables.vocabulary import Vocabulary
from nearkin.rules.warping import best_window
from nearkin.utils.checks import check_choice, check_count
from nearkin.utils.containers.categories import exact_array
from nearkin.utils.containers.devices import all_on_host, on_host
from nearkin.utils.containers.frames import as_frame, new_frame
from nearkin.utils.containers.sequences import as_series
from nearkin.utils.docstrings import fill_docstring
from nearkin.utils.errors import InputError
from nearkin.utils.threads import thread_count


def _is_list(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | dict)


def _is_auto(params: Any) -> bool:
    return isinstance(params, dict) and str(params.get("window")) == "auto"


def _largest_share_of_a_class(classes: np.ndarray, groups: np.ndarray) -> float:
    """Balanced votes would count against a class that is left with much less than its share."""
    pairs, sizes = np.unique(np.column_stack([classes, groups]), axis=0, return_counts=True)
    return float((sizes / np.bincount(classes)[pairs[:, 0]])[sizes > 1].max(initial=0))


@estimator_dataclass
class NeighborsCV(MultiOutputMixin, BaseEstimator):
    n_neighbors: Any = field(default=None, kw_only=False)
    weights: Any = "uniform"
    metric: Any = "minkowski"
    preprocessor: Any = None
    sampler: Any = None
    scoring: Any = None
    cv: Any = None
    select: str = "best"
    include_ties: bool = False
    p: float = 2
    metric_params: Any = None
    n_jobs: int | None = None
    recall: float = 1.0
    device: str = "cpu"

    def _listed(self) -> tuple[str, ...]:
        """Return the parameters, n_neighbors aside, that may be lists."""
        raise NotImplementedError

    def _estimator(self) -> Any:
        raise NotImplementedError

    def _values(self, name: str) -> list[Any]:
        value = getattr(self, name)
        is_many = isinstance(value, list | tuple) if name in SPACE[1:] else _is_list(value)
        if not (values := list(value) if is_many else [value]):
            raise InputError(f"{name} is an empty list")
        return values

    def _shared(self, estimator: Any) -> Any:
        names = set(estimator.get_params()) & set(self.get_params(deep=False))
        return estimator.set_params(
            **{n: getattr(self, n) for n in names - {"n_neighbors", *self._listed()}}
        )

    def __sklearn_tags__(self) -> Tags:
        tags, inner = super().__sklearn_tags__(), self._estimator()
        if not _is_list(self.metric):
            inner.set_params(metric=self.metric)
        tags.input_tags = get_tags(inner).input_tags
        return tags

    @fill_docstring
    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Score every candidate, choose one, and fit it on all the rows.

        Parameters
        ----------
        %(X_fit)s
        %(y_fit)s
        groups : array-like of shape (n_samples,), default=None
            A label for each row, such as its patient. Rows that share one are held out together.

        Returns
        -------
        %(self)s

        Examples
        --------
        >>> from nearkin import KNeighborsRegressorCV
        >>> X, y = [[0], [1], [2], [3], [4], [5]], [0, 1, 2, 3, 4, 5]
        >>> KNeighborsRegressorCV([1, 4]).fit(X, y, groups=[0, 1, 2, 0, 1, 2]).best_params_
        {'n_neighbors': 1}
        """
        X, y, groups = all_on_host(X, y, groups)
        check_choice("select", self.select, ("best", "one_se", "elbow"))
        lists = {name: self._values(name) for name in self._listed()}
        listed = sorted(["n_neighbors", *(n for n in lists if lists[n][0] is not getattr(self, n))])
        lists["preprocessor"] = [
            None if step == "passthrough" else step for step in lists["preprocessor"]
        ]
        problem, estimator = self._problem(X, y, groups, lists["preprocessor"] + lists["sampler"])
        lists["metric_params"] = [
            self._with_window(each, problem) for each in lists["metric_params"]
        ]
        listed = sorted({*listed, *["metric_params"] * _is_auto(self.metric_params)})
        odd = problem.scorer.labels is not None and len(problem.scorer.labels) == 2
        trials = Trials(problem, estimator, lists, self._ks(problem, lists, odd))
        if self.n_neighbors is None:
            trials.refine(odd)
        settings = trials.settings(chosen := trials.choose(self.select))
        steps = Steps(settings.pop("preprocessor"), settings.pop("sampler"))
        preprocessor, rows = steps.prepare(X, y)
        model = self._estimator().set_params(**settings).fit(*steps.resample(rows, y))
        if steps != (None, None):
            y = exact_array(y.toarray() if sparse.issparse(y) else y)
            model._remember(
                "calibrations", lambda: cross_fitted(model, steps, X, y, rows, problem.groups)
            )
        elif problem.groups is not None:
            model._remember("calibrations", lambda: model._left_out_calibrations(problem.groups))
        (results, order), baseline = trials.results(listed), problem.baseline(estimator)
        self._set_best(preprocessor, model)
        curve = np.argsort(order)[trials.curve(chosen)]
        self._set_results(results, order.index(chosen), baseline, curve, len(problem.splits or [0]))
        return self

    def _with_window(self, params: Any, problem: Problem) -> Any:
        """Replace the window "auto" by the best for each training row's nearest other one."""
        if not _is_auto(params):
            return params
        if self.metric != "dtw" or self.preprocessor is not None:
            raise InputError('the window "auto" needs metric="dtw", and no preprocessor')
        series, threads = as_series(problem.X, "X"), thread_count(self.n_jobs)
        window = best_window(series, problem.y, is_classifier(self), problem.groups, threads)
        return params | {"window": window}

    def _set_best(self, preprocessor: Any, model: Any) -> None:
        steps = [("preprocessor", preprocessor), ("model", model)]
        self.best_estimator_ = model if preprocessor is None else Pipeline(steps)
        self.scorer_ = check_scoring(model, self.scoring or default_scoring(model))

    def _set_results(
        self, results: dict[str, Any], best: int, baseline: float, curve: np.ndarray, splits: int
    ) -> None:
        params = results["params"]
        for name in params[0]:
            values = np.fromiter(
                (each[name] for each in params), int if name == "n_neighbors" else object
            )
            results[f"param_{name}"] = np.ma.MaskedArray(values, mask=False)
        self.cv_results_, self.best_index_, self.best_params_ = results, best, params[best]
        self.best_score_, self.baseline_score_ = float(results["mean_test_score"][best]), baseline
        self.curve_indices_, self.n_splits_ = curve, splits

    def _problem(self, X: Any, y: Any, groups: Any, steps: list[Any]) -> tuple[Problem, Any]:
        """Also return the estimator for the folds, which learns class numbers and not labels."""
        if y is None:
            raise InputError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        X, y, groups = indexable(X, y.toarray() if sparse.issparse(y) else exact_array(y), groups)
        estimator, labels = self._estimator(), None
        # A tiny fit checks and reshapes the targets just as the final one will.
        plain = {"metric": "euclidean", "metric_params": None}
        checked = clone(estimator).set_params(**plain).fit(np.zeros((len(y), 1)), y)
        if is_classifier(self) and not checked.outputs_2d_:
            labels, y = checked._labels[0]
            for weights in self._values(
                "class_weight"
            ):  # Folds would skip a label that is misspelt.
                checked._variant(class_weight=weights)
        elif not is_classifier(self):
            y = checked._shaped(checked._targets.T)
        scorer = Scorer(estimator, self.scoring, X, y, labels)
        groups = (
            None
            if groups is None
            else Vocabulary.of(exact_array(groups).ravel(), "groups")[1].astype(np.int64)
        )
        splits: list[Split] | None = None
        shifts_shares = (
            groups is not None
            and labels is not None
            and "balanced" in self._values("class_weight")
            and _largest_share_of_a_class(y, groups) > 0.1
        )
        if self.cv is not None or shifts_shares or any(step is not None for step in steps):
            cv, everyone = 5 if self.cv is None else self.cv, np.arange(len(y))
            if groups is not None and isinstance(cv, Integral):
                cv = min(5, groups.max() + 1) if self.cv is None else cv
                cv = GroupKFold(cv) if labels is None else StratifiedGroupKFold(cv)
            splits = list(
                check_cv(cv, y, classifier=is_classifier(self)).split(
                    X, scorer.truth(slice(None)), groups
                )
            )
            splits = [(everyone[train], everyone[test]) for train, test in splits]
            if not splits:
                raise InputError("cv gave no splits")
        return Problem(X, y, groups, splits, scorer), estimator

    def _ks(self, problem: Problem, lists: dict[str, list[Any]], odd: bool) -> list[int]:
        if problem.splits is not None:
            rows = min(len(train) for train, _ in problem.splits)
        else:
            rows = len(problem.y) - (
                1 if problem.groups is None else int(np.bincount(problem.groups).max())
            )
        if rows < 1:
            raise InputError(
                f"n_samples = {len(problem.y)} leaves no training rows when some are held out"
            )
        if self.n_neighbors is None:
            for sampler in filter(None, lists["sampler"] if problem.splits else ()):
                # A sampler may leave fewer rows, and a different number in each fold.
                train, steps = (
                    (problem.splits or [])[0][0],
                    Steps(lists["preprocessor"][0], sampler),
                )
                truth = problem.scorer.truth(train)
                rows = min(
                    rows,
                    len(
                        steps.resample(steps.prepare(some_rows(problem.X, train), truth)[1], truth)[
                            1
                        ]
                    ),
                )
            least = getattr(self, "alert_count", 1)
            return [k for k in k_grid.default_ks(rows, odd) if k >= least] or [least]
        given = self.n_neighbors if _is_list(self.n_neighbors) else [self.n_neighbors]
        ks = list(dict.fromkeys(check_count("n_neighbors", k) for k in given))
        if not ks or max(ks) > rows:
            raise InputError(
                f"n_neighbors must list values from 1 to {rows}, the rows that a fold trains on"
            )
        return ks

    @property
    def n_features_in_(self) -> int:
        return self.best_estimator_.n_features_in_

    @property
    def feature_names_in_(self) -> np.ndarray:
        return self.best_estimator_.feature_names_in_

    @property
    def measured_recall_(self) -> float:
        best = self.best_estimator_
        return (best[-1] if isinstance(best, Pipeline) else best).measured_recall_

    @answers_in_kind
    def _ask(self, X: Any, method: str, *arguments: Any) -> Any:
        check_is_fitted(self)
        model = self.best_estimator_
        if isinstance(model, Pipeline):
            model, X = model[-1], None if X is None else model[0].transform(on_host(X))
        return getattr(model, method)(X, *arguments)

    @fill_docstring
    def predict(self, X: Any) -> np.ndarray:
        """Predict with the chosen model.

        Parameters
        ----------
        %(X_query)s

        Returns
        -------
        y : ndarray of shape (n_queries,) or (n_queries, n_outputs)
            The predicted labels or values.

        Examples
        --------
        >>> from nearkin import KNeighborsClassifierCV
        >>> model = KNeighborsClassifierCV([1, 3]).fit([[0], [1], [8], [9]], [0, 0, 1, 1])
        >>> model.predict([[2], [7]])
        array([0, 1])
        """
        return self._ask(X, "predict")

    @fill_docstring
    def explain(self, X: Any) -> Any:
        """List the neighbours behind each of the chosen model's predictions.

        Distances are those after any preprocessor, and row numbers those after any sampler.

        Parameters
        ----------
        %(X_query)s

        Returns
        -------
        %(explanation)s

        Examples
        --------
        >>> from nearkin import KNeighborsClassifierCV
        >>> model = KNeighborsClassifierCV([1, 3]).fit([[0], [1], [8], [9]], [0, 0, 1, 1])
        >>> model.explain([[7]]).select("neighbor", "distance", "label").rows()
        [(2, 1.0, 1)]
        """
        frame = as_frame(self._ask(on_host(X), "explain"))
        return new_frame({name: frame[name].to_numpy() for name in frame.columns}, like=X)

    @fill_docstring
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Score the chosen model by `scoring`.

        Parameters
        ----------
        %(score_parameters)s

        Returns
        -------
        score : float
            Higher is better. By default it is the accuracy of a classifier or R² of a regressor.

        Examples
        --------
        >>> from nearkin import KNeighborsClassifierCV
        >>> model = KNeighborsClassifierCV([1, 3]).fit([[0], [1], [8], [9]], [0, 0, 1, 1])
        >>> model.score([[2], [7]], [0, 0])
        0.5
        """
        check_is_fitted(self)
        X, y, weights = all_on_host(X, y, sample_weight)
        options = {} if weights is None else {"sample_weight": weights}
        with config_context(enable_metadata_routing=False):  # They were routed here already.
            return self.scorer_(self.best_estimator_, X, y, **options)
