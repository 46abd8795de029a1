"""Who had or rated what, as a sparse table."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from nearkin.kernels.rules.recommend import Csr
from nearkin.rules.tables.vocabulary import Vocabulary, as_ids
from nearkin.utils.errors import InputError
from nearkin.utils.locks import cached_property

# A user speaks for at most this many items, and an item for as many users: the most active. One
# who had them all would otherwise tie every pair together, in quadratic time.
MOST_SPOKEN_FOR = 3000
_HIGH_SHARE = 0.15  # On a rating scale, at least this many of the ratings are in the upper half.


def as_csr(matrix: Any) -> Csr:
    return Csr(
        matrix.indptr.astype(np.int64),
        matrix.indices.astype(np.int32, copy=False),
        matrix.data.astype(np.float32, copy=False),
    )


def with_values(matrix: Any, values: np.ndarray) -> Any:
    cells = values.astype(np.float32, copy=False), matrix.indices, matrix.indptr
    return sparse.csr_array(cells, matrix.shape)


def strongest(matrix: Any, strengths: np.ndarray, count: int) -> Csr:
    """Keep the `count` strongest entries of each line, among those whose strength is above 0."""
    is_kept = strengths > 0
    for line in np.flatnonzero(np.diff(matrix.indptr) > count):
        part = slice(*matrix.indptr[line : line + 2])
        is_kept[part][np.argsort(-strengths[part], kind="stable")[count:]] = False
    whole, kept = as_csr(matrix), np.flatnonzero(is_kept)
    return Csr(np.searchsorted(kept, whole.starts), whole.members[kept], whole.weights[kept])


@dataclass(frozen=True)
class Interactions:
    users: Vocabulary
    items: Vocabulary
    table: Any  # CSR with a line for each user: ratings, or booleans

    @classmethod
    def of(cls, users: Any, items: Any, ratings: np.ndarray | None) -> Interactions:
        """Of a repeated (user, item) pair, the last counts."""
        users, items = as_ids(users, "users"), as_ids(items, "items")
        cells = np.ones(len(users), bool) if ratings is None else ratings
        if not (len(users) and users.shape == items.shape == cells.shape):
            raise InputError(
                "users, items and any ratings must be flat lists of one length, above 0"
            )
        (users, rows), (items, columns) = (
            Vocabulary.of(users, "users"),
            Vocabulary.of(items, "items"),
        )
        if ratings is not None:
            pairs = rows * np.int64(len(items)) + columns
            last = len(rows) - 1 - np.unique(pairs[::-1], return_index=True)[1]
            rows, columns, cells = rows[last], columns[last], cells[last]
        return cls(
            users, items, sparse.csr_array((cells, (rows, columns)), (len(users), len(items)))
        )

    @property
    def has_ratings(self) -> bool:
        return self.table.dtype != bool

    @cached_property
    def is_dislike(self) -> np.ndarray:
        """For each event, whether its rating is negative, zero, or in the lower half of a scale.

        Amounts, such as plays or money, are told from a scale by how seldom they are high.
        """
        ratings = self.table.data
        if not self.has_ratings or (lowest := ratings.min()) < 0:
            return ratings < 0
        middle = (min(lowest, 1) + max(ratings.max(), 1)) / 2
        return ratings < middle if np.mean(ratings >= middle) >= _HIGH_SHARE else ratings == 0

    @cached_property
    def support(self) -> np.ndarray:
        """The number of each item's users."""
        return np.bincount(self.table.indices, minlength=len(self.items))
