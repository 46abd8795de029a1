"""Files of numbers: NumPy's, MATLAB's and libsvm's. A sparse matrix stays sparse."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from nearkin.readers.table import Fills, Origin, Table, check_shape, new_table, unique_names
from nearkin.utils.errors import InputError, listed

FEATURES, LABEL = "features", "label"
_LIBSVM_LINE = re.compile(r"\s*[-+\d.eE]+(\s+qid:\d+)?((\s+\d+:[-+\d.eE]+)*)\s*(#.*)?")


@contextmanager
def _errors(name: str, kind: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # These libraries fail in every way on a damaged file.
        cause = "it holds Python objects" if "allow_pickle" in str(error) else error
        raise InputError(f"{name} cannot be read as {kind}: {cause}.") from error


def read_npy(raw: bytes, name: str) -> Table:
    with _errors(name, "a NumPy array"):
        array = np.atleast_1d(np.load(io.BytesIO(raw)))
    columns, has_names = _columns("", array, name), bool(array.dtype.names)
    if not has_names:
        columns = [*map(pl.Series.alias, columns, unique_names([""] * len(columns)), strict=True)]
    origin = None if has_names else Origin((".npy",), partial(_rewritten, array))
    header = tuple(column.name for column in columns) * has_names
    return new_table(name, pl.DataFrame(columns), header=header, origin=origin)


def _rewritten(array: np.ndarray, table: Table, fills: Fills) -> bytes:
    flat = array.reshape(len(array), -1).copy()
    for j, name in enumerate(table.given.columns):
        flat[[*fills.get(name, {})], j] = [*fills.get(name, {}).values()]
    np.save(content := io.BytesIO(), flat.reshape(array.shape))
    return content.getvalue()


def read_npz(raw: bytes, name: str) -> Table:
    with _errors(name, "NumPy arrays"):
        arrays = dict(np.load(io.BytesIO(raw)))
        if {"format", "shape", "data"} <= arrays.keys():
            arrays = {FEATURES: sparse.load_npz(io.BytesIO(raw))}
    return _from_arrays(arrays, name)


def read_mat(raw: bytes, name: str) -> Table:
    from scipy.io import loadmat

    with _errors(name, "a MATLAB file"):
        found = loadmat(io.BytesIO(raw), simplify_cells=True)
    return _from_arrays({k: v for k, v in found.items() if not k.startswith("__")}, name)


def is_libsvm(text: str) -> bool:
    lines = [line for line in text[:200_000].split("\n")[:20] if line.strip()[:1] not in "#"]
    found = [
        _LIBSVM_LINE.fullmatch(line) for line in lines[:-1] or [text[:2000].rpartition(" ")[0]]
    ]
    return all(found) and any(each and each[2] for each in found)


def read_libsvm(text: str, name: str) -> Table:
    from sklearn.datasets import load_svmlight_file

    with _errors(name, "libsvm"):  # Counting from 0 always, so that two files agree.
        features, labels = load_svmlight_file(io.BytesIO(text.encode()), zero_based=True)
    is_whole = (labels % 1 == 0).all() and (abs(labels) < 2**53).all()
    return _from_arrays(
        {FEATURES: features, LABEL: labels.astype(int) if is_whole else labels}, name
    )


def _from_arrays(arrays: dict[str, Any], name: str) -> Table:
    """Take the arrays that are as long as the largest. Flat ones come last, as a target does."""
    usable = {key: a for key, a in arrays.items() if getattr(a, "ndim", 0) and _is_plain(a)}
    if not usable:
        raise InputError(f"{name} holds no array of numbers or text.")
    if all(any(side in key.lower() for key in usable) for side in ("train", "test")):
        raise InputError(
            f"{name} holds both training and test arrays. Save them apart, and see --test."
        )
    largest = max(usable, key=lambda key: usable[key].size)
    count, lengths = usable[largest].shape[0], {a.shape[0] for a in usable.values() if a.ndim == 1}
    if count not in lengths and usable[largest].ndim == 2 and usable[largest].shape[1] in lengths:
        usable[largest] = usable[largest].T  # MATLAB's users often have a column for each row.
        count = usable[largest].shape[0]
    usable = {key: array for key, array in usable.items() if array.shape[0] == count}
    check_shape(name, count, 0)
    columns, matrices = [], {}
    for key, array in sorted(usable.items(), key=lambda pair: pair[1].shape[1:] in ((), (1,))):
        if sparse.issparse(array):
            matrices[key] = _checked(array, name)
            columns.append(pl.Series(key, np.arange(count)))
        elif key != largest and array.ndim == 2 and _is_one_hot(array):
            columns.append(pl.Series(key, array.argmax(axis=1)))
        else:
            columns += _columns(key, array, name)
    others = [key for key in arrays if key not in usable]
    notes = [f"Skipped what is no array of {count:,} rows: {listed(others)}."] * bool(others)
    return new_table(name, pl.DataFrame(columns), notes=tuple(notes), matrices=matrices)


def _is_one_hot(array: np.ndarray) -> bool:
    return bool(np.isin(array, (0, 1)).all() and array.shape[1] > 1 and (array.sum(1) == 1).all())


def _is_plain(array: Any) -> bool:
    is_text = array.dtype == object and all(isinstance(cell, str) for cell in array.flat)
    return array.dtype.kind in "biufUSM" or bool(array.dtype.names) or is_text


def _checked(matrix: Any, name: str) -> Any:
    with _errors(name, "a sparse matrix"):
        getattr(matrix, "check_format", lambda: None)()
        matrix = sparse.csr_array(matrix, dtype=np.float64)
    if not np.isfinite(matrix.data).all():
        raise InputError(f"The sparse matrix in {name} has a value that is not a finite number.")
    return matrix


def _columns(key: str, array: np.ndarray, name: str) -> list[pl.Series]:
    if array.dtype.names:
        return [part for field in array.dtype.names for part in _columns(field, array[field], name)]
    if not _is_plain(array) or not array.size:
        raise InputError(f"{name} holds neither real numbers nor text.")
    flat = array.reshape(len(array), -1)
    check_shape(name, *flat.shape)
    kinds: dict[str, Any] = {
        "S": str,
        "O": str,
        "M": "M8[us]",
        "f": np.float32 if array.itemsize <= 4 else float,
    }
    flat = flat.T.astype(kinds.get(array.dtype.kind, array.dtype.newbyteorder("=")), order="C")
    return [pl.Series(f"{key}.{j}" if flat[1:].size else key, c) for j, c in enumerate(flat, 1)]
