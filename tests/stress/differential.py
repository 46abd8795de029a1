"""Random operations on an index and on estimators, against the plain reference.

PYTHONPATH=.:tests python tests/stress/differential.py MINUTES [FIRST_SEED]
"""

import faulthandler
import itertools
import pickle
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import reference
from engines import each_engine
from scipy import sparse
from stress import sequences

import nearkin
from benchmarks.sweep.inputs import DISTRIBUTIONS, between
from benchmarks.traps import TRAPS
from nearkin.search.engines.collector import QuerySpec

MAKERS = list((TRAPS | DISTRIBUTIONS).values())


class Round:
    """One index through some changes and searches, beside a dict of its rows."""

    def __init__(self, seed, folder):
        self.rng = rng = np.random.default_rng(seed)
        self.folder, self.metric = folder, str(rng.choice(list(reference.FORMULAS)))
        width = between(rng, 1, 200)
        values = MAKERS[rng.integers(len(MAKERS))](
            rng, between(rng, 20, 400_000 // (width + 10)), width
        )
        form = rng.choice(["float64", "float64", "float32", "float16", "bytes", "sparse", "file"])
        if form == "bytes":
            values = np.unique(values, return_inverse=True)[1].reshape(values.shape) % between(
                rng, 2, 256
            )
        values = values * (rng.random(values.shape) < 0.3) if form == "sparse" else values
        values = values.clip(-6e4, 6e4) if form == "float16" else values
        types = {"bytes": np.uint8, "float32": np.float32, "float16": np.float16}
        self.pool = values.astype(types.get(form, np.float64))
        self.wrap = (
            sparse.csr_array
            if form == "sparse"
            else np.asfortranarray
            if rng.random() < 0.3
            else np.array
        )
        first = self.pool[: between(rng, len(values) // 4, len(values))]
        self.rows, given = dict(enumerate(first)), self.wrap(first)
        if form == "file":
            np.save(path := folder / f"{seed}.npy", first)
            given = np.load(path, mmap_mode="r")
        settings = {
            "n_jobs": between(rng, 1, 4),
            "memory_limit": "16 MB" if form == "file" else None,
        }
        self.index = nearkin.Index(given, self.metric, **settings)

    def some(self, most):
        return self.pool[self.rng.integers(len(self.pool), size=between(self.rng, 1, most))]

    def some_ids(self, most):
        return self.rng.permutation(list(self.rows))[: between(self.rng, 1, most)]

    def add(self):
        rows = self.some(2000)
        self.rows.update(zip(self.index.add(self.wrap(rows)).tolist(), rows, strict=True))

    def update(self):
        ids = self.some_ids(500)
        rows = self.pool[self.rng.integers(len(self.pool), size=len(ids))]
        self.index.update(ids, self.wrap(rows))
        self.rows.update(zip(ids.tolist(), rows, strict=True))

    def remove(self):
        if len(self.rows) > 5:
            self.index.remove(ids := self.some_ids(len(self.rows) - 4))
            for removed in ids.tolist():
                del self.rows[removed]

    def reload(self):
        if self.rng.random() < 0.5:
            self.index = pickle.loads(pickle.dumps(self.index))
        else:
            nearkin.save(self.index, self.folder / "index")
            self.index = nearkin.load(self.folder / "index")

    def ask(self):
        """Many queries, so that the planner builds an engine, of which a few are checked."""
        queries, ids = self.some(3000), np.array(sorted(self.rows))
        X, checked = np.array([self.rows[i] for i in ids]), slice(None, None, len(queries) // 8 + 1)
        k = between(self.rng, 1, min(len(ids) - 1, 300))
        return queries, checked, k, ids, X, reference.distances(X, queries[checked], self.metric)

    def search(self):
        queries, checked, k, ids, _, matrix = self.ask()
        allowed = self.rng.random(self.index.next_id) < self.rng.choice([0.003, 0.1, 0.9, 1])
        allowed[self.rng.permutation(ids)[:k]] = True
        distances, places = reference.nearest(matrix, k, ~allowed[ids])
        found = self.index.search(self.wrap(queries), k, None if allowed.all() else allowed)
        reference.assert_same([part[checked] for part in found], (distances, ids[places]))

    def serve(self):
        """Single queries on several threads, while another adds and removes rows of its own."""
        queries, checked, k, ids, _, matrix = self.ask()
        queries, index = queries[checked], self.index
        allowed = self.rng.random(index.next_id) < self.rng.choice([0.01, 0.5, 1])
        k = min(k, allowed[ids].sum())
        distances, places = reference.nearest(matrix, k, ~allowed[ids])
        inside, members = reference.within(matrix, radius := float(matrix[0, 0]), ~allowed[ids])
        index.prepare()

        def change(rows):
            for row in rows:
                index.remove(index.add(self.wrap(row[None])))

        def ask(q):
            query, some = self.wrap(queries[[q]]), np.flatnonzero(allowed) if q % 2 else allowed
            wanted = distances[[q]], ids[places[[q]]]
            reference.assert_same(index.search(query, max(k, 1), some), wanted)
            reference.assert_same(
                index.within(query, radius, some), ([inside[q]], [ids[members[q]]])
            )

        with ThreadPoolExecutor(4) as pool:
            writer = pool.submit(change, self.some(20))
            [*pool.map(ask, [*range(len(queries))] * 3), writer.result()]
        distances, places = reference.nearest(matrix[:1], 3)
        reference.assert_same(index.search(self.wrap(queries[:1]), 3), (distances, ids[places]))

    def search_stored(self):
        _, _, k, ids, X, _ = self.ask()
        own = self.rng.integers(len(ids), size=between(self.rng, 1, 1000))
        groups = self.rng.integers(between(self.rng, 2, 500), size=self.index.next_id)
        is_grouped = self.rng.random() < 0.5 and np.bincount(groups[ids]).max() + k <= len(ids)
        tags = groups[ids] if is_grouped else ids
        matrix = reference.distances(X, X[own[:8]], self.metric)
        distances, places = reference.nearest(matrix, k, tags[own[:8], None] == tags)
        found = self.index.search_stored(ids[own], k, groups if is_grouped else None)
        reference.assert_same([part[:8] for part in found], (distances, ids[places]))

    def with_each_engine(self):
        queries, checked, k, ids, _, matrix = self.ask()
        queries, (distances, places) = self.wrap(queries[checked]), reference.nearest(matrix, k)
        inside, members = reference.within(matrix, radius := float(distances[0, -1]))
        segments = self.index._snapshot.segments
        for engine in (
            each_engine(self.index) if len(segments) == 1 and segments[0].is_resident else [""]
        ):
            reference.assert_same(self.index.search(queries, k), (distances, ids[places]), engine)
            reference.assert_same(
                self.index.within(queries, radius), (inside, [ids[m] for m in members]), engine
            )
            assert self.index.count_within(queries, radius).tolist() == [*map(len, members)], engine
            listed = np.concatenate([np.sort(ids[m]) for m in members])
            np.testing.assert_array_equal(self.index.ids_within(queries, radius)[1], listed, engine)
            tied = np.diff(self.index.find(queries, QuerySpec(k, keeps_ties=True)).starts)
            np.testing.assert_array_equal(tied, (matrix <= distances[:, -1:]).sum(axis=1), engine)

    def predict(self):
        queries, checked, k, _, X, matrix = self.ask()
        y, places = self.rng.integers(4, size=len(X)), reference.nearest(matrix, k)[1]
        labels, means = (
            kind(k, metric=self.metric).fit(self.wrap(X), y).predict(self.wrap(queries))[checked]
            for kind in (nearkin.KNeighborsClassifier, nearkin.KNeighborsRegressor)
        )
        assert labels.tolist() == [np.bincount(votes).argmax() for votes in y[places]]
        np.testing.assert_allclose(means, y[places].mean(axis=1), 1e-12)


OPERATIONS = ["add", "update", "remove", "reload", "search_stored", "predict", "serve"]
OPERATIONS += ["search", "with_each_engine"] * 2


def run_round(seed, operations=OPERATIONS):
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        if seed % 8 == 7:
            return sequences.run_round(seed, Path(folder))
        state = Round(seed, Path(folder))
        for name in (names := state.rng.choice(operations, 8).tolist()):
            getattr(state, name)()
    return names


if __name__ == "__main__":
    faulthandler.enable()
    deadline, done, failed = time.monotonic() + 60 * float(sys.argv[1]), Counter(), []
    for seed in itertools.count(int(sys.argv[2]) if sys.argv[2:] else 0):
        if time.monotonic() > deadline:
            break
        print(f"seed {seed}", end="\r", file=sys.stderr, flush=True)
        try:
            done.update(run_round(seed))
        except Exception as error:
            failed.append(seed)
            print(f"seed {seed} failed: {error!r:.300}", flush=True)
    print(f"{done.total():,} operations, {len(failed)} rounds failed: {dict(done)}")
    sys.exit(bool(failed))
