"""Project a search's speed-up on many cores, from a run of its tasks one at a time.

A parallel region takes as long as its tasks do when each goes to the first free core, and no less
than they hold the GIL. Memory bandwidth is not modelled. This needs Linux and two cores.
"""

import heapq
import resource
import sys
import threading
from contextlib import ExitStack, contextmanager
from functools import partial
from time import perf_counter
from unittest.mock import patch

import numba
import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks import data
from nearkin import Index
from nearkin.utils.threads import for_each

CORES, RUNS = 16, 5
INPUTS = {
    "Fashion-MNIST uint8": data.fashion,
    "Gaussian 100,000 × 128, 10,000 queries": partial(data.gaussian, 100_000, 128, 10_000),
    "Gaussian 100,000 × 768, 10,000 queries": partial(data.gaussian, 100_000, 768, 10_000),
    "Gaussian 1,000,000 × 3, 500,000 queries": partial(data.gaussian, 1_000_000, 3, 500_000),
    "Gaussian 60,000 × 50, all rows": partial(data.gaussian_against_itself, 60_000, 50),
}


@numba.njit(nogil=True)
def _spin(total):
    for _ in range(60_000):  # long beside the time that waking takes, which counts as held
        total = np.sqrt(total + 1)
    return total


@contextmanager
def _watching_the_gil():
    """Give a list of the spans of time at whose ends another thread had to wait for the GIL."""
    held, done = [], threading.Event()

    def watch():
        while not done.is_set():
            start, waits = perf_counter(), resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw
            _spin(0.0)
            if resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw > waits:
                held.append((start, perf_counter()))

    _spin(0.0)
    (watcher := threading.Thread(target=watch)).start()
    try:
        yield held
    finally:
        done.set()
        watcher.join()


@contextmanager
def _one_at_a_time():
    """Give a list of the parallel regions: the threads of each, and when its tasks began."""
    regions, depth = [], 0

    def in_turn(work, items, threads):
        nonlocal depth
        times, depth = [perf_counter()], depth + 1
        for item in items:
            work(item)
            times.append(perf_counter())
        if not (depth := depth - 1) and min(threads, len(items)) > 1:
            regions.append((threads, times))

    with ExitStack() as stack:
        for name, module in list(sys.modules.items()):
            if name.startswith("nearkin") and vars(module).get("for_each") is for_each:
                stack.enter_context(patch.object(module, "for_each", in_turn))
        yield regions


def _makespan(seconds, cores):
    ends = [0.0] * cores
    for each in seconds:
        heapq.heapreplace(ends, ends[0] + each)
    return max(ends)


def _timed(call):
    """Return the seconds outside any region, and each region's threads, tasks and time held."""
    with threadpool_limits(1), _one_at_a_time() as regions, _watching_the_gil() as held:
        start = perf_counter()
        call()
        seconds = perf_counter() - start
    held = np.reshape(held, (-1, 2))
    return seconds - sum(times[-1] - times[0] for _, times in regions), [
        (threads, np.diff(times), np.diff(held.clip(times[0], times[-1])).sum())
        for threads, times in regions
    ]


def _project(call):
    """Return the speed-up, and the shares of time outside any region and under the GIL inside."""
    serial, runs = zip(*(_timed(call) for _ in range(RUNS)), strict=True)
    whole = projected = serial = min(serial)
    locked = 0
    for region in zip(*runs, strict=True):
        threads, tasks, held = zip(*region, strict=True)
        # A task's best time, since one that the system interrupted would hold up its whole region.
        share, tasks = np.median(held / np.sum(tasks, axis=1)), np.min(tasks, axis=0)
        own = share * tasks.sum()
        whole, locked = whole + tasks.sum(), locked + own
        projected += max(own, _makespan(tasks, threads[0]))
    return whole / projected, serial / whole, locked / whole


def projections():
    for name, load in INPUTS.items():
        rows, queries = load()

        def call(rows=rows, queries=queries):
            return Index(rows, n_jobs=CORES).search(queries, 10)

        call()
        speed_up, serial, locked = _project(call)
        yield (
            f"{name}, projected on {CORES} cores",
            f"{speed_up:.1f}x; {serial:.1%} outside parallel regions, {locked:.1%} under the GIL",
        )


STUDIES = {"many cores": projections}
