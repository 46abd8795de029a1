"""Judge the planner's choices against every engine, and measure the costs that it goes by."""

from dataclasses import replace

import numpy as np
import psutil

from benchmarks.sweep.inputs import draw_inputs
from benchmarks.timing import best_seconds
from nearkin import Index
from nearkin.search import costs
from nearkin.search.engines.brute import BruteForce
from nearkin.search.engines.candidates import Candidate, Deferred, Demand
from nearkin.search.engines.collector import QuerySpec
from nearkin.search.engines.registry import exact_candidates
from nearkin.search.planner import Plan

CASES = 40
_NOISE = 0.003  # seconds, added to both sides of a ratio


def _planner(index):
    with index._snapshot.segments[0].opened(index._snapshot.settings) as planner:
        return planner


def _candidates(rows, k, queries):
    found = {"direct": Candidate("direct", None, BruteForce, 0, len(rows) * rows.measure_cycles)}
    for offer in exact_candidates(rows, Demand(QuerySpec(k), 1.0, queries)):
        for candidate in offer.find() if isinstance(offer, Deferred) else [offer]:
            while candidate:
                found.setdefault(candidate.name, candidate)
                candidate = candidate.finer
    return found


def _forced(index, candidate):
    planner = _planner(index)
    plan = Plan(candidate.name, candidate.build(), candidate.query_cycles)
    planner.plan = lambda *_: plan
    return index


def _seconds_of_each(rows, queries, metric, k, give_up):
    """Time each engine's build and search. A hopeless one is timed on a few of the queries."""
    index, count = Index(rows, metric), queries.shape[0]
    copying = best_seconds(lambda: _planner(Index(rows, metric)).rows.distinct, 2)
    for name, candidate in _candidates(_planner(index).rows, k, count).items():
        some = queries[: max(1, count // 30)]
        _forced(index, candidate).search(some, k)
        if (
            best_seconds(lambda some=some: index.search(some, k), 1) * count / some.shape[0]
            < 8 * give_up
        ):
            yield (
                name,
                copying + best_seconds(lambda c=candidate: _forced(index, c).search(queries, k), 2),
            )


def audit(seed=None):
    """The loss is the planned time over that of the best engine, if that had been known."""
    rng, losses = np.random.default_rng(seed), {}
    for _ in range(CASES):
        inputs = draw_inputs(rng, rng.choice(["small", "usual", "large"]), work=2e10)
        (rows, queries), k = inputs.plain, int(rng.choice([1, 5, 10, 50]))
        metric = str(rng.choice(["euclidean", "euclidean", "cosine", "manhattan"]))
        (index := Index(rows, metric)).search(queries, k)
        planned = best_seconds(lambda: Index(rows, metric).search(queries, k), 2)  # noqa: B023
        times = dict(_seconds_of_each(rows, queries, metric, k, planned)) | {"planned": planned}
        best = min(times, key=times.get)
        title = f"{inputs.title}, {metric}, k = {k}: {index.plan}, against {best}"
        losses[title] = (planned + _NOISE) / (times[best] + _NOISE)
    for title in sorted(losses, key=losses.get)[-3:]:
        yield f"Planner: {title}", f"{losses[title]:.2f}x"
    yield f"Planner's loss, {CASES} cases", f"mean {np.mean([*losses.values()]):.2f}x"


def _line(widths, cycles):
    per_column, fixed = np.polyfit(widths, cycles, 1, w=1 / np.array(cycles))
    return f"Line({fixed:.3g}, {per_column:.3g})"


def fit_costs():
    """Time each engine on one core at several widths, and fit a line to its cycles."""
    rng, widths, count = np.random.default_rng(0), (16, 32, 64, 128, 256), 40_000
    hertz, measured = 1e6 * (psutil.cpu_freq().current or 3000), {}
    for width in widths:
        rows = rng.normal(size=(count, width)).astype(np.float32)
        for metric, values in (
            ("euclidean", rows),
            ("manhattan", rows),
            ("jaccard", rows > 0),
            ("hamming", rows.round()),
        ):
            index = Index(values, metric, n_jobs=1)
            for name, candidate in _candidates(_planner(index).rows, 1, 500).items():
                is_plain = name.removesuffix(" scan") in costs.BOUND_PAIR
                if is_plain or (metric == "euclidean" and name in ("direct", "float32 kd-tree")):
                    queries, build = (
                        values[: 500 if is_plain else 20] * 1,
                        best_seconds(candidate.build, 2),
                    )
                    _forced(index, replace(candidate, query_cycles=0))
                    search = best_seconds(lambda: index.search(queries, 1), 2) / len(queries)  # noqa: B023
                    measured.setdefault(name, {})[width] = np.array([build, search]) * hertz / count
    for name, by_width in measured.items():
        build, search = np.array([*by_width.values()]).T
        if name != "direct":
            yield f"Building a {name}, for each row", _line(widths, build)
        if "tree" not in name:
            table = costs.BOUND_PAIR.get(name.removesuffix(" scan"), costs.MEASURE_FLOATS)
            yield (
                f"One pair, {name}",
                f"{_line(widths, search)}; the table has {table.fixed:.3g}, {table.per_column:.3g}",
            )


STUDIES = {"planner audit": audit, "fit costs": fit_costs}
