"""The engine with no bound: measure every pair. It needs no build and takes any metric."""

import numpy as np

from nearkin.search.batch import Batch, Engine


class Direct(Engine):
    batch_size = 128

    def search(self, batch: Batch) -> None:
        part = batch.part(len(batch.rows))
        batch.verify_all(np.arange(part.start, part.stop, dtype=np.int32))
