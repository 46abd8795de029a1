"""What the outlier detectors share."""

from typing import Any, Self

import numpy as np
from sklearn.base import OutlierMixin
from sklearn.utils.metaestimators import available_if

from nearkin.estimators.base import NeighborsBase, estimator_dataclass
from nearkin.estimators.mixins import KNeighborsMixin
from nearkin.search.execution.queries import Stored
from nearkin.utils.checks import check_between
from nearkin.utils.docstrings import fill_docstring
from nearkin.utils.errors import InputError


@estimator_dataclass
class Detector(OutlierMixin, KNeighborsMixin):
    """As in scikit-learn, outliers have a low `score_samples` and are predicted as -1."""

    contamination: Any = "auto"

    # Every score depends on the other rows, so a change needs a new fit.
    partial_fit = available_if(lambda _: False)(NeighborsBase.partial_fit)
    remove = available_if(lambda _: False)(NeighborsBase.remove)

    @fill_docstring
    def fit(self, X: Any, y: Any = None) -> Self:
        """Copy the training rows, and score each against the others.

        Parameters
        ----------
        %(X_fit)s
        %(y_ignored)s

        Returns
        -------
        %(self)s

        Examples
        --------
        >>> from nearkin import KNNOutlierDetector
        >>> KNNOutlierDetector(n_neighbors=1).fit([[0], [1], [2], [9]]).outlier_scores_
        array([1., 1., 1., 7.])
        """
        self._fit(X)
        return self

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if self._can.is_signed:
            raise InputError(f"outliers need distances, and {self.metric} can be negative")
        if not (isinstance(self.contamination, str) and self.contamination == "auto"):
            check_between("contamination", self.contamination, 0, np.nextafter(0.5, 1))

    def _fit_in_place(self, X: Any, *targets: Any) -> None:
        super()._fit_in_place(X)
        self._checked_k(Stored(self._index.ids), 1)  # A row needs another to stand apart from.
        self._fit_scores()

    def _fit_scores(self) -> None:
        raise NotImplementedError
