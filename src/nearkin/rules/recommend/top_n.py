"""The rule that ranks the items that a user has not had. Everything stays sparse."""

from typing import Any

import numpy as np
from scipy import sparse

from nearkin.kernels.rules.recommend import Csr, Hubs, most_alike, top_products
from nearkin.rules.recommend.interactions import (
    MOST_SPOKEN_FOR,
    Interactions,
    as_csr,
    strongest,
    with_values,
)
from nearkin.rules.tables.vocabulary import as_ids
from nearkin.utils.checks import check_choice, check_count
from nearkin.utils.containers.frames import new_frame
from nearkin.utils.threads import for_each, spans, thread_count

USUAL_SUPPORT = 3
_REACH = 10  # an item speaks for at most this many times k candidates
_LUKEWARM = 0.25  # the weight of an item that its user rated below their own mean
_SHUNNED = 0.75  # An item ranks last if more than this share of its raters disliked it.
_HUB_SIZE, _MOST_HUBS = 1000, 256


def _hubs(by_line: Csr, by_column: Csr) -> Hubs:
    sizes, line_sizes = np.diff(by_column.starts), np.diff(by_line.starts)
    columns = np.flatnonzero(sizes > _HUB_SIZE)
    columns = columns[np.argsort(sizes[columns], kind="stable")][-_MOST_HUBS:]
    ranks, members = np.full(len(sizes), -1, np.int32), [np.empty(0, np.int32)]
    masks = np.zeros((len(line_sizes), -(-len(columns) // 64)), np.uint64)
    for rank, column in enumerate(columns):
        lines = by_column.members[slice(*by_column.starts[column : column + 2])]
        members.append(lines[np.lexsort((lines, line_sizes[lines]))])
        masks[lines, rank // 64] |= np.uint64(1 << rank % 64)
        ranks[column] = rank
    return Hubs(ranks, np.cumsum([len(each) for each in members]), np.concatenate(members), masks)


class TopN:
    """Scores are a product of two matrices: who likes what, and the neighbours' `similarities`."""

    def __init__(
        self,
        interactions: Interactions,
        kind: str,
        k: int,
        min_support: int = USUAL_SUPPORT,
        n_jobs: int | None = None,
        similarities: Any = None,
    ) -> None:
        check_choice("kind", kind, ("item", "user"))
        check_count("n_neighbors", k)
        self.interactions, self.kind, self.n_jobs, table = (
            interactions,
            kind,
            n_jobs,
            interactions.table,
        )
        fans = np.bincount(
            table.indices[~interactions.is_dislike], minlength=len(interactions.items)
        )
        self.is_shunned = is_shunned = fans < (1 - _SHUNNED) * interactions.support
        self._popular = np.lexsort((interactions.support - fans, -fans, is_shunned)).astype(
            np.int32
        )
        is_candidate = (fans >= check_count("min_support", min_support)) & ~is_shunned
        likes = np.ones(table.nnz, np.float32)
        if interactions.has_ratings:
            counts = np.diff(table.indptr)
            means = np.add.reduceat(table.data, table.indptr[:-1]) / counts
            likes[table.data < means.repeat(counts) - 1e-9] = _LUKEWARM
        self._seen, self.likes = as_csr(with_values(table, likes)), with_values(table, likes)
        if interactions.is_dislike.any():
            self.likes = with_values(table, likes * ~interactions.is_dislike).copy()
            self.likes.eliminate_zeros()
        self._tables: dict[str, tuple[Csr, Csr, Hubs]] = {}
        if similarities is None:
            similarities = self._find_neighbors(k, is_candidate)
        self.similarities = similarities
        if kind == "item":
            reach = similarities.T.tocsr()
            strengths = reach.data * is_candidate[reach.indices]
            self._factors = as_csr(self.likes), strongest(reach, strengths, _REACH * k)
        else:
            strengths = (fans * is_candidate)[self.likes.indices]
            self._factors = as_csr(similarities), strongest(self.likes, strengths, MOST_SPOKEN_FOR)

    def most_alike(self, kind: str, lines: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the numbers and cosines of the items, or the users, most like some others."""
        if kind not in self._tables:
            by_user, by_item = as_csr(self.likes), as_csr(self.likes.tocsc())
            by_line, by_column = (by_item, by_user) if kind == "item" else (by_user, by_item)
            self._tables[kind] = by_line, by_column, _hubs(by_line, by_column)
        tables = self._tables[kind]
        count = len(tables[0].starts) - 1
        shape, lines = (len(lines), min(k, count)), lines.astype(np.int32)
        ids, cosines = np.empty(shape, np.int32), np.empty(shape)

        def find(part: slice) -> None:
            scratch = np.zeros(count, np.int32), np.empty(count + 1, np.int32)
            most_alike(lines[part], *tables, *scratch, ids[part], cosines[part])

        for_each(find, spans(len(lines), max(256, count // 64)), thread_count(self.n_jobs))
        return ids, cosines

    def _find_neighbors(self, k: int, is_candidate: np.ndarray) -> Any:
        has_any = (
            is_candidate if self.kind == "item" else np.ones(len(self.interactions.users), bool)
        )
        ids, cosines = self.most_alike(self.kind, lines := np.flatnonzero(has_any), k)
        shares = cosines > 0
        places = lines.repeat(shares.sum(axis=1)), ids[shares]
        return sparse.csr_array((cosines[shares].astype(np.float32), places), (len(has_any),) * 2)

    def top(self, lines: np.ndarray, n: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return items, scores and sources for some users, all as `top_products` numbers them."""
        count, threads = len(self.interactions.items), thread_count(self.n_jobs)
        shape = len(lines), min(check_count("n", n), count)
        out = np.empty(shape, np.int32), np.empty(shape, np.float32), np.empty(shape, np.int32)
        tables = *self._factors, self._seen, self._popular

        def score(part: slice) -> None:
            scratch = *np.zeros((2, count), np.float32), *np.zeros((2, count + 1), np.int32)
            top_products(lines[part], *tables, *scratch, *(each[part] for each in out))

        size = min(max(2000, count // 64), -(-len(lines) // threads) + 64)
        for_each(score, spans(len(lines), size), threads)
        return out

    def frame(self, users: Any, n: int) -> Any:
        """List the top items of some users, or with None of all."""
        known, item_ids = self.interactions.users, self.interactions.items.ids
        ids = known.ids if users is None else as_ids(users, "users")
        lines = np.arange(len(ids), dtype=np.int32) if users is None else known.numbers(ids)
        items, scores, sources = self.top(lines, n)
        line, rank = np.nonzero(listed := items >= 0)
        because = (item_ids if self.kind == "item" else known.ids)[sources[listed]]
        if (unexplained := sources[listed] < 0).any():
            because = np.where(unexplained, None, because.astype(object))
        columns = {"user": ids[line], "rank": rank + 1, "item": item_ids[items[listed]]}
        return new_frame(columns | {"score": scores[listed], "because": because}, like=users)
