"""Classification by a vote of the neighbours."""

import warnings
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags

from nearkin.estimators.base import answers_in_kind, estimator_dataclass
from nearkin.estimators.labels import checked_labels, merged_labels
from nearkin.estimators.supervised import KPredictor, Predictor, RadiusPredictor, WeightedNeighbors
from nearkin.rules import neighbor_lists
from nearkin.rules.tables.vocabulary import Labels
from nearkin.rules.voting import ClassVote
from nearkin.utils.checks import check_between
from nearkin.utils.containers.arrays import read_only
from nearkin.utils.docstrings import fill_docstring
from nearkin.utils.errors import InputError


@estimator_dataclass
class _Classifier(ClassifierMixin, Predictor):
    class_weight: Any = None
    tie_break: str = "first"
    alert_class: Any = None
    alert_count: int = 1

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    @fill_docstring
    def partial_fit(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, classes: Any = None
    ) -> Self:
        """Add training rows and their labels, or fit if there are none yet.

        The new rows are numbered on from the last, and the metric's parameters stay as they are.

        Parameters
        ----------
        X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features)
            The new rows.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs), default=None
            Their labels, which may bring new classes. They must be given: None is an error.
        %(sample_weight)s
        classes : array-like of shape (n_classes,), or a list of n_outputs of them, default=None
            Classes to put in `classes_` before they have any rows.

        Returns
        -------
        %(self)s

        Examples
        --------
        >>> from nearkin import KNeighborsClassifier
        >>> model = KNeighborsClassifier(1).fit([[0], [1]], ["a", "b"])
        >>> model.partial_fit([[9]], ["c"]).predict([[8]]).tolist()
        ['c']
        """
        with self._changed() as fresh:
            fresh._declared = classes
            fresh._add(X, y, sample_weight)
            del fresh._declared
        return self

    def _fit_targets(self, y: np.ndarray) -> None:
        self._set_labels(checked_labels(y))

    def _add_targets(self, y: np.ndarray) -> None:
        if len(new := checked_labels(y)) != len(self._labels):
            raise InputError(f"y has {len(new)} outputs, but the model has {len(self._labels)}")
        self._set_labels([merged_labels(*pair) for pair in zip(self._labels, new, strict=True)])

    def _set_labels(self, labels: list[Labels], sizes: list[Any] | None = None) -> None:
        if (declared := getattr(self, "_declared", None)) is not None:
            pairs = zip(labels, map(np.unique, declared if labels[1:] else [declared]), strict=True)
            labels = [merged_labels(old, (more, old[1][:0])) for old, more in pairs]
        self._labels: list[Labels] = labels
        self.outputs_2d_ = len(labels) > 1
        self._known_sizes = sizes or [None] * len(labels)
        self.classes_ = self._by_output([classes for classes, _ in labels])

    @property
    def _y(self) -> np.ndarray:
        """As in scikit-learn: each row's place in `classes_`."""
        return read_only(self._stored_targets() if self.outputs_2d_ else self._labels[0][1])

    def _by_output(self, each: list[Any]) -> Any:
        return each if self.outputs_2d_ else each[0]

    def _prepare_rule(self) -> None:
        super()._prepare_rule()
        rule = self.class_weight, self.tie_break, self.alert_class, self.alert_count
        self._class_votes = [
            ClassVote(classes, codes, self._row_weights, *rule, sizes)
            for (classes, codes), sizes in zip(self._labels, self._known_sizes, strict=True)
        ]

    def _decide(self, weighted: WeightedNeighbors) -> np.ndarray:
        labels = [
            b.classes[b.winners(weighted.neighborhoods, weighted.votes)] for b in self._class_votes
        ]
        return np.column_stack(labels) if self.outputs_2d_ else labels[0]

    def _shares(self, weighted: WeightedNeighbors) -> np.ndarray:
        """Return the shares of all the outputs' classes, side by side."""
        shares = [vote.shares(weighted.neighborhoods, weighted.votes) for vote in self._class_votes]
        return np.hstack(shares) if self.outputs_2d_ else shares[0]

    def _split(self, shares: np.ndarray) -> list[np.ndarray]:
        if not self.outputs_2d_:
            return [shares]
        return np.hsplit(shares, np.cumsum([len(vote.classes) for vote in self._class_votes])[:-1])

    def _all_shares(self, queries: Any) -> list[np.ndarray]:
        classes = sum(len(vote.classes) for vote in self._class_votes)
        return self._split(self._answer(queries, self._shares, classes))

    def _outputs(self, weighted: WeightedNeighbors) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        places = neighbor_lists.entries(weighted.neighborhoods)[1]
        for vote in self._class_votes:
            votes = weighted.votes.copy()
            votes[places] /= vote.divisors[vote.codes[weighted.neighborhoods.ids[places]]]
            yield vote.classes[vote.codes], votes

    def targets_of(self, ids: np.ndarray) -> np.ndarray:
        classes, codes = self._labels[0]
        return classes[codes[ids]]

    @fill_docstring
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy of the predictions.

        Parameters
        ----------
        %(score_parameters)s

        Returns
        -------
        accuracy : float
            The share of the queries that are predicted rightly, in all their outputs.

        Examples
        --------
        >>> from nearkin import KNeighborsClassifier
        >>> model = KNeighborsClassifier(1).fit([[0], [9]], ["a", "b"])
        >>> model.score([[1], [8]], ["a", "a"])
        0.5
        """
        return self._scored(accuracy_score, X, y, sample_weight)

    @answers_in_kind
    @fill_docstring
    def predict(self, X: Any) -> np.ndarray:
        """Predict each query's class by a vote of its neighbours.

        Parameters
        ----------
        %(X_query)s

        Returns
        -------
        y : ndarray of shape (n_queries,) or (n_queries, n_outputs)
            The predicted labels.

        Examples
        --------
        >>> from nearkin import KNeighborsClassifier
        >>> model = KNeighborsClassifier(3).fit([[0], [1], [8], [9]], ["a", "a", "b", "b"])
        >>> model.predict([[2], [7]]).tolist()
        ['a', 'b']
        """
        return self._answer(self._queries(X), self._decide)

    @answers_in_kind
    @fill_docstring
    def predict_proba(self, X: Any) -> Any:
        """Estimate the probability of each class, as its share of the neighbours' vote.

        Parameters
        ----------
        %(X_query)s

        Returns
        -------
        %(probabilities)s

        Examples
        --------
        >>> from nearkin import KNeighborsClassifier
        >>> model = KNeighborsClassifier(4).fit([[0], [1], [2], [9]], ["a", "a", "a", "b"])
        >>> model.predict_proba([[1]])
        array([[0.75, 0.25]])
        """
        return self._by_output(self._all_shares(self._queries(X)))

    @answers_in_kind
    @fill_docstring
    def predict_set(self, X: Any, coverage: float = 0.9) -> Any:
        """Return the classes that cannot be ruled out, as a conformal prediction set.

        For each class separately, a new row of that class has it in its set with a probability of
        about `coverage` or more. The thresholds come from votes on the training rows, each left out
        with its copies. A class with fewer than about 1 / (1 − coverage) rows is in every set.

        Parameters
        ----------
        %(X_query)s
        %(coverage)s

        Returns
        -------
        %(sets)s

        Examples
        --------
        >>> from nearkin import KNeighborsClassifier
        >>> X, y = [[x] for x in range(100)], ["low"] * 50 + ["high"] * 50
        >>> model = KNeighborsClassifier().fit(X, y)
        >>> model.classes_[model.predict_set([[10]])[0]].tolist()
        ['low']
        """
        self._check_whole("predict_set")
        queries, coverage = self._queries(X), check_between("coverage", coverage, 0, 1)
        outputs = zip(self._all_shares(queries), self._calibrations(), strict=True)
        return self._by_output(
            [-shares <= own.thresholds(coverage, shares.shape[1]) for shares, own in outputs]
        )

    def _stored_targets(self) -> np.ndarray:
        return np.column_stack([codes for _, codes in self._labels])

    def _nonconformity(self, queries: Any, truth: np.ndarray, output: int) -> np.ndarray:
        """Minus the share of the vote that a row's own class gets."""
        vote, scores = self._class_votes[output], []
        for some, neighborhoods in self._neighborhoods(queries, len(vote.classes)):
            shares = vote.shares(neighborhoods, self._weighted(some, neighborhoods).votes)
            own, truth = truth[: len(shares)], truth[len(shares) :]
            scores.append(np.where(own < 0, 0, -shares[np.arange(len(own)), own]))
        return np.concatenate(scores)[:, None]


@fill_docstring
@estimator_dataclass
class KNeighborsClassifier(_Classifier, KPredictor):
    """Classify by a vote among the k nearest training rows.

    It takes the place of scikit-learn's class of this name. The search is exact unless `recall` is
    below 1.

    Parameters
    ----------
    n_neighbors : int, default=5
        The number of neighbours that vote, k.
    %(weights)s
    %(class_weight)s
    %(include_ties)s
    %(class_rules)s
    %(search_parameters)s

    Attributes
    ----------
    %(classes_)s
    %(outputs_2d_)s
    %(search_attributes)s

    Examples
    --------
    >>> from nearkin import KNeighborsClassifier
    >>> model = KNeighborsClassifier(n_neighbors=3).fit([[0], [1], [2], [9]], ["a", "a", "b", "b"])
    >>> model.predict([[0.5]]).tolist()
    ['a']
    >>> model.predict_proba([[0.5]]).round(2)
    array([[0.67, 0.33]])
    """

    def _prepare_rule(self) -> None:
        super()._prepare_rule()
        if self.alert_class is not None and self.alert_count > self.n_neighbors:
            raise InputError(
                f"alert_count is {self.alert_count}, more than n_neighbors = {self.n_neighbors}"
            )


@fill_docstring
@estimator_dataclass
class RadiusNeighborsClassifier(_Classifier, RadiusPredictor):
    """Classify by a vote among the training rows within a radius.

    It takes the place of scikit-learn's class of this name.

    Parameters
    ----------
    radius : float, default=1.0
        The greatest distance of a row that votes. A row at exactly this distance is included.
    %(weights)s
    outlier_label : label, list of n_outputs labels or "most_frequent", default=None
        The prediction for a query with no neighbours. "most_frequent" means the commonest class.
        With None such a query is an error, unless `class_weight` is a dict, when all the rows vote.
    %(class_weight)s
    %(class_rules)s
    %(search_parameters)s

    Attributes
    ----------
    %(classes_)s
    outlier_label_ : list of n_outputs labels, or None
        The prediction for a query with no neighbours, for each output.
    %(outputs_2d_)s
    %(search_attributes)s

    Examples
    --------
    >>> from nearkin import RadiusNeighborsClassifier
    >>> model = RadiusNeighborsClassifier(radius=2, outlier_label="most_frequent")
    >>> model.fit([[0], [1], [9]], ["a", "a", "b"]).predict([[8], [50]]).tolist()
    ['b', 'a']
    """

    outlier_label: Any = None

    def _prepare_rule(self) -> None:
        super()._prepare_rule()
        given, votes_by_output = self.outlier_label, self._class_votes
        if isinstance(given, str) and given == "most_frequent":
            given = [vote.classes[vote.sizes.argmax()] for vote in votes_by_output]
        elif given is not None:
            given = [given] * len(votes_by_output) if np.isscalar(given) else list(given)
            if len(given) != len(votes_by_output):
                raise InputError(
                    f"outlier_label has {len(given)} labels for {len(votes_by_output)} outputs"
                )
            for label, vote in zip(given, votes_by_output, strict=True):
                kind = vote.classes.dtype.kind
                if (
                    not np.isscalar(label)
                    or np.append(vote.classes, np.asarray(label)).dtype.kind != kind
                    or (kind == "U" and not isinstance(label, str))
                ):
                    raise TypeError(f"outlier_label {label!r} is not a label like {vote.classes}")
        self.outlier_label_ = given

    def _lonely(self, weighted: WeightedNeighbors) -> np.ndarray:
        """Return the queries that are to get the outlier label."""
        lonely = weighted.neighborhoods.starts == weighted.neighborhoods.stops
        if not lonely.any():
            return lonely
        if self.outlier_label_ is None:
            if isinstance(self.class_weight, dict):  # The weights say which guess is the safest.
                return np.zeros_like(lonely)
            raise InputError(
                "No neighbors found for some test samples, so they have no class. Use a larger"
                " radius, or give an outlier_label"
            )
        for vote, label in zip(self._class_votes, self.outlier_label_, strict=True):
            if label not in vote.classes:
                message = f"Outlier label {label} is not in training classes, so it has no share."
                warnings.warn(message, stacklevel=6)
        return lonely

    def _decide(self, weighted: WeightedNeighbors) -> np.ndarray:
        labels, lonely = super()._decide(weighted), self._lonely(weighted)
        if self.outlier_label_ is None:
            return labels
        outliers = np.array(self.outlier_label_, object if labels.dtype == object else None)
        return np.where(lonely[:, None], outliers, labels.reshape(len(lonely), -1)).reshape(
            labels.shape
        )

    def _shares(self, weighted: WeightedNeighbors) -> np.ndarray:
        shares, lonely = super()._shares(weighted), self._lonely(weighted)
        if lonely.any():
            for part, vote, label in zip(
                self._split(shares), self._class_votes, self.outlier_label_, strict=True
            ):
                part[lonely] = vote.classes == label
        return shares
