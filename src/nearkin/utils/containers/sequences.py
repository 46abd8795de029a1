"""The caller's series or strings as `Ragged` rows, and back."""

from itertools import pairwise
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from nearkin.utils.containers.arrays import is_sparse
from nearkin.utils.containers.devices import on_host
from nearkin.utils.containers.ragged import Ragged, starts_of
from nearkin.utils.errors import InputError

# One pair takes the square of this in steps, which is some seconds.
LONGEST_SEQUENCE = 50_000
_TRANSPOSE = "Each series must be channels × steps, so transpose them"
_CODES = "utf-32-le", "surrogatepass"


def check_lengths(lengths: np.ndarray, name: str, unit: str) -> None:
    if lengths.max(initial=0) > LONGEST_SEQUENCE:
        raise InputError(
            f"row {lengths.argmax()} of {name} has {lengths.max():,} {unit},"
            f" and the limit is {LONGEST_SEQUENCE:,}"
        )


def _without_frame(data: Any) -> Any:
    """Return a column's cells as a list, and a wider frame as an array."""
    data = on_host(data)
    if isinstance(data, np.ndarray | list | tuple):
        return data
    if isinstance(data, getattr(pyarrow := nw.dependencies.get_pyarrow(), "Array", ())):
        data = pyarrow.chunked_array([data])
    frame = nw.from_native(data, eager_only=True, pass_through=True, allow_series=True)
    if isinstance(frame, nw.DataFrame):
        if frame.shape[1] != 1 or frame.schema.dtypes()[0].is_numeric():
            return frame.to_numpy()
        frame = frame[:, 0]
    return frame.to_list() if isinstance(frame, nw.Series) else data


def as_strings(data: Any, name: str) -> Ragged:
    """Take a list of strings, or one column of them. Bytes count one character each."""
    if isinstance(data, Ragged) and data.dtype == np.uint32:
        return data
    words = _without_frame(data)
    if isinstance(words, np.ndarray) and words.shape[1:] in ((), (1,)):
        words = words.ravel().tolist()
    if not isinstance(words, list | tuple):
        shape = f", but its shape is {words.shape}" if hasattr(words, "shape") else ""
        raise InputError(f"for levenshtein, {name} must be a list or one column of strings{shape}")
    try:
        text = "".join(words)
    except TypeError:
        text = "".join(words := [_word(word, row, name) for row, word in enumerate(words)])
    lengths = np.fromiter(map(len, words), np.int64, len(words))
    check_lengths(lengths, name, "characters")
    codes = np.frombuffer(bytearray(text, *_CODES), "<u4")
    return Ragged(starts_of(lengths), codes.reshape(-1, 1))


def _word(word: Any, row: int, name: str) -> str:
    word = word[0] if isinstance(word, list | tuple) and len(word) == 1 else word
    if isinstance(word, str | bytes):
        return word if isinstance(word, str) else word.decode("latin-1")
    raise InputError(f"levenshtein needs strings, but row {row} of {name} is {word!r:.40}")


def as_series(data: Any, name: str) -> Ragged:
    """Take rows × steps, rows × channels × steps, or a list of rows. NaN may pad their ends."""
    if isinstance(data, Ragged) and data.dtype == np.float64:
        return data
    if is_sparse(data):
        raise InputError(f"dtw needs dense rows, but {name} is sparse")
    rows = _without_frame(data)
    if isinstance(rows, np.ndarray) and (rows.dtype != object or rows.ndim != 1):
        cells = _with_channels(rows, 3, name)
        if cells.shape[1] > cells.shape[2] == 1:
            raise InputError(f"{name} has {cells.shape[1]} channels of one step. {_TRANSPOSE}")
        lengths = np.full(len(cells), cells.shape[2])
        steps = np.array(cells.transpose(0, 2, 1), order="C").reshape(-1, cells.shape[1])
    else:
        if not np.iterable(rows):
            raise InputError(f"for dtw, {name} must be an array or a list of series")
        each = [_with_channels(row, 2, f"row {i} of {name}").T for i, row in enumerate(rows)]
        if len(counts := sorted({row.shape[1] for row in each})) > 1:
            raise InputError(
                f"some series of {name} have {counts[0]} channels, some {counts[1]}. {_TRANSPOSE}"
            )
        lengths = np.array([len(row) for row in each], np.int64)
        steps = np.ascontiguousarray(np.concatenate(each or [np.empty((0, 1))]))
    series = _without_padding(Ragged(starts_of(lengths), steps), name)
    check_lengths(series.lengths, name, "steps")
    return series


def _with_channels(cells: Any, dimensions: int, name: str) -> np.ndarray:
    try:
        if np.iscomplexobj(cells):
            raise TypeError("it has complex ones")
        cells = np.ma.filled(np.ma.asarray(cells, np.float64), np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(f"for dtw, {name} must hold real numbers: {error}") from error
    cells = np.expand_dims(cells, -2) if cells.ndim == dimensions - 1 else cells
    if cells.ndim != dimensions or not cells.shape[-2]:
        raise InputError(
            f"for dtw, each row is a series, but the shape of {name} is {cells.shape}."
            " Put a single series in a list"
        )
    return cells


def _without_padding(series: Ragged, name: str) -> Ragged:
    is_gap, lengths = np.isnan(series.values), series.lengths
    if is_gap.any():
        is_step = ~is_gap.all(axis=1)
        lengths = series.sums(is_step.astype(np.int64))
        is_inside = series.places() < lengths.repeat(series.lengths)
        if len(gaps := np.flatnonzero(is_inside & is_gap.any(axis=1))):
            raise InputError(
                f"{name} contains NaN in row {series.row_of(gaps[0])}, step"
                f" {series.places()[gaps[0]]}; NaN may only pad the end of all a series' channels"
            )
        series = Ragged(starts_of(lengths), series.values[is_step])
    if not lengths.all():
        raise InputError(f"row {lengths.argmin()} of {name} is an empty series")
    return series


def as_given(rows: Ragged) -> np.ndarray:
    """Return strings as an array of objects, and series as an array that is padded with NaN."""
    if rows.dtype == np.float64:
        return rows.padded()[:, 0] if rows.shape[1] == 1 else rows.padded()
    text, edges = rows.values.tobytes().decode(*_CODES), rows.starts.tolist()
    return np.array([text[a:b] for a, b in pairwise(edges)], object)
