"""The folds of a cross-validation, each fitted once and then asked about many decision rules."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.dummy import DummyClassifier, DummyRegressor

from nearkin.estimators.model_selection.scoring import ResponseMethod, Scorer
from nearkin.estimators.model_selection.variants import VariantAnswers
from nearkin.rules.batches import some_rows
from nearkin.search.execution.queries import Stored
from nearkin.search.metrics.capabilities import capabilities_of
from nearkin.utils.sampling import sample
from nearkin.utils.threads import for_each

_MOST_TRAINING_QUERIES = 2000
_JACKKNIFE_BLOCKS = 20

Split = tuple[np.ndarray, np.ndarray]


def _ask(model: Any, rows: np.ndarray, method: str) -> Any:
    return getattr(model, method)(rows)


def _part(respond: ResponseMethod, rows: np.ndarray, method: str) -> Any:
    return respond(method)[rows]


class Steps(NamedTuple):
    """What is fitted to a fold's training rows before the search. Either may be None."""

    preprocessor: Any
    sampler: Any

    def prepare(self, X: Any, y: Any) -> tuple[Any, Any]:
        """Return the fitted preprocessor and the rows that it gives."""
        fitted = None if self.preprocessor is None else clone(self.preprocessor)
        return fitted, X if fitted is None else fitted.fit_transform(X, y)

    def resample(self, X: Any, y: Any) -> tuple[Any, Any]:
        return (X, y) if self.sampler is None else clone(self.sampler).fit_resample(X, y)


@dataclass
class Problem:
    """The data and its splits. No splits means leave-one-out, scored once over all the rows."""

    X: Any
    y: np.ndarray
    groups: np.ndarray | None  # numbered from 0
    splits: list[Split] | None
    scorer: Scorer

    def folds(self, estimator: Any, steps: Steps, most_k: int) -> Iterator[Fold]:
        everyone = np.arange(len(self.y))
        for train, test in self.splits or [(everyone, everyone)]:
            yield Fold(self, clone(estimator), steps, train, test, most_k)

    def baseline(self, estimator: Any) -> float:
        """Return the score of guessing: the commonest class, or the mean."""
        everyone, scores = np.arange(len(self.y)), []
        for train, test in self.splits or [(everyone, everyone)]:
            guess = (DummyClassifier if is_classifier(estimator) else DummyRegressor)().fit(
                train, self.y[train]
            )
            scores.append(self.scorer.on(test)(guess, partial(_ask, guess, test)))
        return float(np.mean(scores))


class Fold:
    def __init__(
        self,
        problem: Problem,
        model: Any,
        steps: Steps,
        train: np.ndarray,
        test: np.ndarray,
        most_k: int,
    ) -> None:
        self._problem, self._test_rows, X = problem, test, problem.X
        # The rules that name classes come in with each variant.
        self._alert = getattr(model, "alert_class", None)
        if self._alert is not None:
            model.alert_class = None
        own, self._most_k = sample(np.arange(len(train)), _MOST_TRAINING_QUERIES), most_k
        if problem.splits is None:
            self._model, queries = model.fit(X, problem.y), Stored(test, problem.groups)
        else:
            rows, queries = some_rows(X, train), some_rows(X, test)
            if capabilities_of(model.metric).is_precomputed:
                rows, queries = (some_rows(part, train, axis=1) for part in (rows, queries))
            preprocessor, rows = steps.prepare(rows, truth := problem.scorer.truth(train))
            resampled, truth = steps.resample(rows, truth)
            self._model = model.fit(
                resampled,
                problem.y[train] if steps.sampler is None else problem.scorer.codes(truth),
            )
            queries = model._queries(
                queries if preprocessor is None else preprocessor.transform(queries)
            )
        self._test = VariantAnswers(model, queries, most_k)
        if steps.sampler is None:
            self._train = VariantAnswers(model, Stored(own), most_k).with_selves()
        else:  # Training scores are for the real rows.
            self._train = VariantAnswers(model, model._queries(some_rows(rows, own)), most_k)
        self._scorers = problem.scorer.on(test), problem.scorer.on(train[own])

    def _variant(self, rule: dict[str, Any]) -> Any:
        """Folds learn class numbers, and may lack a class, so labels in a rule are translated."""
        if self._alert is not None:
            rule = rule | {"alert_class": self._alert}
        if (labels := self._problem.scorer.labels) is not None:
            codes = dict(
                zip(labels[self._model.classes_].tolist(), self._model.classes_, strict=True)
            )
            rule = rule | {"alert_class": codes.get(self._alert)}
            if isinstance(weights := rule["class_weight"], dict):
                rule["class_weight"] = {codes[c]: w for c, w in weights.items() if c in codes}
        return self._model._variant(**rule)

    def scores(self, rules: list[dict[str, Any]]) -> np.ndarray:
        """Return the test score and the training score of each rule."""
        variants = [self._variant(rule) for rule in rules]
        scores = np.empty((len(rules), 2))

        def score(place: int) -> None:
            for side, sweep in enumerate((self._test, self._train)):
                respond = partial(sweep.answer, variants[place], others=variants)
                scores[place, side] = self._scorers[side](variants[place], respond)

        score(
            0
        )  # This one searches. The rest share threads only if they run none of the user's code.
        is_ours = self._problem.scorer.is_quick and self._test.is_kept and self._train.is_kept
        threads = min(each._threads_for(len(self._test_rows) * self._most_k) for each in variants)
        for_each(score, range(1, len(rules)), threads if is_ours else 1)
        return scores

    def standard_error(self, rule: dict[str, Any]) -> float:
        """Estimate that of the test score, by leaving out one block of rows or groups at a time."""
        variant, rows, groups = self._variant(rule), self._test_rows, self._problem.groups
        blocks = (rows if groups is None else groups[rows]) % _JACKKNIFE_BLOCKS
        respond = cache(partial(self._test.answer, variant))
        scores = [
            self._problem.scorer.on(rows[kept])(variant, partial(_part, respond, kept))
            for kept in (blocks != block for block in np.unique(blocks))
        ]
        scores = [
            score for score in scores if np.isfinite(score)
        ]  # A block may hold a whole class.
        return float(np.std(scores) * np.sqrt(len(scores) - 1)) if scores else 0.0
