"""Find identical rows, if a sample shows that they are common enough to repay it."""

import numpy as np

from nearkin.kernels.topk.duplicates import Duplicates, find_firsts, gather, hash_rows
from nearkin.utils.containers.arrays import Matrix, is_sparse, matrix_blocks, row_blocks
from nearkin.utils.containers.ragged import Ragged
from nearkin.utils.sampling import sample
from nearkin.utils.threads import for_each


def _sparse_hashes(values: Matrix) -> np.ndarray:
    entries = np.column_stack([values.indices[: values.nnz], values.data[: values.nnz]])
    each = row_hashes(entries.astype(np.float64), 1) * (entries[:, 1] != 0)
    return np.diff(np.append(np.uint64(0), np.cumsum(each))[values.indptr])


def _ragged_hashes(rows: Ragged) -> np.ndarray:
    return rows.sums(row_hashes(np.column_stack([rows.places() + 1.0, rows.values]), 1))


def _ragged_differ(one: Ragged, other: Ragged) -> np.ndarray:
    differs = one.lengths != other.lengths
    one, other = one[~differs], other[~differs]
    differs[~differs] = one.sums((one.values != other.values).any(axis=1))
    return differs


def row_hashes(values: Matrix, threads: int) -> np.ndarray:
    if isinstance(values, Ragged):
        return np.concatenate([_ragged_hashes(values[rows]) for rows in matrix_blocks(values)])
    if is_sparse(values):
        return np.concatenate([_sparse_hashes(values[rows]) for rows in matrix_blocks(values)])
    hashes = np.empty(len(values), np.uint64)

    def hash_block(rows: slice) -> None:
        block = np.add(values[rows], 0, order="C")  # Adding 0 turns -0.0 into 0.0.
        word = next(size for size in (8, 4, 1) if block[0].nbytes % size == 0)
        hash_rows(block.view(f"u{word}"), hashes[rows])

    for_each(hash_block, row_blocks(*values.shape), threads)
    return hashes


def first_duplicates(values: Matrix, threads: int) -> np.ndarray | None:
    """Return, for each row, the first row identical to it; or None if duplicates are rare."""
    count = values.shape[0]
    width = values.shape[1] if isinstance(values, np.ndarray) else values.size // count + 1
    picks = sample(range(count), max(2, min(int(4 * np.sqrt(count)), (1 << 21) // width)))
    sizes = np.unique(row_hashes(values[picks], 1), return_counts=True)[1]
    # If each of n rows has t duplicates, a sample of s holds about s² t / n ordered pairs of them.
    if (sizes * (sizes - 1)).sum() * count < 2 * len(picks) ** 2:
        return None
    if not isinstance(values, np.ndarray):
        _, firsts, numbers = np.unique(row_hashes(values, threads), True, True)
        if is_sparse(values):
            differs = np.diff((values != values[firsts[numbers]]).indptr) > 0
        else:
            differs = _ragged_differ(values, values[firsts[numbers]])
        return np.where(differs, np.arange(count), firsts[numbers]).astype(np.int32)
    firsts = np.empty(count, np.int32)
    table = np.full(1 << (count * 3 // 2).bit_length(), -1, np.int32)
    bits = values.view(np.uint16) if values.dtype == np.float16 else values
    find_firsts(bits, row_hashes(values, threads), table, firsts)
    return firsts


def sets_of(firsts: np.ndarray) -> Duplicates:
    duplicates = Duplicates(np.empty_like(firsts), np.zeros((len(firsts), 2), np.int32))
    gather(firsts, duplicates)
    return duplicates
