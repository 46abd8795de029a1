"""Judge each row's target by a vote of other rows, in a space that was learned without it."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from nearkin.features.config import PipelineConfig
from nearkin.features.extract import Parts, Values
from nearkin.features.pipeline import (
    category_flags,
    fit_features,
    fit_reduction,
    reduced,
    transformed,
)
from nearkin.features.steps.base import Task
from nearkin.rules import label_noise
from nearkin.rules.copies import Graph
from nearkin.rules.groups import group_numbers_of
from nearkin.rules.label_noise import Doubts, vote_matrix
from nearkin.rules.scores import Score
from nearkin.rules.spaces import trees
from nearkin.rules.spaces.targets import Targets
from nearkin.search.index import Index
from nearkin.utils.locks import one_blas_thread
from nearkin.utils.threads import for_each, thread_count

_FOLDS, _FOLDS_IF_COSTLY = 8, 4
_MANY_ROWS, _MANY_CELLS = 10_000, 1_000_000
_FEWEST_ROWS_TO_LEARN = 200
_MOST_VOTERS, _VOTERS_OF_QUANTITIES = 200, 20
_PLAIN_SAY = 0.25  # The two spaces err on different rows.
_WIDEST_FOR_TREES, _MOST_CLASSES_FOR_TREES = 200, 30
_SHOWN = 5


class Judged(NamedTuple):
    doubts: Doubts
    voters: np.ndarray  # each row's nearest, or -1


def _plain_votes(graph: Graph, rows: np.ndarray, units: np.ndarray, k: int) -> tuple[Any, Any]:
    """Return each row's shares of the distinct rows, and those rows' shares of their members.

    Identical rows have one voice between them, and no row hears its own copies.
    """
    places, ids = graph.places[rows], graph.ids[:, :k]
    sizes = np.bincount(places, minlength=len(ids))
    unit_of = np.full(len(sizes), -1)
    unit_of[places] = units
    counts = (sizes[ids] > 0) & (unit_of[ids] != unit_of[:, None])
    shares = 1 / sizes[places], (places, np.arange(len(rows)))
    votes = vote_matrix(graph.distances[:, :k], ids, len(sizes), counts)
    return votes[places], sparse.csr_array(shares, (len(sizes), len(rows)))


class _Spaces:
    """Learns a space from some rows' targets, and places all the rows in it."""

    def __init__(self, view: tuple[str, ...], parts: Parts, values: Values, task: Task) -> None:
        self._parts, self._values, self._task = parts, values, task
        plain, self._encoded = tuple(part for part in view if part != "encoded"), "encoded" in view
        self._config = PipelineConfig(plain, reduce="trees")
        self._matrix, self._flags = np.empty((len(values), 0)), np.empty(0, bool)
        if plain:
            steps, self._matrix = fit_features(self._config, parts, values)
            self._flags = category_flags(steps, values)
        is_few = not task.score.is_for_classes or task.y.max() < _MOST_CLASSES_FOR_TREES
        self.has_trees = is_few and self._matrix.shape[1] <= _WIDEST_FOR_TREES
        is_large = len(values) > _MANY_ROWS or self._matrix.size > _MANY_CELLS
        self.is_costly = self._encoded or not self.has_trees or is_large
        self._bins = _binned(self._matrix, self._flags) if self.has_trees and plain else None

    def learn(self, own: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """Return the coordinates and, from trees on classes, what they say of the `own` rows."""
        task = self._task._replace(y=self._task.y[own], units=self._task.unit_numbers()[own])
        words = np.empty((len(self._values), 0))
        if self._encoded:
            config = replace(self._config, features=("encoded",))
            steps, matrix = fit_features(config, self._parts, self._values.take(own), task)
            (words := transformed(steps, self._values))[own] = matrix
        flags = np.append(self._flags, np.zeros(words.shape[1], bool))
        if not self.has_trees:
            matrix, config = (
                np.hstack([self._matrix, words]),
                replace(self._config, reduce="network"),
            )
            space = fit_reduction(config, matrix[own], task._replace(is_category=flags))
            return reduced(space, matrix), None
        bins = [] if self._bins is None else [self._bins]
        bins += [_binned(words, flags[len(self._flags) :])] if self._encoded else []
        targets = Targets.of(task.y, task.score.is_for_classes)
        return label_noise.quick_space(np.hstack(bins), flags, own, targets, task.unit_numbers())


def _binned(matrix: np.ndarray, flags: np.ndarray) -> np.ndarray:
    return trees.binned(matrix, trees.bin_edges(matrix, flags))


@one_blas_thread()
def _learned_vote(
    spaces: _Spaces, columns: Any, units: np.ndarray, has_classes: bool, device: str
) -> tuple[Any, np.ndarray, np.ndarray]:
    """Return each row's answers, and its distances to its nearest voters and their places."""
    count, rng = _FOLDS_IF_COSTLY if spaces.is_costly else _FOLDS, np.random.default_rng(0)
    # Labels have no say in the folds, or a row's own would move the rows that judge it.
    folds, order = rng.permutation(units.max() + 1)[units] % count, rng.permutation(len(units))
    fewest = len(folds) - int(np.bincount(folds).max())
    k = min(_MOST_VOTERS if has_classes else _VOTERS_OF_QUANTITIES, fewest // 10)
    k = min(k, max(_VOTERS_OF_QUANTITIES, fewest // (2 * columns.shape[1])), fewest)
    shape, found = (len(folds), min(k, _VOTERS_OF_QUANTITIES)), {}
    distances, ids = np.empty(shape), np.empty(shape, np.int64)

    def judge(fold: int) -> None:
        own, held = order[folds[order] != fold], np.flatnonzero(folds == fold)
        (points, said), threads = spaces.learn(own), max(1, thread_count(None) // count)
        index = Index(points[own], n_jobs=threads, device=device, copy=False)
        reach, places = index.search(points[held], k)
        distances[held], ids[held] = reach[:, : shape[1]], own[places[:, : shape[1]]]
        votes = vote_matrix(reach, places, len(own))
        found[fold] = votes @ columns[own]
        if said is not None:  # The voters' own labels are noisy too.
            said = np.pad(votes @ said, ((0, 0), (0, columns.shape[1] - said.shape[1])))
            found[fold] = (2 * found[fold] + sparse.csr_array(said)) / 3

    for_each(judge, range(count), thread_count(None))
    answers = sparse.vstack([found[fold] for fold in range(count)], "csr")
    return answers[np.argsort(np.argsort(folds, kind="stable"))], distances, ids


def judge_labels(
    graph: Graph,
    view: tuple[str, ...],
    parts: Parts,
    values: Values,
    y: np.ndarray,
    has_classes: bool,
    units: np.ndarray,
    device: str,
) -> Judged:
    """`values` are the graph's rows that have a target, and `view` any features to learn from."""
    units, told = group_numbers_of(units), y if has_classes else label_noise.tamed(y)
    columns = label_noise.one_hot(y) if has_classes else sparse.csr_array(told[:, None])
    k = (
        max(5, len(graph.ids) // max(10, 3 * columns.shape[1]))
        if has_classes
        else min(max(3, len(graph.ids) // 10), _VOTERS_OF_QUANTITIES)
    )
    votes, members = _plain_votes(graph, values.positions, units, k)
    answers, places = votes @ (members @ columns), graph.places[values.positions]
    first_of = np.full(len(graph.ids), -1)
    first_of[places[::-1]] = np.arange(len(y))[::-1]
    distances, ids = graph.distances[places, :k], first_of[graph.ids[places, :k]]
    ids[units[ids] == units[:, None]] = -1
    if view and units.max() >= _FEWEST_ROWS_TO_LEARN:
        task = Task(told, Score("accuracy" if has_classes else "rmse"), 0, units, is_final=False)
        spaces = _Spaces(view, parts, values, task)
        learned, distances, ids = _learned_vote(spaces, columns, units, has_classes, device)
        answers = learned + (answers - learned) * _PLAIN_SAY
        votes, members = vote_matrix(distances, ids, len(y)), sparse.eye_array(len(y))
    has_voters = (ids >= 0).any(axis=1)
    if has_classes:
        doubts = label_noise.doubts_of_classes(y, label_noise.with_dissent(answers, columns, units))
    else:
        reaches = distances.sum(axis=1) / max(distances.shape[1], 1)

        def average(values: np.ndarray) -> np.ndarray:
            return np.where(has_voters, votes @ (members @ values), values)

        # A wrong value sways the rows around it, so the second time it has no vote.
        first = label_noise.doubts_of_quantities(y, average(told), reaches, average)
        is_heard = ~first.are_wrong
        heard = average(is_heard * 1.0)
        said = np.divide(average(told * is_heard), heard, first.suggested, where=heard > 0)
        doubts = label_noise.doubts_of_quantities(y, said, reaches, average)
    firsts = np.argsort(ids < 0, axis=1, kind="stable")[:, :_SHOWN]
    voters = np.take_along_axis(ids, firsts, axis=1)
    return Judged(doubts._replace(scores=doubts.scores * has_voters), voters)
