"""Our call and the peers' for each public name. All convert the same input on the clock."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from scipy import sparse
from sklearn import impute, neighbors
from sklearn.inspection import DecisionBoundaryDisplay
from sklearn.model_selection import GridSearchCV, ValidationCurveDisplay
from sklearn.preprocessing import normalize

import nearkin
from benchmarks.cases import Task
from benchmarks.check import is_right
from benchmarks.jobs import with_implicit
from benchmarks.sweep.inputs import between, draw_events, draw_inputs


class Peer(NamedTuple):
    name: str
    fit: Callable  # returns a function that answers every n-th query
    can_probe: bool = True


class Race(NamedTuple):
    title: str
    ours: Callable
    peers: list[Peer]
    check: Callable = lambda _: True  # The tests compare these classes with their peers.
    usual: Peer | None = None  # the one that users would otherwise import; by default the last


def whole(name, call):
    return Peer(name, lambda: lambda _: call(), False)


def _every(step, queries):
    return queries if step == 1 else queries[::step]


def _narrow(values, metric):
    if not sparse.issparse(values):
        values = np.ascontiguousarray(values, np.float32)
    return normalize(values) if metric == "cosine" else values


def _searchers(inputs, queries, metric, k, radius=None):
    """Peers that only search, which flatters them beside an estimator."""
    narrow, width = partial(_narrow, metric=metric), inputs.plain[0].shape[1]
    flat = "manhattan" if metric == "manhattan" else "euclidean"

    def asking(build):
        def fit():
            search = build(narrow(inputs.rows))
            return lambda step: search(narrow(_every(step, queries)))

        return fit

    def intelex(algorithm, X):
        kind = import_module("sklearnex.neighbors").NearestNeighbors
        return kind(n_neighbors=k, algorithm=algorithm, metric=flat, n_jobs=-1).fit(X).kneighbors

    def faiss(X):
        library = import_module("faiss")
        index = library.IndexFlat(
            width, library.METRIC_L1 if flat == "manhattan" else library.METRIC_L2
        )
        index.add(X)
        if radius is None:
            return partial(index.search, k=k)
        return lambda Q: index.range_search(
            Q, {"cosine": 2 * radius, "euclidean": radius**2}.get(metric, radius)
        )

    def topn(X):
        multiply, columns = import_module("sparse_dot_topn").sp_matmul_topn, X.T.tocsr()
        return lambda Q: multiply(Q, columns, k, sort=True, n_threads=-1)

    def scipy(X):
        tree = import_module("scipy.spatial").cKDTree(X, balanced_tree=False)
        settings = {"p": 1 if flat == "manhattan" else 2, "workers": -1}
        if radius is None:
            return partial(tree.query, k=k, **settings)
        return partial(
            tree.query_ball_point,
            r=(2 * radius) ** 0.5 if metric == "cosine" else radius,
            **settings,
        )

    if inputs.is_sparse:
        return [Peer("sparse_dot_topn", asking(topn))] * (metric == "cosine" and radius is None)
    brute, trees = {"faiss": faiss}, {"scipy": scipy}
    if radius is None:
        brute = {"intelex brute": partial(intelex, "brute")} | brute
        if flat == "euclidean":
            kd_tree = import_module("pykdtree.kdtree").KDTree
            trees = {
                "pykdtree": lambda X: partial(kd_tree(X).query, k=k),
                "intelex kd_tree": partial(intelex, "kd_tree"),
            }
    found = trees | brute if width <= 5 else brute | trees if width <= 40 else brute
    return [Peer(name, asking(build)) for name, build in found.items()]


def _search(name, method, rng, size):
    is_self, by_radius = method in ("fit_transform", "fit"), "Radius" in name or method == "within"
    metric = str(rng.choice(["euclidean", "euclidean", "euclidean", "cosine", "manhattan"]))
    inputs = draw_inputs(
        rng, size, 6e10 / (6 if metric == "manhattan" else 1) / (1 + by_radius), is_self
    )
    (X, Q), y = inputs.plain, inputs.labels
    Q, queries = (X, inputs.rows) if is_self else (Q, inputs.queries)
    k = min(between(rng, 1, 100), X.shape[0] // 2)
    radius = (
        float(np.median(nearkin.Index(X, metric).search(Q[:30], k + 1)[0][:, -1])) * 1.001
        if by_radius
        else None
    )
    settings = {"metric": metric, **({"radius": radius} if by_radius else {"n_neighbors": k})}
    if name == "RadiusNeighborsClassifier":
        settings["outlier_label"] = "most_frequent"

    def fitted(package, **more):
        kind = getattr(package, name if hasattr(package, name) else "NearestNeighbors")
        model = kind(**settings, **more)
        if not hasattr(package, name) and is_self:
            return lambda step: model.fit(inputs.rows).kneighbors()
        if is_self:
            return lambda step: getattr(model, method)(inputs.rows, y)
        own = {"search": "kneighbors", "within": "radius_neighbors"}.get(method, method)
        ask = getattr(model.fit(inputs.rows, y), own)
        return lambda step: ask(_every(step, queries))

    def ours():
        if name != "Index":
            return fitted(nearkin)(1)
        return getattr(nearkin.Index(inputs.rows, metric), method)(
            queries, radius if by_radius else k
        )

    def check(answer):
        if method not in ("search", "kneighbors") or (inputs.is_sparse and metric != "cosine"):
            return True
        return is_right(X, Q[:5], Task(metric, k=k), [part[:5] for part in answer])

    peers = _searchers(inputs, queries, metric, k + is_self, radius)
    jobs = None if size == "small" else -1
    usual = Peer("scikit-learn", partial(fitted, neighbors, n_jobs=jobs), not is_self)
    never_wins = is_self and peers and X.shape[0] > 5000  # and it could not be probed
    title = f"{inputs.title}, {metric}, {'radius for ' * by_radius}k = {k}"
    return Race(title, ours, peers if never_wins else [*peers, usual], check, usual)


def _graph(name, rng, size):
    inputs = draw_inputs(rng, size, 1e10, True)
    reach = k = between(rng, 2, 25)
    if name.startswith("radius"):
        reach = float(
            np.median(nearkin.Index(inputs.plain[0]).search(inputs.plain[0][:30], k)[0][:, -1])
        )
    ours, theirs = (
        partial(getattr(m, name), inputs.rows, reach, n_jobs=-1) for m in (nearkin, neighbors)
    )
    return Race(f"{inputs.title}, k = {k}", ours, [whole("scikit-learn", theirs)])


def _choosing(name, rng, size):
    inputs, grid = draw_inputs(rng, size, 2e9, True), {"n_neighbors": [1, 3, 5, 9, 15]}
    theirs = GridSearchCV(getattr(neighbors, name.removesuffix("CV"))(), grid, cv=3)
    ours, peer = (
        partial(m.fit, inputs.rows, inputs.labels)
        for m in (getattr(nearkin, name)(**grid, cv=3), theirs)
    )
    return Race(inputs.title, ours, [whole("GridSearchCV", peer)])


def _imputing(rng, size):
    share = rng.choice([0.002, 0.05, 0.2])
    inputs = draw_inputs(rng, size, 8e8, True, False, share)
    ours, theirs = (partial(m.KNNImputer().fit_transform, inputs.rows) for m in (nearkin, impute))
    return Race(f"{inputs.title}, {share:.1%} missing", ours, [whole("scikit-learn", theirs)])


def _sampling(name, rng, size):
    inputs = draw_inputs(rng, size, 2e6 if name.startswith("Condensed") else 1e10, True)
    module = import_module(f"imblearn.{'over' if name.isupper() else 'under'}_sampling")
    y = (np.arange(len(inputs.labels)) % between(rng, 3, 8) == 0) * 1
    # imbalanced-learn takes no polars frames.
    X = inputs.plain[0] if "polars" in inputs.title else inputs.rows
    ours, theirs = (
        partial(getattr(m, name)().fit_resample, rows, y)
        for m, rows in ((nearkin, inputs.rows), (module, X))
    )
    return Race(inputs.title, ours, [whole("imbalanced-learn", theirs)])


def _learning(rng, size):
    inputs = draw_inputs(rng, size, {"small": 1e7, "usual": 3e7, "large": 1e8}[size], True, False)
    models = nearkin.MetricLearner(), neighbors.NeighborhoodComponentsAnalysis()
    ours, theirs = (partial(model.fit, inputs.rows, inputs.labels) for model in models)
    return Race(inputs.title, ours, [whole("scikit-learn", theirs)])


def _recommending(rng, size):
    events = draw_events(rng, size)
    peer = whole("implicit", partial(with_implicit, *events))
    return Race(
        f"{len(events[0]):,} events",
        lambda: nearkin.KNNRecommender().fit(*events).recommend_many(),
        [peer],
    )


def _drawing(name, rng, size):
    inputs, ks = draw_inputs(rng, size, 2e9, True, False), [1, 5, 25]
    X, y = inputs.plain[0][:, :2] if "Surface" in name else inputs.plain[0], inputs.labels

    def axes():
        return Figure().subplots(1, 3)

    if "Surface" in name:
        ours = partial(
            nearkin.DecisionSurfaceDisplay.from_estimator, nearkin.KNeighborsClassifier(), X, y
        )
        theirs = partial(
            DecisionBoundaryDisplay.from_estimator,
            X=X,
            grid_resolution=200,
            response_method="predict",
        )
        models = [neighbors.KNeighborsClassifier(k, n_jobs=-1) for k in ks]
        calls = (
            lambda: ours(n_neighbors=ks, axes=axes()),
            lambda: [theirs(m.fit(X, y), ax=ax) for m, ax in zip(models, axes(), strict=True)],
        )
    else:
        ours = partial(
            nearkin.ErrorCurveDisplay.from_estimator, nearkin.KNeighborsClassifierCV(ks, cv=3), X, y
        )
        theirs = partial(
            ValidationCurveDisplay.from_estimator, neighbors.KNeighborsClassifier(), X, y, cv=3
        )
        calls = (
            lambda: ours(ax=axes()[0]),
            lambda: theirs(param_name="n_neighbors", param_range=ks, ax=axes()[0]),
        )
    return Race(inputs.title, calls[0], [whole("scikit-learn", calls[1])])


SEARCHES = {
    f"{name}.{method}": partial(_search, name, method)
    for name, method in [
        ("Index", "search"),
        ("Index", "within"),
        ("NearestNeighbors", "kneighbors"),
        ("KNeighborsClassifier", "predict"),
        ("KNeighborsClassifier", "predict_proba"),
        ("KNeighborsRegressor", "predict"),
        ("RadiusNeighborsClassifier", "predict"),
        ("RadiusNeighborsRegressor", "predict"),
        ("KNeighborsTransformer", "fit_transform"),
        ("KNeighborsTransformer", "transform"),
        ("RadiusNeighborsTransformer", "transform"),
        ("LocalOutlierFactor", "fit"),
        ("KNNOutlierDetector", "fit"),
    ]
}
_SAMPLERS = (
    "SMOTE",
    "ADASYN",
    "EditedNearestNeighbours",
    "TomekLinks",
    "CondensedNearestNeighbour",
)
CLASSES = SEARCHES | {
    **{name: partial(_graph, name) for name in ("kneighbors_graph", "radius_neighbors_graph")},
    **{
        name: partial(_choosing, name)
        for name in ("KNeighborsClassifierCV", "KNeighborsRegressorCV")
    },
    **{name: partial(_sampling, name) for name in _SAMPLERS},
    "KNNImputer": _imputing,
    "MetricLearner": _learning,
    "KNNRecommender": _recommending,
    **{name: partial(_drawing, name) for name in ("DecisionSurfaceDisplay", "ErrorCurveDisplay")},
}
