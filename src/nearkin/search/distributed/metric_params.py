"""What a metric learns from the rows, learned over all the blocks of them."""

from typing import Any, NamedTuple

import numpy as np

from nearkin.search.distributed.blocks import in_a_tree, task
from nearkin.search.metrics.capabilities import Capabilities
from nearkin.search.metrics.encoding import CategoryEncoding, Encoding
from nearkin.utils.containers.arrays import Matrix, as_dense
from nearkin.utils.moments import (
    check_no_underflow,
    column_ends,
    covariance,
    mean_from,
    ranges_between,
    variances,
)


def joined_encodings(parts: list[Encoding | None]) -> Encoding | None:
    """Number the categories as they would be if the blocks were one."""
    known = [part for part in parts if isinstance(part, CategoryEncoding)]
    if not known:
        return next(filter(None, parts), None)
    columns = zip(*(part.codes for part in known), strict=True)
    cells = [[cell for codes in column for cell in codes or ()] or None for column in columns]
    return CategoryEncoding.of(known[0].names, cells)


class _Moments(NamedTuple):
    rows: int
    mean: np.ndarray  # from an origin that all blocks share, or an offset would cost digits
    scatter: np.ndarray  # the sums of squares about that mean, or of all products


def _moments(values: Matrix, origin: np.ndarray, is_full: bool) -> _Moments:
    spread = covariance(values) if is_full else variances(values)
    count = values.shape[0]
    return _Moments(count, mean_from(origin, values), spread * (count - 1))


def _joined_moments(parts: list[_Moments]) -> _Moments:
    count = sum(part.rows for part in parts)
    mean = np.sum([part.rows * part.mean for part in parts], axis=0) / count
    square = np.outer if parts[0].scatter.ndim == 2 else np.multiply
    scatters = [p.scatter + p.rows * square(p.mean - mean, p.mean - mean) for p in parts]
    return _Moments(count, mean, np.sum(scatters, axis=0))


def _first_row(values: Matrix) -> np.ndarray:
    return as_dense(values[:1])[0].astype(np.float64)


def _joined_ends(parts: list[np.ndarray]) -> np.ndarray:
    return column_ends(np.vstack(parts))


def ranges_over(blocks: list[Any]) -> np.ndarray:
    ends = in_a_tree(_joined_ends, [task(column_ends, block) for block in blocks])
    return ranges_between(ends.compute())


def estimated(can: Capabilities, given: dict[str, Any], blocks: list[Any]) -> dict[str, Any]:
    """Return the given parameters, with those that the metric would estimate. No block is empty."""
    if any(value is not None for value in given.values()):
        return given
    if can.estimates == "ranges":
        return {"ranges": ranges_over(blocks)}
    if can.estimates:
        origin = task(_first_row, blocks[0])
        parts = [task(_moments, block, origin, can.estimates == "covariance") for block in blocks]
        whole = in_a_tree(_joined_moments, parts).compute()
        spread = whole.scatter / max(whole.rows - 1, 1)
        variances = np.diag(spread) if spread.ndim == 2 else spread
        check_no_underflow(variances, lambda: ranges_over(blocks))
        return {"V": spread}
    return given
