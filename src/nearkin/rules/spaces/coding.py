"""A network's inputs: each number piecewise-linearly on its quantiles, and each category as 0/1."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from nearkin.rules.scaling import center_and_spread

_MOST_LEVELS = 60


class Coding(NamedTuple):
    """Every feature but the last few is clip((x − low) × slope, 0, 1), or a test for equality."""

    fills: np.ndarray
    centers: np.ndarray
    spreads: np.ndarray
    ramp_columns: np.ndarray
    lows: np.ndarray
    slopes: np.ndarray
    level_columns: np.ndarray
    levels: np.ndarray  # infinity for "is missing"
    number_columns: np.ndarray  # These also come whole, with their tails drawn in.
    scales: np.ndarray
    means: np.ndarray

    @classmethod
    def fit(cls, X: np.ndarray, is_category: np.ndarray, pieces: int) -> Coding:
        X, ramps, levels = X[:20_000], [np.empty((0, 4))], [np.empty((0, 2))]
        fills = np.array([np.median(k) if len(k := c[~np.isnan(c)]) else 0 for c in X.T], float)
        filled = np.where(missing := np.isnan(X), fills, X)
        for j, cells in enumerate(filled.T):
            if is_category[j]:
                codes, counts = np.unique(cells, return_counts=True)
                levels += [np.array([[j, c]]) for c in codes[np.argsort(-counts)[:_MOST_LEVELS]]]
            elif pieces:
                edges = np.unique(np.quantile(cells, np.linspace(0, 1, pieces + 1)))
                edges[0] -= 1e-3 * np.ptp(edges[:2])  # so that no row's own value is kept
                scale = max(1, (len(edges) - 1) / 4) ** -0.5
                ramps += [np.array([[j, a, 1 / (b - a), scale]]) for a, b in pairwise(edges)]
            levels += [np.array([[j, np.inf]])] * bool(missing[:, j].any())
        ramp, level, numbers = np.vstack(ramps).T, np.vstack(levels).T, np.flatnonzero(~is_category)
        scales = np.concatenate([ramp[3], np.ones(len(level[0])), np.full(len(numbers), 0.7)])
        center, spread = center_and_spread(filled, "standard")
        coding = cls(
            fills, center, spread, ramp[0].astype(int), ramp[1], ramp[2], level[0].astype(int),
            level[1], numbers, scales.astype(np.float32), np.zeros(len(scales), np.float32),
        )  # fmt: skip
        return coding._replace(means=coding(X[:3000]).mean(axis=0))

    @property
    def columns(self) -> np.ndarray:
        """The column that each feature comes from."""
        return np.concatenate([self.ramp_columns, self.level_columns, self.number_columns])

    def __call__(self, X: np.ndarray) -> np.ndarray:
        filled = np.where(missing := np.isnan(X), self.fills, X)
        ramps = ((filled[:, self.ramp_columns] - self.lows) * self.slopes).clip(0, 1)
        levels = np.where(missing, np.inf, X)[:, self.level_columns] == self.levels
        whole = ((filled - self.centers) / self.spreads)[:, self.number_columns].clip(-1e9, 1e9)
        features = np.hstack([ramps, levels, whole / np.sqrt(1 + whole**2 / 9)], dtype=np.float32)
        return features * self.scales - self.means
