"""Recommendation by neighbours, behind scikit-learn's conventions."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, check_is_fitted

from nearkin.estimators.base import Transactional, estimator_dataclass, on_snapshot
from nearkin.rules.recommend.interactions import Interactions
from nearkin.rules.recommend.ratings import RatingModel
from nearkin.rules.recommend.top_n import USUAL_SUPPORT, TopN
from nearkin.rules.tables.vocabulary import as_ids
from nearkin.utils.checks import check_amount, check_count
from nearkin.utils.devices import all_on_host
from nearkin.utils.errors import InputError
from nearkin.utils.locks import cached_property
from nearkin.utils.threads import thread_count


def _one(id_: Any) -> np.ndarray:
    return as_ids([id_], "the id")


@estimator_dataclass
class KNNRecommender(Transactional, BaseEstimator):
    """Recommend items and predict ratings, from the neighbours of items or of users.

    Lists use the cosine of who has what, leaving out dislikes. Predicted ratings use the shrunk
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
    min_support: int = USUAL_SUPPORT
    rating_neighbors: int = 40
    shrinkage: float = 100.0
    n_jobs: int | None = None

    def fit(self, users: Any, items: Any, ratings: Any = None) -> Self:
        """Learn from events, or from ratings. Of a repeated (user, item) pair, the last counts."""
        users, items, ratings = all_on_host(users, items, ratings)
        if ratings is not None:
            ratings = check_array(ratings, dtype=np.float64, ensure_2d=False, input_name="ratings")
        with self._changed() as fresh:
            fresh._set_interactions(Interactions.of(users, items, ratings))
        return self

    def set_params(self, **params: Any) -> Self:
        """A fitted model finds its neighbours again if they depend on what changed."""
        with self._changed() as fresh:
            BaseEstimator.set_params(fresh, **params)
            if hasattr(self, "_interactions") and params.keys() & {
                "kind",
                "n_neighbors",
                "min_support",
            }:
                fresh._set_interactions(self._interactions)
        return self

    def _set_interactions(self, interactions: Interactions, similarities: Any = None) -> None:
        check_count("rating_neighbors", self.rating_neighbors)
        check_amount("shrinkage", self.shrinkage)
        self.__dict__.pop("_ratings", None)
        self._interactions, self.users_, self.items_ = (
            interactions,
            interactions.users.ids,
            interactions.items.ids,
        )
        settings = self.kind, self.n_neighbors, self.min_support, self.n_jobs
        self._top_n = TopN(interactions, *settings, similarities)

    def _fitted_top_n(self) -> TopN:
        check_is_fitted(self)
        self._top_n.n_jobs = self.n_jobs
        return self._top_n

    @on_snapshot
    def recommend(self, user: Any, n: int = 10) -> np.ndarray:
        """Return up to n unseen items, best first. A new user gets the most popular."""
        items = self._fitted_top_n().top(self._interactions.users.numbers(_one(user)), n)[0][0]
        return self.items_[items[items >= 0]]

    @on_snapshot
    def recommend_many(self, users: Any = None, n: int = 10) -> Any:
        """Return a frame of `user`, `rank`, `item`, `score` and `because`; by default for all.

        `because` is the user's own item that adds most to the score or, with user neighbours, the
        user who does. It is missing where popularity filled the place.
        """
        return self._fitted_top_n().frame(users, n)

    @on_snapshot
    def explain(self, user: Any, n: int = 10) -> list[str]:
        """Return `recommend` as sentences, such as "Heat: because you liked Casino"."""
        top_n, line = self._fitted_top_n(), self._interactions.users.numbers(_one(user))
        items, _, sources = (each[0] for each in top_n.top(line, n))

        def reason(item: int, source: int) -> str:
            if source < 0:
                return "nothing better is left" if top_n.is_shunned[item] else "it is popular"
            if self.kind == "user":
                return f"{self.users_[source]} is like you, and has it"
            verb = "liked" if top_n.likes[line[0], source] == 1 else "rated"
            return f"you {verb} {self.items_[source]}"

        return [
            f"{self.items_[i]}: because {reason(i, s)}"
            for i, s in zip(items, sources, strict=True)
            if i >= 0
        ]

    @on_snapshot
    def similar_items(self, item: Any, n: int = 10) -> np.ndarray:
        """Return up to n items that share users with this one, the most similar first."""
        top_n = self._fitted_top_n()
        if (numbers := self._interactions.items.numbers(_one(item)))[0] < 0:
            raise InputError(f"the item {item!r} is not known")
        ids, cosines = top_n.most_alike("item", numbers, check_count("n", n))
        return self.items_[ids[cosines > 0]]

    @cached_property
    def _ratings(self) -> RatingModel:
        return RatingModel(self._interactions)

    @on_snapshot
    def predict(self, users: Any, items: Any) -> np.ndarray:
        """Return a rating for each pair. An unknown user or item counts as an average one."""
        check_is_fitted(self)
        if not self._interactions.has_ratings:
            raise InputError("predict needs a model fitted with ratings; for events, use recommend")
        users, items = all_on_host(users, items)
        users = self._interactions.users.numbers(as_ids(users, "users"))
        items = self._interactions.items.numbers(as_ids(items, "items"))
        if len(users) != len(items):
            raise InputError(f"there are {len(users)} users for {len(items)} items")
        rule = self.kind, self.rating_neighbors, float(self.shrinkage)
        return self._ratings.predict(users, items, *rule, thread_count(self.n_jobs))
