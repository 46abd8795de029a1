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
from nearkin.utils.containers.devices import all_on_host
from nearkin.utils.docstrings import fill_docstring
from nearkin.utils.errors import InputError
from nearkin.utils.locks import cached_property
from nearkin.utils.threads import thread_count


def _one(id_: Any) -> np.ndarray:
    return as_ids([id_], "the id")


@fill_docstring
@estimator_dataclass
class KNNRecommender(Transactional, BaseEstimator):
    """Recommend items and predict ratings, from the neighbours of items or of users.

    Lists use the cosine of who has what, leaving out dislikes. Predicted ratings use the shrunk
    cosine of what user and item biases leave unexplained.

    Parameters
    ----------
    kind : {"item", "user"}, default="item"
        "item" goes by the items that are like those a user has, and "user" by what similar users
        have.
    n_neighbors : int, default=20
        For lists: the number of neighbours of each candidate item, or of each user.
    min_support : int, default=3
        An item that fewer users than this like is recommended only to fill a list.
    rating_neighbors : int, default=40
        For ratings: the number of similar items, or users, behind each prediction.
    shrinkage : float, default=100.0
        For ratings: a similarity from n shared raters is multiplied by n / (n + shrinkage).
    %(n_jobs)s

    Attributes
    ----------
    users_ : ndarray of shape (n_users,)
        The ids of the users seen in `fit`.
    items_ : ndarray of shape (n_items,)
        The ids of the items seen in `fit`.

    Examples
    --------
    >>> from nearkin import KNNRecommender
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

    @fill_docstring
    def fit(self, users: Any, items: Any, ratings: Any = None) -> Self:
        """Learn from events, such as purchases, or from ratings.

        Parameters
        ----------
        users : array-like of shape (n_interactions,)
            The user of each interaction. Ids may be of any hashable type.
        items : array-like of shape (n_interactions,)
            The item of each interaction. Of a repeated (user, item) pair, the last counts.
        ratings : array-like of shape (n_interactions,), default=None
            The rating of each interaction. None makes each one a plain event.

        Returns
        -------
        %(self)s

        Examples
        --------
        >>> from nearkin import KNNRecommender
        >>> model = KNNRecommender().fit([1, 1, 2], ["milk", "tea", "tea"], ratings=[4, 5, 3])
        >>> model.items_.tolist()
        ['milk', 'tea']
        """
        users, items, ratings = all_on_host(users, items, ratings)
        if ratings is not None:
            ratings = check_array(ratings, dtype=np.float64, ensure_2d=False, input_name="ratings")
        with self._changed() as fresh:
            fresh._set_interactions(Interactions.of(users, items, ratings))
        return self

    @fill_docstring
    def set_params(self, **params: Any) -> Self:
        """Change parameters. A fitted model finds its neighbours again if it needs to.

        Parameters
        ----------
        **params : dict
            The new values, under the names that the constructor takes.

        Returns
        -------
        %(self)s

        Examples
        --------
        >>> from nearkin import KNNRecommender
        >>> model = KNNRecommender(min_support=1).fit([1, 1, 2], ["tea", "milk", "tea"])
        >>> model.set_params(kind="user").explain(2)
        ['milk: because 1 is like you, and has it']
        """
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
        """Recommend to one user some items that they have not seen.

        Parameters
        ----------
        user : hashable
            The user's id. A user who was not seen in `fit` gets the most popular items.
        n : int, default=10
            The most items to return.

        Returns
        -------
        items : ndarray of shape (n_recommended,)
            The ids of up to `n` items, best first.

        Examples
        --------
        >>> from nearkin import KNNRecommender
        >>> model = KNNRecommender(min_support=1).fit([1, 1, 2], ["tea", "milk", "tea"])
        >>> model.recommend(2).tolist()
        ['milk']
        """
        items = self._fitted_top_n().top(self._interactions.users.numbers(_one(user)), n)[0][0]
        return self.items_[items[items >= 0]]

    @on_snapshot
    def recommend_many(self, users: Any = None, n: int = 10) -> Any:
        """Recommend unseen items to many users at once.

        Parameters
        ----------
        users : array-like of shape (n_queries,), default=None
            The users' ids. None means all the users seen in `fit`.
        n : int, default=10
            The most items for each user.

        Returns
        -------
        recommendations : data frame
            One row for each user and item, with the columns `user`, `rank` (from 1), `item`,
            `score` and `because`. The last is the user's own item that adds most to the score or,
            with ``kind="user"``, the user who does. It is missing where popularity filled the
            place. The frame is pandas' if `users` is, and otherwise polars'.

        Examples
        --------
        >>> from nearkin import KNNRecommender
        >>> model = KNNRecommender(min_support=1).fit([1, 1, 2], ["tea", "milk", "tea"])
        >>> model.recommend_many().select("user", "item", "because").rows()
        [(2, 'milk', 'tea')]
        """
        return self._fitted_top_n().frame(users, n)

    @on_snapshot
    def explain(self, user: Any, n: int = 10) -> list[str]:
        """Return one user's recommendations as sentences, each with its reason.

        Parameters
        ----------
        user : hashable
            The user's id. A user who was not seen in `fit` gets the most popular items.
        n : int, default=10
            The most items to explain.

        Returns
        -------
        sentences : list of str
            One for each item that `recommend` gives, in the same order.

        Examples
        --------
        >>> from nearkin import KNNRecommender
        >>> KNNRecommender(min_support=1).fit([1, 1, 2], ["tea", "milk", "tea"]).explain(2)
        ['milk: because you liked tea']
        """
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
        """Find the items that are most like one item, by the cosine of who has them.

        Parameters
        ----------
        item : hashable
            The id of an item that was seen in `fit`.
        n : int, default=10
            The most items to return.

        Returns
        -------
        items : ndarray of shape (n_similar,)
            The ids of up to `n` items that share users with this one, the most similar first.

        Examples
        --------
        >>> from nearkin import KNNRecommender
        >>> model = KNNRecommender(min_support=1).fit([1, 1, 2], ["tea", "milk", "jam"])
        >>> model.similar_items("tea").tolist()
        ['milk']
        """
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
        """Predict the rating of each (user, item) pair. It needs a model fitted with ratings.

        Parameters
        ----------
        users : array-like of shape (n_queries,)
            The user of each pair. An unknown user counts as an average one.
        items : array-like of shape (n_queries,)
            The item of each pair. An unknown item counts as an average one.

        Returns
        -------
        ratings : ndarray of shape (n_queries,)
            The predictions, within the range of the ratings seen in `fit`.

        Examples
        --------
        >>> from nearkin import KNNRecommender
        >>> model = KNNRecommender().fit([1, 1, 2], ["tea", "milk", "tea"], ratings=[5, 2, 5])
        >>> model.predict([2], ["milk"]).round()
        array([4.])
        """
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
