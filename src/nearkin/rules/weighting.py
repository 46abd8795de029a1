"""How much each neighbour's vote counts."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from nearkin.kernels.rules.votes import GIVEN, KERNELS, KINDS, SIMILARITY, Neighborhoods, weigh
from nearkin.rules.neighbor_lists import entries
from nearkin.search.metrics.capabilities import SIMILARITIES, Capabilities
from nearkin.utils.errors import InputError

Weights = str | Callable[[np.ndarray], Any] | None

NO_ROW_WEIGHTS = np.empty(0)
_WITH_POWER = re.compile(r"(distance|similarity)\^(\d+\.?\d*)")


class Weighting(NamedTuple):
    kind: int
    power: float = 1.0
    function: Callable[[np.ndarray], Any] | None = None

    @property
    def needs_scale(self) -> bool:
        return self.kind < len(KERNELS)

    @property
    def depends_on_k(self) -> bool:
        """Say whether a neighbour's vote changes with the number of those after it."""
        return KINDS[self.kind] not in ("uniform", "distance", "similarity")

    def votes(self, neighborhoods: Neighborhoods, row_weights: np.ndarray) -> np.ndarray:
        """Return a flat array like `hoods.distances`, set only between each start and stop."""
        votes = np.empty(len(neighborhoods.distances))
        if self.function is not None:
            _ask(self.function, neighborhoods, votes)
        weigh(self.kind, self.power, neighborhoods, row_weights, votes)
        return votes


_UNIFORM = Weighting(KINDS.index("uniform"))


def parse(weights: Weights, metric: Capabilities | None = None) -> Weighting:
    if callable(weights):
        return Weighting(GIVEN, function=weights)
    name, power = "uniform" if weights is None else weights, 1.0
    if type(name) is str and name == "uniform":
        return _UNIFORM
    if isinstance(name, str) and (match := _WITH_POWER.fullmatch(name)) and float(match[2]) > 0:
        name, power = match[1], float(match[2])
    if not isinstance(name, str) or name not in KINDS[:GIVEN]:
        raise InputError(
            f"weights must be a function or one of {', '.join(sorted(KINDS[:GIVEN]))}, or distance"
            f" or similarity with a power such as 'distance^2'; not {weights!r}"
        )
    if (kind := KINDS.index(name)) == SIMILARITY and not (metric and metric.is_similarity):
        raise InputError(f"weights={weights!r} needs one of the metrics {', '.join(SIMILARITIES)}")
    if metric and metric.is_signed and name != "uniform":
        raise InputError(f"weights={weights!r} needs distances that are never negative")
    return Weighting(kind, power)


def _ask(
    function: Callable[[np.ndarray], Any], neighborhoods: Neighborhoods, votes: np.ndarray
) -> None:
    """Call the user's function on matrices of distances: one for each number of neighbours."""
    counts = neighborhoods.stops - neighborhoods.starts
    for count in np.flatnonzero(np.bincount(counts)[1:]) + 1:
        places = neighborhoods.starts[counts == count, None] + np.arange(count)
        given = function(neighborhoods.distances[places])
        given = np.ones(places.shape) if given is None else np.asarray(given, np.float64)
        if given.shape != places.shape:
            raise InputError(
                f"weights gave the shape {given.shape} for distances of shape {places.shape}"
            )
        if not 0 <= given.min() <= given.max() < np.inf:
            given = np.where(neighborhoods.distances[places] == np.inf, 0, given)
            if not given.min() >= 0:
                raise InputError("weights gave a negative number or NaN")
            # As under 1/d, neighbours with an infinite weight share the whole vote.
            given = np.where(np.isinf(given).any(axis=1, keepdims=True), np.isinf(given), given)
        votes[places] = given


def shares(neighborhoods: Neighborhoods, votes: np.ndarray) -> np.ndarray:
    """Return each neighbour's share of its query's vote, in the order of `entries`."""
    queries, places = entries(neighborhoods)
    totals = np.bincount(queries, votes[places])[queries]
    return np.divide(votes[places], totals, np.zeros(len(places)), where=totals > 0)


def checked_row_weights(sample_weight: Any, count: int) -> np.ndarray:
    if sample_weight is None:
        return NO_ROW_WEIGHTS
    weights = np.array(sample_weight, np.float64)
    weights = np.full(count, weights) if weights.ndim == 0 else weights
    if weights.shape != (count,):
        raise InputError(f"sample_weight must have the shape ({count},), not {weights.shape}")
    if not 0 <= weights.min() <= weights.max() < np.inf:
        raise InputError("sample_weight must be finite and not negative")
    return weights
