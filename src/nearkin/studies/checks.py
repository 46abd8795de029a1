"""Reasons to doubt a good score, or to explain a poor one."""

import warnings
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from nearkin.search.index import Index
from nearkin.studies.dataset import Dataset
from nearkin.studies.identifiers import words_of
from nearkin.studies.results import Leak
from nearkin.studies.scores import Score
from nearkin.studies.split import numbered
from nearkin.studies.validation import Tested
from nearkin.utils.errors import quoted

_ROWS_FOR_LEAKS = 5000
_LEAKY_SHARE = 0.05  # of guessing's error is left by a column alone
_MOST_COLUMNS_FOR_LEAKS = 2000
LOW_CONTRAST = 0.7


def find_leaks(data: Dataset) -> list[Leak]:
    """Look, in the training rows, for columns that may have been recorded after the target."""
    rows = data.train.take(np.random.default_rng(0).permutation(len(data.train))[:_ROWS_FOR_LEAKS])
    own_words, leaks = set(words_of(data.target.column)), []
    prose = data.parts.get("words", []) if len(data.columns) > 2 and not data.table.holds else []
    for source in [*prose, *data.parts.get("columns", [])][:_MOST_COLUMNS_FOR_LEAKS]:
        if source in prose:  # What it says is the point. Whether it is there at all should not be.
            cells: Any = np.where(np.diff(rows.values[source].matrix.indptr) > 0, 1, np.nan)
        else:
            cells = rows.values[source]
        is_category = source.kind == "category"
        texts = (
            cells.fill_null("").to_numpy() if is_category else np.where(np.isnan(cells), "", "*")
        )
        reason = _predicts_alone(data, numbered(texts) if is_category else cells, rows.y)
        reason = reason or _settles_a_class(data, texts, rows.y, is_category)
        if not reason and own_words < set(words_of(source.column)):
            reason = "Its name contains the target's."
        if reason:
            leaks.append(Leak(source.column, reason))
    return leaks


def _predicts_alone(data: Dataset, cells: np.ndarray, y: np.ndarray) -> str | None:
    if (half := len(y) // 2) < 15:
        return None
    names, ranks = data.target.names, np.unique(cells, return_inverse=True)[1][:, None]
    score = Score("balanced_accuracy" if names else "r2")
    kind = DecisionTreeClassifier if names else DecisionTreeRegressor
    tree = kind(max_leaf_nodes=max(64, 2 * len(names)), random_state=0)
    with warnings.catch_warnings(action="ignore"):  # of many classes
        tree.fit(ranks[:half], y[:half])
    error = score.error(y[half:], tree.predict(ranks[half:]))
    guessing = 1 - 1 / len(np.unique(y[half:])) if names else 0.4
    return (
        "It predicts the target almost perfectly by itself."
        if error < _LEAKY_SHARE * guessing
        else None
    )


def _settles_a_class(
    data: Dataset, texts: np.ndarray, y: np.ndarray, is_category: bool
) -> str | None:
    """A common value, or a gap, that only ever goes with one class, and far too often for luck."""
    values, sizes = np.unique(texts, return_counts=True)
    for value in values[sizes >= max(100, len(y) / 10)] if data.target.names else ():
        classes = y[texts == value]
        if (classes == classes[0]).all() and len(classes) * np.log(np.mean(y == classes[0])) < -100:
            what = "a gap" if not value else quoted(value) if is_category else "a value"
            return f"Rows with {what} in it are always {quoted(data.target.names[classes[0]])}."
    return None


def contrast(tested: Tested) -> float | None:
    """Return a usual distance to the nearest row that is no twin, over that to a random row."""
    index, matrix, queries = tested.estimator._index, tested.trained.matrix, tested.queries
    if (
        sparse.issparse(matrix) or len(index) < 50
    ):  # Documents are always far apart, and still work.
        return None
    queries, some = queries[:200], matrix[:: len(matrix) // 200 + 1]
    typical = Index(some, index.metric_name, metric_params=index.metric_params).search(
        queries, len(some) // 2
    )[0]
    nearest = index.search(queries, 1)[0][:, 0]
    if not (is_used := (nearest > 0) & (typical[:, -1] > 0)).any():
        return None
    ratio = float(np.median(nearest[is_used] / typical[is_used, -1]))
    return ratio**0.5 if index.metric_name in ("cosine", "correlation", "sqeuclidean") else ratio
