"""The norms in which bounds are computed. They are approximate; `formulas` are exact.

A norm sums a power of each difference, and `root` turns that total into a length that obeys the
triangle inequality. The argument `p` is the run-time exponent, which only `AnyNorm` reads.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nearkin.kernels.emit import Code, Spec, Value, emitted


class Slack(NamedTuple):
    """With L the length between two codes and e the sum of their errors, the true length lies
    between L / fuzz − e and L · stretch + e + unseen. All are float32."""

    p: np.float32  # the norm's exponent
    fuzz: np.float32
    stretch: np.float32
    unseen: np.float32  # 0, or infinite if the codes leave out some dimensions


@dataclass(frozen=True)
class Norm(Spec):
    """The sum of absolute differences, and the base of the other norms."""

    def add(self, total: Value, difference: Value, p: Value) -> Value:
        return total + abs(difference)

    def root(self, total: Value, p: Value) -> Value:
        return total

    def power(self, length: Value, p: Value) -> Value:
        """Undo `root`."""
        return length

    def margin(self, length: Value, total: Value, p: Value) -> Value:
        """Return a number that is negative only if the total is beyond the length."""
        return self.power(length, p) - total


@dataclass(frozen=True)
class SquareNorm(Norm):
    def add(self, total: Value, difference: Value, p: Value) -> Value:
        return difference.times_plus(difference, total)

    def root(self, total: Value, p: Value) -> Value:
        return total.maximum(0).apply("sqrt")

    def power(self, length: Value, p: Value) -> Value:
        return length * length

    def margin(self, length: Value, total: Value, p: Value) -> Value:
        return length.times_plus(length, -total)


@emitted(lambda norm, total, p: total)
def root(code: Code, norm: Norm, total: Value, p: Value) -> Value:
    return norm.root(total, p.to(total.kind))


@emitted(lambda norm, length, p: length)
def power(code: Code, norm: Norm, length: Value, p: Value) -> Value:
    return norm.power(length, p.to(length.kind))
