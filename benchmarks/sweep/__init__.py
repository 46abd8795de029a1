"""Every public class and command on inputs drawn at random, beside the fastest peer.

    python -m benchmarks.sweep [SEED] [WORD or NUMBER ...]

Without a seed it takes a fresh one. Words or numbers pick cases. `inputs` draws the data, and
`races`, `searches` and `commands` have the contenders.
"""

import secrets
import sys
import time
import warnings
from typing import NamedTuple

import numpy as np

from benchmarks.sweep.commands import COMMANDS
from benchmarks.sweep.races import CLASSES, SEARCHES
from benchmarks.sweep.searches import OTHER_SEARCHES

RACES = CLASSES | OTHER_SEARCHES | COMMANDS
SIZES = ("small", "usual", "large")
# Everything at every size, and then more of the searches whose mean is reported.
CASES = [(name, size) for size in SIZES for name in RACES]
CASES += [(name, size) for size in ("large", "usual", "large") * 2 for name in SEARCHES]
_NOTICEABLE = 0.005  # seconds
_WORTH_TIMING = 0.05  # seconds of the peer's; below it, the peer is scikit-learn's own
_PROBE = 20  # A peer first answers this share of the queries, and goes on only if it could win.


class Outcome(NamedTuple):
    case: str
    is_search: bool
    ours: float
    peer: str
    theirs: float
    is_right: bool

    @property
    def ratio(self):
        return self.theirs / self.ours

    def __str__(self):
        wrong = "" if self.is_right else " WRONG"
        return f"{self.ratio:.2f}x ({self.ours:.3g} s; {self.peer} {self.theirs:.3g} s){wrong}"


def _seconds(call):
    """Return the best time. Short calls get more runs."""
    times = []
    while len(times) < 7 and sum(times) < 0.35:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def _could_win(peer, best):
    start = time.perf_counter()
    ask = peer.fit()
    fitted = time.perf_counter()
    ask(_PROBE)
    return fitted - start + _PROBE * (time.perf_counter() - fitted) < 2 * best + 0.1


def run(seed, number):
    name, size = CASES[number]
    race = RACES[name](np.random.default_rng([seed, number]), size)
    time.sleep(0.1)  # The last peer's threads may still be spinning.
    is_right = race.check(race.ours())  # This also loads the compiled code.
    ours, times = _seconds(race.ours), {}
    for peer in race.peers:
        if not times or not peer.can_probe or _could_win(peer, min(times.values())):
            times[peer.name] = _seconds(lambda peer=peer: peer.fit()(1))
    fastest = min(times, key=times.get)
    if times[fastest] < _WORTH_TIMING:
        fastest = (usual := race.usual or race.peers[-1]).name
        times[fastest] = times.get(fastest) or _seconds(lambda: usual.fit()(1))
    is_long = min(times.values()) >= _WORTH_TIMING
    case = f"{number} {name}, {race.title}" + ("" if is_long else " (short)")
    return Outcome(case, name in SEARCHES and is_long, ours, fastest, times[fastest], is_right)


def sweep(seed=None, *picks):
    """Yield the summary, and then the cases, the worst first."""
    seed, outcomes = secrets.randbelow(10**6) if seed is None else int(seed), []
    with warnings.catch_warnings(action="ignore"):
        for number, (name, _) in enumerate(CASES):
            if not picks or any(pick in name or pick == str(number) for pick in picks):
                outcomes.append(run(seed, number))
                print(outcomes[-1].case, outcomes[-1], file=sys.stderr, flush=True)
    logs = np.log([outcome.ratio for outcome in outcomes if outcome.is_search] or [1])
    lost = sum(outcome.ours > outcome.theirs + _NOTICEABLE for outcome in outcomes)
    yield (
        f"Sweep, seed {seed}",
        f"{len(outcomes)} cases, {lost} lost by over 5 ms; mean {np.exp(logs.mean()):.2f}x"
        f" ± {logs.std() / len(logs) ** 0.5:.0%} over {len(logs)} exact searches above 50 ms",
    )
    for outcome in sorted(outcomes, key=lambda outcome: (outcome.is_right, outcome.ratio)):
        yield outcome.case, str(outcome)


STUDIES = {"sweep": sweep}
