"""Exact, fast k-nearest neighbours."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nearkin.estimators.neighbors import NearestNeighbors
    from nearkin.estimators.prediction import KNeighborsClassifier, KNeighborsRegressor
    from nearkin.search.index import Index

__version__ = "0.1.0"
__all__ = ["Index", "KNeighborsClassifier", "KNeighborsRegressor", "NearestNeighbors"]

# Names load on first use, so that `import nearkin` does not pay for Numba or scikit-learn.
_HOMES = {
    "Index": "search.index",
    "KNeighborsClassifier": "estimators.prediction",
    "KNeighborsRegressor": "estimators.prediction",
    "NearestNeighbors": "estimators.neighbors",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'nearkin' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"nearkin.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
