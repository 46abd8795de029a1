"""Check the caller's arrays, and copy them into the form that kernels read."""

from typing import Any

import numpy as np

from nearkin.search.threads import for_each, spans

_BLOCK_VALUES = 1 << 17  # small enough that a block stays in the cache between passes


def row_blocks(rows: int, width: int, multiple: int = 1) -> list[slice]:
    return spans(rows, max(1, _BLOCK_VALUES // (max(width, 8) * multiple)) * multiple)


def aligned_zeros(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """Allocate on a cache line; vector loads that straddle two lines run at half speed."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    memory = np.zeros(size + 64, np.uint8)
    start = -memory.ctypes.data % 64
    return memory[start : start + size].view(dtype).reshape(shape)


def as_matrix(data: Any, name: str) -> np.ndarray:
    """Return a two-dimensional array of real numbers, without copying if it already is one."""
    if np.ma.is_masked(data):
        raise ValueError(f"{name} has masked cells; fill them in first")
    try:
        values = np.asarray(data)
        if values.dtype.kind == "O":
            values = values.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a table of numbers: {error}") from error
    if values.dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold real numbers, not values of type {values.dtype}")
    if values.ndim != 2:
        raise ValueError(
            f"{name} must have two dimensions (rows and columns), but its shape is {values.shape}."
            " Use reshape(-1, 1) for one column or reshape(1, -1) for one row"
        )
    if values.shape[1] == 0:
        raise ValueError(f"{name} has no columns")
    return values


def check_block(block: np.ndarray, first_row: int, name: str, largest: float) -> None:
    """Refuse NaN, infinity and values beyond ±largest, naming the first such cell."""
    if block.dtype.kind != "f" or -largest <= float(block.min()) <= float(block.max()) <= largest:
        return
    row, column = np.argwhere(~(np.abs(block) <= np.float64(largest)))[0]
    value, where = block[row, column], f"in row {first_row + row}, column {column}"
    if np.isnan(value):
        raise ValueError(f"{name} contains NaN {where}")
    if np.isinf(value):
        raise ValueError(f"{name} contains infinity {where}")
    raise ValueError(
        f"{name} contains {value:.3g} {where}: distances would overflow beyond ±{largest:.3g}"
    )


def check_values(values: np.ndarray, name: str, largest: float, threads: int) -> None:
    blocks = row_blocks(*values.shape)
    for_each(lambda rows: check_block(values[rows], rows.start, name, largest), blocks, threads)


def as_bytes(values: np.ndarray) -> np.ndarray | None:
    """Return the same numbers as uint8, or None if that would change any."""
    with np.errstate(invalid="ignore"):
        narrow = values.astype(np.uint8, order="C")
    return narrow if values.dtype.kind == "b" or (narrow == values).all() else None


def _kernel_dtype(dtype: np.dtype) -> np.dtype:
    if dtype.kind == "b":
        return np.dtype(np.uint8)
    if dtype.itemsize >= 8:
        return np.dtype(np.float64)
    return np.dtype(np.float32) if dtype.kind == "f" else dtype.newbyteorder("=")


def stored_rows(values: np.ndarray, copy: bool, largest: float, threads: int) -> np.ndarray:
    """Return the checked rows, C-contiguous. A copy is made of bytes when that loses nothing."""
    dtype = _kernel_dtype(values.dtype)
    if not copy and values.dtype == dtype and values.flags.c_contiguous and values.flags.aligned:
        check_values(values, "X", largest, threads)
        return values
    if values.itemsize > 1 and (narrow := _stored_as_bytes(values, threads)) is not None:
        return narrow
    stored = np.empty(values.shape, dtype)

    def copy_block(rows: slice) -> None:
        stored[rows] = values[rows]
        check_block(stored[rows], rows.start, "X", largest)

    for_each(copy_block, row_blocks(*values.shape), threads)
    return stored


def _stored_as_bytes(values: np.ndarray, threads: int) -> np.ndarray | None:
    if values.shape[1] < 16 or as_bytes(values[:: max(1, len(values) // 16)]) is None:
        return None
    stored, failed = np.empty(values.shape, np.uint8), list[slice]()

    def narrow_block(rows: slice) -> None:
        if failed or (narrow := as_bytes(values[rows])) is None:
            failed.append(rows)
        else:
            stored[rows] = narrow

    for_each(narrow_block, row_blocks(*values.shape), threads)
    return None if failed else stored


def query_rows(values: np.ndarray, stored: np.dtype) -> np.ndarray:
    """Return queries in the rows' own type if that loses nothing, and otherwise as float64."""
    if values.dtype == stored:
        return np.ascontiguousarray(values)
    if stored == np.uint8 and (narrow := as_bytes(values)) is not None:
        return narrow
    return np.ascontiguousarray(values, np.float64)
