"""One query a call, as a service asks: the median time on a prepared index, beside tuned peers."""

import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from scipy.spatial import cKDTree
from sklearn import neighbors
from sklearn.preprocessing import normalize

import nearkin
from benchmarks import approximate, data
from benchmarks.approximate import RECALL, K
from benchmarks.timing import best_seconds
from nearkin import Index

_CALLS = 1000


def _each(call, queries):
    """Return the microseconds of each call, and the answers."""
    times, answers = [], []
    for query in [queries[i : i + 1] for i in range(len(queries))]:
        start = time.perf_counter()
        answer = call(query)
        times.append(time.perf_counter() - start)
        answers.append(answer)
    return 1e6 * np.array(times), answers


def _race(ours, peers, queries):
    """Each takes two turns, since the machine's speed drifts. Also return our last answers."""
    medians = {}
    for name, call in [*peers.items(), ("ours", ours)] * 2:
        times, answers = _each(call, queries)
        medians[name] = min(medians.get(name, np.inf), np.median(times))
    own = medians.pop("ours")
    name = min(medians, key=medians.get)
    return f"{own:.3g} µs; {name} {medians[name]:.3g} µs; {medians[name] / own:.1f}x", answers


def _prepared(*arguments, **settings):
    (index := Index(*arguments, **settings)).prepare()
    return index


def _checked(line, answers, wanted):
    is_same = all(np.array_equal(a[1][0], w) for a, w in zip(answers, wanted, strict=True))
    return line + ("" if is_same else "; WRONG ANSWERS")


def _trees():
    for width in (2, 3, 8):
        rows, queries = np.split(np.random.default_rng(width).random((502_000, width)), [500_000])
        index, tree = _prepared(rows), cKDTree(rows)
        distances, ids = tree.query(queries, 5)
        line, answers = _race(
            partial(index.search, k=5), {"cKDTree": partial(tree.query, k=5)}, queries
        )
        yield f"One query, 500,000 × {width}, k = 5", _checked(line, answers, ids)
        radius = float(np.median(distances[:, -1]))
        peer = {"cKDTree": lambda q, tree=tree, r=radius: tree.query_ball_point(q[0], r)}
        line, answers = _race(partial(index.within, radius=radius), peer, queries)
        wanted = index.within(queries, radius)[1]
        yield f"One query, 500,000 × {width}, a radius", _checked(line, answers, wanted)


def _predictions():
    for count, width in ((15_000, 20), (100_000, 4), (500, 10)):
        rows, queries = data.gaussian(count, width, _CALLS)
        labels, models = np.arange(count) % 3, {}
        for algorithm in ("brute", "kd_tree"):
            peer = neighbors.KNeighborsClassifier(algorithm=algorithm).fit(rows, labels)
            models[f"scikit-learn {algorithm}"] = peer.predict
        ours = nearkin.KNeighborsClassifier().fit(rows, labels).predict
        # An estimator has no `prepare`, and gets ready while it is used.
        deadline = time.perf_counter() + 15 * (count == 15_000) + 3
        while time.perf_counter() < deadline:
            ours(queries[:1])
        line, answers = _race(ours, models, queries)
        is_same = np.array_equal(np.concatenate(answers), peer.predict(queries))
        yield f"predict of one row, {count:,} × {width}", line + "; WRONG ANSWERS" * (not is_same)


def _flat():
    import faiss

    rows, queries = data.gaussian(100_000, 384, 200)
    for metric, peer in (("euclidean", faiss.IndexFlatL2), ("inner_product", faiss.IndexFlatIP)):
        index, flat = _prepared(rows, metric), peer(384)
        flat.add(rows)
        line, answers = _race(index.search, {"FAISS flat": partial(flat.search, k=K)}, queries)
        wanted = Index(rows, metric).search(queries)[1]
        yield f"One query, exact, 100,000 × 384, {metric}", _checked(line, answers, wanted)


def _usearch(rows):
    from usearch.index import Index as Graph

    graph = Graph(ndim=rows.shape[1], metric="l2sq", dtype="f16")
    graph.add(np.arange(len(rows)), rows)

    def search(queries, k, dial):
        graph.expansion_search = dial
        return graph.search(queries, k).keys

    return [search]


def _filtered_peers(rows, allowed):
    """Yield FAISS's ways to filter. Its selectors are made outside the clock."""
    import faiss

    bits, ids = np.packbits(allowed, bitorder="little"), np.flatnonzero(allowed)
    bitmap, listed = faiss.IDSelectorBitmap(bits), faiss.IDSelectorArray(ids)
    (flat := faiss.IndexFlatL2(rows.shape[1])).add(rows)
    by_list = faiss.SearchParameters(sel=listed)
    yield "FAISS flat", [lambda queries, k, dial: flat.search(queries, k, params=by_list)[1]]
    lists, parts = approximate.fast_scan_shape(rows)
    for name, form in (("FAISS IVF", "Flat"), ("FAISS fast scan", f"PQ{parts}x4fs")):
        inner = faiss.index_factory(rows.shape[1], f"IVF{lists},{form}")
        index = faiss.IndexRefineFlat(inner) if form != "Flat" else inner
        index.train(rows[:50_000])
        index.add(rows)

        def search(queries, k, dial, index=index, inner=inner):
            own = faiss.SearchParametersIVF(sel=bitmap, nprobe=dial)
            refined = faiss.IndexRefineSearchParameters(k_factor=8, base_index_params=own)
            return index.search(queries, k, params=own if index is inner else refined)[1]

        yield name, [search]


def _at_recall(index, peers, queries, truth, allowed=None):
    tuned = {name: approximate.tuned(each, queries, truth) for name, each in peers}
    calls = {
        name: partial(search, k=K)
        for name, search in tuned.items()
        if approximate.recall_of(search(queries, K), truth) >= RECALL
    }
    line, answers = _race(partial(index.search, allowed=allowed), calls, queries)
    reached = approximate.recall_of(np.vstack([ids for _, ids in answers]), truth)
    return f"{line}; recall {reached:.3f}, measured {index.measured_recall:.3f}"


def _with_changes(index, queries, new_rows):
    def call(query, calls=iter(range(10**9))):  # noqa: B008 (It counts the calls.)
        if (number := next(calls)) % 200 == 99:
            return index.add(new_rows[[number // 200]])
        if number % 200 == 199:
            return index.remove([number])
        return index.search(query, (1, 5, 10, 20, 50)[number % 5])

    times = _each(call, np.tile(queries, (5, 1)))[0]
    searches = np.delete(times, np.s_[99::100])
    p50, p99 = np.percentile(searches, [50, 99])
    return (
        f"p50 {p50:.3g} µs, p99 {p99:.3g} µs, {p99 / p50:.1f} times;"
        f" slowest {searches.max():.0f} µs; a change {np.median(times[99::100]):.0f} µs"
    )


def _approximate(title, rows, queries, metric):
    index, exact = _prepared(rows, metric, recall=RECALL), Index(rows, metric)
    X, Q = (normalize(part) if metric == "cosine" else part for part in (rows, queries[:_CALLS]))
    builds = {"FAISS fast scan": approximate.fast_scan, "FAISS HNSW": approximate.hnsw}
    peers = [(name, build(X)) for name, build in (builds | {"usearch": _usearch}).items()]
    yield f"One query, {title}", _at_recall(index, peers, Q, exact.search(Q)[1])
    for share in (0.1, 0.001):
        allowed = np.random.default_rng(0).random(len(rows)) < share
        peers, truth = _filtered_peers(X, allowed), exact.search(Q, K, allowed)[1]
        given = allowed if share > 0.01 else np.flatnonzero(allowed)
        yield f"One query, {title}, {share:.1%} allowed", _at_recall(index, peers, Q, truth, given)
    yield f"Changes and mixed k, {title}", _with_changes(index, Q, queries[_CALLS:])


def _changing_tree():
    rows, queries = data.gaussian(500_000, 3, 2 * _CALLS)
    yield "Changes and mixed k, 500,000 × 3", _with_changes(_prepared(rows), *np.split(queries, 2))


def _start_up():
    def seconds(program):
        return best_seconds(partial(subprocess.run, [sys.executable, "-c", program], check=True), 5)

    with tempfile.TemporaryDirectory() as folder:
        index = _prepared(data.gaussian(200_000, 100, 1)[0], "cosine", recall=RECALL)
        nearkin.save(index, path := Path(folder, "index.nearkin"))
        ours = seconds(f"import nearkin; nearkin.load({str(path)!r}).search([[1.0] * 100])")
    floor = seconds("import numba")
    yield (
        "A process that loads 200,000 × 100 and answers once",
        f"{ours:.2f} s; import numba {floor:.2f} s; {ours / floor:.1f} times",
    )


def _inner_products():
    rows, queries = data.glove(10_000)
    for recall in (1, RECALL):
        cosine, product = (
            best_seconds(lambda m=metric, r=recall: Index(rows, m, recall=r).search(queries), 2)
            for metric in ("cosine", "inner_product")
        )
        yield (
            f"GloVe, 10,000 queries at recall {recall}",
            f"inner product {product:.2f} s; cosine {cosine:.2f} s",
        )


STUDIES = {
    "serving trees": _trees,
    "serving predictions": _predictions,
    "serving flat": _flat,
    "serving glove": lambda: _approximate("GloVe", *data.glove(2 * _CALLS), "cosine"),
    "serving fashion": lambda: _approximate(
        "Fashion-MNIST", *data.fashion_with_100_000_queries(), "euclidean"
    ),
    "serving changes": _changing_tree,
    "serving start-up": _start_up,
    "serving inner products": _inner_products,
}
