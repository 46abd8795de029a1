"""Dask workers on loopback, against one another and against one process."""

import logging
import pickle
import time
from functools import partial

import numpy as np

from benchmarks.timing import best_seconds

ROWS, COLUMNS, QUERIES = 2_000_000, 128, 10_000


def _fit_and_search(rows, queries, **options):
    from nearkin import Index

    start = time.perf_counter()
    index = Index(rows, **options)
    fitted = time.perf_counter()
    answer = index.search(queries, 10)
    return time.perf_counter() - start, fitted - start, answer, index


def scaling():
    import dask.array as da
    from distributed import Client, wait

    from nearkin.kernels.topk.collect import Answers
    from nearkin.kernels.topk.ordering import Neighbors
    from nearkin.search.distributed import shards
    from nearkin.search.distributed.placement import holders_of
    from nearkin.search.engines.collector import QuerySpec

    random = da.random.default_rng(0)
    rows = random.standard_normal((ROWS, COLUMNS), chunks=(125_000, COLUMNS), dtype=np.float32)
    queries = np.random.default_rng(1).standard_normal((QUERIES, COLUMNS), np.float32)
    whole = rows.compute()
    local, _, expected, _ = min(
        (_fit_and_search(whole, queries, n_jobs=2) for _ in range(2)), key=lambda r: r[0]
    )
    del whole
    yield "Dask: one process with two threads", f"{local:.1f} s"
    seconds = {}
    for workers in (1, 2):
        settings = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.ERROR}
        with Client(n_workers=workers, threads_per_worker=1, **settings):
            wait(held := rows.persist())
            _fit_and_search(held, queries[:500])  # This loads the compiled code.
            seconds[workers], fit, answer, index = _fit_and_search(held, queries)
            is_same = all(map(np.array_equal, answer, expected, strict=True))
            copies = sum(map(len, holders_of(index._backend.shards)))
            yield (
                f"Dask: {workers} one-thread workers",
                f"{seconds[workers]:.1f} s, of which fit {fit:.2f} s; {copies} copies of"
                f" {len(index._backend.shards)} shards; {'right' if is_same else 'WRONG'}",
            )
            if workers == 2:
                task = best_seconds(partial(index.search, queries[:1], 10)) / len(
                    index._backend.shards
                )
                yield "Dask: one query, for each shard", f"{1000 * task:.1f} ms"
    yield (
        "Dask: two workers",
        f"{seconds[1] / seconds[2]:.2f}x one; {seconds[2] / local:.2f} of the local time",
    )
    answers = Answers(np.arange(QUERIES + 1) * 10, Neighbors(*(each.ravel() for each in expected)))
    part, spec = shards.PartialAnswers(answers, np.empty(0, np.int64)), QuerySpec(10)
    merging = best_seconds(lambda: shards.merge([part] * 8, spec)) / 8
    yield (
        "Dask: a shard's answer",
        f"{len(pickle.dumps(part)) / 1e6:.2f} MB, merged in {1000 * merging:.1f} ms",
    )


STUDIES = {"Dask": scaling}
