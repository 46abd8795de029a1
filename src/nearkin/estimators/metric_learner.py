"""Learn a metric by neighbourhood components analysis, a batch of rows at a time."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.extmath import randomized_svd
from sklearn.utils.validation import check_array, check_is_fitted, check_X_y, validate_data

from nearkin.estimators.base import Transactional, estimator_dataclass
from nearkin.rules.groups import group_numbers_of
from nearkin.rules.spaces.space import KINDS, Space, learn_space
from nearkin.rules.spaces.targets import Targets
from nearkin.rules.tables.schema import Schema
from nearkin.search.rows.duplicates import row_hashes
from nearkin.utils.checks import check_between, check_choice, check_count
from nearkin.utils.containers.devices import all_on_host
from nearkin.utils.containers.frames import as_frame
from nearkin.utils.containers.vectors import with_vectors_spread
from nearkin.utils.errors import InputError
from nearkin.utils.locks import one_blas_thread
from nearkin.utils.moments import check_no_underflow, column_ranges, variances
from nearkin.utils.threads import stop_if_abandoned, thread_count

_QUERIES_PER_STEP = 256
_USUAL_RANK = 256
_FLOATS = (np.float64, np.float32)
_MOST_WHOLE_CLASSES = 50  # A whole-number target with more values than this is taken as numbers.

# Given the soft neighbours' shares and the rows of queries and neighbours, return the loss's slope
# in each squared distance. It may overwrite the shares.
Gradients = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]


def _class_gradients(codes: np.ndarray, weights: np.ndarray) -> Gradients:
    """The loss is minus the log of the share that goes to the query's own class."""
    is_weighted = np.ptp(weights) > 0

    def gradients(shares: np.ndarray, queries: np.ndarray, others: np.ndarray) -> np.ndarray:
        if is_weighted:  # A rare class counts for more as a neighbour too, as in a balanced vote.
            shares *= weights[others]
            shares /= shares.sum(axis=1, keepdims=True)
        own = shares * (codes[queries, None] == codes[others])
        right = own.sum(axis=1, keepdims=True)
        # The floor keeps a mislabelled row, or one with no classmate here, from taking over.
        shares *= right
        own -= shares
        own *= weights[queries, None] / (right + np.float32(0.01))
        return own

    return gradients


def _regression_gradients(targets: np.ndarray) -> Gradients:
    """The loss is the squared error of the soft neighbours' mean."""

    def gradients(shares: np.ndarray, queries: np.ndarray, others: np.ndarray) -> np.ndarray:
        means = shares @ targets[others]
        misses = targets[queries] - means
        shares *= misses @ targets[others].T - (misses * means).sum(axis=1, keepdims=True)
        return shares

    return gradients


def _squared_distances(points: np.ndarray, queries: int) -> np.ndarray:
    """From the first points to all of them, but infinite from each to itself."""
    norms = np.einsum("ij,ij->i", points, points)
    distances = (-2 * points[:queries]) @ points.T
    distances += norms
    distances += norms[:queries, None]
    np.fill_diagonal(distances, np.inf)
    return distances


def _gradient_in_points(points: np.ndarray, rows: np.ndarray, gradients: Gradients) -> np.ndarray:
    queries = min(_QUERIES_PER_STEP, len(points))
    shares = _squared_distances(points, queries)
    np.subtract(shares.min(axis=1, keepdims=True), shares, out=shares)
    # Far smaller shares would be denormal numbers, which are slow.
    np.exp(np.maximum(shares, -40, out=shares), out=shares)
    shares /= shares.sum(axis=1, keepdims=True)
    pulls = gradients(shares, rows[:queries], rows)  # Each line sums to 0.
    gradient = points * pulls.sum(axis=0)[:, None] - pulls.T @ points[:queries]
    gradient[:queries] -= pulls @ points
    return gradient / queries


@estimator_dataclass
class MetricLearner(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, Transactional, BaseEstimator
):
    """Learn a map after which near rows have like targets.

    The columns are standardised, but for those of 0 and 1, and the map is trained so that softly
    weighted neighbours predict each row's target within a random batch. Beyond one pass for the
    means and spreads, time and memory do not grow with the rows.

    Parameters
    ----------
    kind : {"full", "diagonal", "trees", "network", "nonlinear"}, default="full"
        A matrix; one weight for each column; or a non-linear space from boosted trees, from a small
        network, or from both. The last three take missing values, and frames with categories.
    n_components : int, optional
        The number of columns that a full matrix gives. By default, as many as it takes, up to 256.
    task : {"auto", "classification", "regression"}, default="auto"
        ``"auto"`` takes fractions, or more than 50 different whole numbers, as regression.
    class_weight : {None, "balanced"}, default=None
        ``"balanced"`` gives rare classes more say.
    max_iter : int, default=500
        The number of steps for a linear map. Few rows get fewer: at most 40 passes over them.
    batch_size : int, default=2048
        The rows in each of those steps.
    learning_rate : float, default=0.025
        The size of those steps.
    random_state : int, RandomState or None, default=0
        Seeds the batches, and all else that is drawn.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features), or (n_features,) if diagonal
        For a linear map, `transform` multiplies ``X - mean_`` by it, so it includes the
        standardising.
    mean_ : ndarray of shape (n_features,)
        For a linear map, the columns' means.
    n_iter_ : int
        The number of steps taken; 1 for a non-linear space.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(500, 2))
    >>> useful, noise = MetricLearner(kind="diagonal").fit(X, X[:, 0] > 0).components_
    >>> bool(useful > 3 * noise)
    True
    """

    kind: str = "full"
    n_components: int | None = None
    task: str = "auto"
    class_weight: str | None = None
    max_iter: int = 500
    batch_size: int = 2048
    learning_rate: float = 0.025
    random_state: Any = 0

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.input_tags.allow_nan = self.kind in KINDS
        return tags

    def fit(self, X: Any, y: Any) -> Self:
        """Learn the map from training rows.

        Parameters
        ----------
        X : array or frame of shape (n_samples, n_features)
            The training rows.
        y : array of shape (n_samples,) or (n_samples, n_outputs)
            Their classes or quantities.

        Returns
        -------
        self : object
            The fitted transformer.

        Examples
        --------
        >>> X = np.random.default_rng(0).normal(size=(50, 3))
        >>> MetricLearner().fit(X, X[:, 0] > 0).components_.shape
        (3, 3)
        """
        with self._changed() as fresh:
            fresh._fit_in_place(*all_on_host(X, y))
        return self

    @one_blas_thread()
    def _fit_in_place(self, X: Any, y: Any) -> None:
        check_choice("kind", self.kind, ("full", "diagonal", *KINDS))
        check_choice("task", self.task, ("auto", "classification", "regression"))
        check_between("learning_rate", self.learning_rate, 0, np.inf)
        for name in ("_space", "components_", "mean_"):
            self.__dict__.pop(name, None)
        X = with_vectors_spread(X)
        if self.kind in KINDS:
            return self._fit_space(X, y)
        X, y = validate_data(self, X, y, multi_output=True, ensure_min_samples=2, dtype=_FLOATS)
        batch = min(max(2, check_count("batch_size", self.batch_size)), len(X))
        passes = 40 * -(-len(X) // _QUERIES_PER_STEP)
        steps, gradients = min(check_count("max_iter", self.max_iter), passes), self._gradients(y)
        mean, unit = _mean_and_unit(X)
        # Standardising a rare 0/1 column would put its few rows far from everything.
        some = X[:: len(X) // 5000 + 1]
        unit = np.where(((some == 0) | (some == 1)).all(axis=0), np.minimum(unit, 1), unit)
        random = np.random.default_rng(check_random_state(self.random_state).randint(2**31))

        def draw() -> tuple[np.ndarray, np.ndarray]:
            rows = random.choice(len(X), batch, replace=False)
            return rows, ((X[rows] - mean) * unit).astype(np.float32)

        matrix, stretch = self._start(draw()[1])
        momentum, second_moment = np.zeros_like(matrix), np.zeros_like(matrix)
        for step in range(1, steps + 1):
            stop_if_abandoned()
            rows, points = draw()
            points *= stretch
            if step == steps // 3 + 1 and self.n_components is not None:
                # A narrow map from the start would often miss a useful direction for good.
                axes = _main_axes(points @ matrix.T, self.n_components)
                matrix, momentum = axes @ matrix, axes @ momentum
                second_moment = axes**2 @ second_moment
            if matrix.ndim == 1:
                gradient = np.einsum(
                    "ij,ij->j", _gradient_in_points(points * matrix, rows, gradients), points
                )
            else:
                gradient = _gradient_in_points(points @ matrix.T, rows, gradients).T @ points
            # Adam. A wide matrix has more entries that add up, so each takes smaller steps.
            momentum += 0.1 * (gradient - momentum)
            second_moment += 0.01 * (gradient**2 - second_moment)
            learning_rate = self.learning_rate * (1 + np.cos(np.pi * step / (steps + 1))) / 2
            learning_rate *= min(1, 4 / np.sqrt(X.shape[1])) if matrix.ndim == 2 else 2
            # A column that matters may need many times its first weight, so it grows in proportion.
            learning_rate *= np.maximum(1, np.linalg.norm(np.atleast_2d(matrix), axis=0))
            matrix -= (
                learning_rate
                * momentum
                / (1 - 0.9**step)
                / (np.sqrt(second_moment / (1 - 0.99**step)) + 1e-8)
            )
        self.mean_, self.n_iter_ = mean, steps
        self.components_ = (np.abs(matrix) if matrix.ndim == 1 else matrix) * (unit * stretch)

    def _fit_space(self, X: Any, y: Any) -> None:
        frame = as_frame(X)
        self._categories = None if frame is None else Schema.of(frame).categories
        X = self._numbers(X, reset=True)
        y = check_X_y(
            X, y, ensure_all_finite="allow-nan", multi_output=True, ensure_min_samples=10
        )[1]
        y = y[:, 0] if y.shape[1:] == (1,) else y
        is_numbers = self._is_regression(y)
        targets = Targets.of(
            y.astype(float) if is_numbers else y, not is_numbers, bool(self.class_weight)
        )
        is_category = np.array(
            [each is not None for each in self._categories or [None] * X.shape[1]]
        )
        seed = check_random_state(self.random_state).randint(2**31 - 9)
        some = np.random.default_rng(seed).permutation(len(X))[:100_000]
        units = group_numbers_of(row_hashes(X[some], 1))
        space = learn_space(X[some], is_category, targets.take(some), units, self.kind, 4, seed)
        self._space, self.n_iter_ = space.saved(), 1

    def _numbers(self, X: Any, reset: bool) -> np.ndarray:
        if self._categories is None or (frame := as_frame(X)) is None:
            return validate_data(
                self, X, reset=reset, dtype=np.float64, ensure_all_finite="allow-nan"
            )
        validate_data(self, X, reset=reset, skip_check_array=True)
        numbers = check_array(
            Schema(self._categories).numbers(frame), ensure_all_finite="allow-nan"
        )
        # Code 0 is for unknown categories, and for those beyond the commonest.
        codes = np.where(numbers < 250, numbers + 1, 0 * numbers)
        return np.where([each is None for each in self._categories], numbers, codes)

    def _is_regression(self, y: np.ndarray) -> bool:
        if self.class_weight not in (None, "balanced"):
            raise InputError(f"class_weight must be None or 'balanced', not {self.class_weight!r}")
        if self.task == "auto" and y.ndim == 1 and y.dtype.kind in "iuf":
            return bool((y % 1).any()) or len(np.unique(y)) > _MOST_WHOLE_CLASSES
        return self.task == "regression" or y.ndim > 1

    def _gradients(self, y: np.ndarray) -> Gradients:
        y = y[:, 0] if y.shape[1:] == (1,) else y
        if self._is_regression(y):
            targets = y.reshape(len(y), -1).astype(np.float64)
            mean, unit = _mean_and_unit(targets)
            return _regression_gradients(((targets - mean) * unit).astype(np.float32))
        _, codes, sizes = np.unique(y, return_inverse=True, return_counts=True)
        weights = len(y) / len(sizes) / sizes[codes] if self.class_weight else np.ones(len(y))
        return _class_gradients(codes.astype(np.int32), weights.astype(np.float32))

    def _start(self, points: np.ndarray) -> tuple[np.ndarray, float]:
        """Return the first matrix, and a stretch at which a few neighbours share each vote."""
        width = points.shape[1]
        wanted = 1 if self.n_components is None else check_count("n_components", self.n_components)
        if wanted > width or (self.n_components and self.kind == "diagonal"):
            raise InputError(f"n_components needs kind='full', and at most n_features = {width}")
        if self.kind == "diagonal":
            matrix: np.ndarray = np.ones(width)
        elif width <= (rank := max(wanted, _USUAL_RANK)):
            matrix = np.eye(width)
        else:
            matrix = np.zeros((rank, width))
            axes = randomized_svd(points, rank, random_state=0)[2]
            matrix[: len(axes)], points = axes, points @ axes.T
        distances = np.sort(_squared_distances(points, min(_QUERIES_PER_STEP, len(points))))[:, :-1]
        gaps = distances[:, min(20, len(points) - 2)] - distances[:, 0]
        gaps = gaps[gaps > 1e-4]
        return matrix.astype(np.float32), float(np.sqrt(2 / np.median(gaps))) if len(gaps) else 1.0

    @property
    def _n_features_out(self) -> int:
        return self._space["axes"].shape[1] if hasattr(self, "_space") else len(self.components_)

    def transform(self, X: Any) -> np.ndarray:
        """Map rows into the learned space.

        Parameters
        ----------
        X : array or frame of shape (n_samples, n_features)
            Rows with the training columns.

        Returns
        -------
        points : ndarray of shape (n_samples, n_components)
            Their Euclidean distances are the learned ones.

        Examples
        --------
        >>> X = np.random.default_rng(0).normal(size=(50, 3))
        >>> MetricLearner(n_components=2).fit(X, X[:, 0] > 0).transform(X).shape
        (50, 2)
        """
        check_is_fitted(self)
        X = with_vectors_spread(X)
        if hasattr(self, "_space"):
            with one_blas_thread():
                numbers = self._numbers(X, reset=False)
                return Space.restored(self._space)(numbers, thread_count(None)).astype(np.float64)
        centered = validate_data(self, X, reset=False, dtype=_FLOATS) - self.mean_
        if self.components_.ndim == 1:
            return centered * self.components_
        with one_blas_thread():
            return centered @ self.components_.T


def _main_axes(points: np.ndarray, count: int) -> np.ndarray:
    return np.linalg.eigh(points.T @ points)[1].T[::-1][:count]


def _mean_and_unit(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's mean, and one over its spread, or 0 if it is constant."""
    check_no_underflow(squares := variances(values), lambda: column_ranges(values))
    spreads = np.sqrt(squares)
    return values.mean(axis=0, dtype=np.float64), np.divide(
        1, spreads, 0 * spreads, where=spreads > 0
    )
