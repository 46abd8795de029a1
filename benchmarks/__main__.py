"""Print Markdown tables. Arguments pick the cases whose names contain any of them."""

import pickle
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from benchmarks import (
    accuracy,
    approximate,
    checking,
    cluster,
    cores,
    drop_in,
    gpu,
    growth,
    inner_loops,
    jobs,
    live,
    planner,
    robustness,
    selection,
    sequences,
    serving,
    studies,
    sweep,
)
from benchmarks.cases import CASES
from benchmarks.check import is_right
from benchmarks.data import MissingData
from benchmarks.timing import checked_queries, measure

_MODULES = (
    selection,
    live,
    approximate,
    sequences,
    serving,
    jobs,
    studies,
    accuracy,
    checking,
    cluster,
    cores,
    drop_in,
    gpu,
    robustness,
    growth,
    planner,
    inner_loops,
    sweep,
)
STUDIES = {name: study for module in _MODULES for name, study in module.STUDIES.items()}
COLUMNS = (
    "Case", "Fastest peer", "Peer s", "Index s", "Classifier s", "Speed-up", "Floor", "Our MB",
    "Peer MB", "Answers",
)  # fmt: skip


def _print_row(cells):
    print("| " + " | ".join(cells) + " |", flush=True)


@contextmanager
def _skipping_without_data(name):
    try:
        yield
    except MissingData as missing:
        print(f"Skipped {name}: no {missing}", file=sys.stderr)


def _fastest_peer(case, inputs):
    name, best = None, None
    for peer in case.peers:
        result = measure(peer, inputs, best and 1.2 * best.seconds + 0.3)
        if result and (best is None or result.seconds < best.seconds):
            name, best = peer, result
    return name, best


def run(case, inputs):
    """Print a case's row, and say whether our answers were right."""
    rows, queries = case.load()
    inputs.write_bytes(pickle.dumps((rows, queries, case.task), protocol=5))
    index = measure("Index", inputs)
    classifier = measure("classifier", inputs) if case.task.radius is None else None
    peer_name, peer = _fastest_peer(case, inputs)
    right = is_right(rows, queries[checked_queries(queries.shape[0])], case.task, index.sample)
    slower = max(index.seconds, classifier.seconds if classifier else 0)
    _print_row([
        case.name, peer_name, f"{peer.seconds:.3g}", f"{index.seconds:.3g}",
        f"{classifier.seconds:.3g}" if classifier else "", f"{peer.seconds / slower:.1f}x",
        f"{case.floor:g}x", f"{index.megabytes:.0f}", f"{peer.megabytes:.0f}",
        "right" if right else "WRONG",
    ])  # fmt: skip
    return right


def main(words):
    def is_wanted(name):
        return not words or any(word.lower() in name.lower() for word in words)

    _print_row(COLUMNS)
    _print_row(["---"] * len(COLUMNS))
    all_right = True
    with tempfile.TemporaryDirectory() as folder:
        for case in (case for case in CASES if is_wanted(case.name)):
            with _skipping_without_data(case.name):
                all_right &= run(case, Path(folder, "inputs"))
    print("\n| Other figure | Result |\n| --- | --- |")
    for name in filter(is_wanted, STUDIES):
        with _skipping_without_data(name):
            for row in STUDIES[name]():
                _print_row(row)
    return 0 if all_right else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
