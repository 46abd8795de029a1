"""Turn points into the codes that `screen` reads, and measure what that loses."""

import triton
import triton.language as tl

# The lines of a table of facts, which has a column for each point.
ERROR = tl.constexpr(0)  # how far the decoded point may be from the true one, as a length
SCALE = tl.constexpr(1)  # a code times this is the decoded point
SQUARES = tl.constexpr(2)  # the decoded point's squared norm


@triton.jit
def _placed(
    points: tl.tensor, is_real: tl.tensor, frame: tl.tensor, columns: tl.tensor, width: tl.tensor
) -> tl.tensor:
    inside = is_real[:, None] & (columns < width)[None, :]
    values = tl.load(points[:, None] + columns[None, :], inside, 0).to(tl.float64)
    center = tl.load(frame + columns, columns < width, 0)
    return tl.where(inside, (values - center[None, :]) * tl.load(frame + width), 0)


@triton.jit(do_not_specialize=["count"])
def encode(
    values: tl.tensor,
    picks: tl.tensor,
    count: tl.tensor,
    width: tl.tensor,
    frame: tl.tensor,
    far: tl.tensor,
    codes: tl.tensor,
    point_stride: tl.tensor,
    column_stride: tl.tensor,
    metadata: tl.tensor,
    fact_stride: tl.tensor,
    POINTS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    """Encode (values[picks[i]] − centre) · scale, where `frame` is the centre and then the scale.

    A point whose norm is not below `far` becomes zeros with an infinite error. Errors are
    Euclidean, and cover the rounding of the float64 steps too.
    """
    lines = tl.program_id(0).to(tl.int64) * POINTS + tl.arange(0, POINTS)
    is_real = lines < count
    points = values + tl.load(picks + lines, is_real, 0).to(tl.int64) * width

    squares = tl.zeros((POINTS, COLUMNS), tl.float64)
    start = 0
    while start < width:
        placed = _placed(points, is_real, frame, start + tl.arange(0, COLUMNS), width)
        squares += placed * placed
        start += COLUMNS
    norms = tl.sqrt(tl.sum(squares, 1))
    is_near = norms < far
    norms = tl.where(is_near, norms, 0)
    scales = tl.full((POINTS,), 1, tl.float64)
    if codes.dtype.element_ty == tl.float16:
        # No code exceeds 2¹⁴, and the product of two scales is a normal float32.
        scales = tl.maximum(norms * 2.0**-14, 2.0**-60).to(tl.float32).to(tl.float64)
    inverses = 1 / scales

    squares = tl.zeros((POINTS, COLUMNS), tl.float64)
    misses = tl.zeros((POINTS, COLUMNS), tl.float64)
    start = 0
    while start < width:
        columns = start + tl.arange(0, COLUMNS)
        placed = _placed(points, is_real & is_near, frame, columns, width)
        code = (placed * inverses[:, None]).to(tl.float32).to(codes.dtype.element_ty)
        decoded = code.to(tl.float32).to(tl.float64) * scales[:, None]
        squares += decoded * decoded
        misses += (placed - decoded) * (placed - decoded)
        places = lines[:, None] * point_stride + columns[None, :].to(tl.int64) * column_stride
        tl.store(codes + places, code, is_real[:, None] & (columns < width)[None, :])
        start += COLUMNS
    errors = tl.where(is_near, tl.sqrt(tl.sum(misses, 1)) + norms * 2.0**-50, float("inf"))
    tl.store(metadata + ERROR * fact_stride + lines, errors.to(tl.float32), is_real)
    tl.store(metadata + SCALE * fact_stride + lines, scales.to(tl.float32), is_real)
    tl.store(metadata + SQUARES * fact_stride + lines, tl.sum(squares, 1).to(tl.float32), is_real)
