"""The one float64 formula of each metric. Every distance that a user sees comes from here.

A formula is written against `Pair`, which fixes the order of summation and hides how the two
points are stored. docs/metrics.md gives the same formulas in words.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from nearkin.kernels.emit import F64, I64, Array, Code, Spec, Value, Variable

Term = Callable[..., Value]


class Pair(Protocol):
    """A stored row and a query."""

    code: Code
    width: Value  # the number of columns, as a float
    row_summary: Array
    query_summary: Array

    def sum(self, term: Term, *columns: Array, whole: bool = False) -> Value:
        """Sum `term(x, q, *column values)` over the columns.

        `whole` says that the term maps bytes to whole numbers below 2¹⁶. Their sum is then exact
        in any order, so it may be taken in integers.
        """

    def max(self, term: Term, *columns: Array, whole: bool = False) -> Value:
        """The same for the largest term. Terms are never negative."""


@dataclass(frozen=True)
class Formula(Spec):
    """Base class. `parameters` is a float64 matrix whose meaning each formula gives."""

    summary_width = 0

    def summarise(self, pair: Pair) -> Sequence[Value]:
        """Return the numbers that are worked out once for a point, given as a pair with itself."""
        return ()

    def distance(self, pair: Pair, parameters: Array) -> Value:
        raise NotImplementedError


def _square(value: Value) -> Value:
    return value * value


def _root_of_squares(code: Code, squares: Callable[[float], Value]) -> Value:
    """Return √squares(1), where `squares(c)` sums the squares of differences multiplied by c."""
    total = squares(1)
    root = Variable(total.apply("sqrt"))
    # Squares of differences below 1e-154 lose digits. A power of two lifts them, exactly.
    with code.when(total < 2.0**-900, likely=False):
        root.value = squares(2.0**600).apply("sqrt") * 2.0**-600
    return root.value


@dataclass(frozen=True)
class Euclidean(Formula):
    def distance(self, pair: Pair, parameters: Array) -> Value:
        return _root_of_squares(
            pair.code, lambda c: pair.sum(lambda x, q: _square((x - q) * c), whole=c == 1)
        )


def _unit(pair: Pair) -> Value:
    """Return the power of two that brings a point's largest value near 1."""
    exponent = (pair.max(lambda x, _: abs(x)).view(I64) >> 52).minimum(2045)
    return ((2046 - exponent) << 52).view(F64)


def _one_minus_cosine(dot: Value, row_squares: Value, query_squares: Value) -> Value:
    # For identical points the three sums are one number s, and √(s·s) is exactly s.
    squares = row_squares * query_squares
    distance = (1 - dot / squares.apply("sqrt")).maximum(0).minimum(2)
    return (squares > 0).where(distance, 1)


@dataclass(frozen=True)
class Cosine(Formula):
    """Each point is scaled by a power of two first, so that no product overflows or vanishes."""

    summary_width = 2  # that power of two, and the sum of squares after scaling

    def summarise(self, pair: Pair) -> Sequence[Value]:
        unit = _unit(pair)
        return unit, pair.sum(lambda x, _: _square(x * unit))

    def distance(self, pair: Pair, parameters: Array) -> Value:
        row_unit, query_unit = pair.row_summary[0], pair.query_summary[0]
        dot = pair.sum(lambda x, q: (x * row_unit) * (q * query_unit))
        return _one_minus_cosine(dot, pair.row_summary[1], pair.query_summary[1])
