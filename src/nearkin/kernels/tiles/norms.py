"""The norms in which bounds are computed. They are approximate; `formulas` are exact.

A norm sums a power of each difference, and `root` turns that total into a length that obeys the
triangle inequality. The argument `p` is the run-time exponent, which only `AnyNorm` reads.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nearkin.kernels.codegen.emit import F32, I32, Code, Spec, Value, emitted


class Slack(NamedTuple):
    """With L the length between two codes and e the sum of their errors, the true length lies
    between L / fuzz − e and L · stretch + e + unseen. All are float32."""

    p: np.float32  # the norm's exponent
    fuzz: np.float32
    stretch: np.float32
    unseen: np.float32  # 0, or infinite if the codes leave out some dimensions

    @classmethod
    def of(cls, fuzz: float, p: float = 1, shortfall: float = 1, unseen: float = 0) -> Slack:
        return cls(*map(np.float32, (p, fuzz, fuzz * shortfall, unseen)))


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


@dataclass(frozen=True)
class MaxNorm(Norm):
    def add(self, total: Value, difference: Value, p: Value) -> Value:
        return total.maximum(abs(difference))


@dataclass(frozen=True)
class CappedNorm(Norm):
    """No column counts for more than 1, as in Gower's distance."""

    def add(self, total: Value, difference: Value, p: Value) -> Value:
        return total + difference.like(1).minimum(abs(difference))  # in the order that keeps NaN


def _rough_power(base: Value, exponent: Value) -> Value:
    """Raise to a power with the bits of a float32 as its logarithm, corrected by a parabola.

    The logarithm is within 0.008, and its inverse within 0.4%. So a p-th root of a sum of p-th
    powers, or such a sum itself for p < 1, is within 1.6%. Results are kept inside 2⁻¹²⁶ to 2¹²⁷.
    """
    bits = base.to(F32).view(I32)
    fraction = (bits & (2**23 - 1)).to(F32) * 2.0**-23
    logarithm = (fraction * 0.3466).times_plus(
        1 - fraction, bits.to(F32).times_plus(2.0**-23, -127)
    )
    biased = logarithm.times_plus(exponent.to(F32), 127).maximum(1).minimum(254)
    fraction = biased - biased.to(I32).to(F32)
    corrected = (fraction * -0.3431).times_plus(1 - fraction, biased)
    return (corrected * 2.0**23).to(I32).view(F32).to(base.kind)


ROUGH_POWER_FUZZ = 1.02


@dataclass(frozen=True)
class AnyNorm(Norm):
    """Any p. Below 1 it is the sum of powers, and not its root, that is a length."""

    def add(self, total: Value, difference: Value, p: Value) -> Value:
        return total + _rough_power(abs(difference), p)

    def root(self, total: Value, p: Value) -> Value:
        return (p > 1).where(_rough_power(total, p.like(1) / p), total)

    def power(self, length: Value, p: Value) -> Value:
        return (p > 1).where(_rough_power(length, p), length)


@emitted(lambda norm, total, p: total)
def root(code: Code, norm: Norm, total: Value, p: Value) -> Value:
    return norm.root(total, p.to(total.kind))


@emitted(lambda norm, length, p: length)
def power(code: Code, norm: Norm, length: Value, p: Value) -> Value:
    return norm.power(length, p.to(length.kind))
