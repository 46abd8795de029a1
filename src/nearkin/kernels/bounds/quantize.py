"""Turn points into the coordinates and codes that bounds are computed on."""

from typing import Any, NamedTuple

import numpy as np
from numba import types

from nearkin.kernels.codegen.compiler import kernel
from nearkin.kernels.codegen.emit import (
    F32,
    F64,
    I8,
    I32,
    Array,
    Buffer,
    Code,
    Value,
    Variable,
    emitted,
)
from nearkin.kernels.tiles.base import (
    CANCELLATION,
    COUNT,
    ERROR,
    SCALE,
    SQUARED_NORM,
    Codes,
    Tile,
)
from nearkin.kernels.tiles.differences import FloatDifferences
from nearkin.kernels.tiles.norms import Norm
from nearkin.kernels.tiles.products import IntegerProducts, NibbleProducts

_LANES = 8


class Grid(NamedTuple):
    """256 steps from `lows`, for the tiles that take differences of bytes."""

    lows: Buffer = np.empty(0, np.float32)
    step: Any = 0.0
    rounding: Any = 0.0  # a length that covers the subtraction of the lows


class Dither(NamedTuple):
    """For 4-bit codes, whose errors are random and not bounded."""

    offsets: Buffer  # float32, for each column: drawn evenly from 7 to 8
    deviations: Any  # the standard deviations that a row's error is to stand for


@emitted(types.float64)
def _place(
    code: Code, values: Array, row: Value, center: Array, scale: Value, out: Array, line: Value
) -> Value:
    point, target = values[row], out[line]
    squares = Variable(code.constant(0, F64, _LANES))
    for j, _, (x, middle) in code.vectors([point, center], _LANES):
        placed = (x - middle) * scale
        squares.value = placed.times_plus(placed, squares.value)
        target[j] = placed.to(target.kind)
    return squares.value.fold(Value.__add__).apply("sqrt")


@emitted()
def _prefetch(code: Code, values: Array, row: Value) -> None:
    values[row].prefetch(0)
    values[row].prefetch(values.shape[1] - 1)


@kernel
def place(
    values: np.ndarray,
    picks: np.ndarray,
    center: np.ndarray,
    scale: float,
    far: float,
    out: np.ndarray,
    norms: np.ndarray,
) -> None:
    """Set out[i] to (values[picks[i]] − centre) · scale, worked out in float64, and give its norm.

    A point whose norm is not below `far` becomes zeros with an infinite norm. The width of
    `out` is rounded up to a multiple of eight, and the extra columns become zeros.
    """
    for i in range(len(picks)):
        _prefetch(values, picks[min(i + 8, len(picks) - 1)])
        norms[i] = _place(values, picks[i], center, scale, out, i)
        if not norms[i] < far:
            norms[i] = np.inf
            for j in range(out.shape[1]):
                out[i, j] = 0


@emitted()
def _halve(code: Code, line: Array, width: Value) -> None:
    with code.loop(0, width, _LANES) as j:
        columns = line.load(j * 2, 2 * _LANES)
        line[j] = columns[::2] + columns[1::2]


@kernel
def add_neighbors(points: np.ndarray, factor: float, line: np.ndarray, out: np.ndarray) -> None:
    """Sum runs of 2ⁿ columns and scale them. `line` is scratch, 2ⁿ times as wide as `out`."""
    for row in range(len(points)):
        for j in range(points.shape[1]):
            line[j] = points[row, j]
        for j in range(np.uint64(points.shape[1]), np.uint64(len(line))):
            line[j] = 0
        width = len(line)
        while width > out.shape[1]:
            width //= 2
            _halve(line, width)
        for j in range(out.shape[1]):
            out[row, j] = line[j] * np.float32(factor)


def _quantize(code: Code, tile: IntegerProducts, points: Array, line: Value, out: Codes) -> None:
    """Round a point to codes on its own scale."""
    point, width = points[line], points.shape[1]
    zeros = code.constant(0, F32, _LANES)
    run = 4 * tile.run or 1 << 30  # columns

    def by_half(lanes: Value) -> Value:
        """Sum the lanes that share a 16-bit sum in `PairedByteProducts`, giving two numbers."""
        return (lanes[::2] + lanes[1::2]).fold(Value.__add__, 2)

    peak, total = Variable(zeros), Variable(zeros)
    worst_half = Variable(zeros[:2])
    with code.loop(0, width, run) as start:
        squares = Variable(zeros)
        with code.loop(start, (start + run).minimum(width), _LANES) as j:
            x = point.load(j, _LANES)
            peak.value = peak.value.maximum(abs(x))
            squares.value = x.times_plus(x, squares.value)
        total.value += squares.value
        worst_half.value = worst_half.value.maximum(by_half(squares.value))

    # Rounding moves each code by at most 1/2, and so a norm over n columns by at most √n / 2.
    # The whole norm stays below 46340 = ⌊√2³¹⌋, which keeps dot products in an int32. The
    # margins also cover the rounding of the float32 sums above.
    room = 44000 - width.to(F32).apply("sqrt")
    scale = (peak.value.fold(Value.maximum) / tile.peak).maximum(2.0**-60)
    scale = scale.maximum(total.value.fold(Value.__add__).apply("sqrt") / room)
    if tile.run:
        scale = scale.maximum(worst_half.value.fold(Value.maximum).apply("sqrt") / 178)

    inverse = scale.like(1) / scale
    misses, norm = Variable(zeros), Variable(code.constant(0, I32, _LANES))
    size = 1 if tile.code == I8 else 2
    with code.loop(0, width, run) as start:
        sums = Variable(code.constant(0, I32, _LANES))
        with code.loop(start, (start + run).minimum(width), _LANES) as j:
            x = point.load(j, _LANES)
            rounded = (x * inverse).apply("rint")
            miss = x - rounded * scale
            misses.value = miss.times_plus(miss, misses.value)
            codes = rounded.to(I32)
            norm.value += codes * codes
            sums.value += codes
            out.words[line][j * size] = codes.to(tile.code)
        if tile.run:
            offsets = by_half(sums.value) * -tile.offset
            out.starts[line][start / run] = (offsets[0] & 0xFFFF) | (offsets[1] << 16)
        elif tile.offset:
            out.starts[line][0] = sums.value.fold(Value.__add__) * -tile.offset

    metadata = out.metadata[line]
    metadata[ERROR] = misses.value.fold(Value.__add__).apply("sqrt")
    metadata[SCALE] = scale
    metadata[SQUARED_NORM] = (
        norm.value.fold(Value.__add__).to(F32) * scale * scale * (1 - CANCELLATION)
    )


def _sketch(code: Code, point: Array, dither: Dither, words: Array, metadata: Array) -> None:
    """Round a row to 4 bits, with subtractive dither (Schuchman, 1964).

    Each column's miss is then uniform, whatever the row. So the part of the miss e that lies along
    the way to any query has the standard deviation scale / √12. While that part is at most E, the
    squared length to the code, less ‖e‖² and plus E², is that of a length within E of the true one.
    """
    zeros = code.constant(0, F32, _LANES)
    peak, squares = Variable(zeros), Variable(zeros)
    with code.loop(0, point.shape[0], _LANES) as j:
        peak.value = peak.value.maximum(abs(point.load(j, _LANES)))
    scale = (peak.value.fold(Value.maximum) / 7.5).maximum(2.0**-60)
    inverse = scale.like(1) / scale
    with code.loop(0, point.shape[0], _LANES) as j:
        x, offsets = point.load(j, _LANES), dither.offsets.load(j, _LANES)
        rounded = (x * inverse + offsets).apply("rint").maximum(0).minimum(15)
        squares.value += x * ((rounded - offsets) * scale * 2 - x)  # code² − miss²
        codes = rounded.to(I32)
        words[j / 2] = (codes[:4] | (codes[4:] << 4)).to(I8)
    metadata[SCALE] = scale
    metadata[ERROR] = error = scale * dither.deviations.to(F32) / 12**0.5
    metadata[SQUARED_NORM] = squares.value.fold(Value.__add__) + error * error


def _offset_product(code: Code, words: Array, dither: Dither) -> Value:
    total = Variable(code.constant(0, F32, _LANES))
    with code.loop(0, words.shape[0], _LANES) as j:
        total.value += words.load(j, _LANES).to(F32) * dither.offsets.load(j, _LANES)
    return total.value.fold(Value.__add__)


def _snap(code: Code, norm: Norm, points: Array, line: Value, grid: Grid, out: Codes) -> None:
    """Round a point to the grid, and measure the error in the 1- or ∞-norm."""
    point, lows, step = points[line], grid.lows, grid.step.to(F32)
    misses, inverse = Variable(code.constant(0, F32, _LANES)), step.like(1) / step
    with code.loop(0, points.shape[1], _LANES) as j:
        above = point.load(j, _LANES) - lows.load(j, _LANES)
        rounded = (above * inverse).maximum(0).minimum(255).apply("rint")
        misses.value = norm.add(misses.value, above - rounded * step, step)
        out.words[line][j] = rounded.to(I32).to(I8)
    missed = misses.value.fold(lambda one, other: norm.add(one, other, step))
    out.metadata[line][ERROR], out.metadata[line][SCALE] = missed + grid.rounding.to(F32), step


@emitted()
def _narrow(
    code: Code, tile: Tile, points: Array, line: Value, grid: Any, is_query: Value, out: Codes
) -> None:
    metadata = out.metadata[line]
    if isinstance(tile, FloatDifferences):  # Its words are the points themselves.
        metadata[ERROR] = code.constant(0, F32)
    elif isinstance(tile, NibbleProducts):
        with code.when(~is_query):
            _sketch(code, points[line], grid, out.words[line], metadata)
        with code.when(is_query):
            _quantize(code, tile.of_bytes, points, line, out)
            metadata[SCALE] = metadata[SCALE] * -2
            metadata[COUNT] = _offset_product(code, out.words[line], grid)
    elif isinstance(tile, IntegerProducts):
        _quantize(code, tile, points, line, out)
        with code.when(is_query):
            metadata[SCALE] = metadata[SCALE] * -2
    else:
        _snap(code, tile.norm, points, line, grid, out)


@kernel
def narrow(
    tile: Tile, points: np.ndarray, grid: Grid | Dither, are_queries: bool, out: Codes
) -> None:
    """Code float32 points, whose width is a multiple of eight, for a tile."""
    for line in range(len(points)):
        _narrow(tile, points, line, grid, are_queries, out)
