"""Compile kernels before they are needed, in processes of their own.

One process can compile only one kernel at a time, and the others find its code on disk. Each job
here imports what it needs and no more, since it may be racing a study.
"""

import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from nearkin.kernels.codegen.compiler import has_passed, passes_once
from nearkin.utils.errors import InputError
from nearkin.utils.progress import Progress
from nearkin.utils.threads import for_each, thread_count

_STUDY = "a study's kernels"
_ROWS = 4200  # enough for a self-join


def _rows(columns: int, dtype: str = "float64") -> Any:
    walks = np.random.default_rng(0).normal(size=(_ROWS, columns)).cumsum(axis=1)
    return (10 * walks + 128).clip(0, 255).astype(dtype)


def _study() -> bool:
    """What every study compiles, but for what it needs first and so compiles for itself."""
    from nearkin.rules import averaging, neighbor_lists, weighting
    from nearkin.rules.spaces import trees
    from nearkin.rules.spaces.targets import Targets
    from nearkin.rules.voting import ClassVote

    found = neighbor_lists.from_matrices(np.ones((2, 2)), np.eye(2, dtype=np.int64))
    votes = weighting.parse("distance").votes(neighbor_lists.nearest(found, 2), np.empty(0))
    vote = ClassVote(np.arange(2), np.arange(2, dtype=np.uint8), np.empty(0))
    vote.winners(found, votes)
    vote.shares(found, votes)
    bins, targets = np.eye(20, dtype=np.uint8), Targets.of(np.arange(20) % 3, True)
    trees.contributions(trees.boost(bins, np.zeros(20, bool), targets, np.arange(5), 0), bins)
    averaging.quantiles(found, votes, np.ones((1, 2)), np.array([0.5]))
    averaging.means(found, votes, np.ones((1, 2)))
    return True


def _index(metric: str, dtype: str) -> None:
    from scipy import sparse

    from nearkin.search.index import Index
    from nearkin.search.metrics.capabilities import capabilities_of
    from nearkin.search.warmup import compile_engines

    if dtype == "sparse":
        tables = [sparse.csr_array(_rows(40, kind).clip(150) - 150) for kind in ("f4", "f8")]
    elif (kind := capabilities_of(metric).sequences) == "strings":
        tables = [[f"{number**3:x}" for number in range(100)]]
    elif kind == "series":
        tables = [_rows(20)[:100], _rows(20)[:100].reshape(-1, 2, 10)]
    else:
        tables = [_rows(2) / 200] if metric == "haversine" else [_rows(n, dtype) for n in (3, 80)]
    for rows in tables:
        compile_engines(Index(rows, metric))


def _estimators() -> None:
    import nearkin

    X, y = _rows(8)[:1000], np.arange(1000) % 5 // 4
    nearkin.SMOTE().fit_resample(X, y)
    nearkin.KNNImputer().fit_transform(np.where(X > 140, np.nan, X))
    nearkin.KNNRecommender().fit(np.arange(1000) % 31, np.arange(1000) % 47).recommend_many()
    nearkin.Index(_rows(40, "f4"), recall=0.9, algorithm="ivf").search(_rows(40, "f4")[:100])


def _saved(path: str) -> None:
    """The engine depends on the number of queries, so a sample of the rows tries every one."""
    from nearkin.jobs.predict import innermost_estimator
    from nearkin.saving import load
    from nearkin.saving.indexes import index_fields
    from nearkin.search.index import Index
    from nearkin.search.warmup import compile_engines
    from nearkin.utils.sampling import sample

    model = innermost_estimator(load(path))
    index = getattr(model, "_index", model)
    if not isinstance(index, Index) or index.capabilities.is_precomputed or len(index) < 2:
        return
    rows = index.rows(ids := sample(index.ids, _ROWS))
    fields = index_fields(index)
    compile_engines(Index(rows, fields["metric"], fields["p"], fields["metric_params"]))
    index.search_stored(ids, min(10, len(index) - 1))
    index.prepare()
    if model is not index:
        _study()
        vars(model).pop("feature_names_in_", None)
    for method in {"predict", "predict_proba"} & {*dir(model)}:
        with suppress(InputError):  # Stored rows hold categories as codes, which no query may.
            getattr(model, method)(rows[:2])


_JOBS: dict[str, Any] = {
    "study": lambda: passes_once(_STUDY, _study),
    "index": _index,
    "estimators": _estimators,
    "saved": _saved,
}


def _command(job: Sequence[str]) -> list[str]:
    return [sys.executable, "-P", "-m", __name__, *job]


def warm_up(saved: Sequence[Path], metrics: Sequence[str], progress: Progress) -> None:
    from nearkin.search.metrics.capabilities import capabilities_of
    from nearkin.search.metrics.registry import NAMES

    if unknown := [name for name in metrics if name not in NAMES or name == "precomputed"]:
        raise InputError(f"--metric {unknown[0]} is no metric with code to compile.")
    jobs: list[Sequence[str]] = [("saved", str(path)) for path in saved]
    if not (saved or metrics):
        metrics = "euclidean", "cosine", "manhattan", "dtw", "levenshtein"
        jobs += [("study",), ("estimators",), ("index", "cosine", "sparse")]
    for metric in metrics:
        kinds = ["float64", "float32", "uint8"][: 1 if capabilities_of(metric).sequences else 3]
        jobs += [("index", metric, kind) for kind in kinds]
    advance = progress("Compiling", len(jobs))

    def run(job: Sequence[str]) -> None:
        result = subprocess.run(_command(job), capture_output=True, text=True, check=False)
        if result.returncode:
            cause = result.stderr.strip().rpartition("\n")[2].partition("Error: ")[2]
            raise InputError(f"Could not warm up {' '.join(job[1:] or job)}: {cause}")
        advance(1)

    for_each(run, jobs, thread_count(None))


@contextmanager
def compiling_for_a_study() -> Iterator[None]:
    """On a machine's first study, use the core that would wait for each compilation."""
    if has_passed(_STUDY) or thread_count(None) == 1:
        yield
        return
    silent = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    with subprocess.Popen(_command(["study"]), **silent) as helper:  # type: ignore[call-overload]
        try:
            yield
        finally:
            helper.kill()


if __name__ == "__main__":
    _JOBS[sys.argv[1]](*sys.argv[2:])
