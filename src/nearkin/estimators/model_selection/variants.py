"""The answers of many variants of one estimator, a batch of queries at a time."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from nearkin.estimators.supervised import KPredictor, WeightedNeighbors
from nearkin.rules import neighbor_lists
from nearkin.rules.batches import count_rows
from nearkin.rules.sweep import Sweep
from nearkin.search.execution.queries import Stored

_KEPT_NEIGHBORS = 1 << 23
_RULES = {"predict": "_decide", "predict_proba": "_shares"}


class VariantAnswers:
    """Answers some queries for variants of a fitted estimator (`Predictor._variant`).

    If the neighbours are few enough, they are kept, and any variant up to `most_k` can be asked
    about later. Otherwise one pass answers for all the variants given, and the answers are kept.
    """

    def __init__(self, model: KPredictor, queries: Any, most_k: int) -> None:
        """`queries` are validated rows, or `Stored`."""
        self._model, self._queries, self._most_k, self._counts_selves = (
            model,
            queries,
            most_k,
            False,
        )
        self._kept: list[tuple[Any, Sweep]] | None = None
        self._answers: dict[str, dict[KPredictor, np.ndarray]] = {}

    @property
    def is_kept(self) -> bool:
        return self._kept is not None

    def with_selves(self) -> VariantAnswers:
        """Return the sweep in which each `Stored` row is also its own first neighbour."""
        other = VariantAnswers(
            self._model, self._queries, min(self._most_k, self._model._available(self._queries))
        )
        other._counts_selves = True
        other._kept = self._kept and [_with_selves(*batch) for batch in self._kept]
        return other

    def _search(self) -> Iterator[tuple[Any, Sweep]]:
        for queries, widest in self._model._widest(self._queries, self._most_k, needs_scale=True):
            batch = queries, Sweep(widest, self._model._row_weights)
            yield _with_selves(*batch) if self._counts_selves else batch

    def predictions(self, ks: Sequence[int]) -> np.ndarray:
        """Return one line of the model's predictions for each k."""
        variants = [self._model._variant(n_neighbors=k) for k in ks]
        return np.stack([self.answer(variant, "predict", variants) for variant in variants])

    def answer(self, variant: KPredictor, method: str, others: Sequence[KPredictor] = ()) -> Any:
        """Return what the variant's method gives. `others` are the variants to be asked next."""
        if self._kept is None and count_rows(self._queries) * self._most_k <= _KEPT_NEIGHBORS:
            self._kept = list(self._search())
        if self._kept is not None:
            return _joined(variant, method, [_apply(variant, method, *b) for b in self._kept])
        if variant not in self._answers.get(method, ()):
            parts: dict[KPredictor, list[np.ndarray]] = {each: [] for each in (variant, *others)}
            for batch in self._search():
                for each, answers in parts.items():
                    answers.append(_apply(each, method, *batch))
            self._answers[method] = {
                each: _joined(each, method, parts.pop(each)) for each in list(parts)
            }
        return self._answers[method][variant]


def _apply(variant: KPredictor, method: str, queries: Any, sweep: Sweep) -> np.ndarray:
    weighted = sweep.at(int(variant.n_neighbors), variant._weighting(), variant.include_ties)
    return getattr(variant, _RULES[method])(WeightedNeighbors(queries, *weighted))


def _joined(variant: Any, method: str, parts: list[np.ndarray]) -> Any:
    whole = parts[0] if len(parts) == 1 else np.concatenate(parts)
    return variant._by_output(variant._split(whole)) if method == "predict_proba" else whole


def _with_selves(queries: Stored, sweep: Sweep) -> tuple[Stored, Sweep]:
    widest = neighbor_lists.with_selves(sweep.widest, queries.ids)
    return queries, Sweep(widest, sweep.row_weights)
