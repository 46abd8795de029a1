"""Rows of unequal lengths: series and strings."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np


def starts_of(lengths: Any) -> np.ndarray:
    starts = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=starts[1:])
    return starts


@dataclass(frozen=True, eq=False)
class Ragged:
    """Row i has the steps values[starts[i]:starts[i + 1]], each with a number for every channel.

    It is indexed like a matrix, whose columns are the channels. A string has one, of code points.
    """

    starts: np.ndarray  # int64, from 0
    values: np.ndarray  # float64 for series, and uint32 for strings

    @classmethod
    def joined(cls, parts: Sequence[Ragged]) -> Ragged:
        starts = starts_of(np.concatenate([part.lengths for part in parts]))
        return cls(starts, np.concatenate([part.values for part in parts]))

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.values.shape[1]

    @property
    def size(self) -> int:
        return self.values.size

    @property
    def dtype(self) -> np.dtype:
        return self.values.dtype

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.starts)

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, picks: Any) -> Ragged:
        """Return a copy of the rows that a slice, a mask or their numbers pick."""
        firsts = self.starts[:-1][picks]
        lengths = self.starts[1:][picks] - firsts
        starts = starts_of(lengths)
        steps = np.arange(starts[-1]) + (firsts - starts[:-1]).repeat(lengths)
        return Ragged(starts, self.values.take(steps, axis=0))

    def copy(self) -> Ragged:
        return Ragged(self.starts.copy(), self.values.copy())

    def row_of(self, step: int) -> int:
        return int(np.searchsorted(self.starts, step, "right")) - 1

    def places(self) -> np.ndarray:
        """Return each step's number within its row."""
        return np.arange(len(self.values)) - self.starts[:-1].repeat(self.lengths)

    def sums(self, by_step: np.ndarray) -> np.ndarray:
        """Add up, for each row, an array with an entry for each step."""
        sums = np.zeros((len(self), *by_step.shape[1:]), by_step.dtype)
        has_steps = self.lengths > 0
        sums[has_steps] = np.add.reduceat(by_step, self.starts[:-1][has_steps])
        return sums

    def padded(self) -> np.ndarray:
        """Return rows × channels × steps, with NaN after each row's end."""
        longest = self.lengths.max(initial=0)
        padded = np.full((len(self), longest, self.shape[1]), np.nan)
        padded[np.arange(longest) < self.lengths[:, None]] = self.values
        return padded.transpose(0, 2, 1)
