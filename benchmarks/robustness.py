"""How soon Ctrl-C stops a long call, and how time and memory grow with calls and with rows."""

import signal
import subprocess
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np
import polars as pl
import psutil
from sklearn.base import clone

from benchmarks.timing import best_seconds

_SETUP = """
import numpy as np, nearkin, sys, time
from scipy import sparse
rng = np.random.default_rng(0)
X, y = rng.standard_normal((400_000, 64), np.float32), rng.integers(9, size=400_000)
events = (rng.random((2, 10**7)) ** 3 * 1e5).astype(int)
"""
_CALLS = {
    "a scan": "nearkin.Index(X).search(None)",
    "a tree": "nearkin.Index(X.reshape(-1, 4)).search(None, 5)",
    "every pair": "nearkin.Index(X, 'canberra').search(None)",
    "sparse rows": "nearkin.Index(sparse.csr_array(X * (X > 1.5)), 'cosine').search(None)",
    "an approximate search": "nearkin.Index(X, recall=0.9).search(None)",
    "choosing k": "nearkin.KNeighborsClassifierCV().fit(X, y)",
    "learning a metric": "nearkin.MetricLearner(max_iter=10**5).fit(X, y)",
    "imputing": "nearkin.KNNImputer().fit_transform(np.where(X > 2, np.nan, X))",
    "condensing": "nearkin.CondensedNearestNeighbour().fit_resample(X, y)",
    "recommending": "nearkin.KNNRecommender().fit(*events).recommend_many()",
}


def _delay(command, after, folder):
    """Return the seconds from the signal to the end of the process."""
    quiet = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, *command], cwd=folder, **quiet) as process:
        if command[0] == "-c":
            process.stdout.readline()
        time.sleep(after)
        process.send_signal(signal.SIGINT)
        start = time.perf_counter()
        process.wait()
        return time.perf_counter() - start


def interrupts():
    with tempfile.TemporaryDirectory() as folder:
        for name, call in _CALLS.items():
            script = f"{_SETUP}nearkin.Index, nearkin.SMOTE\nprint(flush=True)\n{call}"
            delays = [_delay(["-c", script], after, folder) for after in (0.7, 2.5)]
            yield f"Ctrl-C during {name}", f"{max(delays):.2f} s"
        table = pl.DataFrame(np.random.default_rng(0).normal(size=(500_000, 20)))
        table.write_csv(Path(folder, "t.csv"), float_precision=5)
        delays = [
            _delay(["-m", "nearkin", "study", "t.csv"], after, folder)
            for after in (1, 3, 7, 13, 20)
        ]
        left = [path.name for path in Path(folder).rglob("*") if path.name != "t.csv"]
        yield (
            "Ctrl-C during a study of 500,000 rows",
            f"{max(delays):.2f} s; files left: {len(left)}",
        )


def flat_memory():
    import nearkin

    X = np.random.default_rng(0).normal(size=(5000, 16))
    model, index = nearkin.KNeighborsClassifier().fit(X, X[:, 0] > 0), nearkin.Index(X)
    sizes = []
    for call in range(27_500):  # of four calls each; the first tenth warm up
        row = X[call % 5000][None]
        model.predict(row)
        index.within(row, 2 + call % 7 / 10)
        index.remove(index.add(row))
        if call in (2499, 27_499):
            sizes.append(psutil.Process().memory_info().rss / 1e6)
    yield "Memory over 100,000 calls", f"{sizes[0]:.0f} MB, then {sizes[1]:.0f} MB"


def growth():
    """Ten times the rows, and the same queries: ten times the work at most."""
    import nearkin

    jobs = {
        "a scan": (64, nearkin.KNeighborsClassifier(), "predict"),
        "a tree": (3, nearkin.KNeighborsRegressor(), "predict"),
        "imputing": (16, nearkin.KNNImputer(), "transform"),
        "learning a metric": (16, nearkin.MetricLearner(), "transform"),
    }
    for name, (width, model, method) in jobs.items():
        X, costs = np.random.default_rng(0).standard_normal((1_002_000, width), np.float32), []
        queries = np.where((X[-2000:] > 2) & (name == "imputing"), np.nan, X[-2000:])
        for rows in (X[:100_000], X[:1_000_000]):

            def run(rows=rows, model=model, method=method, queries=queries):
                getattr(clone(model).fit(rows, rows[:, 0] > 0), method)(queries)

            seconds = best_seconds(run, 2)
            tracemalloc.start()
            run()
            costs.append((seconds, tracemalloc.get_traced_memory()[1]))
            tracemalloc.stop()
        times, memory = np.divide(costs[1], costs[0])
        yield (
            f"From 100,000 to a million rows: {name}",
            f"{times:.1f} times the time, {memory:.1f} times the memory",
        )


STUDIES = {"Ctrl-C": interrupts, "flat memory": flat_memory, "growth": growth}
