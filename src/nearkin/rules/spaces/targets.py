"""What a space is trained to predict."""

from typing import NamedTuple

import numpy as np


class Targets(NamedTuple):
    values: np.ndarray  # class numbers, or a line of standardised quantities for each row
    n_classes: int  # 0 for quantities
    weights: np.ndarray  # of the rows, with a mean of 1

    @classmethod
    def of(cls, y: np.ndarray, are_classes: bool, is_balanced: bool = False) -> Targets:
        if not are_classes:
            values = y.reshape(len(y), -1) - np.median(y, axis=0)
            values = values / np.where(np.ptp(values, axis=0), np.abs(values).max(axis=0), 1)
            if (
                len(y) > 30
                and (np.mean(values**3, axis=0) > 4 * np.mean(values**2, axis=0) ** 1.5).any()
            ):
                # A few huge targets would be all that is learned.
                values = np.arcsinh(values / np.maximum(2 * np.abs(values).mean(axis=0), 1e-30))
            values = (values - values.mean(axis=0)) / np.maximum(values.std(axis=0), 1e-30)
            return cls(values.astype(np.float32), 0, np.ones(len(y), np.float32))
        _, codes, sizes = np.unique(y, return_inverse=True, return_counts=True)
        # Most of the way to equal classes: in full, a rare class's few rows would be learned by
        # heart.
        weights = sizes[codes] ** (-0.75 * is_balanced)
        return cls(codes, len(sizes), (weights / weights.mean()).astype(np.float32))

    def take(self, rows: np.ndarray) -> Targets:
        return Targets(self.values[rows], self.n_classes, self.weights[rows])
