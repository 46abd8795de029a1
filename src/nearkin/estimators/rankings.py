"""The rule that ranks the items that a user has not had. Everything stays sparse."""

from typing import Any

import numpy as np
from scipy import sparse

from nearkin.estimators.events import Events, links, with_values
from nearkin.estimators.parameters import check_choice, check_count
from nearkin.estimators.tables import new_frame
from nearkin.estimators.vocabulary import as_ids
from nearkin.kernels.recommend import Links, most_alike, top_products
from nearkin.search.threads import for_each, spans, thread_count
from nearkin.utils.locks import cached_property

USUAL_SUPPORT = 3
_REACH = 10  # an item speaks for at most this many times k candidates
_DISLIKED = 0.25  # the weight of an item that its user rated below their own mean


def _strongest(matrix: Any, count: int) -> Any:
    """Keep the `count` highest entries of each line. This changes `matrix`."""
    for line in np.flatnonzero(np.diff(matrix.indptr) > count):
        weights = matrix.data[slice(*matrix.indptr[line : line + 2])]
        weights[np.argsort(-weights, kind="stable")[count:]] = 0
    matrix.eliminate_zeros()
    return matrix


class Rankings:
    """Scores are a product of two matrices: who likes what, and the neighbours' `similarities`."""

    def __init__(
        self,
        events: Events,
        kind: str,
        k: int,
        min_support: int = USUAL_SUPPORT,
        n_jobs: int | None = None,
        similarities: Any = None,
    ) -> None:
        check_choice("kind", kind, ("item", "user"))
        check_count("n_neighbors", k)
        self.events, self.kind, self.n_jobs, table = events, kind, n_jobs, events.table
        self._popular = np.argsort(-events.support, kind="stable").astype(np.int32)
        is_supported = events.support >= check_count("min_support", min_support)
        likes = np.ones(table.nnz, np.float32)
        if events.has_ratings:
            counts = np.diff(table.indptr)
            means = np.add.reduceat(table.data, table.indptr[:-1]) / counts
            likes[table.data < means.repeat(counts) - 1e-9] = _DISLIKED
        self.likes = with_values(table, likes)
        self._seen = links(self.likes)
        if similarities is None:
            similarities = self._find_neighbours(k, is_supported)
        self.similarities = similarities
        if kind == "item":
            self._factors = self._seen, links(_strongest(similarities.T.tocsr(), _REACH * k))
        else:
            supported = with_values(table, likes * is_supported[table.indices]).copy()
            supported.eliminate_zeros()
            self._factors = links(similarities), links(supported)

    @cached_property
    def _by_item(self) -> Links:
        return links(self.likes.tocsc())

    def most_alike(self, kind: str, lines: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the numbers and cosines of the items, or the users, most like some others."""
        tables = (self._by_item, self._seen) if kind == "item" else (self._seen, self._by_item)
        count = len(tables[0].starts) - 1
        shape, lines = (len(lines), min(k, count)), lines.astype(np.int32)
        ids, cosines = np.empty(shape, np.int32), np.empty(shape)

        def find(part: slice) -> None:
            scratch = np.zeros(count, np.int32), np.empty(count + 1, np.int32)
            most_alike(lines[part], *tables, *scratch, ids[part], cosines[part])

        for_each(find, spans(len(lines), 256), thread_count(self.n_jobs))
        return ids, cosines

    def _find_neighbours(self, k: int, is_supported: np.ndarray) -> Any:
        has_any = is_supported if self.kind == "item" else np.ones(len(self.events.users), bool)
        ids, cosines = self.most_alike(self.kind, lines := np.flatnonzero(has_any), k)
        shares = cosines > 0
        places = lines.repeat(shares.sum(axis=1)), ids[shares]
        return sparse.csr_array((cosines[shares].astype(np.float32), places), (len(has_any),) * 2)

    def top(self, lines: np.ndarray, n: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return items, scores and sources for some users, all as `top_products` numbers them."""
        count, threads = len(self.events.items), thread_count(self.n_jobs)
        shape = len(lines), min(check_count("n", n), count)
        out = np.empty(shape, np.int32), np.empty(shape, np.float32), np.empty(shape, np.int32)
        tables = *self._factors, self._seen, self._popular

        def score(part: slice) -> None:
            scratch = *np.zeros((2, count), np.float32), *np.zeros((2, count + 1), np.int32)
            top_products(lines[part], *tables, *scratch, *(each[part] for each in out))

        for_each(score, spans(len(lines), min(2000, -(-len(lines) // threads) + 64)), threads)
        return out

    def frame(self, users: Any, n: int) -> Any:
        """List the top items of some users, or with None of all."""
        known, item_ids = self.events.users, self.events.items.ids
        ids = known.ids if users is None else as_ids(users, "users")
        lines = np.arange(len(ids), dtype=np.int32) if users is None else known.numbers(ids)
        items, scores, sources = self.top(lines, n)
        line, rank = np.nonzero(listed := items >= 0)
        because = (item_ids if self.kind == "item" else known.ids)[sources[listed]]
        if (unexplained := sources[listed] < 0).any():
            because = np.where(unexplained, None, because.astype(object))
        columns = {"user": ids[line], "rank": rank + 1, "item": item_ids[items[listed]]}
        return new_frame(columns | {"score": scores[listed], "because": because}, like=users)
