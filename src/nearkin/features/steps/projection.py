"""Linear maps: principal components, discriminants, or a learned metric."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse

from nearkin.features.config import PipelineConfig
from nearkin.features.steps.base import Task, Transform
from nearkin.rules.scaling import center_and_spread
from nearkin.utils.containers.arrays import Matrix, as_dense, row_blocks

_LEARNED_AXES = 32
_VALUES_IN_A_BATCH = 320_000


@dataclass(frozen=True)
class Projected(Transform, saved_as="projected"):
    """Centre, then multiply by `axes`: a column for each new feature, or a weight for each old."""

    mean: np.ndarray
    axes: np.ndarray

    @classmethod
    def fit(cls, matrix: Matrix, config: PipelineConfig, task: Task) -> Transform:
        if config.reduce == "pca":
            return principal_axes(matrix, int(config.amount or 1), task.seed)
        if config.reduce == "lda":
            return _discriminants(matrix, task.y, config.amount or 0.1, task.score.is_balanced)
        return _learned_metric(matrix, config.reduce == "learned", task)

    def transform(self, matrix: Matrix) -> Matrix:
        if self.axes.ndim == 1:
            return (as_dense(matrix) - self.mean) * self.axes
        if sparse.issparse(matrix):
            return matrix @ self.axes - self.mean @ self.axes
        out = np.empty((len(matrix), self.axes.shape[1]))
        for rows in row_blocks(len(matrix), matrix.shape[1] // 8):
            out[rows] = (matrix[rows] - self.mean) @ self.axes
        # BLAS rounds a row by its place in the batch. Dropping those digits keeps twins at 0.
        return out.astype(np.float32) if np.abs(out).max(initial=0) < 1e30 else out


def _learned_metric(matrix: Matrix, is_full: bool, task: Task) -> Projected:
    from nearkin.estimators.metric_learner import MetricLearner

    y, score, seed = task[:3]
    learner = MetricLearner(
        kind="full" if is_full else "diagonal",
        task="classification" if score.is_for_classes else "regression",
        class_weight="balanced" if score.is_balanced else None,
        max_iter=500 if is_full else 200,
        batch_size=int(np.clip(_VALUES_IN_A_BATCH // matrix.shape[1], 512, 2048)),
        n_components=_LEARNED_AXES if is_full and matrix.shape[1] > _LEARNED_AXES else None,
        random_state=seed,
    ).fit(matrix, y)
    return Projected(learner.mean_, learner.components_.T)


def principal_axes(matrix: Matrix, count: int, seed: int) -> Projected:
    from sklearn.decomposition import PCA, TruncatedSVD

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
