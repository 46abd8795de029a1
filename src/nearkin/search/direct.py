"""The engine with no bound: measure every pair. It needs no build and takes any metric."""

import numpy as np

from nearkin.search.batch import Batch, Engine
from nearkin.search.rows import Distinct


class Direct(Engine):
    batch_size = 128

    def __init__(self, distinct: Distinct | None = None) -> None:
        self._positions: np.ndarray | None
        self._positions, self.twins = distinct or (None, None)

    def search(self, batch: Batch) -> None:
        positions = batch.rows.positions if self._positions is None else self._positions
        batch.verify_all(positions[batch.part(len(positions))])
