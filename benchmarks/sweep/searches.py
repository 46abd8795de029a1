"""The other metrics, the trees, counts and pairs, and calls of one row."""

from functools import partial

import numpy as np
from scipy import spatial
from sklearn import neighbors

import nearkin
from benchmarks.cases import Task
from benchmarks.check import is_right
from benchmarks.sweep.inputs import DISTRIBUTIONS, between, draw_inputs
from benchmarks.sweep.races import Race, whole
from nearkin.search.metrics.capabilities import BOOLEAN

METRICS = (
    "chebyshev", "minkowski", "sqeuclidean", "seuclidean", "mahalanobis", "correlation", "canberra",
    "braycurtis", "haversine", "hamming", "nan_euclidean", "gower", "inner_product", "precomputed",
    *BOOLEAN,
)  # fmt: skip


def _faiss(X, Q, k, metric):
    import faiss

    if X.dtype == bool:
        X, Q = np.packbits(X, axis=1), np.packbits(Q, axis=1)
        index = faiss.IndexBinaryFlat(8 * X.shape[1])
    else:
        X, Q = (np.ascontiguousarray(each, np.float32) for each in (X, Q))
        index = faiss.IndexFlat(X.shape[1], getattr(faiss, f"METRIC_{metric}"))
        index.metric_arg = 3
    index.add(X)
    return index.search(Q, k)


_IN_FAISS = {
    "chebyshev": "Linf", "minkowski": "Lp", "sqeuclidean": "L2", "canberra": "Canberra",
    "braycurtis": "BrayCurtis", "inner_product": "INNER_PRODUCT", "hamming": "",
    "nan_euclidean": "NaNEuclidean", "gower": "L1",
}  # fmt: skip


def _metric(metric, rng, size):
    work = {"minkowski": 3e8, "mahalanobis": 1e8, "precomputed": 5e8, "haversine": 1e10}
    inputs = draw_inputs(rng, size, work.get(metric, 3e9), False, False, 0.05 * ("nan" in metric))
    (X, Q), params, k = inputs.plain, {}, between(rng, 1, 30)
    if metric in (*BOOLEAN, "hamming"):
        X, Q = (each > np.median(X, axis=0) for each in (X, Q))
    elif metric == "haversine":
        X, Q = (np.tanh((each[:, :2] - X.mean()) / X.std() / 2.0) for each in (X, Q))
    elif metric == "precomputed":
        X, Q = (spatial.distance.cdist(each[:3000], X[:3000]) for each in (X, Q))
    elif metric in ("seuclidean", "mahalanobis"):
        X, Q = X[:, :60], Q[:, :60]
        spreads = np.cov(X.T) + np.eye(X.shape[1])
        params = (
            {"VI": np.linalg.inv(spreads)} if "mah" in metric else {"V": spreads.diagonal() * 1}
        )
    settings = {"n_neighbors": k, "metric": metric, "p": 3, "metric_params": params or None}

    def ask(package, **more):
        return package.NearestNeighbors(**settings, **more).fit(X).kneighbors(Q)

    peers = [whole("faiss", partial(_faiss, X, Q, k, _IN_FAISS.get(metric)))] * (
        metric in _IN_FAISS
    )
    if metric not in ("gower", "inner_product"):
        peers.append(
            whole("scikit-learn", partial(ask, neighbors, n_jobs=None if size == "small" else -1))
        )

    def check(answer):
        if metric not in ("chebyshev", "sqeuclidean", "canberra", "hamming", "haversine"):
            return True  # The tests hold the others to their references.
        return is_right(X, Q[:5], Task(metric, k=k), [part[:5] for part in answer])

    return Race(f"{inputs.title}, k = {k}", partial(ask, nearkin), peers, check)


def _warping(rng, size):
    from benchmarks.sequences import warping_peers

    steps = between(rng, 20, 500)
    pairs = int({"small": 3e6, "usual": 1e8, "large": 4e8}[size] / steps**2)
    count = between(rng, 20, max(21, pairs // 10))
    name = rng.choice(["walks", "normal", "clusters"])
    values = DISTRIBUTIONS[name](rng, count + max(1, pairs // count), steps)
    X, Q, k = values[:count], values[count:], between(rng, 1, 10)
    window = [None, steps // 10][rng.integers(2)]

    def ours():
        return nearkin.Index(X, "dtw", metric_params={"window": window}).search(Q, k)[0]

    peers = warping_peers(X, Q, window)

    def check(found):
        return np.allclose(found, np.sort(peers["aeon"]())[:, :k] ** 0.5, 1e-12)

    title = f"{name} {count:,} × {steps}, {len(Q):,} queries, window {window}, k = {k}"
    return Race(title, ours, [whole(n, peers[n]) for n in ("aeon", "dtaidistance")], check)


def _edits(rng, size):
    from rapidfuzz.distance.Levenshtein import distance
    from rapidfuzz.process import Matcher

    count = between(rng, *{"small": (60, 1500), "usual": (4000, 30_000), "large": (4e4, 2e5)}[size])
    letters = [*map(chr, range(97, 97 + between(rng, 4, 60)))]
    words = ["".join(rng.choice(letters, n)) for n in rng.integers(2, 10, between(rng, 30, 5000))]
    most, k = between(rng, 2, 15), between(rng, 1, 20)
    asked = min(count, int(2e8 / count / most))
    picks = rng.zipf(1.2, (count + asked, most)) % len(words)
    texts = [" ".join(words[i] for i in row[: 1 + row[0] % most]) for row in picks]
    X, Q = texts[:count], texts[count:]

    def theirs():
        return Matcher(X, distance).topk(Q, k=k, workers=-1)

    return Race(
        f"{count:,} texts of up to {most} words, {asked:,} queries, k = {k}",
        lambda: nearkin.Index(X, "levenshtein").search(Q, k),
        [whole("rapidfuzz", theirs)],
        lambda found: np.array_equal(found[1], theirs().indices),
    )


def _tree(name, rng, size):
    inputs = draw_inputs(rng, size, 4e10, "pairs" in name, False)
    X, Q = (
        each[:, : between(np.random.default_rng(len(inputs.labels)), 2, 8)] for each in inputs.plain
    )
    k = between(rng, 2, 30)
    radius = float(np.median(nearkin.Index(X).search(X[:30], k)[0][:, -1])) * 1.001
    workers = {"workers": 1 if size == "small" else -1}
    calls = {
        "KDTree.query": lambda m: m.KDTree(X).query(Q, k),
        "BallTree.query_radius": lambda m: m.BallTree(X).query_radius(Q, radius),
        "cKDTree.query": lambda m: m.cKDTree(X).query(Q, k, **workers),
        "cKDTree.query_ball_point": lambda m: m.cKDTree(X).query_ball_point(Q, radius, **workers),
        "cKDTree.query_pairs": lambda m: m.cKDTree(X).query_pairs(radius, output_type="ndarray"),
        "Index.count_within": lambda m: m.cKDTree(X).query_ball_point(
            Q, radius, return_length=True, **workers
        ),
    }
    call = calls[name.replace("Index.pairs_within", "cKDTree.query_pairs")]
    is_scipys = name.startswith(("cKD", "Index"))
    ours = {
        "Index.count_within": lambda: nearkin.Index(X).count_within(Q, radius),
        "Index.pairs_within": lambda: nearkin.Index(X).pairs_within(radius),
    }.get(name, partial(call, nearkin.spatial if is_scipys else nearkin))
    peer = whole(
        *(
            ("scipy", partial(call, spatial))
            if is_scipys
            else ("scikit-learn", partial(call, neighbors))
        )
    )
    return Race(f"{inputs.title}, first {X.shape[1]} columns, k = {k}", ours, [peer])


def _one_row(name, rng, size):
    """The model is fitted and has answered before, as in a service."""
    inputs, k = draw_inputs(rng, size, 6e10, False, False), between(rng, 1, 30)
    rows = [inputs.queries[i : i + 1] for i in range(min(100, len(inputs.plain[1])))]
    kind, method = ("NearestNeighbors", "kneighbors") if name == "Index" else (name, "predict")

    def served(package):
        model = getattr(package, kind)(n_neighbors=k).fit(inputs.rows, inputs.labels)
        return getattr(model, method)

    ours, theirs = served(nearkin), served(neighbors)
    if name == "Index":
        (index := nearkin.Index(inputs.rows)).prepare(k)
        ours = partial(index.search, k=k)
    calls = (lambda ask=ask: [ask(row) for row in rows] for ask in (ours, theirs))
    return Race(f"{inputs.title}, k = {k}", next(calls), [whole("scikit-learn", next(calls))])


_TREES = (
    "KDTree.query", "BallTree.query_radius", "cKDTree.query", "cKDTree.query_ball_point",
    "cKDTree.query_pairs", "Index.count_within", "Index.pairs_within",
)  # fmt: skip
OTHER_SEARCHES = {
    **{metric: partial(_metric, metric) for metric in METRICS},
    "dtw": _warping,
    "levenshtein": _edits,
    **{name: partial(_tree, name) for name in _TREES},
    **{
        f"{name}, a row a call": partial(_one_row, name)
        for name in ("Index", "KNeighborsClassifier", "KNeighborsRegressor")
    },
}
