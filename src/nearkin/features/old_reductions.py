"""Learn to keep the features, or the directions among them, that matter."""

import numpy as np
from scipy import linalg, sparse
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.feature_selection import f_classif, r_regression

from nearkin.estimators.metric_learner import MetricLearner
from nearkin.features.config import PipelineConfig
from nearkin.features.old_steps import Mapping, Projected, Selected
from nearkin.rules.scaling import center_and_spread
from nearkin.rules.scores import Score
from nearkin.utils.arrays import Matrix, as_dense
from nearkin.utils.moments import variances

_MOST_ROWS = 100_000
_LEARNED_AXES = 32
_VALUES_IN_A_BATCH = 320_000
# A matrix wider than the first number is first cut to the second number of principal components.
_WIDEST = {"lda": (2500, 300), "diagonal": (2500, 300), "learned": (150, 64)}


def learn_reduction(
    config: PipelineConfig, matrix: Matrix, y: np.ndarray, score: Score, seed: int
) -> list[Mapping]:
    """The rows must be in a random order."""
    matrix, y = matrix[:_MOST_ROWS], y[:_MOST_ROWS]
    if config.reduce == "none":
        return []
    if config.reduce == "select":
        return [_selection(matrix, y, int(config.amount or 1), score)]
    if config.reduce == "pca":
        return [principal_axes(matrix, int(config.amount or 1), seed)]
    learned: list[Mapping] = []
    widest, narrowed = _WIDEST[config.reduce]
    if sparse.issparse(matrix) or matrix.shape[1] > widest:
        learned.append(principal_axes(matrix, narrowed, seed))
        matrix = learned[0].apply(matrix)
    if config.reduce == "lda":
        return [*learned, _discriminants(matrix, y, config.amount or 0.1, score.is_balanced)]
    is_full = config.reduce == "learned"
    learner = MetricLearner(
        kind="full" if is_full else "diagonal",
        task="classification" if score.is_for_classes else "regression",
        class_weight="balanced" if score.is_balanced else None,
        max_iter=500 if is_full else 200,
        batch_size=int(np.clip(_VALUES_IN_A_BATCH // matrix.shape[1], 512, 2048)),
        n_components=_LEARNED_AXES if is_full and matrix.shape[1] > _LEARNED_AXES else None,
        random_state=seed,
    ).fit(matrix, y)
    return [*learned, Projected(learner.mean_, learner.components_.T)]


def _selection(matrix: Matrix, y: np.ndarray, count: int, score: Score) -> Selected:
    varies = np.flatnonzero(variances(matrix) > 0)
    merits = np.full(matrix.shape[1], -1.0)
    if len(varies):
        some = matrix[:, varies].astype(np.float64)
        with np.errstate(all="ignore"):
            found = f_classif(some, y)[0] if score.is_for_classes else r_regression(some, y)
        merits[varies] = np.abs(np.nan_to_num(found))
    return Selected(np.sort(np.argsort(-merits, kind="stable")[:count]))


def principal_axes(matrix: Matrix, count: int, seed: int) -> Projected:
    count, matrix = (
        min(count, *matrix.shape),
        matrix.astype(np.result_type(matrix.dtype, np.float32)),
    )
    with np.errstate(all="ignore"):  # Rows that are all alike have no shares of variance.
        if sparse.issparse(matrix) and matrix.shape[1] > 1:
            axes = TruncatedSVD(count, n_iter=2, random_state=seed).fit(matrix).components_
        else:
            is_narrow = matrix.shape[1] <= 1000
            solver = "covariance_eigh" if is_narrow else "randomized"
            centered = as_dense(matrix) - as_dense(matrix[:1])  # or an offset would cost digits
            axes = (
                PCA(count, svd_solver=solver, iterated_power=2, random_state=seed)
                .fit(centered)
                .components_
            )
    return Projected(np.ravel(matrix.mean(axis=0, dtype=np.float64)), axes.T.astype(np.float64))


def _discriminants(
    matrix: np.ndarray, y: np.ndarray, shrinkage: float, is_balanced: bool
) -> Projected:
    """Whiten the spread within classes, and keep the directions in which their means differ.

    scikit-learn's LDA cannot give rare classes an equal say in that spread.
    """
    mean, spread = center_and_spread(matrix, "standard")
    rows = ((matrix - mean) / spread).astype(np.float32)
    _, codes, sizes = np.unique(y, return_inverse=True, return_counts=True)
    centers = sparse.csr_array((1 / sizes[codes], (codes, np.arange(len(y))))) @ rows
    # A small class's own spread is too noisy to count in full.
    shares = np.sqrt(sizes) if is_balanced else sizes
    rows -= centers[codes]
    rows *= np.sqrt(shares / shares.sum() / sizes)[codes, None]
    within = (1 - shrinkage) * (rows.T @ rows).astype(np.float64) + shrinkage * np.eye(len(mean))
    lower = linalg.cholesky(within, lower=True)
    whitened = linalg.solve_triangular(lower, (centers - centers.mean(axis=0)).T, lower=True)
    directions = linalg.svd(whitened, full_matrices=False)[0][:, : max(1, len(sizes) - 1)]
    return Projected(mean, linalg.solve_triangular(lower.T, directions) / spread[:, None])
