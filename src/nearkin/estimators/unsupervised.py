"""Neighbour search as an estimator, as transformers, and as functions."""

from typing import Any, Self

from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from nearkin.estimators.base import NeighborsBase, check_mode, estimator_dataclass
from nearkin.estimators.mixins import KNeighborsMixin, RadiusNeighborsMixin
from nearkin.utils.docstrings import fill_docstring
from nearkin.utils.errors import InputError


class _Unsupervised(NeighborsBase):
    @fill_docstring
    def fit(self, X: Any, y: Any = None) -> Self:
        """Copy the training rows, to search among them later.

        Parameters
        ----------
        %(X_fit)s
        %(y_ignored)s

        Returns
        -------
        %(self)s

        Examples
        --------
        >>> from nearkin import NearestNeighbors
        >>> NearestNeighbors().fit([[0], [1], [5]]).n_samples_fit_
        3
        """
        self._fit(X)
        return self


@fill_docstring
@estimator_dataclass
class NearestNeighbors(RadiusNeighborsMixin, KNeighborsMixin, _Unsupervised):
    """Find the k nearest training rows, or all those within a radius.

    It takes the place of scikit-learn's class of this name. The search is exact unless `recall` is
    below 1.

    Parameters
    ----------
    n_neighbors : int, default=5
        The number of neighbours that `kneighbors` finds unless it is told otherwise.
    radius : float, default=1.0
        The radius that `radius_neighbors` uses unless it is told otherwise.
    %(search_parameters)s

    Attributes
    ----------
    %(search_attributes)s

    Examples
    --------
    >>> from nearkin import NearestNeighbors
    >>> NearestNeighbors(n_neighbors=1).fit([[0], [1], [5]]).kneighbors([[4]])
    (array([[1.]]), array([[2]]))
    """

    _takes_shards = True


@estimator_dataclass
class _GraphTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _Unsupervised):
    mode: str = "distance"

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_mode(self.mode)

    @property
    def _n_features_out(self) -> int:
        return self._index.next_id


@fill_docstring
@estimator_dataclass
class KNeighborsTransformer(_GraphTransformer, KNeighborsMixin):
    """Turn rows into a sparse graph of their nearest training rows.

    The graph suits a later step of a pipeline that has ``metric="precomputed"``.

    Parameters
    ----------
    n_neighbors : int, default=5
        The number of neighbours of each row. With ``mode="distance"`` there is one more, since a
        training row is its own first neighbour.
    mode : {"distance", "connectivity"}, default="distance"
        What the graph stores for each neighbour: its distance, or a 1.
    %(search_parameters)s

    Attributes
    ----------
    %(search_attributes)s

    Examples
    --------
    >>> from nearkin import KNeighborsTransformer
    >>> KNeighborsTransformer(n_neighbors=1).fit_transform([[0], [1], [5]]).toarray()
    array([[0., 1., 0.],
           [1., 0., 0.],
           [0., 4., 0.]])
    """

    @fill_docstring
    def transform(self, X: Any) -> Any:
        """Return the graph that links each query to its nearest training rows.

        Parameters
        ----------
        %(X_query)s

        Returns
        -------
        %(graph)s

        Examples
        --------
        >>> from nearkin import KNeighborsTransformer
        >>> transformer = KNeighborsTransformer(n_neighbors=1).fit([[0], [1], [5]])
        >>> transformer.transform([[4]]).toarray()
        array([[0., 3., 1.]])
        """
        return self.kneighbors_graph(X, self.n_neighbors + (self.mode == "distance"), self.mode)

    @fill_docstring
    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Fit, and return the graph of the training rows, in which each is its own first neighbour.

        Parameters
        ----------
        %(X_fit)s
        %(y_ignored)s

        Returns
        -------
        %(own_graph)s

        Examples
        --------
        >>> from nearkin import KNeighborsTransformer
        >>> transformer = KNeighborsTransformer(n_neighbors=2, mode="connectivity")
        >>> transformer.fit_transform([[0], [1], [5]]).toarray()
        array([[1., 1., 0.],
               [1., 1., 0.],
               [0., 1., 1.]])
        """
        return self.fit(X)._own_graph(self.n_neighbors + (self.mode == "distance"), self.mode)


@fill_docstring
@estimator_dataclass
class RadiusNeighborsTransformer(_GraphTransformer, RadiusNeighborsMixin):
    """Turn rows into a sparse graph of the training rows within a radius.

    The graph suits a later step of a pipeline that has ``metric="precomputed"``.

    Parameters
    ----------
    radius : float, default=1.0
        The greatest distance of a neighbour. A row at exactly this distance is included.
    mode : {"distance", "connectivity"}, default="distance"
        What the graph stores for each neighbour: its distance, or a 1.
    %(search_parameters)s

    Attributes
    ----------
    %(search_attributes)s

    Examples
    --------
    >>> from nearkin import RadiusNeighborsTransformer
    >>> RadiusNeighborsTransformer(radius=2).fit_transform([[0], [2], [5]]).toarray()
    array([[0., 2., 0.],
           [2., 0., 0.],
           [0., 0., 0.]])
    """

    @fill_docstring
    def transform(self, X: Any) -> Any:
        """Return the graph that links each query to the training rows within the radius.

        Parameters
        ----------
        %(X_query)s

        Returns
        -------
        %(graph)s

        Examples
        --------
        >>> from nearkin import RadiusNeighborsTransformer
        >>> transformer = RadiusNeighborsTransformer(radius=2).fit([[0], [2], [5]])
        >>> transformer.transform([[4]]).toarray()
        array([[0., 2., 1.]])
        """
        return self.radius_neighbors_graph(X, mode=self.mode)

    @fill_docstring
    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Fit, and return the graph of the training rows, in which each is its own first neighbour.

        Parameters
        ----------
        %(X_fit)s
        %(y_ignored)s

        Returns
        -------
        %(own_graph)s

        Examples
        --------
        >>> from nearkin import RadiusNeighborsTransformer
        >>> transformer = RadiusNeighborsTransformer(radius=2, mode="connectivity")
        >>> transformer.fit_transform([[0], [2], [5]]).toarray()
        array([[1., 1., 0.],
               [1., 1., 0.],
               [0., 0., 1.]])
        """
        return self.fit(X)._own_radius_graph(self.radius, self.mode)


def _fitted(X: Any, n_jobs: int | None, device: str, **settings: Any) -> Any:
    if not isinstance(X, NeighborsBase):
        return NearestNeighbors(n_jobs=n_jobs, device=device, **settings).fit(X)
    for name, value in settings.items():
        if value != getattr(X, name):
            raise InputError(f"Got {value} for {name}, while the estimator has {getattr(X, name)}")
    return X


def _includes_self(include_self: Any, mode: str) -> bool:
    if include_self not in (True, False, "auto"):
        raise InputError(f"include_self must be True, False or 'auto', not {include_self!r}")
    return mode == "connectivity" if include_self == "auto" else bool(include_self)


@fill_docstring
def kneighbors_graph(
    X: Any,
    n_neighbors: int,
    *,
    mode: str = "connectivity",
    metric: Any = "minkowski",
    p: float = 2,
    metric_params: dict[str, Any] | None = None,
    include_self: bool | str = False,
    n_jobs: int | None = None,
    device: str = "cpu",
) -> Any:
    """Return the sparse graph that links each row to its nearest rows.

    Parameters
    ----------
    X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features) or estimator
        The rows, or a fitted `NearestNeighbors` with the same `metric`, `p` and `metric_params`.
    n_neighbors : int
        The number of neighbours of each row. With `include_self`, the row itself is one of them.
    %(graph_mode)s
    %(metric)s
    %(p)s
    %(metric_params)s
    %(include_self)s
    %(n_jobs)s
    %(device)s

    Returns
    -------
    %(own_graph)s

    Examples
    --------
    >>> from nearkin import kneighbors_graph
    >>> kneighbors_graph([[0], [1], [5]], n_neighbors=1).toarray()
    array([[0., 1., 0.],
           [1., 0., 0.],
           [0., 1., 0.]])
    """
    model = _fitted(X, n_jobs, device, metric=metric, p=p, metric_params=metric_params)
    if _includes_self(include_self, mode):
        return model._own_graph(n_neighbors, mode)
    return model.kneighbors_graph(None, n_neighbors, mode)


@fill_docstring
def radius_neighbors_graph(
    X: Any,
    radius: float,
    *,
    mode: str = "connectivity",
    metric: Any = "minkowski",
    p: float = 2,
    metric_params: dict[str, Any] | None = None,
    include_self: bool | str = False,
    n_jobs: int | None = None,
    device: str = "cpu",
) -> Any:
    """Return the sparse graph that links each row to those within a radius.

    Parameters
    ----------
    X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features) or estimator
        The rows, or a fitted `NearestNeighbors` with the same `metric`, `p` and `metric_params`.
    radius : float
        The greatest distance of a neighbour. A row at exactly this distance is included.
    %(graph_mode)s
    %(metric)s
    %(p)s
    %(metric_params)s
    %(include_self)s
    %(n_jobs)s
    %(device)s

    Returns
    -------
    %(own_graph)s

    Examples
    --------
    >>> from nearkin import radius_neighbors_graph
    >>> radius_neighbors_graph([[0], [1], [5]], radius=2).toarray()
    array([[0., 1., 0.],
           [1., 0., 0.],
           [0., 0., 0.]])
    """
    model = _fitted(X, n_jobs, device, metric=metric, p=p, metric_params=metric_params)
    if _includes_self(include_self, mode):
        return model._own_radius_graph(radius, mode)
    return model.radius_neighbors_graph(None, radius, mode)
