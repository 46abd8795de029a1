"""From shares of a vote to probabilities, at the classes' real rates."""

from typing import Any, NamedTuple

import numpy as np


class Calibrator(NamedTuple):
    """A class's odds are those of (share + floor) ** power, times a factor of its own."""

    power: float
    floor: Any  # one for all the classes, or one for each
    offsets: np.ndarray  # the logarithms of those factors

    def __call__(self, shares: np.ndarray) -> np.ndarray:
        with np.errstate(divide="ignore"):
            logits = self.power * np.log(shares + self.floor) + self.offsets
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True)

    @classmethod
    def fit(
        cls, shares: np.ndarray, truth: np.ndarray, sizes: np.ndarray, tilts: np.ndarray
    ) -> Calibrator:
        """Fit on held-out votes. `tilts` says how much more than its `size` a class counted in
        them."""
        from scipy.optimize import minimize

        start, own = -np.log(tilts), (np.arange(len(truth)), truth)
        start = np.where(sizes > 0, start - start[sizes > 0].mean(), -30)
        counts, fits = np.bincount(truth, minlength=len(sizes)), []
        for floor in np.array([1e-3, 0.01, 0.05, 0.3]) * 2 / len(sizes):
            logs = np.log(shares + floor)

            def loss(
                point: np.ndarray, floor: float = floor, logs: np.ndarray = logs
            ) -> tuple[float, np.ndarray]:
                chances = cls(point[0], floor, point[1:])(shares)
                away = point - np.append(1, start)  # A weak prior, for classes with few rows.
                slopes = np.append(
                    (chances * logs).sum() - logs[own].sum(), chances.sum(axis=0) - counts
                )
                return float(-np.log(chances[own] + 1e-300).sum() + away @ away / 2), slopes + away

            bounds = [(0.01, 20), *[(None, None)] * len(sizes)]
            best = minimize(
                loss, np.append(1, start), jac=True, bounds=bounds, options={"maxiter": 60}
            )
            fits.append((best.fun, cls(float(best.x[0]), float(floor), best.x[1:])))
        return min(fits, key=lambda fit: fit[0])[1]
