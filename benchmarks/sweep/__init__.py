"""Every public class and command on inputs drawn at random, beside the fastest peer.

    python -m benchmarks.sweep [SEED] [CASES] [searches]

Without a seed it takes a fresh one. `inputs` draws the data, and `races` and `commands` have
the contenders.
"""

import secrets
import sys
import time
import warnings
from typing import NamedTuple

import numpy as np

from benchmarks.sweep.commands import COMMANDS
from benchmarks.sweep.races import CLASSES, SEARCHES

RACES = CLASSES | COMMANDS
SIZES = ("small", "usual", "large")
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


def draw(seed, number):
    rng = np.random.default_rng([seed, number])
    name = list(RACES)[number % len(RACES)]
    return name, RACES[name](rng, SIZES[(number // len(RACES) + number % len(RACES) + seed) % 3])


def run(seed, number):
    name, race = draw(seed, number)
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


def sweep(seed=None, cases=None, only_searches=False):
    """Yield the summary, and then the cases, the worst first."""
    seed, outcomes = secrets.randbelow(10**6) if seed is None else seed, []
    with warnings.catch_warnings(action="ignore"):
        for number in range(cases or 3 * len(RACES)):
            if only_searches and number % len(RACES) >= len(SEARCHES):
                continue
            outcomes.append(run(seed, number))
            print(outcomes[-1].case, outcomes[-1], file=sys.stderr, flush=True)
    ratios = [outcome.ratio for outcome in outcomes if outcome.is_search]
    yield (
        f"Sweep, seed {seed}",
        f"{len(outcomes)} cases, {sum(o.ratio < 1 for o in outcomes)} lost; geometric mean"
        f" {np.exp(np.mean(np.log(ratios))):.2f}x over {len(ratios)} exact searches above 50 ms",
    )
    for outcome in sorted(outcomes, key=lambda outcome: (outcome.is_right, outcome.ratio)):
        yield outcome.case, str(outcome)


STUDIES = {"sweep": sweep}
