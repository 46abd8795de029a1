"""Run the formulas of `kernels.formulas` on the GPU.

A formula is given stand-ins for what it expects from `kernels.emit`. Its arithmetic builds
expressions with a value for each pair, and each sum over the columns launches a kernel.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from triton import cdiv

from nearkin.kernels.codegen.emit import F64
from nearkin.kernels.distance.formulas import Parameters
from nearkin.kernels.distance.points import Dense
from nearkin.kernels.gpu.evaluate import ExpressionTree, for_pairs, over_columns
from nearkin.search.metrics.base import Metric
from nearkin.utils.containers.devices import is_interpreted

_PAIRS = 2048 if is_interpreted() else 32  # for each program


def _operation(name: str, is_reflected: bool = False) -> Callable[..., _Expression]:
    def apply(self: _Expression, other: Any) -> _Expression:
        operands = (self.like(other), self) if is_reflected else (self, self.like(other))
        return _Expression(name, *operands, is_float=self.is_float)

    return apply


class _Expression:
    """Stands in for `Value`."""

    def __init__(self, name: str, *operands: Any, is_float: bool = True) -> None:
        self.name, self.operands, self.is_float = name, operands, is_float

    __add__, __mul__, __truediv__ = _operation("+"), _operation("*"), _operation("/")
    __sub__, __rsub__ = _operation("-"), _operation("-", is_reflected=True)
    __lt__, __gt__ = _operation("<"), _operation("<", is_reflected=True)
    __lshift__, __rshift__ = _operation("<<"), _operation(">>")

    def __abs__(self) -> _Expression:
        return self.apply("abs")

    def like(self, number: Any) -> _Expression:
        if isinstance(number, _Expression):
            return number
        if self.is_float:
            return _Expression("float", float(number))
        return _Expression("integer", number, is_float=False)

    def apply(self, name: str) -> _Expression:
        return _Expression(name, self)

    def view(self, kind: Any) -> _Expression:
        return _Expression("view", self, is_float=kind == F64)

    def where(self, chosen: _Expression, otherwise: Any) -> _Expression:
        return _Expression("where", self, chosen, chosen.like(otherwise), is_float=chosen.is_float)

    def maximum(self, other: Any) -> _Expression:
        return (self > other).where(self, other)

    def minimum(self, other: Any) -> _Expression:
        return (self < other).where(self, other)

    def tree(self, given: list[torch.Tensor]) -> ExpressionTree:
        """Return the form that kernels take, and add the tensors that it reads to `given`."""
        if self.name == "given":
            if id(tensor := self.operands[0]) not in map(id, given):
                given.append(tensor)
            return ExpressionTree(("given", [*map(id, given)].index(id(tensor))))
        operands = (o.tree(given) if isinstance(o, _Expression) else o for o in self.operands)
        return ExpressionTree((self.name, *operands))


class _Variable:
    def __init__(self, pairs: _Pairs, initial: _Expression) -> None:
        self._pairs, self._value = pairs, initial

    @property
    def value(self) -> _Expression:
        return self._value

    @value.setter
    def value(self, new: _Expression) -> None:
        if self._pairs.condition is not None:
            new = self._pairs.condition.where(new, self._value)
        self._value = _Expression("given", self._pairs.evaluated(new))  # or a loop would pile up


class _Pairs:
    """Stands in for `Pair`, and for its `Code`."""

    def __init__(
        self, rows: Dense, row_picks: torch.Tensor, queries: Dense, query_picks: torch.Tensor
    ) -> None:
        self._sides = rows.values, row_picks, queries.values, query_picks
        self._count, self._width = len(row_picks), rows.values.shape[1]
        self.code = self
        self.condition: _Expression | None = None
        self.width = _Expression("float", float(self._width))
        self.row_summary, self.query_summary = (
            [_Expression("given", line[picks]) for line in points.summaries.T]
            for points, picks in ((rows, row_picks), (queries, query_picks))
        )

    def _empty(self) -> torch.Tensor:
        return self._sides[0].new_empty(self._count, dtype=torch.float64)

    def evaluated(self, expression: _Expression) -> torch.Tensor:
        if expression.name == "given":
            return expression.operands[0]
        given = [out := self._empty()]
        tree = expression.tree(given)
        for_pairs[cdiv(self._count, 1024),](
            tree, tuple(given), self._count, out, 1024, enable_fp_fusion=False
        )
        return out

    def _reduce(self, is_sum: bool, term: Any, columns: tuple[Any, ...]) -> _Expression:
        given = [out := self._empty()]
        cells = (_Expression("cell", i) for i in range(2 + len(columns)))
        trees = term(*cells).tree(given), self.condition and self.condition.tree(given)
        over_columns[cdiv(self._count, _PAIRS),](
            *trees, tuple(given), *self._sides, columns[0] if columns else None, self._width,
            self._count, out, is_sum, _PAIRS, enable_fp_fusion=False,
        )  # fmt: skip
        return _Expression("given", out)

    def sum(self, term: Any, *columns: torch.Tensor, whole: bool = False) -> _Expression:
        return self._reduce(True, term, columns)

    def max(self, term: Any, *columns: torch.Tensor, whole: bool = False) -> _Expression:
        return self._reduce(False, term, columns)

    def variable(self, initial: _Expression) -> _Variable:
        return _Variable(self, initial)

    @contextmanager
    def when(self, condition: _Expression, likely: bool | None = None) -> Iterator[None]:
        assert self.condition is None
        self.condition = condition
        yield
        self.condition = None

    def each(self, stop: int) -> range:
        return range(stop)


def _on_host(points: Dense, picks: Any) -> Dense:
    return Dense(*(part[picks].cpu().numpy() for part in points))


def points_of(metric: Metric, values: torch.Tensor) -> Dense:
    """The counterpart of `Metric.points`."""
    formula: Any = metric.formula
    if formula.calls_libm:
        summaries = metric.points(values.cpu().numpy()).summaries
        return Dense(values, torch.as_tensor(summaries, device=values.device))
    bare = Dense(values, values.new_empty((len(values), 0), dtype=torch.float64))
    if not formula.summary_width:
        return bare
    everyone = torch.arange(len(values), device=values.device)
    pairs = _Pairs(bare, everyone, bare, everyone)
    return Dense(values, torch.stack([*map(pairs.evaluated, formula.summarize(pairs))], 1))


def measure(
    metric: Metric, rows: Dense, row_picks: torch.Tensor, queries: Dense, query_picks: torch.Tensor
) -> torch.Tensor:
    """Return the distance of each pair."""
    formula: Any = metric.formula
    device = row_picks.device
    if formula.calls_libm:  # A GPU's sines differ in their last digits, and could reorder rows.
        sides, each = (_on_host(rows, row_picks), _on_host(queries, query_picks)), len(row_picks)
        distances = metric.measure(*sides, np.arange(each + 1), np.arange(each, dtype=np.int32), 0)
        return torch.as_tensor(distances, device=device)
    columns, p = metric.parameters
    pairs = _Pairs(rows, row_picks, queries, query_picks)
    parameters = Parameters(torch.tensor(columns, device=device), p)
    return pairs.evaluated(formula.distance(pairs, parameters))
