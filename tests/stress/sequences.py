"""One round of `differential` on series or strings."""

import numpy as np
import reference
from engines import each_engine

import nearkin
from benchmarks.sweep.inputs import between


def _series(rng):
    longest, channels = between(rng, 1, 200), rng.choice([1, 1, 2, 5])
    count = between(rng, 8, 10 + 200_000 // (longest + 20) // channels)
    lengths = rng.integers(rng.choice([1, longest, longest]), longest + 1, count)
    digits, scale = rng.choice([0, 9]), rng.choice([1, 1, 1e-200, 1e100])
    walks = [rng.normal(size=(channels, n)).cumsum(axis=1).round(digits) * scale for n in lengths]
    return walks, reference.dtw, {"window": [None, 0, 3, 0.1, 0.5][rng.integers(5)]}


def _strings(rng):
    letters = [*map(chr, rng.integers(32, rng.choice([127, 50_000]), between(rng, 1, 300)))]
    words = ["".join(rng.choice(letters, n)) for n in rng.integers(1, 9, between(rng, 2, 2000))]
    most = between(rng, 1, 80)
    picks = rng.zipf(1.3, (between(rng, 8, 20_000 // most), most)) % len(words)
    texts = [" ".join(words[i] for i in row[: rng.integers(most + 1)]) for row in picks]
    return texts, reference.levenshtein, {}


def run_round(seed, folder):
    """The reference is slow here, so it checks only a sample of what the engines must match."""
    rng = np.random.default_rng(seed)
    pool, distance, params = (_series, _strings)[rng.integers(2)](rng)
    Q = [pool[i] for i in rng.integers(len(pool), size=between(rng, 1, 40))]
    X, metric = pool[: len(pool) * 3 // 4], distance.__name__
    index = nearkin.Index(X, metric, metric_params=params or None, n_jobs=between(rng, 1, 4))
    k, done = between(rng, 1, min(len(X) - 2, 100)), []
    for engine in each_engine(index):
        if engine == "direct":
            matrix = np.empty((len(Q), len(X)))
            np.put_along_axis(matrix, *index.search(Q, len(X))[::-1], axis=1)
            for q, x in zip(rng.integers(len(Q), size=5), rng.permutation(len(X)), strict=False):
                assert matrix[q, x] == distance(X[x], Q[q], **params)
        reference.assert_same(index.search(Q, k), reference.nearest(matrix, k), engine)
        radius = np.sort(matrix[0])[k]
        reference.assert_same(index.within(Q, radius), reference.within(matrix, radius), engine)
        done += [f"{metric} search", f"{metric} within"]
    gone = rng.permutation(len(X))[: between(rng, 1, len(X) - k)]
    index.remove(gone)
    index.add([X[i] for i in gone])
    nearkin.save(index, folder / "index")
    matrix = np.hstack([matrix, matrix[:, gone]])
    wanted = reference.nearest(matrix, k, np.isin(np.arange(matrix.shape[1]), gone))
    for each in (index, nearkin.load(folder / "index")):
        reference.assert_same(each.search(Q, k), wanted)
    return [*done, f"{metric} changed and saved"]
