"""Which of the user's columns matter, by how much worse the vote gets when one is shuffled."""

import numpy as np
from scipy import sparse

from nearkin.features.pipeline import metric_params, reduced, transformed, widths_of
from nearkin.features.steps.base import Encoder
from nearkin.studies.data.dataset import Dataset
from nearkin.studies.tuning.greedy import GreedySearch
from nearkin.utils.containers.arrays import Matrix
from nearkin.utils.moments import variances

_ROWS = 30_000  # that are predicted, over all the columns
_MOST_SHUFFLED = 500


def importances(data: Dataset, search: GreedySearch) -> dict[str, float]:
    """Return each column's share, the largest first. It is judged on held-out training rows."""
    (best, validation), fold = (search.best, search.validation), search.validation.folds[0]
    trained = validation.prepare(best.config, 0)[0]
    encoders = [step for step in trained.steps if isinstance(step, Encoder)]
    names = list(dict.fromkeys(step.column for step in encoders))
    if len(names) == 1:
        return dict.fromkeys(columns := encoders[0].source.columns, 1 / len(columns))
    rows = validation.rows.take(fold.test[: int(np.clip(_ROWS // len(names), 60, 600))])
    matrix = transformed(encoders, rows.values)
    places = {name: place for place, name in enumerate(names)}
    owners = np.concatenate([[places[s.column]] * n for s, n in widths_of(encoders, rows.values)])
    model = search.vote_config.estimator(best.rule, best.config.metric)
    model.metric_params = metric_params(best.config.metric, trained.steps, trained.matrix)
    model.set_params(n_neighbors=min(best.rule.k, len(trained.y))).fit(trained.matrix, trained.y)
    if best.rule.aggregate == "linear":
        model.set_params(aggregate="mean")

    def loss(features: Matrix) -> float:
        queries = reduced(trained.steps, features)
        if not data.target.names:
            return float(
                np.nanmean(np.square((model.predict(queries) - rows.y) / np.ptp(data.train.y)))
            )
        misses = model.predict_proba(queries) - (rows.y[:, None] == model.classes_)
        return float(np.square(misses).sum(axis=1).mean())

    shuffled = matrix[np.roll(np.arange(len(rows)), 1)]  # The rows are in a random order.
    if len(names) <= _MOST_SHUFFLED and not validation.leaves_one_out:
        losses = [loss(_mixed(matrix, shuffled, owners == j)) for j in range(len(names))]
        rises = np.nan_to_num(np.array(losses) - loss(matrix)).clip(0)
    else:  # In a plain distance, a column counts by its spread.
        rises = np.bincount(owners, np.nan_to_num(variances(matrix.astype(float))))
    shares = rises / rises.sum() if rises.sum() else np.full(len(names), 1 / len(names))
    return {names[j]: float(shares[j]) for j in np.argsort(-shares, kind="stable")}


def _mixed(first: Matrix, second: Matrix, is_second: np.ndarray) -> Matrix:
    if sparse.issparse(first):
        return sparse.csr_array(first * ~is_second + second * is_second)
    return np.where(is_second, second, first)
