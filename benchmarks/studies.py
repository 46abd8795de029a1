"""`nearkin study` with its defaults on real data: the mean test score, and the slowest run."""

import json
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import psutil

from benchmarks.data import path_of

_HAM = (
    "ham10000/HAM10000_metadata.csv --target dx --images @ham10000/images --image-column image_id"
)
_COMMANDS = {
    "HAM10000": (_HAM, "balanced_accuracy"),
    "HAM10000 with DINOv2": (f"{_HAM} --embedding facebook/dinov2-small", "balanced_accuracy"),
    "adult": ("tables/adult.data --target 15 --test @tables/adult.test", "balanced_accuracy"),
    "letter": ("tables/letter-recognition.data --target 1", "accuracy"),
    "housing": ("tables/housing.csv --target median_house_value", "rmse"),
    "SMS": ("text/SMSSpamCollection --target 1", "balanced_accuracy"),
    "newsgroups": ("text/newsgroups", "accuracy"),
    "penguins": ("tables/penguins_raw.csv --target Species", "accuracy"),
}


def _run(*arguments):
    """Return the results, the seconds and the peak megabytes of the whole command."""
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "nearkin", "study", *map(str, arguments), "--out", out]
        start, peak = time.perf_counter(), 0
        process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        while process.poll() is None:
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.05)
        seconds = time.perf_counter() - start
        return json.loads(Path(out, "results.json").read_text("utf-8")), seconds, peak / 1e6


def _real(name):
    words, score = _COMMANDS[name]
    arguments = [path_of(w[1:]) if w[0] == "@" else w for w in f"@{words}".split()]
    runs = [_run(*arguments, "--seed", seed) for seed in range(3)]
    ours, linear = ([results[key][score] for results, *_ in runs] for key in ("test", "linear"))
    yield (
        f"Study of {name}",
        f"{score} {np.mean(ours):.5g} ({', '.join(f'{each:.5g}' for each in ours)}); linear"
        f" {np.mean(linear):.5g}; {max(seconds for _, seconds, _ in runs):.0f} s",
    )


def _shuffled():
    import nearkin

    table, claims = pl.read_csv(path_of("tables/penguins.csv"), null_values="NA"), 0
    for seed in range(20):
        shuffled = table.with_columns(table["species"].shuffle(seed))
        claims += nearkin.study(shuffled, "species").results.verdict.outcome not in (
            "unclear",
            "worse",
        )
    yield "Study of penguins with shuffled labels", f"{claims} of 20 verdicts claim a gain"


def _million():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1_000_000, 20))
    signal = (
        X[:, 0] * X[:, 1]
        + np.sin(2 * X[:, 2])
        + X[:, 3:12].sum(axis=1) / 3
        + rng.normal(size=len(X)) / 3
    )
    for task, target in (("classes", (signal > 1) * 1), ("quantities", signal)):
        with tempfile.TemporaryDirectory() as folder:
            frame = pl.DataFrame(X).with_columns(target=target)
            frame.write_csv(path := Path(folder, "million.csv"), float_precision=6)
            results, seconds, megabytes = _run(path)
        score = f"{results['score']} {results['test'][results['score']]:.3f}"
        yield f"Study of a million rows, {task}", f"{score}; {seconds:.0f} s, {megabytes:.0f} MB"


STUDIES = {
    **{f"Study of {name}": partial(_real, name) for name in _COMMANDS},
    "Study of shuffled labels": _shuffled,
    "Study of a million rows": _million,
}
