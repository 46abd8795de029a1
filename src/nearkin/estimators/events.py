"""Who had or rated what, as a sparse table."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from nearkin.estimators.vocabulary import Vocabulary, as_ids
from nearkin.kernels.recommend import Links
from nearkin.utils.errors import InputError
from nearkin.utils.locks import cached_property


def links(matrix: Any) -> Links:
    return Links(
        matrix.indptr.astype(np.int64),
        matrix.indices.astype(np.int32, copy=False),
        matrix.data.astype(np.float32, copy=False),
    )


def with_values(matrix: Any, values: np.ndarray) -> Any:
    cells = values.astype(np.float32, copy=False), matrix.indices, matrix.indptr
    return sparse.csr_array(cells, matrix.shape)


@dataclass(frozen=True)
class Events:
    users: Vocabulary
    items: Vocabulary
    table: Any  # CSR with a line for each user: ratings, or booleans

    @classmethod
    def of(cls, users: Any, items: Any, ratings: np.ndarray | None) -> "Events":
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
    def support(self) -> np.ndarray:
        """The number of each item's users."""
        return np.bincount(self.table.indices, minlength=len(self.items))
