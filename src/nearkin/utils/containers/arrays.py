"""Check the caller's matrices, and copy them into the forms that kernels read."""

import math
import mmap
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import scipy

from nearkin.utils.containers.devices import GpuMatrix, unwrapped
from nearkin.utils.containers.ragged import Ragged
from nearkin.utils.errors import InputError
from nearkin.utils.threads import for_each, spans

type Matrix = Any  # a two-dimensional NumPy array, a SciPy CSR array, Ragged or GpuMatrix
Check = Callable[[Matrix, int], None]  # given a block, and the number of its first row

_BLOCK_VALUES = 1 << 17  # small enough that a block stays in the cache between passes


def is_sparse(values: Any) -> bool:
    """Importing SciPy's sparse arrays takes as long as Numba, so an index does it only at need."""
    return "scipy.sparse" in sys.modules and scipy.sparse.issparse(values)


def row_blocks(rows: int, width: int, multiple: int = 1) -> list[slice]:
    return spans(rows, max(1, _BLOCK_VALUES // (max(width, 8) * multiple)) * multiple)


def aligned_zeros(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """Allocate on a cache line; vector loads that straddle two lines run at half speed."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + 64, np.uint8)
    start = -memory.ctypes.data % 64
    return memory[start : start + size].view(dtype).reshape(shape)


def read_only(values: Matrix) -> Matrix:
    """Return a view that cannot be written to. SciPy has none, so sparse rows are copied."""
    if is_sparse(values):
        return values.copy()
    (view := values.view()).flags.writeable = False
    return view


def matrix_blocks(values: Matrix) -> list[slice]:
    count = values.shape[0]
    if is_sparse(values):
        return row_blocks(count, values.nnz // (8 * max(count, 1)))
    if isinstance(values, Ragged):
        return row_blocks(count, values.size // max(count, 1))
    return row_blocks(*values.shape)


def is_mapped(values: Any) -> bool:
    """Say whether rows lie in a file. `astype` and the like give an `np.memmap` that does not."""
    owner = values
    while isinstance(owner, np.ndarray):
        owner = owner.base
    return isinstance(values, np.memmap) and isinstance(owner, mmap.mmap)


def as_matrix(data: Any, name: str) -> Matrix:
    """Return a matrix of real numbers, without copying if it already is one."""
    if isinstance(data, Ragged):
        raise InputError(f"{name} holds series or strings, which need dtw or levenshtein")
    if isinstance(data, np.ma.MaskedArray) and np.ma.is_masked(data):
        raise InputError(f"{name} has masked cells; fill them in first")
    try:
        values = unwrapped(data)
        if not isinstance(values, GpuMatrix):
            values = scipy.sparse.csr_array(values) if is_sparse(values) else np.asarray(values)
        if values.dtype.kind == "O":
            values = values.astype(np.float64)
    except (TypeError, ValueError) as error:
        hint = '. metric="gower" takes categories too' * ("string" in str(error))
        raise InputError(f"{name} must be a table of numbers: {error}{hint}") from error
    if values.dtype.kind not in "biuf":
        raise InputError(f"{name} must hold real numbers, not values of type {values.dtype}")
    if values.ndim != 2:
        raise InputError(
            f"{name} must have two dimensions (rows and columns), but its shape is {values.shape}."
            " Use reshape(1, -1) for one row or reshape(-1, 1) for one column"
        )
    if values.shape[1] == 0:
        raise InputError(f"{name} has no columns")
    return _canonical(values, name) if is_sparse(values) else values


def _canonical(values: Matrix, name: str) -> Matrix:
    """Kernels trust each row's columns to be in range, in order and distinct."""
    if values.shape[1] >= 1 << 31:
        raise InputError(f"{name} has {values.shape[1]:,} columns; the limit is {2**31 - 1:,}")
    values.check_format()
    if values.dtype not in (np.float32, np.float64):
        values = values.astype(np.float64)
    if not values.has_canonical_format:
        # Transposing twice sorts the columns too, and in less time, unless most are empty.
        values = values.tocsc().tocsr() if values.shape[1] < values.nnz else values.copy()
        values.sum_duplicates()
    return values


def check_all(values: Matrix, check: Check, threads: int, first_row: int = 0) -> None:
    if not isinstance(values, np.ndarray):
        check(values, 0)
    else:
        for_each(
            lambda rows: check(values[rows], first_row + rows.start),
            row_blocks(*values.shape),
            threads,
        )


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
    return dtype.newbyteorder("=")


def stored_rows(values: Matrix, copy: bool, check: Check | None, threads: int) -> Matrix:
    """Return the checked rows, C-contiguous. A copy is made of bytes when that loses nothing."""
    if not isinstance(values, np.ndarray):
        if check:
            check(values, 0)
        return values.copy() if copy else values
    dtype = _kernel_dtype(values.dtype)
    if not copy and values.dtype == dtype and values.flags.c_contiguous and values.flags.aligned:
        if check:
            check_all(values, check, threads)
        return values
    if values.itemsize > 1 and (narrow := _stored_as_bytes(values, threads)) is not None:
        return narrow
    stored = np.empty(values.shape, dtype)

    def copy_block(rows: slice) -> None:
        stored[rows] = values[rows]
        if check:
            check(stored[rows], rows.start)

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


def as_dense(values: Matrix) -> np.ndarray:
    return values.toarray() if is_sparse(values) else np.asarray(values)


def stacked(parts: Sequence[Matrix]) -> Matrix:
    if isinstance(parts[0], Ragged):
        return Ragged.joined(parts)
    return scipy.sparse.vstack(parts, "csr") if is_sparse(parts[0]) else np.concatenate(parts)


def take_rows(values: Matrix, picks: np.ndarray) -> Matrix:
    # `take` is several times quicker on short rows, but it first copies a matrix in another order.
    is_plain = isinstance(values, np.ndarray) and values.flags.c_contiguous
    return values.take(picks, axis=0) if is_plain else values[picks]


def query_rows(values: Matrix, rows: Matrix) -> Matrix:
    """Store queries like the rows: in their type if that loses nothing, or else as float64."""
    if not isinstance(rows, np.ndarray):
        return scipy.sparse.csr_array(values, dtype=np.float64)
    values = as_dense(values)
    if values.dtype == rows.dtype:
        return np.ascontiguousarray(values)
    if rows.dtype == np.uint8 and (narrow := as_bytes(values)) is not None:
        return narrow
    return np.ascontiguousarray(values, np.float64)
