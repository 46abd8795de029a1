"""Columns that may have been recorded after the target, or that the target was worked out from."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from nearkin.features.identifiers import words_of
from nearkin.rules.groups import group_numbers_of
from nearkin.rules.scores import Score
from nearkin.studies.data.dataset import Dataset, Samples
from nearkin.studies.results import Leak
from nearkin.utils.errors import listed, quoted

_ROWS_FOR_LEAKS = 5000
_LEAKY_SHARE = 0.05  # of guessing's error is left by a column alone
_TELLING_SHARE = 0.7  # A column that leaves more is harmless, whatever its name.
_FORMULA_SHARE = 0.01  # and by a formula of several
_MOST_COLUMNS_FOR_LEAKS = 2000
_MOST_COLUMNS_IN_FORMULAS = 300
_MOST_CLASSES = 50


def find_leaks(data: Dataset) -> list[Leak]:
    """Look, in the training rows, for columns that may have been recorded after the target."""
    rows = _distinct_rows(data)
    own_words, leaks = set(words_of(data.target.column)), []
    prose = data.parts.get("words", []) if len(data.columns) > 2 and not data.table.holds else []
    for source in [*prose, *data.parts.get("columns", [])][:_MOST_COLUMNS_FOR_LEAKS]:
        if source.column == data.time:
            continue
        if source in prose:  # What it says is the point. Whether it is there at all should not be.
            cells: Any = np.where(np.diff(rows.values[source].matrix.indptr) > 0, 1, np.nan)
        else:
            cells = rows.values[source]
        is_category = source.kind == "category"
        texts = (
            cells.fill_null("").to_numpy() if is_category else np.where(np.isnan(cells), "", "*")
        )
        if not is_category and source not in prose and np.isin(cells, (0, 1)).all():
            texts = np.where(cells == 1, "1", "0")
        left = _error_left(data, group_numbers_of(texts) if is_category else cells, rows.y)
        reason = _settles_a_class(data, texts, rows.y, is_category)
        if left is not None and left < _LEAKY_SHARE * (1 if data.target.names else 0.4):
            reason = "It predicts the target almost perfectly by itself."
        if not reason and own_words < set(words_of(source.column)) and (left or 0) < _TELLING_SHARE:
            reason = "Its name contains the target's."
        if reason:
            leaks.append(Leak(source.column, reason))
    numbers = [s for s in data.parts.get("columns", []) if s.kind.endswith("number")]
    for _ in range(3):  # With one formula gone, another may show.
        named = {leak.column for leak in leaks}
        others = [s for s in numbers if s.column not in named][:_MOST_COLUMNS_IN_FORMULAS]
        columns = {source.column: rows.values[source] for source in others}
        if not (terms := _formula(rows.y, columns, bool(data.target.names))):
            break
        for name in terms:
            rest = listed([term for term in terms if term != name])
            leaks.append(Leak(name, f"The target is almost exactly a formula of it and {rest}."))
    return leaks


def _distinct_rows(data: Dataset) -> Samples:
    """Sample one row of each set of copies, or any column would seem to predict the target."""
    rows = np.random.default_rng(0).permutation(len(data.train))
    if data.has_copies:
        rows = rows[np.sort(np.unique(data.train.identities[rows], return_index=True)[1])]
    if len(data.target.names) > _MOST_CLASSES:  # A tree holds a count for each leaf and class.
        commonest = np.argsort(-np.bincount(data.train.y), kind="stable")[:_MOST_CLASSES]
        rows = rows[np.isin(data.train.y[rows], commonest)]
    return data.train.take(rows[:_ROWS_FOR_LEAKS])


def _error_left(data: Dataset, cells: np.ndarray, y: np.ndarray) -> float | None:
    """Return the share of guessing's error that a column alone leaves, if the rows can tell."""
    if (half := len(y) // 2) < 15:
        return None
    names, ranks = data.target.names, np.unique(cells, return_inverse=True)[1][:, None]
    score = Score("balanced_accuracy" if names else "r2")
    kind = DecisionTreeClassifier if names else DecisionTreeRegressor
    tree = kind(max_leaf_nodes=max(64, 2 * min(len(names), _MOST_CLASSES)), random_state=0)
    with warnings.catch_warnings(action="ignore"):  # of many classes
        tree.fit(ranks[:half], y[:half])
    error = score.error(y[half:], tree.predict(ranks[half:]))
    guessing = 1 - 1 / len(np.unique(y[half:])) if names else 1
    return error / guessing if guessing else None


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


def _formula(y: np.ndarray, columns: dict[str, np.ndarray], has_classes: bool) -> list[str]:
    """Return the columns whose weighted sum or product gives the target, or a threshold for it."""
    if len(columns) < 2 or (has_classes and (len(y) < 200 or len(np.unique(y)) > 5)):
        return []
    if has_classes and len(np.unique(y)) > 2:
        each = (_formula((y == label) * 1, columns, True) for label in np.unique(y))
        return next(filter(None, each), [])
    names, values = np.array([*columns]), np.column_stack([*columns.values()])
    is_usable = np.isnan(values).mean(axis=0) < 0.3
    forms = [(is_usable, values, y)]
    with np.errstate(all="ignore"):
        logs = np.log(np.where(values > 0, values, np.nan))
        forms.append((np.isnan(logs).mean(axis=0) < 0.3, logs, y if has_classes else np.log(y)))
    for is_used, X, target in forms:
        is_known = np.isfinite(X[:, is_used]).all(axis=1) & np.isfinite(target)
        X, target = X[is_known][:, is_used], target[is_known]
        if X.shape[1] > 1 and len(X) >= max(30, 3 * X.shape[1], len(y) / 10) and np.ptp(target):
            X = (X - X.mean(axis=0)) / (np.ptp(X, axis=0) + 1e-300)
            X /= X.std(axis=0) + 1e-300
            if terms := _fewest_terms(X, target, _threshold if has_classes else _weighted_sum):
                return names[is_used][terms].tolist()
    return []


Fit = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, bool]]


def _fewest_terms(X: np.ndarray, y: np.ndarray, fit: Fit) -> list[int]:
    """Take the columns by falling weight, until they fit. A threshold may need only a few."""
    order = np.argsort(-np.abs((whole := fit(X, y))[0]), kind="stable")
    most = 4 if fit is _threshold else 30 * whole[1]
    counts = range(2, min(most, X.shape[1]) + 1)
    return next((sorted(order[:n].tolist()) for n in counts if fit(X[:, order[:n]], y)[1]), [])


def _weighted_sum(X: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, bool]:
    """Fit on half the rows. Return the weights, and whether the other half follows them."""
    half, X = len(y) // 2, np.column_stack([X, np.ones(len(X))])
    y = (y - y.mean()) / np.ptp(y)
    weights = np.linalg.lstsq(X[:half], y[:half], rcond=1e-8)[0]
    misses = np.abs(X[half:] @ weights - y[half:])
    return weights[:-1], bool(misses.mean() < _FORMULA_SHARE * np.abs(y - np.median(y)).mean())


def _threshold(X: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, bool]:
    """Classes that are simply far apart leave a margin. A rule cuts right through the rows."""
    with warnings.catch_warnings(action="ignore"):  # of slow convergence
        model = LogisticRegression(C=1e6, max_iter=200).fit(X, y)
    sides = model.decision_function(X)
    is_cut = np.mean(np.abs(sides) < 0.35 * sides.std()) > 0.1
    rarer = min(np.sum(y == y[0]), np.sum(y != y[0]))
    is_exact = np.sum(model.predict(X) != y) <= _FORMULA_SHARE * rarer
    return model.coef_[0], bool(is_cut and is_exact and rarer >= 30)


def without_columns(data: Dataset, columns: set[str]) -> Dataset | None:
    """Return the same rows and split with fewer features, or None if none would be left."""
    parts = {
        name: kept
        for name, sources in data.parts.items()
        if (kept := [source for source in sources if columns.isdisjoint(source.columns)])
    }
    views = [tuple(part for part in view if part in parts) for view in data.views]
    views = [view for view in dict.fromkeys(views) if view]
    return replace(data, parts=parts, views=views, notes=[]) if views else None
