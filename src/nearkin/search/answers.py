"""Run a search, and put its batches together in the form that the caller wants."""

from dataclasses import replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from nearkin.kernels.collect import Answers, scatter, scatter_lists
from nearkin.kernels.ordering import Neighbours
from nearkin.search.arrays import row_blocks
from nearkin.search.collector import EVERY, Goal
from nearkin.search.driver import Search
from nearkin.search.queries import Queries


def checked_goal(queries: Queries, k: Any, radius: Any = np.inf, keeps_ties: bool = False) -> Goal:
    if not (isinstance(radius, Real) and float(radius) >= 0):
        raise ValueError(f"radius must be a number of at least 0, not {radius!r}")
    if k == EVERY:
        return Goal(radius=float(radius))
    if not isinstance(k, Integral) or isinstance(k, bool) or k < 1:
        raise ValueError(f"k must be a whole number of at least 1, not {k!r}")
    if int(k) > (available := queries.least_available()):
        size = queries.contents.size
        others = "" if available == size else f" of the {size}, as some are left out"
        raise ValueError(
            f"k = {k} is too large: a query can find only {max(available, 0)} rows{others}"
        )
    return Goal(int(k), keeps_ties=keeps_ties)


def as_matrices(search: Search) -> Neighbours:
    """One line of k neighbours for each query."""
    queries, k = search.queries, search.goal.k
    out = Neighbours(np.empty((len(queries), k)), np.empty((len(queries), k), np.int64))
    firsts, lines = queries.first_twins(search.threads), None
    if firsts is not None:
        lines = np.flatnonzero(firsts == np.arange(len(firsts)))
        search.queries = replace(queries, picks=lines)

    def deliver(numbers: np.ndarray, answers: Answers) -> None:
        assert answers.starts[-1] == len(numbers) * k
        scatter(answers.neighbours, numbers if lines is None else lines[numbers], out)

    search.run(deliver)
    if firsts is not None:
        for matrix in out:
            for block in row_blocks(*matrix.shape):
                matrix[block] = matrix.take(firsts[block], axis=0)
    return out


def as_lists(search: Search) -> Neighbours:
    """One array for each query."""
    out = Neighbours(*(np.empty(len(search.queries), object) for _ in range(2)))

    def deliver(numbers: np.ndarray, answers: Answers) -> None:
        edges = answers.starts.tolist()
        for lists, found in zip(out, answers.neighbours, strict=True):
            found = found[: edges[-1]].copy()  # without the collector's spare room
            pieces = map(found.__getitem__, map(slice, edges, edges[1:]))
            lists[numbers] = np.fromiter(pieces, object, len(edges) - 1)

    search.run(deliver)
    return out


def as_flat(search: Search) -> Answers:
    """All the queries' neighbours, one after another."""
    count, (k, _, keeps_ties) = len(search.queries), search.goal
    if k < EVERY and not keeps_ties:
        return Answers(
            np.arange(count + 1) * k, Neighbours(*(m.ravel() for m in as_matrices(search)))
        )
    parts, starts = [], np.zeros(count + 1, np.int64)

    def deliver(numbers: np.ndarray, answers: Answers) -> None:
        parts.append((numbers, answers))
        starts[numbers + 1] = np.diff(answers.starts)

    search.run(deliver)
    np.cumsum(starts, out=starts)
    whole = Neighbours(np.empty(starts[-1]), np.empty(starts[-1], np.int64))
    for numbers, answers in parts:
        scatter_lists(answers, starts[numbers], whole)
    return Answers(starts, whole)
