"""Put our classes wherever scikit-learn's have been imported, or will be."""

import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any

from joblib.parallel import BatchedCalls

from nearkin.utils.locks import lock_of

PATCHED = {
    "sklearn.neighbors": (
        "BallTree", "KDTree", "KNeighborsClassifier", "KNeighborsRegressor",
        "KNeighborsTransformer", "LocalOutlierFactor", "NearestNeighbors",
        "RadiusNeighborsClassifier", "RadiusNeighborsRegressor", "RadiusNeighborsTransformer",
        "kneighbors_graph", "radius_neighbors_graph",
    ),
    "sklearn.impute": ("KNNImputer",),
}  # fmt: skip
# The modules that define scikit-learn's classes keep them, so that those still work and unpickle.
_LEFT_ALONE = ("nearkin.", *(f"{package}._" for package in PATCHED))

_swapped: list[tuple[ModuleType, str]] = []
_imported_before: set[str] = set()  # It is empty while there is no patch.
_reduce_calls = BatchedCalls.__reduce__


@cache
def _pairs() -> list[tuple[Any, Any]]:
    """List scikit-learn's objects beside ours."""
    return [
        (getattr(import_module(package), name), getattr(import_module("nearkin"), name))
        for package, names in PATCHED.items()
        for name in names
    ]


def _holders(objects: dict[int, Any]) -> Iterator[tuple[str, ModuleType, str]]:
    """Find the global names, in any module, of the objects that have these ids."""
    for module_name, module in sys.modules.copy().items():
        if isinstance(module, ModuleType) and not f"{module_name}.".startswith(_LEFT_ALONE):
            names = object.__getattribute__(module, "__dict__")  # This wakes no lazy module.
            for name in [name for name, value in names.copy().items() if id(value) in objects]:
                yield module_name, module, name


def patch_sklearn() -> None:
    """Make scikit-learn, and the libraries built on it, search for neighbours with nearkin.

    It reaches modules that are imported already, those that are imported later, and joblib's
    workers. Estimators that exist already stay as they are. A second call does nothing.

    Examples
    --------
    >>> import nearkin
    >>> nearkin.patch_sklearn()
    >>> from sklearn import neighbors
    >>> neighbors.NearestNeighbors is nearkin.NearestNeighbors
    True
    >>> nearkin.unpatch_sklearn()
    """
    with lock_of(patch_sklearn):
        if _imported_before:
            return
        ours = {id(theirs): own for theirs, own in _pairs()}
        for _, module, name in _holders(ours):
            setattr(module, name, ours[id(getattr(module, name))])
            _swapped.append((module, name))
        _imported_before.update(sys.modules)
        BatchedCalls.__reduce__ = _reduce_with_patch


def unpatch_sklearn() -> None:
    """Undo `patch_sklearn`, also in the libraries that have been imported since.

    Names that your own script has imported since stay ours until you import them again.

    Examples
    --------
    >>> import nearkin
    >>> nearkin.patch_sklearn()
    >>> nearkin.unpatch_sklearn()
    >>> from sklearn import neighbors
    >>> neighbors.NearestNeighbors is nearkin.NearestNeighbors
    False
    """
    with lock_of(patch_sklearn):
        if not _imported_before:
            return
        originals = {id(own): theirs for theirs, own in _pairs()}
        for module_name, module, name in _holders(originals):
            is_new = module_name not in _imported_before
            if (module, name) in _swapped or (is_new and not _asks_for_ours(module)):
                setattr(module, name, originals[id(getattr(module, name))])
        _swapped.clear()
        _imported_before.clear()


def _asks_for_ours(module: ModuleType) -> bool:
    with suppress(OSError, TypeError):  # It has no source.
        return "nearkin" in inspect.getsource(module)
    return False


def _reduce_with_patch(calls: Any) -> tuple[Any, ...]:
    """joblib keeps its workers between calls, so each batch tells them how things stand."""
    return _follow, (bool(_imported_before), *_reduce_calls(calls))


def _follow(is_patched: bool, rebuild: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    (patch_sklearn if is_patched else unpatch_sklearn)()
    return rebuild(*arguments)
