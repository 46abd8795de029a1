"""Means and variances that keep their digits, whatever the offset or the unit."""

from collections.abc import Callable, Iterator

import numpy as np

from nearkin.utils.containers.arrays import Matrix, as_dense, is_sparse, row_blocks
from nearkin.utils.errors import InputError
from nearkin.utils.locks import one_blas_thread

_LEAST_VARIANCE = 1e-290


def _dense_blocks(values: Matrix) -> Iterator[np.ndarray]:
    for rows in row_blocks(*values.shape):
        yield np.ascontiguousarray(as_dense(values[rows]))  # Sums depend on the memory order.


def mean_from(origin: np.ndarray, values: Matrix) -> np.ndarray:
    total = np.zeros(values.shape[1])
    for block in _dense_blocks(values):
        total += (block - origin).sum(axis=0)
    return total / values.shape[0]


def _centered_blocks(values: Matrix) -> Iterator[np.ndarray]:
    """The first row is subtracted before the mean, so that a constant column is exactly zero."""
    origin = next(_dense_blocks(values))[0].astype(np.float64)
    mean = mean_from(origin, values)
    return (block - origin - mean for block in _dense_blocks(values))


@one_blas_thread()
def covariance(values: Matrix) -> np.ndarray:
    products = np.zeros((values.shape[1],) * 2)
    for block in _centered_blocks(values):
        products += block.T @ block
    return products / max(values.shape[0] - 1, 1)


def variances(values: Matrix) -> np.ndarray:
    count, width = values.shape
    if is_sparse(values):
        columns, cells = values.indices[: values.nnz], values.data[: values.nnz]
        origin = values[[0]].toarray()[0].astype(np.float64)
        cells, zeros = cells - origin[columns], count - np.bincount(columns, minlength=width)
        mean = (np.bincount(columns, cells, width) - zeros * origin) / count
        squares = (
            np.bincount(columns, (cells - mean[columns]) ** 2, width) + zeros * (origin + mean) ** 2
        )
    else:
        squares = sum(np.einsum("ij,ij->j", block, block) for block in _centered_blocks(values))
    return squares / max(count - 1, 1)


def check_no_underflow(variances: np.ndarray, ranges: Callable[[], np.ndarray]) -> None:
    """Refuse columns that vary, but by so little that their squares have lost their digits."""
    if (is_tiny := variances < _LEAST_VARIANCE).any() and (
        is_tiny := is_tiny & (ranges() > 0)
    ).any():
        raise InputError(
            f"column {is_tiny.argmax()} of X varies by less than {_LEAST_VARIANCE**0.5:.0e}, so its"
            " variance underflows. Multiply it by a large number"
        )


def deviation(values: np.ndarray) -> np.ndarray:
    """Return each column's standard deviation, whatever its offset and however small its unit."""
    offsets = values - values[0].astype(np.float64)
    unit = np.ldexp(1.0, np.frexp(np.abs(offsets).max(axis=0))[1])
    return (offsets / unit).std(axis=0) * unit


def column_ends(rows: Matrix) -> np.ndarray:
    """Return a line of each column's least value, and a line of its greatest."""
    if is_sparse(rows):
        return np.vstack([part.toarray().ravel() for part in (rows.nanmin(0), rows.nanmax(0))])
    return np.vstack([np.fmin.reduce(rows), np.fmax.reduce(rows)])


def ranges_between(ends: np.ndarray) -> np.ndarray:
    return np.nan_to_num(ends[1].astype(np.float64) - ends[0])


def column_ranges(rows: Matrix) -> np.ndarray:
    return ranges_between(column_ends(rows))
