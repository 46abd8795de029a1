"""Time one contender in a process of its own, where no other's threads or memory can interfere."""

import multiprocessing
import pickle
import threading
import time
from dataclasses import dataclass

import psutil

from benchmarks.contenders import CONTENDERS

RUNS, ENOUGH_SECONDS = 7, 2
CHECKED_QUERIES = 40


@dataclass
class Result:
    seconds: float  # the best run
    megabytes: float  # the peak beyond the input, in the first run
    sample: object  # the answers to some queries


def checked_queries(count):
    return slice(None, None, max(1, count // CHECKED_QUERIES))


def best_seconds(call, runs=3):
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def race(peers, runs=3):
    """Return the fastest peer's name and seconds. One that takes long is run once."""
    times = {name: best_seconds(call, 1) for name, call in peers.items()}
    name = min(times, key=times.get)
    return name, times[name] if times[name] > 2 else best_seconds(peers[name], runs)


def peak_megabytes(run):
    process, done = psutil.Process(), threading.Event()
    readings = [process.memory_info().rss]

    def watch():
        while not done.wait(0.005):
            readings.append(process.memory_info().rss)

    watcher = threading.Thread(target=watch)
    watcher.start()
    answer = run()
    readings.append(process.memory_info().rss)
    done.set()
    watcher.join()
    return answer, (max(readings) - readings[0]) / 1e6


def _work(name, inputs, pipe):
    rows, queries, task = pickle.loads(inputs.read_bytes())
    run = CONTENDERS[name](rows, queries, task)
    pipe.send("ready")
    # The first run also loads compiled code, and is the one that is watched for memory.
    start = time.perf_counter()
    answer, megabytes = peak_megabytes(run)
    times = [time.perf_counter() - start]
    pipe.send("ran once")
    some = checked_queries(queries.shape[0])
    sample = [part[some] for part in answer] if name == "Index" else None
    del answer
    while len(times) < 2 or (len(times) < RUNS and sum(times[1:]) < ENOUGH_SECONDS):
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    pipe.send(Result(min(times), megabytes, sample))


def measure(name, inputs, give_up_after=None):
    """Return the contender's result, or None if its first run takes too long to matter."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["benchmarks.cases", "sklearn.neighbors", __name__])
    ours, theirs = context.Pipe()
    process = context.Process(target=_work, args=(name, inputs, theirs))
    process.start()
    theirs.close()
    try:
        ours.recv()
        if not ours.poll(give_up_after):
            return None
        ours.recv()
        return ours.recv()
    finally:
        process.kill()
        process.join()
