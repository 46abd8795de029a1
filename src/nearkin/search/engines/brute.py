"""The engine with no bound: measure every pair. It needs no build and takes any metric."""

import numpy as np

from nearkin.search.engines.base import Batch, Engine
from nearkin.search.rows.base import Distinct


class BruteForce(Engine):
    batch_size = 128

    def __init__(self, distinct: Distinct | None = None) -> None:
        self._positions: np.ndarray | None
        self._positions, self.duplicates = distinct or (None, None)

    def search(self, batch: Batch) -> None:
        positions = batch.rows.positions if self._positions is None else self._positions
        batch.verify_all(positions[batch.part(len(positions))])
