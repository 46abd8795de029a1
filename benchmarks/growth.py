"""Time every public class at n and 10 n, on data that is made to tie.

The rows are narrow, so that an index can answer in about linear time. Ten times the rows should
then take about ten times as long, and a quadratic step shows as a hundred.
"""

import time
import warnings

import numpy as np
import pandas as pd
from scipy import sparse

import nearkin
from nearkin.compat import originals

N = 5000
STEEPEST = 30  # times as long, for ten times the size
_SHORTEST = 0.01  # seconds, below which a time says nothing about growth


def _rows(kind, n):
    rng = np.random.default_rng(0)
    X, half = rng.normal(size=(n, 3)), rng.random((n, 1)) < 0.5
    return {
        "distinct rows": X,
        "half the rows zero": X * half,
        "half the rows constant": np.where(half, X[:, :1], X),
        "identical rows": np.ones((n, 3)),
        "three binary columns": (X > 0) * 1.0,
        "parallel rows": rng.integers(1, 4, (n, 3)) * rng.random((n, 1)),
    }[kind]


_KINDS = (
    "distinct rows", "half the rows zero", "half the rows constant", "identical rows",
    "three binary columns", "parallel rows",
)  # fmt: skip


def _use(name, X, y, **settings):
    """Fit a class, and ask it about all its rows."""
    if name == "Index":
        index = nearkin.Index(X, **settings)
        return index.search(None, 5), index.search(X, 5)
    model = getattr(nearkin, name)(**settings)
    if hasattr(model, "fit_resample"):
        return model.fit_resample(X, y)
    if name == "KNNImputer":
        gaps = np.random.default_rng(1).random(X.shape) < 0.1
        return model.fit_transform(
            X.mask(gaps) if hasattr(X, "mask") else np.where(gaps, np.nan, X)
        )
    if name in ("RadiusNeighborsClassifier", "RadiusNeighborsRegressor"):
        return model.set_params(radius=1e-9).fit(X, y).predict(X)
    if "Radius" in name:  # A list of ties is itself quadratic, so these queries find few.
        return model.set_params(radius=1e-9).fit(X, y).transform(X + 0.01)
    model.fit(X, y)
    methods = "predict_set", "predict_interval", "predict", "transform", "kneighbors"
    return getattr(model, next(m for m in methods if hasattr(model, m)))(X)


def _classes():
    """The recommender takes events, and the `AutoKNN` classes are timed as studies."""
    fitting = [name for name in nearkin.__all__ if hasattr(getattr(nearkin, name), "fit")]
    fitting = [name for name in fitting if name not in originals.__all__]
    return ["Index", *(name for name in fitting if not name.startswith(("KNNRec", "Auto")))]


def _on_rows(name, kind, to=np.asarray, **settings):
    return lambda n: _use(name, to(_rows(kind, n)), np.arange(n) % 4 // 3, **settings)


def _on_wide_frames(name):
    def run(n):
        frame = pd.DataFrame(np.random.default_rng(0).random((24, n // 5))).add_prefix("x")
        if name == "Index":
            return [nearkin.Index(frame, m).search(frame.iloc[:, ::-1]) for m in ("l2", "gower")]
        return _use(name, frame, np.arange(24) % 4 // 3)

    return run


def _on_events(kind, shape):
    def run(n):
        rng, n = np.random.default_rng(0), 2 * n
        users, items = np.arange(n).repeat(5), rng.integers(n, size=5 * n)
        if shape == "one user has every item":
            users, items = np.append(users, np.full(n, n)), np.append(items, np.arange(n))
        elif shape == "every user has one item":
            items[::5] = 0
        else:
            items = rng.zipf(1.2, 5 * n) % n
        model = nearkin.KNNRecommender(kind=kind).fit(users, items, rng.integers(1, 6, len(users)))
        return model.recommend_many(), model.predict(users[: 5 * n : 5], items[1 : 5 * n : 5])

    return run


def _cases():
    for name in _classes():
        settings = {"n_neighbors": [1, 5]} if name.endswith("CV") else {}
        for kind in _KINDS:
            yield f"{name}, {kind}", _on_rows(name, kind, **settings)
        yield f"{name}, a wide frame", _on_wide_frames(name)
    for metric in ("cosine", "correlation", "manhattan", "nan_euclidean", "jaccard", "hamming"):
        is_counted = metric in ("jaccard", "hamming")  # No index prunes distinct rows for these.
        for kind in _KINDS[3:5] if is_counted else _KINDS[1:]:
            yield f"Index, {metric}, {kind}", _on_rows("Index", kind, metric=metric)
    for metric in ("gower", "canberra", "cosine", "euclidean"):
        for kind in _KINDS[3:5]:
            run = _on_rows("Index", kind, sparse.csr_array, metric=metric)
            yield f"Index, sparse, {metric}, {kind}", run
    for kind in ("item", "user"):
        for shape in ("one user has every item", "every user has one item", "skewed items"):
            yield f"KNNRecommender, kind={kind!r}, {shape}", _on_events(kind, shape)


def _seconds(run, n):
    start = time.perf_counter()
    with warnings.catch_warnings(action="ignore"):
        run(n)
    return time.perf_counter() - start


def growth(words=()):
    """Yield the cases that grow too steeply, and then a summary."""
    ratios = {}
    for name, run in (case for case in _cases() if all(word in case[0] for word in words)):
        small, large = min(_seconds(run, N) for _ in range(2)), _seconds(run, 10 * N)
        if large > STEEPEST * small:  # It may have compiled another engine.
            large = min(large, _seconds(run, 10 * N))
        ratios[name] = large / max(small, _SHORTEST)
        if ratios[name] > STEEPEST:
            yield f"Too steep: {name}", f"{small:.3g} s, then {large:.3g} s"
    steepest = max(ratios, key=ratios.get)
    yield (
        f"Ten times the size, in {len(ratios)} cases",
        f"median {np.median([*ratios.values()]):.1f} times the time; at most"
        f" {ratios[steepest]:.1f} ({steepest})",
    )


STUDIES = {"growth on ties": growth}
