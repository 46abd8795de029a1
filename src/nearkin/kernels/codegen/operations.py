"""Integer operations that some processors do in one instruction, each by its portable definition.

The operands and the result of each have the same number of bits, and no lane depends on another
128 bits, so an operation on long vectors can be cut into registers of any width.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from nearkin.kernels.codegen.emit import I8, I16, I32, I64, Value


class Operation(NamedTuple):
    result: Any  # the type of its lanes
    definition: Callable[..., Value]


def add_runs(value: Value, length: int) -> Value:
    """Sum each run of 2ⁿ neighbouring lanes."""
    return value if length == 1 else add_runs(value[::2] + value[1::2], length // 2)


def byte_differences(left: Value, right: Value) -> Value:
    return left.apply("umax", right) - left.apply("umin", right)


def _multiply_byte_pairs(unsigned: Value, signed: Value) -> Value:
    products = unsigned.to(I16, signed=False) * signed.to(I16)
    return products[::2].apply("sadd.sat", products[1::2])


def _dot(is_left_signed: bool, is_right_signed: bool) -> Operation:
    """Add to each 32-bit sum the dot product of the operands' lanes in its place."""

    def dot(sums: Value, left: Value, right: Value) -> Value:
        products = left.to(I32, is_left_signed) * right.to(I32, is_right_signed)
        return sums + add_runs(products, left.lanes // sums.lanes)

    return Operation(I32, dot)


def _multiply_matrices(sums: Value, left: Value, right: Value) -> Value:
    """In each 16 bytes, multiply 2 × 8 signed bytes by the transpose of another 2 × 8."""
    places = [(first, i, j) for first in range(0, left.lanes, 16) for i in (0, 8) for j in (0, 8)]
    lefts = left.shuffle([first + i + column for first, i, _ in places for column in range(8)])
    rights = right.shuffle([first + j + column for first, _, j in places for column in range(8)])
    return sums + add_runs(lefts.to(I32) * rights.to(I32), 8)


def _look_up(tables: Value, places: Value) -> Value:
    """Each 16 bytes are a table, for the places beside them. Those must be below 16."""
    found = places.like(0)
    for place in range(16):
        entries = tables.shuffle([lane // 16 * 16 + place for lane in range(places.lanes)])
        found = places.equals(place).where(entries, found)
    return found


MULTIPLY_PAIRS = Operation(I32, lambda left, right: add_runs(left.to(I32) * right.to(I32), 2))
MULTIPLY_BYTE_PAIRS = Operation(I16, _multiply_byte_pairs)
DOT_SHORTS, DOT_SIGNED = _dot(True, True), _dot(True, True)
DOT_MIXED, DOT_UNSIGNED = _dot(False, True), _dot(False, False)
MULTIPLY_MATRICES = Operation(I32, _multiply_matrices)
ADD_BYTE_PAIRS = Operation(I16, lambda unsigned: add_runs(unsigned.to(I16, signed=False), 2))
SUM_DIFFERENCES = Operation(
    I64, lambda left, right: add_runs(byte_differences(left, right).to(I64, signed=False), 8)
)
LOOK_UP = Operation(I8, _look_up)
