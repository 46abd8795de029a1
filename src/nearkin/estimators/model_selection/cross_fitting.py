"""Calibrate a model whose rows were transformed or resampled, on real rows that it never saw.

Leaving a row out of the vote is not enough then: the preprocessor has learned from its target, and
the sampler has made new rows beside it.
"""

from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier

from nearkin.estimators.model_selection.folds import Steps
from nearkin.rules.batches import some_rows
from nearkin.rules.conformal import Calibration, calibration_rows, pooled
from nearkin.rules.copies import telling_copies
from nearkin.rules.groups import dealt_out, merged_groups
from nearkin.search.index import Index


def cross_fitted(
    model: Any, steps: Steps, X: Any, y: np.ndarray, transformed: Any, groups: np.ndarray | None
) -> list[Calibration]:
    """`model` is fitted on all the rows, which its preprocessor has `transformed`."""
    plain = clone(model).fit(transformed, y)
    targets, has_classes = plain._stored_targets(), is_classifier(model)
    classes = targets if has_classes else np.zeros(targets.shape, np.int32)
    units = telling_copies(_as_given(X) or plain._index, targets, has_classes)
    units = units if groups is None else merged_groups(units, groups)
    folds, dealt = [], dealt_out(classes[:, 0], units, 5, 0)
    for fold in np.unique(dealt):
        train, test = np.flatnonzero(dealt != fold), np.flatnonzero(dealt == fold)
        preprocessor, rows = steps.prepare(some_rows(X, train), y[train])
        fitted = clone(model).fit(*steps.resample(rows, y[train]))
        fitted.set_params(n_neighbors=min(fitted.n_neighbors, fitted.n_samples_fit_))
        calibrations = []
        for output, truth in enumerate(targets.T):
            some = calibration_rows(test, classes[:, output])
            queries, truth, numbers = some_rows(X, some), truth[some], classes[some, output]
            queries = fitted._queries(preprocessor.transform(queries) if preprocessor else queries)
            if has_classes:  # A fold, or the sampler, may lack a class.
                labels = plain._labels[output][0][truth]
                truth, numbers = (_places(labels, m._labels[output][0]) for m in (fitted, model))
            scores, is_known = fitted._nonconformity(queries, truth, output), numbers >= 0
            calibrations.append(Calibration(*(a[is_known] for a in (scores, numbers, units[some]))))
        folds.append(calibrations)
    return pooled(folds)


def _as_given(X: Any) -> Index | None:
    """Copies show best before a learned map has squeezed the rows, if those are numbers."""
    try:
        return Index(X, "seuclidean")
    except ValueError:
        return None


def _places(labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    places = np.searchsorted(classes, labels).clip(max=len(classes) - 1)
    return np.where(classes[places] == labels, places, -1)
