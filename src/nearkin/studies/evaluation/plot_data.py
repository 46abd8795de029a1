"""The numbers behind the pictures of k: the error curves, and the slider."""

from dataclasses import replace
from typing import Any

import numpy as np

from nearkin.features.pipeline import metric_params
from nearkin.features.steps.projection import principal_axes
from nearkin.search.execution.queries import Stored
from nearkin.search.index import Index
from nearkin.studies.data.dataset import Dataset
from nearkin.studies.evaluation.intervals import Tested, confusion_matrix
from nearkin.studies.results import Curves, Frame, Slider
from nearkin.studies.tuning.greedy import LOCAL_LINEAR_KS, GreedySearch
from nearkin.studies.tuning.held_out import FoldNeighbors, HeldOutNeighbors
from nearkin.studies.tuning.validation import Trained
from nearkin.utils.containers.arrays import Matrix
from nearkin.utils.sampling import sample
from nearkin.utils.threads import for_each, thread_count

MOST_CLASSES_IN_A_MATRIX = 30
_TRAINING_ROWS, _TEST_ROWS, _ROWS_FOR_PLANES = 2000, 5000, 1000
_SLIDER_KS = (1, 3, 5, 9, 15, 25, 50, 100, 200, 500)
_LANDMARKS = 24
_GRID, _ROWS_IN_THE_PLANE, _POINTS = 72, 3000, 500


def error_curves(data: Dataset, search: GreedySearch, tested: Tested, guess: Any) -> Curves:
    """The training and test curves use samples of large data."""
    vote_config, best, ks, truth = (
        search.vote_config,
        search.best,
        search.ks,
        search.validation.truth,
    )
    trained, index, queries = tested.trained, tested.estimator._index, tested.queries
    most_training, most_test = _TRAINING_ROWS, _TEST_ROWS
    if best.rule.aggregate == "linear":  # Each point of such a curve is costly.
        ks = sorted(
            {ks[0], best.rule.k, *(k for k in (5, *LOCAL_LINEAR_KS) if ks[0] <= k <= ks[-1])}
        )
        most_training = most_test = _ROWS_FOR_PLANES
    own, some = (
        sample(np.arange(len(index)), most_training),
        sample(np.arange(len(data.test)), most_test),
    )
    with_selves = FoldNeighbors.by(index, trained.y, Stored(own), ks[-1]).with_selves(own)
    sides = [
        (HeldOutNeighbors(vote_config, best.config.metric, [with_selves]), trained.y[own]),
        (best.held_out_neighbors, truth),
        (
            HeldOutNeighbors(
                vote_config,
                best.config.metric,
                [FoldNeighbors.by(index, trained.y, queries[some], ks[-1])],
            ),
            data.test.y[some],
        ),
    ]
    errors = np.empty((3, len(ks)))

    def judge(place: tuple[int, ...]) -> None:
        held_out_neighbors, y = sides[place[0]]
        errors[place] = data.score.error(
            y, held_out_neighbors.answers(replace(best.rule, k=ks[place[1]]), data.score)
        )

    for_each(judge, list(np.ndindex(errors.shape)), thread_count(None))
    training, validation, test = errors.tolist()
    return Curves(
        data.score.error_name, ks, training, validation, test, data.score.error(data.test.y, guess)
    )


def slider(data: Dataset, search: GreedySearch, trained: Trained, ks: list[int]) -> Slider:
    """`ks` are those of the curves."""
    vote_config, best, truth = search.vote_config, search.best, search.validation.truth
    shown = sample(
        np.arange(len(trained.y)),
        min(_ROWS_IN_THE_PLANE, 3 + 20_000_000 // min(trained.matrix.shape[1], 30_000)),
    )
    matrix = trained.matrix[shown]
    if best.config.takes_sequences:  # Their distances to a few of them stand in for features.
        params = metric_params(best.config.metric, trained.steps, matrix)
        distances, ids = Index(matrix[:_LANDMARKS], best.config.metric, 2, params).search(
            matrix, _LANDMARKS
        )
        matrix = np.take_along_axis(distances, ids.argsort(axis=1), axis=1)
    points, axes = _plane(matrix)
    low, high = np.quantile(points, [0.002, 0.998], axis=0)
    margins = np.where(high > low, 0.05 * (high - low), 1)
    low, high = low - margins, high + margins
    steps = (np.arange(_GRID) + 0.5) / _GRID
    grid = low + (high - low) * np.dstack(np.meshgrid(steps, steps)).reshape(-1, 2)
    ks = sorted({best.rule.k, *(min(ks, key=lambda k: abs(k - near)) for near in _SLIDER_KS)})
    flat = HeldOutNeighbors(
        vote_config, "euclidean", [FoldNeighbors.by(Index(points), trained.y[shown], grid, ks[-1])]
    )
    # In a plane there is no similarity, and a mean draws much the same picture as a plane.
    rule = replace(best.rule, aggregate=best.rule.aggregate and "mean")
    rule = replace(rule, weights="distance") if rule.weights.startswith("similarity") else rule
    frames = []
    for k in ks:
        predicted = best.held_out_neighbors.predict(replace(best.rule, k=k))
        has_matrix = 0 < vote_config.n_classes <= MOST_CLASSES_IN_A_MATRIX
        surface = flat.predict(replace(rule, k=k))
        frames.append(
            Frame(
                k,
                data.score.of(
                    truth, best.held_out_neighbors.answers(replace(best.rule, k=k), data.score)
                ),
                confusion_matrix(truth, predicted, vote_config.n_classes) if has_matrix else None,
                _rounded(surface).reshape(_GRID, _GRID).tolist(),
            )
        )
    places = np.column_stack([((points - low) / (high - low)).round(3), trained.y[shown]])
    return Slider(axes, places[sample(np.arange(len(places)), _POINTS)].tolist(), frames)


def _rounded(values: np.ndarray) -> np.ndarray:
    """Keep the digits that a picture can show."""
    if values.dtype.kind != "f" or not np.ptp(values):
        return values
    return values.round(3 - int(np.log10(np.ptp(values))))


def _plane(matrix: Matrix) -> tuple[np.ndarray, list[str]]:
    if matrix.shape[1] <= 2 and isinstance(matrix, np.ndarray):
        points, names = matrix.astype(np.float64), ["first feature", "second feature"]
    else:
        points = principal_axes(matrix, 2, 0).transform(matrix).astype(np.float64)
        names = ["first principal component", "second principal component"]
    if points.shape[1] == 1:
        return np.column_stack([points, np.zeros(len(points))]), [names[0], "nothing"]
    return points, names
