"""The one float64 formula of each metric. Every distance that a user sees comes from here.

A formula is written against `Pair`, which fixes the order of summation and hides how the two
points are stored, and on which device. docs/metrics.md gives the same formulas in words.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from nearkin.kernels.codegen.emit import F64, I64, Array, Buffer, Code, Spec, Value

Term = Callable[..., Value]


class Pair(Protocol):
    """A stored row and a query."""

    code: Code
    width: Value  # the number of columns, as a float
    row: Value  # the row's position
    row_summary: Array
    query_summary: Array

    def sum(self, term: Term, *columns: Array, whole: bool = False) -> Value:
        """Sum `term(x, q, *column values)` over the columns.

        `whole` says that the term maps bytes to whole numbers below 2¹⁶. Their sum is then exact
        in any order, so it may be taken in integers.
        """

    def max(self, term: Term, *columns: Array, whole: bool = False) -> Value:
        """The same for the largest term. Terms are never negative."""

    def at(self, column: Value | int, absent: float = 0) -> tuple[Value, Value]:
        """Return one column of the row and of the query; `absent` if a sparse point lacks it."""


class Parameters(NamedTuple):
    columns: Buffer  # float64: lines with a number for each column
    p: Any  # a float64


@dataclass(frozen=True)
class Formula(Spec):
    summary_width = 0
    skips_zeros = True  # Every term is 0 where both points are, so sparse points can skip those.
    multiplies = False  # Every term is 0 even where only one point is.
    calls_libm = False  # If so, its last digits depend on the machine.

    def summarize(self, pair: Pair) -> Sequence[Value]:
        """Return the numbers that are worked out once for a point, given as a pair with itself."""
        return ()

    def distance(self, pair: Pair, parameters: Parameters) -> Value:
        raise NotImplementedError


def _square(value: Value) -> Value:
    return value * value


def _ratio(numerator: Value, denominator: Value) -> Value:
    """Divide, taking 0 / 0 as 0 so that identical rows are at distance 0."""
    return numerator.differs(0).where(numerator / denominator, 0)


def _root_of_squares(code: Code, squares: Callable[[float], Value]) -> Value:
    """Return √squares(1), where `squares(c)` sums the squares of differences multiplied by c."""
    total = squares(1)
    root = code.variable(total.apply("sqrt"))
    # Squares of differences below 1e-154 lose digits. A power of two lifts them, exactly.
    with code.when(total < 2.0**-900, likely=False):
        root.value = squares(2.0**600).apply("sqrt") * 2.0**-600
    return root.value


@dataclass(frozen=True)
class Differences(Formula):
    """The Minkowski family. If `scaled`, each difference is multiplied by its column's scale."""

    scaled: bool = False

    def over_columns(
        self, reduce: Term, parameters: Parameters, term: Term, whole: bool = False
    ) -> Value:
        if self.scaled:
            return reduce(lambda x, q, scale: term((x - q) * scale), parameters.columns[0])
        return reduce(lambda x, q: term(x - q), whole=whole)


@dataclass(frozen=True)
class Euclidean(Differences):
    def distance(self, pair: Pair, parameters: Parameters) -> Value:
        def squares(c: float) -> Value:
            return self.over_columns(pair.sum, parameters, lambda d: _square(d * c), whole=c == 1)

        return _root_of_squares(pair.code, squares)


@dataclass(frozen=True)
class SquaredEuclidean(Differences):
    def distance(self, pair: Pair, parameters: Parameters) -> Value:
        return self.over_columns(pair.sum, parameters, _square, whole=True)


@dataclass(frozen=True)
class Manhattan(Differences):
    def distance(self, pair: Pair, parameters: Parameters) -> Value:
        return self.over_columns(pair.sum, parameters, abs, whole=True)


@dataclass(frozen=True)
class Chebyshev(Differences):
    def distance(self, pair: Pair, parameters: Parameters) -> Value:
        return self.over_columns(pair.max, parameters, abs, whole=True)


@dataclass(frozen=True)
class Minkowski(Differences):
    calls_libm = True

    def distance(self, pair: Pair, parameters: Parameters) -> Value:
        p = parameters.p

        def powers(size: Term) -> Value:
            return self.over_columns(pair.sum, parameters, lambda d: size(d).apply("pow", p))

        total, inverse = powers(abs), p.like(1) / p
        distance = pair.code.variable(total.apply("pow", inverse))
        # High powers leave the range of float64 early. Dividing by the largest brings them back.
        with pair.code.when((total < 2.0**-900) | (total > 2.0**900), likely=False):
            largest = self.over_columns(pair.max, parameters, abs)
            distance.value = largest * powers(lambda d: _ratio(abs(d), largest)).apply(
                "pow", inverse
            )
        return distance.value


@dataclass(frozen=True)
class Mahalanobis(Formula):
    """The length of W (x − q), where the parameters are the lines of W and WᵀW is `VI`."""

    def distance(self, pair: Pair, parameters: Parameters) -> Value:
        def squares(c: float) -> Value:
            total = pair.code.variable(pair.width.like(0))
            for line in pair.code.each(parameters.columns.shape[0]):
                along = pair.sum(lambda x, q, w: (x - q) * w, parameters.columns[line])
                total.value += _square(along * c)
            return total.value

        return _root_of_squares(pair.code, squares)


def _unit(pair: Pair) -> Value:
    """Return the power of two that brings a point's largest value near 1."""
    exponent = (pair.max(lambda x, _: abs(x)).view(I64) >> 52).minimum(2045)
    return ((2046 - exponent) << 52).view(F64)


@dataclass(frozen=True)
class Cosine(Formula):
    """Each point is scaled by a power of two first, so that no product overflows or vanishes."""

    summary_width = 2  # the sum of squares after scaling, and that power of two
    multiplies = True

    def prepared(self, x: Value, summary: Sequence[Value]) -> Value:
        return x * summary[1]

    def summarize(self, pair: Pair) -> Sequence[Value]:
        unit = _unit(pair)
        return pair.sum(lambda x, _: _square(x * unit)), unit

    def distance(self, pair: Pair, parameters: Parameters) -> Value:
        row, query = (
            [summary[i] for i in range(self.summary_width)]
            for summary in (pair.row_summary, pair.query_summary)
        )
        dot = pair.sum(lambda x, q: self.prepared(x, row) * self.prepared(q, query))
        # For identical points the three sums are one number s, and √(s·s) is exactly s.
        squares = row[0] * query[0]
        return (squares > 0).where((1 - dot / squares.apply("sqrt")).maximum(0).minimum(2), 1)


@dataclass(frozen=True)
class InnerProduct(Cosine):
    """Minus the dot product. The summaries are for `Lifted`, which sets the third."""

    summary_width = 3

    def summarize(self, pair: Pair) -> Sequence[Value]:
        squares, unit = super().summarize(pair)
        return squares, unit, unit * 0

    def distance(self, pair: Pair, parameters: Parameters) -> Value:
        return 0 - pair.sum(lambda x, q: x * q, whole=True)


@dataclass(frozen=True)
class Correlation(Cosine):
    """The mean is taken out twice: the second time removes the rounding error of the first."""

    summary_width = 4
    skips_zeros = multiplies = False

    def prepared(self, x: Value, summary: Sequence[Value]) -> Value:
        return x * summary[1] - summary[2] - summary[3]

    def summarize(self, pair: Pair) -> Sequence[Value]:
        unit = _unit(pair)
        mean = pair.sum(lambda x, _: x * unit) / pair.width
        rest = pair.sum(lambda x, _: x * unit - mean) / pair.width
        return pair.sum(lambda x, _: _square(x * unit - mean - rest)), unit, mean, rest


@dataclass(frozen=True)
class Canberra(Formula):
    def distance(self, pair: Pair, parameters: Parameters) -> Value:
        return pair.sum(lambda x, q: _ratio(abs(x - q), abs(x) + abs(q)))


@dataclass(frozen=True)
class BrayCurtis(Formula):
    def distance(self, pair: Pair, parameters: Parameters) -> Value:
        differences = pair.sum(lambda x, q: abs(x - q), whole=True)
        return _ratio(differences, pair.sum(lambda x, q: abs(x + q), whole=True))


@dataclass(frozen=True)
class Hamming(Formula):
    def distance(self, pair: Pair, parameters: Parameters) -> Value:
        return pair.sum(lambda x, q: x.differs(q).to(x.kind), whole=True) / pair.width


@dataclass(frozen=True)
class Boolean(Formula):
    """The metrics that see only which values are not zero."""

    name: str
    summary_width = 1  # the number of those

    def summarize(self, pair: Pair) -> Sequence[Value]:
        return (pair.sum(lambda x, _: x.differs(0).to(x.kind), whole=True),)

    def distance(self, pair: Pair, parameters: Parameters) -> Value:
        both = pair.sum(lambda x, q: (x.differs(0) & q.differs(0)).to(x.kind), whole=True)
        return self.from_counts(both, pair.row_summary[0], pair.query_summary[0], pair.width)

    def from_counts(self, both: Value, row: Value, query: Value, width: Value) -> Value:
        """Bounds use this too, in float32, where counts below 2²³ are still exact."""
        differ = row + query - 2 * both
        match self.name:
            case "hamming":
                return differ * (width.like(1) / width)  # only ever a bound
            case "jaccard":
                return differ / (differ + both).maximum(1)
            case "dice":
                return differ / (row + query).maximum(1)
            case "sokalsneath":
                return 2 * differ / (2 * differ + both).maximum(1)
            case "rogerstanimoto":
                return 2 * differ / (width + differ)
            case "russellrao":
                return (width - both) / width
        assert self.name == "yule"
        crossed = (row - both) * (query - both)
        return 2 * crossed / (both * (width - differ - both) + crossed).maximum(1)


_SERIES = {
    "sin": (1 / 362880, -1 / 5040, 1 / 120, -1 / 6),
    "asin": (35 / 1152, 5 / 112, 3 / 40, 1 / 6),
}


def _small_angle(code: Code, function: str, x: Value) -> Value:
    """Neighbours are mostly close, and below 1/32 five terms are exact and quicker than a call."""
    series = x.like(0)
    for coefficient in _SERIES[function]:
        series = (series + coefficient) * (x * x)
    result = code.variable(x + x * series)
    with code.when(abs(x) > 1 / 32, likely=False):
        result.value = code.call(function, F64, x)
    return result.value


@dataclass(frozen=True)
class Haversine(Formula):
    summary_width = 4  # the point on the unit sphere, and the cosine of its latitude
    calls_libm = True

    def summarize(self, pair: Pair) -> Sequence[Value]:
        latitude, longitude = pair.at(0)[0], pair.at(1)[0]
        ring = latitude.apply("cos")
        x, y = ring * longitude.apply("cos"), ring * longitude.apply("sin")
        return x, y, latitude.apply("sin"), ring

    def distance(self, pair: Pair, parameters: Parameters) -> Value:
        (north, other_north), (east, other_east) = pair.at(0), pair.at(1)
        rings, turn = pair.row_summary[3] * pair.query_summary[3], east - other_east
        # Across the date line the turn is near ±2π and its sine is small, so what the subtraction
        # rounded away matters. There the cosine of half the turn is about -1.
        subtracted = east - turn
        lost = (east - (turn + subtracted)) + (subtracted - other_east)
        across = _small_angle(pair.code, "sin", turn * 0.5) - (
            abs(abs(turn) - 2 * np.pi) < 1
        ).where(lost * 0.5, 0)
        along = _small_angle(pair.code, "sin", (north - other_north) * 0.5)
        near = (_square(along) + rings * _square(across)).maximum(0)
        distance = pair.code.variable(
            2 * _small_angle(pair.code, "asin", near.minimum(1).apply("sqrt"))
        )
        # The arcsine loses digits near 1, so a far point is measured from its antipode.
        with pair.code.when(near > 0.9, likely=False):
            far = _square(((north + other_north) * 0.5).apply("sin"))
            far = (far + rings * _square((turn * 0.5).apply("cos"))).maximum(0)
            distance.value = np.pi - 2 * pair.code.call("asin", F64, far.apply("sqrt"))
        return distance.value


def _gaps(pair: Pair) -> Value:
    return pair.sum(lambda x, q: (~(x - q).equals(x - q)).to(x.kind), whole=True)


def _unless_gap(term: Value) -> Value:
    return term.equals(term).where(term, 0)


@dataclass(frozen=True)
class NanEuclidean(Formula):
    """Euclidean over the columns that both points have, scaled up to all the columns."""

    def distance(self, pair: Pair, parameters: Parameters) -> Value:
        present = pair.width - _gaps(pair)

        def squares(c: float) -> Value:
            total = pair.sum(lambda x, q: _unless_gap(_square((x - q) * c)), whole=c == 1)
            return total * (pair.width / present)

        return (present > 0).where(_root_of_squares(pair.code, squares), np.inf)


@dataclass(frozen=True)
class Gower(Formula):
    """The mean of min(|x − q| / range, 1). Categories have a range of 0, so any difference is 1."""

    def distance(self, pair: Pair, parameters: Parameters) -> Value:
        def term(x: Value, q: Value, span: Value) -> Value:
            return _ratio(abs(x - q), span).minimum(1)  # A gap counts as 0.

        present = pair.width - _gaps(pair)
        return (present > 0).where(pair.sum(term, parameters.columns[0]) / present, np.inf)


@dataclass(frozen=True)
class Precomputed(Formula):
    """A query holds its distance to each row. A sparse one is infinitely far from the others."""

    def distance(self, pair: Pair, parameters: Parameters) -> Value:
        return abs(pair.at(pair.row, absent=np.inf)[1])  # without the sign of -0.0
