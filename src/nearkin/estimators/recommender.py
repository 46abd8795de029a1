"""Recommendation by neighbours. Everything stays sparse."""

from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, check_is_fitted

from nearkin.estimators.base import Transactional, parameters
from nearkin.estimators.parameters import check_between, check_choice, check_count
from nearkin.estimators.tables import new_frame
from nearkin.estimators.vocabulary import Vocabulary, as_ids
from nearkin.kernels.recommend import Links, correct_ratings, most_alike, top_products
from nearkin.search.threads import for_each, spans, thread_count

_BIAS_ROUNDS = 10
_USER_PRIOR, _ITEM_PRIOR = 10, 5  # as if each had this many more ratings, all as expected
_DAMPING = 0.03  # the weight of "no correction" beside the neighbours
_REACH = 10  # an item speaks for at most this many times n_neighbors candidates
_DISLIKED = 0.25  # the weight of an item that its user rated below their own mean


def _links(matrix: Any) -> Links:
    return Links(
        matrix.indptr.astype(np.int64),
        matrix.indices.astype(np.int32, copy=False),
        matrix.data.astype(np.float32, copy=False),
    )


def _with_values(matrix: Any, values: np.ndarray) -> Any:
    return sparse.csr_array(
        (values.astype(np.float32, copy=False), matrix.indices, matrix.indptr), matrix.shape
    )


def _strongest(matrix: Any, count: int) -> Any:
    """Keep the `count` highest entries of each line. This changes `matrix`."""
    for line in np.flatnonzero(np.diff(matrix.indptr) > count):
        weights = matrix.data[slice(*matrix.indptr[line : line + 2])]
        weights[np.argsort(-weights, kind="stable")[count:]] = 0
    matrix.eliminate_zeros()
    return matrix


def _one(id_: Any) -> np.ndarray:
    return as_ids([id_], "the id")


@parameters
class KNNRecommender(Transactional, BaseEstimator):
    """Recommend items and predict ratings, from the neighbours of items or of users.

    Lists use the cosine of who has what, whatever the ratings. Predicted ratings use the shrunk
    cosine of what user and item biases leave unexplained.

    Parameters
    ----------
    kind : {"item", "user"}, default="item"
    n_neighbors : int, default=20
        For lists: the neighbours of each candidate item, or of each user.
    min_support : int, default=3
        An item with fewer users than this is recommended only to fill a list.
    rating_neighbors : int, default=40
    shrinkage : float, default=100
        For ratings: a similarity from n shared raters is multiplied by n / (n + shrinkage).
    n_jobs : int, optional

    Examples
    --------
    >>> users, items = [1, 1, 2, 2, 3], ["tea", "milk", "tea", "milk", "tea"]
    >>> KNNRecommender(min_support=1).fit(users, items).recommend(3, n=1).tolist()
    ['milk']
    """

    kind: str = "item"
    n_neighbors: int = 20
    min_support: int = 3
    rating_neighbors: int = 40
    shrinkage: float = 100.0
    n_jobs: int | None = None

    def fit(self, users: Any, items: Any, ratings: Any = None) -> Self:
        """Learn from events, or from ratings. Of a repeated (user, item) pair, the last counts."""
        users, items = as_ids(users, "users"), as_ids(items, "items")
        if ratings is not None:
            ratings = check_array(ratings, dtype=np.float64, ensure_2d=False, input_name="ratings")
        if (
            not len(users)
            or items.shape != users.shape
            or (ratings is not None and ratings.shape != users.shape)
        ):
            raise ValueError(
                "users, items and any ratings must be flat lists of one length, above 0"
            )
        (known_users, rows), (known_items, columns) = (
            Vocabulary.of(users, "users"),
            Vocabulary.of(items, "items"),
        )
        shape = len(known_users), len(known_items)
        if ratings is not None:
            last = (
                len(rows)
                - 1
                - np.unique((rows * np.int64(shape[1]) + columns)[::-1], return_index=True)[1]
            )
            rows, columns, ratings = rows[last], columns[last], ratings[last]
        table = sparse.csr_array(
            (np.ones(len(rows), bool) if ratings is None else ratings, (rows, columns)), shape
        )
        with self._changed() as fresh:
            fresh._set_table(known_users.ids, known_items.ids, table, None)
        return self

    def set_params(self, **params: Any) -> Self:
        """A fitted model finds its neighbours again if they depend on what changed."""
        with self._changed() as fresh:
            BaseEstimator.set_params(fresh, **params)
            if hasattr(self, "_table") and params.keys() & {"kind", "n_neighbors", "min_support"}:
                fresh._set_table(self.users_, self.items_, self._table, None)
        return self

    def _set_table(
        self, users: np.ndarray, items: np.ndarray, table: Any, similarities: Any
    ) -> None:
        """`table` has a line for each user: ratings, or booleans for events."""
        check_choice("kind", self.kind, ("item", "user"))
        for name in ("n_neighbors", "min_support", "rating_neighbors"):
            check_count(name, getattr(self, name))
        check_between("shrinkage", self.shrinkage, -1e-300, np.inf)
        for stale in ("_residuals", "_by_item"):
            self.__dict__.pop(stale, None)
        self.users_, self.items_, self._table = users, items, table
        self._users, self._items = Vocabulary(users), Vocabulary(items)
        self._support = np.bincount(table.indices, minlength=len(items))
        self._popular = np.argsort(-self._support, kind="stable").astype(np.int32)
        likes = np.ones(table.nnz, np.float32)
        if table.dtype != bool:
            counts = np.diff(table.indptr)
            means = np.add.reduceat(table.data, table.indptr[:-1]) / counts
            likes[table.data < means.repeat(counts) - 1e-9] = _DISLIKED
        self._likes = _with_values(table, likes)
        self._seen = _links(self._likes)
        self._similarities = self._find_neighbours() if similarities is None else similarities
        if self.kind == "item":
            candidates = _strongest(self._similarities.T.tocsr(), _REACH * self.n_neighbors)
            self._factors = self._seen, _links(candidates)
        else:
            supported = _with_values(
                table, likes * (self._support >= self.min_support)[table.indices]
            ).copy()
            supported.eliminate_zeros()
            self._factors = _links(self._similarities), _links(supported)

    @cached_property
    def _by_item(self) -> Links:
        return _links(self._likes.tocsc())

    def _most_alike(
        self, lines: np.ndarray, by_line: Links, by_column: Links, k: int
    ) -> tuple[np.ndarray, np.ndarray]:
        count = len(by_line.starts) - 1
        shape, lines = (len(lines), min(k, count)), lines.astype(np.int32)
        ids, cosines = np.empty(shape, np.int32), np.empty(shape)

        def find(part: slice) -> None:
            scratch = np.zeros(count, np.int32), np.empty(count + 1, np.int32)
            most_alike(lines[part], by_line, by_column, *scratch, ids[part], cosines[part])

        for_each(find, spans(len(lines), 256), thread_count(self.n_jobs))
        return ids, cosines

    def _find_neighbours(self) -> Any:
        """Return the similarities of each item's or user's neighbours, as a sparse matrix."""
        if self.kind == "item":
            lines = np.flatnonzero(self._support >= self.min_support)
            count, tables = len(self._items), (self._by_item, self._seen)
        else:
            lines = np.arange(len(self._users))
            count, tables = len(self._users), (self._seen, self._by_item)
        ids, cosines = self._most_alike(lines, *tables, self.n_neighbors)
        shares = cosines > 0
        places = lines.repeat(shares.sum(axis=1)), ids[shares]
        return sparse.csr_array((cosines[shares].astype(np.float32), places), (count, count))

    def _top(self, lines: np.ndarray, n: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        count, shape = len(self._items), (len(lines), min(check_count("n", n), len(self._items)))
        out = np.empty(shape, np.int32), np.empty(shape, np.float32), np.empty(shape, np.int32)
        threads = thread_count(self.n_jobs)

        def score(part: slice) -> None:
            scratch = (
                np.zeros(count, np.float32),
                np.zeros(count, np.float32),
                np.zeros(count, np.int32),
                np.empty(count + 1, np.int32),
            )
            top_products(
                lines[part],
                *self._factors,
                self._seen,
                self._popular,
                *scratch,
                *(each[part] for each in out),
            )

        for_each(score, spans(len(lines), min(2000, -(-len(lines) // threads) + 64)), threads)
        return out

    def recommend(self, user: Any, n: int = 10) -> np.ndarray:
        """Return up to n unseen items, best first. A new user gets the most popular."""
        check_is_fitted(self)
        items = self._top(self._users.numbers(_one(user)), n)[0][0]
        return self.items_[items[items >= 0]]

    def recommend_many(self, users: Any = None, n: int = 10) -> Any:
        """Return a frame of `user`, `rank`, `item`, `score` and `because`; by default for all.

        `because` is the user's own item that adds most to the score or, with user neighbours, the
        user who does. It is missing where popularity filled the place.
        """
        check_is_fitted(self)
        ids = self.users_ if users is None else as_ids(users, "users")
        lines = np.arange(len(ids), dtype=np.int32) if users is None else self._users.numbers(ids)
        items, scores, sources = self._top(lines, n)
        line, rank = np.nonzero(listed := items >= 0)
        because = (self.items_ if self.kind == "item" else self.users_)[sources[listed]]
        if (unexplained := sources[listed] < 0).any():
            because = np.where(unexplained, None, because.astype(object))
        columns = {
            "user": ids[line],
            "rank": rank + 1,
            "item": self.items_[items[listed]],
            "score": scores[listed],
        }
        return new_frame(columns | {"because": because}, like=users)

    def explain(self, user: Any, n: int = 10) -> list[str]:
        """Return `recommend` as sentences, such as "Heat: because you liked Casino"."""
        check_is_fitted(self)
        line = self._users.numbers(_one(user))
        items, _, sources = (each[0] for each in self._top(line, n))

        def reason(source: int) -> str:
            if source < 0:
                return "it is popular"
            if self.kind == "user":
                return f"{self.users_[source]} is like you, and has it"
            verb = "liked" if self._likes[line[0], source] == 1 else "rated"
            return f"you {verb} {self.items_[source]}"

        return [
            f"{self.items_[i]}: because {reason(s)}"
            for i, s in zip(items, sources, strict=True)
            if i >= 0
        ]

    def similar_items(self, item: Any, n: int = 10) -> np.ndarray:
        """Return up to n items that share users with this one, the most similar first."""
        check_is_fitted(self)
        if (numbers := self._items.numbers(_one(item)))[0] < 0:
            raise ValueError(f"the item {item!r} is not known")
        ids, cosines = self._most_alike(numbers, self._by_item, self._seen, check_count("n", n))
        return self.items_[ids[cosines > 0]]

    @cached_property
    def _residuals(self) -> tuple[float, np.ndarray, np.ndarray, Links, Links]:
        """The mean, the biases with a last 0 for the unknown, and what they leave, both ways."""
        table, counts = self._table, np.diff(self._table.indptr)
        rows, columns = np.arange(len(counts)).repeat(counts), table.indices
        centred, user_biases = (
            table.data - (mean := float(table.data.mean())),
            np.zeros(len(counts)),
        )
        for _ in range(_BIAS_ROUNDS):
            item_biases = np.bincount(columns, centred - user_biases[rows]) / (
                self._support + _ITEM_PRIOR
            )
            user_biases = np.bincount(rows, centred - item_biases[columns]) / (counts + _USER_PRIOR)
        left = _with_values(table, centred - user_biases[rows] - item_biases[columns])
        return (
            mean,
            np.append(user_biases, 0),
            np.append(item_biases, 0),
            _links(left),
            _links(left.T.tocsr()),
        )

    def predict(self, users: Any, items: Any) -> np.ndarray:
        """Return a rating for each pair. An unknown user or item counts as an average one."""
        check_is_fitted(self)
        if self._table.dtype == bool:
            raise ValueError("predict needs a model fitted with ratings; for events, use recommend")
        rows, columns = (
            self._users.numbers(as_ids(users, "users")),
            self._items.numbers(as_ids(items, "items")),
        )
        if len(rows) != len(columns):
            raise ValueError(f"there are {len(rows)} users for {len(columns)} items")
        mean, user_biases, item_biases, by_user, by_item = self._residuals
        ratings = mean + user_biases[rows] + item_biases[columns]
        targets, raters, by_target, by_rater = (
            (columns, rows, by_item, by_user)
            if self.kind == "item"
            else (rows, columns, by_user, by_item)
        )
        known = np.flatnonzero((rows >= 0) & (columns >= 0))
        known = known[np.argsort(targets[known], kind="stable")]
        norms = np.sqrt(
            np.add.reduceat(by_target.weights.astype(np.float64) ** 2, by_target.starts[:-1])
        )

        def correct(part: slice) -> None:
            some, k = known[part], self.rating_neighbors
            scratch = (
                np.zeros(len(norms)),
                np.zeros(len(norms), np.int32),
                np.empty(k),
                np.empty(k, np.int64),
            )
            settings, out = (norms, float(self.shrinkage), _DAMPING), np.empty(len(some))
            correct_ratings(
                targets[some], raters[some], by_target, by_rater, *settings, *scratch, out
            )
            ratings[some] += out

        for_each(correct, spans(len(known), 2000), thread_count(self.n_jobs))
        return np.clip(ratings, self._table.data.min(), self._table.data.max())
