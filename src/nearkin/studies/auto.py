"""The study's search, as scikit-learn estimators on raw tables."""

import time
from dataclasses import replace
from os import PathLike
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_classifier
from sklearn.utils import Tags, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d

from nearkin.estimators.base import Transactional, estimator_dataclass
from nearkin.features.identifiers import is_id, is_row_number, names_a_row_number
from nearkin.features.steps.sequences import Series
from nearkin.readers.formats.frames import from_records
from nearkin.readers.sources import read_table
from nearkin.readers.table import Table
from nearkin.rules.tables.vocabulary import Vocabulary
from nearkin.studies.data.arrays import array_table, width_of
from nearkin.studies.data.dataset import training_dataset
from nearkin.studies.data.target import Target
from nearkin.studies.fitting import choose_and_fit
from nearkin.studies.model import Folder, StudyModel, quantities
from nearkin.studies.settings import Settings
from nearkin.utils.containers.arrays import Matrix
from nearkin.utils.containers.categories import exact_array
from nearkin.utils.containers.frames import as_frame, new_frame
from nearkin.utils.errors import InputError, quoted
from nearkin.utils.progress import no_progress

_SCIKIT_LEARNS_NAMES = {
    "f1_macro": "f1",
    "neg_log_loss": "log_loss",
    "neg_mean_absolute_error": "mae",
    "neg_mean_squared_error": "rmse",
    "neg_root_mean_squared_error": "rmse",
}


def _has_names(data: Any) -> bool:
    if sparse.issparse(data):  # One kind is a dict.
        return False
    if isinstance(data, list):
        return bool(data) and isinstance(data[0], dict)
    return isinstance(data, dict | str | PathLike | Table) or as_frame(data) is not None


def _is_surely_a_number(table: Table, name: str) -> bool:
    """The caller chose these columns, so 0, 1, 2 and so on is a feature unless its name says
    not."""
    if name in table.matrices or not table.was_numbers(name):
        return False
    if not table.has_names:
        return True
    says_not = names_a_row_number(name) or is_id(table, name)
    return not says_not and is_row_number(name, table.numbers(name)[0])


@estimator_dataclass
class _AutoKNN(Transactional, BaseEstimator):
    scoring: str | None = None
    budget: float | None = None
    random_state: Any = 0

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Choose the features, the distance and the vote by cross-validation, and fit them.

        Parameters
        ----------
        X : frame, array, list of dicts, or path, with n_samples rows
            Numbers, categories, dates and text, with or without missing values. Series may also be
            rows × channels × steps, or a list of arrays.
        y : array of shape (n_samples,)
            The targets.
        groups : array of shape (n_samples,), optional
            Rows with the same value are held out together. By default an id column that repeats.

        Returns
        -------
        self : object
            The fitted estimator.

        Examples
        --------
        >>> model = AutoKNNClassifier().fit([[x] for x in range(40)], [0] * 20 + [1] * 20)
        >>> model.predict([[3], [35]])
        array([0, 1])
        """
        started = time.monotonic()
        table = (
            array_table(X)
            if not _has_names(X)
            else from_records(X)
            if isinstance(X, list)
            else read_table(X)
        )
        y = self._checked_targets(y, len(table))
        if len(table) < 2:
            raise InputError("n_samples = 1 leaves no rows to validate on")
        classes, targets = np.unique(y, return_inverse=True) if is_classifier(self) else (None, y)
        labels = [] if classes is None else [*map(str, classes.tolist())]
        if len(labels) == 1:
            raise InputError("y has only one class, and a classifier needs two")
        if groups is not None:
            groups = Vocabulary.of(exact_array(groups).ravel(), "groups")[1]
            if len(groups) != len(y):
                raise InputError(f"there are {len(groups)} groups for {len(y)} rows")
        seed = self.random_state
        settings = Settings(
            score=_SCIKIT_LEARNS_NAMES.get(self.scoring or "", self.scoring),  # type: ignore[arg-type]
            budget=self.budget,
            seed=seed if isinstance(seed, int) else int(check_random_state(seed).randint(2**31)),
            number=tuple(name for name in table.columns if _is_surely_a_number(table, name)),
        )
        # From Python, rows count from 0, as they do for the other estimators.
        table = table if isinstance(X, str | PathLike) else replace(table, rows=table.rows - 1)
        data = training_dataset(table, Target("", labels, "", []), targets, groups, settings)
        model = choose_and_fit(data, settings, started, no_progress).model
        frame = as_frame(X)
        names = (
            frame.columns if frame is not None else table.given.columns if table.has_names else None
        )
        with self._changed() as fresh:
            fresh._set_model(replace(model, classes=classes), names, width_of(table))
        return self

    def _checked_targets(self, y: Any, count: int) -> np.ndarray:
        if y is None:
            raise InputError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        y = column_or_1d(exact_array(y), warn=True)
        if len(y) != count:
            raise InputError(f"X and y have inconsistent numbers of samples: {count} and {len(y)}")
        if not is_classifier(self):
            return check_array(quantities(y), ensure_2d=False, input_name="y")
        if any(cell is None or cell != cell for cell in y.tolist()):
            raise InputError("y contains NaN or another missing label")
        check_classification_targets(y)
        return y

    def _set_model(self, model: StudyModel, names: list[Any] | None, width: int = 0) -> None:
        self._model, self.n_features_in_ = model, len(names) if names else width
        self.__dict__.pop("feature_names_in_", None)
        if names and all(isinstance(name, str) for name in names):
            self.feature_names_in_ = np.array(names, object)
        # The parts of a vector, v.1, v.2 and so on, count for the user's column v.
        places = {" ".join(str(n).split()): j for j, n in enumerate(names or model.columns)}
        self.feature_importances_ = np.zeros(self.n_features_in_)
        for name, share in model.importances.items():
            if (place := places.get(name, places.get(name.rpartition(".")[0]))) is not None:
                self.feature_importances_[place] += share
        if model.labels:
            self.classes_ = model.typed_labels()

    def _rows(self, data: Any) -> Any:
        check_is_fitted(self)
        if nw.dependencies.is_pandas_series(data) and data.index.inferred_type == "string":
            return data.to_dict()  # One row of a frame.
        if isinstance(data, dict) and _has_names(data) and self._are_columns(data):
            if len({*map(len, data.values())}) > 1:
                raise InputError("the columns in this dict have different lengths")
            data = [dict(zip(data, row, strict=True)) for row in zip(*data.values(), strict=True)]
        if isinstance(data, list) and not data:
            raise InputError("there are no rows")
        if _has_names(data):
            return data
        if isinstance(step := self._model.steps[0], Series) and step.steps is None:
            return array_table(data, are_series=True)
        if (width := width_of(table := array_table(data))) != self.n_features_in_:
            raise InputError(
                f"X has {width} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input"
            )
        return table

    def _are_columns(self, data: dict[Any, Any]) -> bool:
        """Tell a dict of columns from one row, whose lists would be vectors."""
        are_lists = bool(data) and all(isinstance(v, list | np.ndarray) for v in data.values())
        return are_lists and not any(f"{name}.1" in self._model.columns for name in data)

    def _prepared(self, data: Any, images: Folder) -> tuple[StudyModel, Matrix]:
        rows, model = self._rows(data), self._model
        return model, model.prepare(rows, images)

    def predict(self, data: Any, images: Folder = None) -> np.ndarray:
        """Return each row's class or value, by the vote of its neighbours.

        Parameters
        ----------
        data : frame, array, dict, list of dicts, or path
            Rows with the training columns, which are matched by name. A dict is one row.
        images : path, optional
            The folder of the images that the rows list.

        Returns
        -------
        y : ndarray of shape (n_queries,)
            Labels have the type and the spelling that they had in training.

        Examples
        --------
        >>> model = AutoKNNClassifier().fit([[x] for x in range(40)], [0] * 20 + [1] * 20)
        >>> model.predict([[3]])
        array([0])
        """
        model, matrix = self._prepared(data, images)
        answers = model.estimator.predict(matrix)
        return model.typed_labels()[answers] if model.labels else answers

    def explain(self, data: Any, images: Folder = None) -> Any:
        """List the training rows that vote for each prediction.

        Parameters
        ----------
        data : frame, array, dict, list of dicts, or path
            Rows with the training columns, which are matched by name. A dict is one row.
        images : path, optional
            The folder of the images that the rows list.

        Returns
        -------
        frame : pandas frame if `data` is one, or else polars frame
            A line for each query and voter: `query`, `rank`, `neighbor`, `distance`, `label`,
            `share` and `prediction`, then the voter's ids and its cells in the columns that
            matter. `neighbor` counts from 1 for a study or a file, and otherwise from 0.
            `local_linear`, if present, is what a local linear fit adds to the weighted mean.

        Examples
        --------
        >>> model = AutoKNNClassifier().fit([[x] for x in range(40)], [0] * 20 + [1] * 20)
        >>> model.explain([[3]])["neighbor"][0]
        3
        """
        model, matrix = self._prepared(data, images)
        return new_frame(model.explained(matrix), like=data)

    def partial_fit(self, X: Any, y: Any, classes: Any = None, images: Folder = None) -> Self:
        """Add rows to the vote without learning anything again, or fit if there are none yet.

        Parameters
        ----------
        X : frame, array, dict, list of dicts, or path, with n_samples rows
            They are numbered on from the last training row.
        y : array of shape (n_samples,)
            Their targets, which may bring new classes.
        classes : array, optional
            Not needed, since a class may come at any time.
        images : path, optional
            The folder of the images that the rows list.

        Returns
        -------
        self : object
            The fitted estimator.

        Examples
        --------
        >>> model = AutoKNNClassifier().fit([[x] for x in range(40)], [0] * 20 + [1] * 20)
        >>> model.partial_fit([[90]], [2]).classes_
        array([0, 1, 2])
        """
        with self._changed() as fresh:
            if not fresh.__sklearn_is_fitted__():
                fresh.fit(X, y)
                return self
            values = fresh._model.values(fresh._rows(X), images)
            if isinstance(y, str) and len(values) > 1:
                raise InputError(f"y must be a label for each row, and not the name {quoted(y)}")
            y = fresh._checked_targets([y] if np.isscalar(y) else y, len(values))
            fresh._replace_model(fresh._model.with_rows(values, y))
        return self

    def remove(self, rows: Any) -> Self:
        """Forget some training rows. Their values are gone from the model and from its file.

        Parameters
        ----------
        rows : int or array of int
            Their numbers, as `explain` gives them.

        Returns
        -------
        self : object
            The fitted estimator.

        Examples
        --------
        >>> model = AutoKNNClassifier().fit([[x] for x in range(40)], [0] * 20 + [1] * 20)
        >>> model.remove([3]).explain([[3.2]])["neighbor"][0]
        4
        """
        check_is_fitted(self)
        with self._changed() as fresh:
            fresh._replace_model(fresh._model.without_rows(rows))
        return self

    def _replace_model(self, model: StudyModel) -> None:
        self._model = model
        if model.labels:
            self.classes_ = model.typed_labels()


@estimator_dataclass
class AutoKNNClassifier(ClassifierMixin, _AutoKNN):
    """The best vote of neighbours for a raw table, found as `nearkin study` finds it.

    Parameters
    ----------
    scoring : str, optional
        What to optimise: "accuracy", "balanced_accuracy", "f1", "roc_auc", "average_precision" or
        "log_loss". By default accuracy, or balanced accuracy if the classes are uneven.
    budget : float, optional
        Seconds after which no more candidates are tried.
    random_state : int, RandomState or None, default=0
        Seeds the folds and all that is learned.

    Attributes
    ----------
    n_features_in_ : int
        The number of training columns.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if they have any.
    feature_importances_ : ndarray of shape (n_features,)
        Each column's share of what the vote loses, on held-out rows, when columns are shuffled.
    classes_ : ndarray of shape (n_classes,)
        The labels. Those that `partial_fit` brings come last.

    Examples
    --------
    >>> rows = [{"kilos": x / 2, "coat": "long" if x % 3 else "short"} for x in range(40)]
    >>> model = AutoKNNClassifier().fit(rows, ["cat"] * 20 + ["dog"] * 20)
    >>> model.predict({"kilos": 16, "coat": "short"}).tolist()
    ['dog']
    """

    def predict_proba(self, data: Any, images: Folder = None) -> np.ndarray:
        """Return probabilities, calibrated on held-out votes to the classes' real rates.

        Parameters
        ----------
        data : frame, array, dict, list of dicts, or path
            Rows with the training columns, which are matched by name. A dict is one row.
        images : path, optional
            The folder of the images that the rows list.

        Returns
        -------
        probabilities : ndarray of shape (n_queries, n_classes)
            If the score is balanced, `predict` may name a rare class that is not the likeliest.

        Examples
        --------
        >>> model = AutoKNNClassifier().fit([[x] for x in range(40)], [0] * 20 + [1] * 20)
        >>> model.predict_proba([[3]]).round()
        array([[1., 0.]])
        """
        model, matrix = self._prepared(data, images)
        return model.probabilities(matrix)

    def predict_set(self, data: Any, coverage: float = 0.9, images: Folder = None) -> np.ndarray:
        """Return the classes that cannot be ruled out. Each class is covered that often.

        Parameters
        ----------
        data : frame, array, dict, list of dicts, or path
            Rows with the training columns, which are matched by name. A dict is one row.
        coverage : float, default=0.9
            The share of new rows to cover, between 0 and 1.
        images : path, optional
            The folder of the images that the rows list.

        Returns
        -------
        sets : boolean ndarray of shape (n_queries, n_classes)
            In the order of `classes_`.

        Examples
        --------
        >>> model = AutoKNNClassifier().fit([[x] for x in range(40)], [0] * 20 + [1] * 20)
        >>> model.predict_set([[3]], 0.8)
        array([[ True, False]])
        """
        model, matrix = self._prepared(data, images)
        return model.sets(matrix, coverage)


@estimator_dataclass
class AutoKNNRegressor(RegressorMixin, _AutoKNN):
    """The best average of neighbours for a raw table, found as `nearkin study` finds it.

    Parameters
    ----------
    scoring : str, optional
        What to optimise: "rmse" (the default), "mae" or "r2".
    budget : float, optional
        Seconds after which no more candidates are tried.
    random_state : int, RandomState or None, default=0
        Seeds the folds and all that is learned.

    Attributes
    ----------
    n_features_in_ : int
        The number of training columns.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if they have any.
    feature_importances_ : ndarray of shape (n_features,)
        Each column's share of what the vote loses, on held-out rows, when columns are shuffled.

    Examples
    --------
    >>> model = AutoKNNRegressor().fit([{"kilos": x / 2} for x in range(40)], range(40))
    >>> model.predict({"kilos": 10}).round().tolist()
    [20.0]
    """

    def predict_interval(
        self, data: Any, coverage: float = 0.9, images: Folder = None
    ) -> np.ndarray:
        """Return the ends of an interval that holds the truth that often.

        Parameters
        ----------
        data : frame, array, dict, list of dicts, or path
            Rows with the training columns, which are matched by name. A dict is one row.
        coverage : float, default=0.9
            The share of new rows to cover, between 0 and 1.
        images : path, optional
            The folder of the images that the rows list.

        Returns
        -------
        ends : ndarray of shape (n_queries, 2)
            The low and the high end.

        Examples
        --------
        >>> model = AutoKNNRegressor().fit([[x] for x in range(40)], range(40))
        >>> low, high = model.predict_interval([[20]])[0]
        >>> bool(low <= 20 <= high)
        True
        """
        model, matrix = self._prepared(data, images)
        return model.intervals(matrix, coverage)


def around(
    model: StudyModel, scoring: str | None = None, budget: float | None = None, seed: int = 0
) -> Any:
    """Return a study's model as the fitted estimator that would have chosen it."""
    kind = AutoKNNClassifier if model.labels else AutoKNNRegressor
    estimator = kind(scoring=scoring, budget=budget, random_state=seed)
    estimator._set_model(model, [name for name in model.columns if name != model.target])
    return estimator
