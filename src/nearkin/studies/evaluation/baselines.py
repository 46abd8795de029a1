"""The rivals that the neighbours are compared with: a linear model, and gradient boosting."""

import warnings
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import softmax
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.svm import LinearSVC
from threadpoolctl import threadpool_limits

from nearkin.features.config import PipelineConfig
from nearkin.features.pipeline import category_flags, fit_features, transformed
from nearkin.features.steps.base import Task
from nearkin.features.steps.projection import principal_axes
from nearkin.rules.calibration import Calibrator
from nearkin.rules.scores import Score
from nearkin.rules.spaces.trees import bin_edges, binned
from nearkin.search.index import Index
from nearkin.studies.data.dataset import Dataset, Samples
from nearkin.studies.data.target import MOST_CLASSES_WITH_PROBABILITIES
from nearkin.studies.evaluation.intervals import Answers
from nearkin.studies.tuning.search_space import space_config
from nearkin.studies.tuning.validation import Validation, units_of
from nearkin.utils.threads import for_each, thread_count

_MOST_ROWS = 100_000
_MOST_SCORES = 20_000_000
_MOST_BOOSTED = 2000  # columns × trees in a round
_WIDEST, _NARROWED = 2000, 100
_STRENGTHS = (1.0, 0.03, 0.003)  # of the fit, against its penalty


def rival_predictions(
    data: Dataset, config: PipelineConfig, validation: Validation
) -> tuple[tuple[str, Answers], tuple[str, Answers] | None]:
    """Fit the linear model and gradient boosting side by side, since each uses one core."""
    if config.features == ("strings",):
        config = PipelineConfig(("letters",))
    jobs: list[Any] = [
        partial(linear_predictions, data, config, validation),
        partial(boosting_predictions, data, config),
    ]
    found: dict[int, Any] = {}
    for_each(lambda job: found.update({job: jobs[job]()}), range(2), thread_count(None))
    return found[0], found[1]


def linear_predictions(
    data: Dataset, config: PipelineConfig, validation: Validation
) -> tuple[str, Answers]:
    """Return the model's name and its answers to the test rows.

    It gets the features that the study chose, standardised and not reduced, and class weights if
    the score is balanced. With many features, a fold chooses its penalty.
    """
    config = replace(
        config,
        scale="log" if config.scale == "log" else "standard",
        reduce="none",
        metric="euclidean",
    )
    config = replace(config, impute="median") if config.impute == "knn" else config
    train = data.train.take(np.arange(min(len(data.train), _MOST_ROWS)))
    X, Q = _features(data, config, train, data.test)
    strength, judged = (
        _STRENGTHS[0],
        Score("accuracy") if data.score.needs_probabilities else data.score,
    )
    with warnings.catch_warnings(action="ignore"):  # of slow convergence, or of many classes
        if (
            not sparse.issparse(X)
            and X.shape[1] > len(train) / 50
            and not validation.leaves_one_out
        ):
            sides = [validation.rows.take(side) for side in vars(validation.folds[0]).values()]
            (fit, held), errors = _features(data, config, *sides), {}

            def judge(strength: float) -> None:
                model = _fitted(data, strength, fit, sides[0].y)
                errors[strength] = judged.error(sides[1].y, model.predict(held))

            for_each(judge, _STRENGTHS, thread_count(None))
            strength = min(_STRENGTHS, key=errors.__getitem__)
        model = _fitted(data, strength, X, train.y)
    names = {
        LinearSVC: "a linear SVM",
        Ridge: "ridge regression",
        _ClassMeans: "the nearest class mean",
    }
    return names.get(type(model), "logistic regression"), _answers(data, model, Q)


def boosting_predictions(data: Dataset, config: PipelineConfig) -> tuple[str, Answers] | None:
    """scikit-learn's histogram gradient boosting, on the columns as they are."""
    if (classes := len(data.target.names)) > MOST_CLASSES_WITH_PROBABILITIES:
        return None
    name, train = "gradient boosting", data.train.take(np.arange(min(len(data.train), _MOST_ROWS)))
    config = (
        space_config(data)
        if "columns" in data.parts
        else replace(config, reduce="none", metric="euclidean")
    )
    steps, X = fit_features(
        config, data.parts, train.values, Task(train.y, data.score, 0, units_of(train))
    )
    Q, flags = transformed(steps, data.test.values), category_flags(steps, train.values)
    outputs = classes if classes > 2 else 1
    if sparse.issparse(X) or (
        X.shape[1] * outputs > _MOST_BOOSTED and not np.isnan(X).any() and not flags.any()
    ):
        axes = principal_axes(X[:: 1 + X.size // 5_000_000], max(30, min(100, 500 // outputs)), 0)
        X, Q, flags = axes.transform(X), axes.transform(Q), np.zeros(axes.axes.shape[1], bool)
        name += f" on {len(flags)} principal components"
    # Its own binning takes a tenth of a second for each column once the classes have weights.
    edges = bin_edges(X, flags)
    X, Q = (np.where(flags | np.isnan(each), each, binned(each, edges)) for each in (X, Q))
    options: dict[str, Any] = {"categorical_features": flags, "random_state": 0}
    # Its defaults, but for leaves that small data can fill, and a limit on the trees of many
    # classes.
    options |= {"min_samples_leaf": int(np.clip(len(train) // 20, 1, 20)), "early_stopping": False}
    options["max_iter"] = min(100, max(30, 600 // outputs))
    options["learning_rate"] = min(0.2, 10 / options["max_iter"])
    if classes and len(np.unique(train.y)) == 1:
        return name, _answers(data, DummyClassifier().fit(X, train.y), Q)
    if classes:
        options |= {
            "class_weight": "balanced" if data.score.is_balanced else None,
            "l2_regularization": 1.0 * (outputs > 1),
        }
    kind = HistGradientBoostingClassifier if classes else HistGradientBoostingRegressor
    # Its threads spin while they wait, which on a busy machine makes it twenty times slower.
    with threadpool_limits(1, "openmp"):
        return name, _answers(data, kind(**options).fit(X, train.y), Q)


def _answers(data: Dataset, model: Any, Q: Any) -> Answers:
    predicted, count = model.predict(Q), len(data.target.names)
    if not 0 < count <= MOST_CLASSES_WITH_PROBABILITIES:
        return Answers(predicted)
    chances = np.zeros((len(predicted), count))
    if hasattr(model, "predict_proba"):
        chances[:, model.classes_] = model.predict_proba(Q)
        return Answers(predicted, chances)
    chances[np.arange(len(predicted)), predicted] = 1
    if hasattr(model, "decision_function"):
        margins = model.decision_function(Q).reshape(len(predicted), -1)
        chances[:, model.classes_] = softmax(
            2 * (margins if margins.shape[1] > 1 else margins * [-1, 1]), axis=1
        )
    # It gives no probabilities, so it gets the best that the test rows themselves allow.
    return Answers(
        predicted, Calibrator.fit(chances, data.test.y, np.ones(count), np.ones(count))(chances)
    )


def _features(
    data: Dataset, config: PipelineConfig, train: Samples, test: Samples
) -> tuple[Any, Any]:
    if "grey" in config.features:  # So many pixels are too large to standardise.
        config = replace(config, scale="none")
    steps, X = fit_features(
        config, data.parts, train.values, Task(train.y, data.score, 0, units_of(train))
    )
    Q = transformed(steps, test.values)
    if sparse.issparse(X):
        return tuple(
            sparse.csr_array(
                (m.data, m.indices.astype(np.int32), m.indptr.astype(np.int32)), m.shape
            )
            for m in (X, Q)
        )
    if X.shape[1] > _WIDEST:
        projection = principal_axes(X[:: 1 + X.size // 20_000_000], _NARROWED, 0)
        X, Q = projection.transform(X), projection.transform(Q)
        unit = np.sqrt(X.var(axis=0).mean()) or 1
        return X / unit, Q / unit
    return X, Q


class _ClassMeans:
    """The linear rule whose memory does not follow rows × classes."""

    def __init__(self, X: Any, y: np.ndarray) -> None:
        self._classes, codes, sizes = np.unique(y, return_inverse=True, return_counts=True)
        means = sparse.csr_array((1 / sizes[codes], (codes, np.arange(len(y))))) @ X
        self._index = Index(means, "cosine" if sparse.issparse(X) else "euclidean", copy=False)

    def predict(self, Q: Any) -> np.ndarray:
        return self._classes[self._index.search(Q, 1)[1][:, 0]]


def _fitted(data: Dataset, strength: float, X: Any, y: np.ndarray) -> Any:
    if not data.target.names:
        return Ridge(1 / strength**1.5).fit(X, y)
    if len(np.unique(y)) == 1:
        return DummyClassifier().fit(X, y)
    class_weight = "balanced" if data.score.is_balanced else None
    if max(X.shape) * len(data.target.names) > _MOST_SCORES:
        return _ClassMeans(X, y)
    if sparse.issparse(X):
        return LinearSVC(C=0.5, class_weight=class_weight, tol=1e-2, random_state=0).fit(X, y)
    return LogisticRegression(C=strength, class_weight=class_weight, tol=1e-3).fit(X, y)
