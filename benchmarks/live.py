"""An index that changes, and one that is larger than its memory."""

import multiprocessing
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks import data
from benchmarks.timing import peak_megabytes
from nearkin import Index


def adding():
    rows, more = data.gaussian(200_000, 128, 20_000)
    rounds = more.reshape(1000, 2, 10, -1)

    def seconds(adds):
        start = time.perf_counter()
        index = Index(rows)
        for new, queries in rounds:
            if adds:
                index.add(new)
            index.search(queries)
        return time.perf_counter() - start

    seconds(True)
    plain, live = seconds(False), seconds(True)
    yield (
        "1,000 rounds of add 10, search 10 on 200,000 × 128",
        f"{live:.2f} s; without adding {plain:.2f} s; {live / plain:.2f} times",
    )


def _search_file(path, queries):
    values = np.load(path, mmap_mode="r")
    Index(np.array(values[:20_000])).search(queries)  # loads the compiled code
    start = time.perf_counter()
    answer, megabytes = peak_megabytes(lambda: Index(values, memory_limit="256 MB").search(queries))
    seconds = time.perf_counter() - start
    return seconds, megabytes, np.array_equal(answer, Index(np.array(values)).search(queries))


def larger_than_memory():
    rows, queries = data.gaussian(2_000_000, 128, 1000)
    with (
        tempfile.TemporaryDirectory() as folder,
        multiprocessing.get_context("spawn").Pool(1) as pool,
    ):
        np.save(path := Path(folder, "rows.npy"), rows)
        seconds, megabytes, same = pool.apply(_search_file, (path, queries))
    verdict = "the same answer" if same else "A DIFFERENT ANSWER"
    yield (
        "1,000 queries on a 1,024 MB file, memory_limit 256 MB",
        f"{seconds:.1f} s; peak {megabytes:.0f} MB; {verdict} as in memory",
    )


STUDIES = {"live adding": adding, "live memmap": larger_than_memory}
