"""Approximate search at a measured recall@10 of 0.95. Peers are tuned outside the clock."""

import multiprocessing
import time
from functools import partial

import numpy as np
from sklearn.preprocessing import normalize

from benchmarks import data
from nearkin import Index

RECALL, K, JUDGED = 0.95, 10, 2000
DIALS = sorted({round(1.12**step) for step in range(80)})


def _timed(call):
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def recall_of(ids, truth):
    return (ids[: len(truth), :, None] == truth[:, None]).any(axis=1).mean()


def fast_scan_shape(rows):
    """Return the numbers of lists and of parts."""
    return (1024, 50) if rows.shape[1] == 100 else (256, 196)


# Each peer builds an index, and returns search(queries, k, dial) -> ids for one or more settings.
def fast_scan(rows):
    import faiss

    lists, parts = fast_scan_shape(rows)
    index = faiss.index_factory(rows.shape[1], f"IVF{lists},PQ{parts}x4fs,RFlat")
    inner = faiss.downcast_index(index.base_index)
    inner.cp.niter = inner.pq.cp.niter = 6  # Its defaults build more slowly and search no faster.
    inner.cp.max_points_per_centroid, inner.pq.cp.max_points_per_centroid = 40, 100
    index.train(rows)
    index.add(rows)

    def search(reranked, queries, k, dial):
        index.k_factor, inner.nprobe = reranked, dial
        return index.search(queries, k)[1]

    return [partial(search, reranked) for reranked in ((16, 24) if parts == 50 else (3, 4))]


def hnsw(rows):
    import faiss

    index = faiss.IndexHNSWFlat(rows.shape[1], 16)
    index.add(rows)

    def search(queries, k, dial):
        index.hnsw.efSearch = dial
        return index.search(queries, k)[1]

    return [search]


def _rabitq(rows):
    import rabitqlib

    index = rabitqlib.IvfIndex(rows.shape[1], 1024 if rows.shape[1] == 100 else 256)
    index.cp.niter, index.cp.max_points_per_centroid = 6, 40
    index.add(rows, fast_quantization=True, num_threads=0)
    return [
        lambda queries, k, dial: index.search(
            queries, k, min(dial, index.num_clusters), num_threads=0
        )[0]
    ]


def _faiss_lsh(rows):
    import faiss

    inner = faiss.IndexLSH(rows.shape[1], 256 if rows.shape[1] == 100 else 512, True, True)
    index = faiss.IndexRefineFlat(inner)
    index.train(rows[:20_000])
    index.add(rows)

    def search(queries, k, dial):
        index.k_factor = dial
        return index.search(queries, k)[1]

    return [search]


def tuned(searches, queries, truth):
    """Return the quickest of the settings, each at the lowest dial that reaches the recall."""
    found = []
    for search in searches:
        low, high = -1, 20
        while high < len(DIALS) - 8 and recall_of(search(queries, K, DIALS[high]), truth) < RECALL:
            low, high = high, high + 8
        while high - low > 1:
            middle = (low + high) // 2
            reaches = recall_of(search(queries, K, DIALS[middle]), truth) >= RECALL
            low, high = (low, middle) if reaches else (middle, high)
        found.append(partial(search, dial=DIALS[high]))
    return min(found, key=lambda search: _timed(partial(search, queries, K))[0])


def _descend(rows, neighbors, pipe):
    from pynndescent import NNDescent

    NNDescent(rows[:5000], n_neighbors=neighbors, n_jobs=-1)
    pipe.send("compiled")
    seconds, built = _timed(lambda: NNDescent(rows, n_neighbors=neighbors, n_jobs=-1))
    pipe.send((seconds, built.neighbor_graph[1][:JUDGED, 1 : K + 1]))


def _pynndescent(rows, truth, time_to_beat):
    """Return its time at the recall, or infinity once it is clear that it is not the fastest."""
    context = multiprocessing.get_context("spawn")
    for neighbors in (K + 2, 20, 40, 80):
        ours, theirs = context.Pipe()
        process = context.Process(target=_descend, args=(rows, neighbors, theirs))
        process.start()
        ours.recv()
        seconds, ids = ours.recv() if ours.poll(time_to_beat) else (np.inf, None)
        process.kill()
        if ids is None or recall_of(ids, truth) >= RECALL:
            return seconds
    return np.inf


def _line(ours, recall, peers):
    name = min(peers, key=peers.get)
    ratio = peers[name] / ours
    return f"{ours:.2f} s at recall {recall:.3f}; {name} {peers[name]:.2f} s; {ratio:.1f}x"


def _compare(title, rows, queries, metric):
    exact, batch = Index(rows, metric), queries[:10_000]
    truth, graph_truth = (
        exact.search(queries[:JUDGED])[1],
        exact.search_stored(np.arange(JUDGED))[1],
    )

    def ours(Q, **settings):
        index = Index(rows, metric, **{"recall": RECALL} | settings)
        return index, index.search(Q)[1]

    for algorithm in ("ivf", "lsh"):
        ours(batch[:8], algorithm=algorithm)  # loads the compiled code
    whole, (index, ids) = _timed(partial(ours, queries))
    alone = min(_timed(partial(index.search, batch))[0] for _ in range(3))
    graph, (_, graph_ids) = _timed(partial(ours, None))
    hashed, (_, hashed_ids) = _timed(partial(ours, batch, algorithm="lsh"))
    reached = [
        recall_of(ours(queries[:JUDGED], algorithm="ivf", recall=r)[1], truth)
        for r in (0.8, 0.9, 0.95, 0.99)
    ]

    X, Q = (normalize(part) if metric == "cosine" else part for part in (rows, queries))
    builds, searches, batches = {}, {}, {}
    for name, build in {
        "FAISS fast scan": fast_scan,
        "rabitqlib": _rabitq,
        "FAISS HNSW": hnsw,
    }.items():
        builds[name], settings = _timed(partial(build, X))
        searches[name] = tuned(settings, Q[:JUDGED], truth)
        batches[name] = _timed(partial(searches[name], Q[:10_000], K))[0]

    def fastest_on(Q, k):
        """Run in full only the peer that the smaller batch shows to be fastest."""
        name = min(builds, key=lambda name: builds[name] + batches[name] * len(Q) / 10_000)
        return {name: builds[name] + _timed(partial(searches[name], Q, k))[0]}

    yield (
        f"{title}: build and 100,000 queries",
        _line(whole, recall_of(ids, truth), fastest_on(Q, K)),
    )
    yield f"{title}: 10,000 queries alone", _line(alone, recall_of(ids, truth), batches)
    graphs = fastest_on(X, K + 1)
    graphs["pynndescent"] = _pynndescent(X, graph_truth, min(graphs.values()))
    yield f"{title}: graph of all rows", _line(graph, recall_of(graph_ids, graph_truth), graphs)
    build, settings = _timed(partial(_faiss_lsh, X))
    theirs = build + _timed(partial(tuned(settings, Q[:500], truth[:500]), Q[:10_000], K))[0]
    yield (
        f"{title}: lsh, build and 10,000 queries",
        _line(hashed, recall_of(hashed_ids, truth), {"FAISS": theirs}),
    )
    yield (
        f"{title}: recall on new queries, for 0.8, 0.9, 0.95, 0.99",
        ", ".join(f"{r:.3f}" for r in reached),
    )


STUDIES = {
    "approximate glove": lambda: _compare("GloVe", *data.glove(100_000), "cosine"),
    "approximate fashion": lambda: _compare(
        "Fashion-MNIST", *data.fashion_with_100_000_queries(), "euclidean"
    ),
}
