"""Neighbour search as an estimator, as transformers, and as functions."""

from typing import Any, Self

from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from nearkin.estimators.base import NeighborsBase, check_mode, estimator_dataclass
from nearkin.estimators.mixins import KNeighborsMixin, RadiusNeighborsMixin
from nearkin.utils.errors import InputError


class _Unsupervised(NeighborsBase):
    def fit(self, X: Any, y: Any = None) -> Self:
        """Copy the training rows."""
        self._fit(X)
        return self


@estimator_dataclass
class NearestNeighbors(RadiusNeighborsMixin, KNeighborsMixin, _Unsupervised):
    """Exact neighbour search, in place of scikit-learn's class of this name.

    Parameters
    ----------
    n_neighbors : int, default=5
    radius : float, default=1.0
    metric, p, metric_params, algorithm, recall, n_jobs, device
        As in `Index`, except that the default metric is ``"minkowski"``.
    leaf_size : int, default=30
        Accepted for compatibility, and not used.

    Examples
    --------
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


@estimator_dataclass
class KNeighborsTransformer(_GraphTransformer, KNeighborsMixin):
    """Turn rows into a sparse graph of their nearest training rows.

    It has the parameters of `NearestNeighbors`, and `mode`. As in scikit-learn, ``"distance"``
    gives one more neighbour than `n_neighbors`, since a training row is its own first.
    """

    def transform(self, X: Any) -> Any:
        return self.kneighbors_graph(X, self.n_neighbors + (self.mode == "distance"), self.mode)

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        return self.fit(X)._own_graph(self.n_neighbors + (self.mode == "distance"), self.mode)


@estimator_dataclass
class RadiusNeighborsTransformer(_GraphTransformer, RadiusNeighborsMixin):
    """Turn rows into a sparse graph of the training rows within a radius."""

    def transform(self, X: Any) -> Any:
        return self.radius_neighbors_graph(X, mode=self.mode)

    def fit_transform(self, X: Any, y: Any = None) -> Any:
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
    """Return the sparse graph that links each row to its nearest rows."""
    model = _fitted(X, n_jobs, device, metric=metric, p=p, metric_params=metric_params)
    if _includes_self(include_self, mode):
        return model._own_graph(n_neighbors, mode)
    return model.kneighbors_graph(None, n_neighbors, mode)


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
    """Return the sparse graph that links each row to those within a radius."""
    model = _fitted(X, n_jobs, device, metric=metric, p=p, metric_params=metric_params)
    if _includes_self(include_self, mode):
        return model._own_radius_graph(radius, mode)
    return model.radius_neighbors_graph(None, radius, mode)
