"""Fitting the classifier and choosing k. Nothing here sees a test row."""

from dataclasses import dataclass

import numpy as np

from nearkin.estimators import grids
from nearkin.estimators.classifiers import KNeighborsClassifier
from nearkin.readers.errors import InputError, counted
from nearkin.studies.curves import EveryK
from nearkin.studies.progress import Progress
from nearkin.studies.results import Model
from nearkin.studies.settings import Settings

MOST_LEAVE_ONE_OUT_QUERIES = 2000


@dataclass(frozen=True)
class Choice:
    model: Model
    sweep: EveryK
    n_queries: int
    training_error: np.ndarray
    leave_one_out_error: np.ndarray
    notes: list[str]


def ks_to_try(settings: Settings, groups: np.ndarray) -> list[int]:
    """Cut the range to what leave-one-out can search among training rows in these groups."""
    most = len(groups) - int(np.bincount(groups).max())
    (low, high), fixed = settings.k_range, settings.fixed_k
    limit = f"leave-one-out has only {counted(most, 'training row')} to search"
    if fixed is not None and fixed > most:
        raise InputError(f"k = {fixed} is too large: {limit}. Give a smaller --k.")
    if low > most:
        raise InputError(f"--k-range starts at {low}, but {limit}.")
    return sorted({*grids.k_values(low, min(high, most)), fixed or low})


def choose_model(
    vectors: np.ndarray,
    classes: np.ndarray,
    groups: np.ndarray | None,
    ks: list[int],
    settings: Settings,
    progress: Progress,
) -> Choice:
    n_queries = min(len(vectors), MOST_LEAVE_ONE_OUT_QUERIES)
    queries = np.sort(np.random.default_rng(settings.seed).permutation(len(vectors))[:n_queries])
    advance = progress("Leave-one-out search", n_queries)
    classifier = KNeighborsClassifier(metric=settings.metric, weights=settings.weights)
    sweep = EveryK(classifier.fit(vectors, classes), classes, ks)
    training, leave_one_out = sweep.training_errors(queries, groups, advance)

    k = settings.fixed_k or ks[grids.best(np.array(ks), -leave_one_out)]
    model = Model(
        k=k,
        k_chosen_by="user" if settings.k else "textbook" if settings.textbook else "leave-one-out",
        metric=settings.metric,
        weights=settings.weights,
        scale="none" if settings.textbook else "standard",
        features=vectors.shape[1],
        leave_one_out_error=float(leave_one_out[ks.index(k)]),
    )
    notes = []
    if settings.fixed_k is None and len(ks) > 1 and k == settings.k_range[1]:
        notes.append(f"The best k is the largest tried, {k}. A wider --k-range may do better.")
    return Choice(model, sweep, n_queries, training, leave_one_out, notes)
