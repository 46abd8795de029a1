"""The candidates that a cross-validation has tried, and their scores."""

from collections.abc import Iterable
from itertools import product
from typing import Any

import numpy as np
from scipy.stats import rankdata
from sklearn.base import clone

from nearkin.estimators.model_selection.folds import Fold, Problem, Steps
from nearkin.rules import k_grid

# The other parameters can change without a new search.
SPACE = ("metric", "metric_params", "preprocessor", "sampler")
_KEPT_VALUES = 1 << 24  # Folds are kept for refining k only if they hold less than this.

Choice = dict[str, int]  # for each parameter, a place in its list; for n_neighbors, k itself


class Trials:
    def __init__(
        self, problem: Problem, estimator: Any, lists: dict[str, list[Any]], ks: list[int]
    ) -> None:
        """Try every combination of the ks and the listed values."""
        self._problem, self._estimator, self._lists, self._most_k = (
            problem,
            estimator,
            lists,
            max(ks),
        )
        self.choices: list[Choice] = []
        self._scores: list[np.ndarray] = []  # for each choice, splits × (test, training)
        self._kept: dict[tuple[int, ...], list[Fold]] = {}
        spaces = list(product(*(range(len(lists[name])) for name in SPACE)))
        row_values = (
            np.prod(getattr(problem.X, "shape", (0, 100))[1:]) * len(problem.splits or [0])
            + self._most_k
        )
        self._keeps = len(problem.y) * row_values * len(spaces) < _KEPT_VALUES
        for space in spaces:
            self._add(dict(zip(SPACE, space, strict=True)), ks)

    def settings(self, place: int, names: Iterable[str] | None = None) -> dict[str, Any]:
        choice = self.choices[place]
        return {
            n: choice[n] if n == "n_neighbors" else self._lists[n][choice[n]]
            for n in names or choice
        }

    def _rule(self, place: int) -> dict[str, Any]:
        return {name: value for name, value in self.settings(place).items() if name not in SPACE}

    def _folds(self, place: int) -> Iterable[Fold]:
        if (key := tuple(self.choices[place][name] for name in SPACE)) in self._kept:
            return self._kept[key]
        metric, params, *steps = self.settings(place, SPACE).values()
        estimator = clone(self._estimator).set_params(metric=metric, metric_params=params)
        folds: Iterable[Fold] = self._problem.folds(estimator, Steps(*steps), self._most_k)
        if self._keeps:
            folds = self._kept[key] = list(folds)
        return folds

    def _add(self, space: Choice, ks: list[int]) -> None:
        """Try these values of k with every rule, in the space of one choice."""
        axes = {name: range(len(each)) for name, each in self._lists.items() if name not in SPACE}
        first = len(self.choices)
        self.choices += [
            {name: space[name] for name in SPACE}
            | dict(zip(["n_neighbors", *axes], places, strict=True))
            for places in product(ks, *axes.values())
        ]
        rules = [self._rule(place) for place in range(first, len(self.choices))]
        self._scores.extend(np.stack([fold.scores(rules) for fold in self._folds(first)], axis=1))

    def _ks(self) -> np.ndarray:
        return np.array([choice["n_neighbors"] for choice in self.choices])

    def _means(self) -> np.ndarray:
        return np.array(self._scores)[:, :, 0].mean(axis=1)

    def curve(self, place: int) -> np.ndarray:
        """Return the candidates that differ from this one only in k, by rising k."""
        like = [{**choice, "n_neighbors": 0} for choice in self.choices]
        places = np.flatnonzero([choice == like[place] for choice in like])
        return places[np.argsort(self._ks()[places])]

    def refine(self, odd: bool) -> None:
        """Try more values of k, until none is left beside the best."""
        while True:
            best = k_grid.best(ks := self._ks(), self._means())
            if not (more := k_grid.ks_around(int(ks[best]), ks[self.curve(best)].tolist(), odd)):
                return
            self._add(self.choices[best], more)

    def choose(self, select: str) -> int:
        best = k_grid.best(self._ks(), self._means())
        curve = self.curve(best)
        ks, scores = self._ks()[curve], self._means()[curve]
        if select == "one_se":
            return curve[k_grid.best(ks, scores, self._standard_error(best))]
        return curve[k_grid.elbow(ks, scores)] if select == "elbow" else best

    def _standard_error(self, place: int) -> float:
        if len(scores := self._scores[place][:, 0]) > 1:
            return float(scores.std(ddof=1) / np.sqrt(len(scores)))
        (fold,) = self._folds(place)
        return fold.standard_error(self._rule(place))

    def results(self, names: list[str]) -> tuple[dict[str, Any], list[int]]:
        """Return `GridSearchCV`'s table for these parameters, and the candidates in its order."""
        order = sorted(range(len(self.choices)), key=lambda i: [self.choices[i][n] for n in names])
        results: dict[str, Any] = {"params": [self.settings(place, names) for place in order]}
        for side, by_split in zip(("test", "train"), np.array(self._scores)[order].T, strict=True):
            results |= {f"split{i}_{side}_score": split for i, split in enumerate(by_split)}
            results[f"mean_{side}_score"], results[f"std_{side}_score"] = (
                by_split.mean(axis=0),
                by_split.std(axis=0),
            )
        ranks = rankdata(np.nan_to_num(-results["mean_test_score"], nan=np.inf), "min")
        return results | {"rank_test_score": ranks.astype(np.int32)}, order
