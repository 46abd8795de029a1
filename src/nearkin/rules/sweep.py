"""The votes under every k and weighting, from one search for the most neighbours."""

import numpy as np

from nearkin.kernels.rules.votes import Neighborhoods
from nearkin.rules import neighbor_lists
from nearkin.rules.weighting import NO_ROW_WEIGHTS, Weighting


class Sweep:
    """The answer for k is a prefix of that for any larger k, so nothing is searched again."""

    def __init__(self, widest: Neighborhoods, row_weights: np.ndarray = NO_ROW_WEIGHTS) -> None:
        self.widest, self.row_weights = widest, row_weights
        self._last: tuple[Weighting | None, np.ndarray] = None, np.empty(0)

    def at(
        self, k: int, weighting: Weighting, include_ties: bool = False
    ) -> tuple[Neighborhoods, np.ndarray]:
        """Return the first k of each query's neighbours, and their votes."""
        nearest = neighbor_lists.nearest(self.widest, k, include_ties)
        if weighting.depends_on_k:
            return nearest, weighting.votes(nearest, self.row_weights)
        if (last := self._last)[0] != weighting:
            self._last = last = weighting, weighting.votes(self.widest, self.row_weights)
        return nearest, last[1]
