import numpy as np
import pytest
from scipy.spatial.distance import cdist

import nearkin
from nearkin import KNNRecommender

rng = np.random.default_rng(0)
TASTE = rng.normal(size=(150, 2)) @ rng.normal(size=(2, 60))
HAS = rng.random(TASTE.shape) < 0.35
USERS, ITEMS = np.nonzero(HAS)


@pytest.mark.parametrize("kind", ["item", "user"])
def test_lists_match_a_dense_calculation(kind):
    points = HAS.T if kind == "item" else HAS
    similarities = 1 - cdist(points, points, "cosine") - np.eye(len(points))
    scores = np.where(HAS, -np.inf, HAS @ similarities if kind == "item" else similarities @ HAS)
    model = KNNRecommender(kind=kind, n_neighbors=999).fit(USERS, ITEMS)
    listed = model.recommend_many(n=5)
    np.testing.assert_allclose(
        listed["score"].to_numpy().reshape(150, 5), -np.sort(-scores)[:, :5], rtol=1e-5
    )
    np.testing.assert_allclose(listed["score"], scores[listed["user"], listed["item"]], rtol=1e-5)
    assert model.recommend(7, 5).tolist() == listed["item"][35:40].to_list()
    if kind == "item":
        user, item, because = (listed[name].to_numpy() for name in ("user", "item", "because"))
        np.testing.assert_allclose(
            similarities[item, because], (similarities[item] * HAS[user]).max(axis=1), rtol=1e-5
        )
        np.testing.assert_allclose(
            similarities[3, model.similar_items(3, 4)], -np.sort(-similarities[3])[:4]
        )


@pytest.mark.parametrize("kind", ["item", "user"])
def test_ratings_beat_the_mean(kind):
    model = KNNRecommender(kind=kind, rating_neighbors=5, shrinkage=10).fit(
        USERS, ITEMS, TASTE[HAS]
    )
    predicted = model.predict(*np.nonzero(~HAS))
    assert np.sqrt(np.mean((predicted - TASTE[~HAS]) ** 2)) < 0.7 * TASTE.std()


EVENTS = [
    ("ann", "tea"),
    ("ann", 7),
    (("b", 2), "tea"),
    (("b", 2), 7),
    (("b", 2), "jam"),
    (3, "tea"),
    ("di", "gin"),
]


def test_any_ids_reasons_and_popularity(tmp_path):
    nearkin.save(KNNRecommender(min_support=1).fit(*zip(*EVENTS, strict=True)), tmp_path / "saved")
    model = nearkin.load(tmp_path / "saved")
    assert model.explain(3) == [
        "7: because you liked tea",
        "jam: because you liked tea",
        "gin: because it is popular",
    ]
    assert model.recommend(("b", 2)).tolist() == ["gin"]
    assert model.recommend("new", 2).tolist() == ["tea", 7]
    assert model.similar_items("gin").tolist() == []


def test_the_last_of_a_repeated_pair_counts_and_a_zero_rating_is_seen(tmp_path):
    once = KNNRecommender().fit([1, 2, 2], ["a", "a", "b"], [0, 4, 2])
    nearkin.save(
        KNNRecommender().fit([1, 2, 2, 1], ["a", "a", "b", "a"], [5, 4, 2, 0]), tmp_path / "saved"
    )
    repeated = nearkin.load(tmp_path / "saved")
    pairs = [1, 1, 9, 9], ["b", "new", "a", "new"]
    np.testing.assert_array_equal(repeated.predict(*pairs), once.predict(*pairs))
    assert once.predict([9], ["new"]).tolist() == [2]
    assert repeated.recommend(1).tolist() == ["b"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.fit([1, 2], [1]), "one length"),
        (lambda model: model.fit([1, None], [1, 2]), "users has a missing id"),
        (lambda model: model.fit([1], [1], [np.nan]), "ratings contains NaN"),
        (lambda model: model.fit([1], [1]).similar_items(2), "the item 2 is not known"),
        (lambda model: model.fit([1], [1]).predict([1], [1]), "fitted with ratings"),
        (lambda model: model.set_params(kind="both").fit([1], [1]), "kind"),
    ],
)
def test_errors_name_the_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call(KNNRecommender())


def test_neighbors_are_the_highest_cosines_with_ties_to_the_first_item():
    has = np.random.default_rng(1).random((12, 40)) < 0.4
    has[0] = True
    shared = has.T.astype(int) @ has
    closeness = shared**2 / has.sum(axis=0) - 99 * np.eye(40)
    model = KNNRecommender().fit(*np.nonzero(has))
    for item in range(40):
        expected = np.argsort(-closeness[item], kind="stable")[:6]
        assert model.similar_items(item, 6).tolist() == expected.tolist()


def test_a_best_seller_counts_only_towards_its_most_similar_candidates():
    items = np.arange(1, 31).repeat(np.arange(1, 31))  # Item i has i users, who also have item 0.
    users = np.arange(len(items))
    model = KNNRecommender(n_neighbors=1, min_support=1)
    model.fit(np.r_[users, users, -1], np.r_[items, 0 * items, 0])
    listed = model.recommend_many([-1], n=12)
    assert listed["item"].to_list() == list(range(30, 18, -1))
    assert listed["because"].to_list() == [0] * 10 + [None] * 2


@pytest.mark.parametrize("unit", ["D", "s", "ns"])
def test_a_time_is_one_id_in_any_unit(unit):
    days = np.array(["2020-01-01", "2020-01-01", "2020-01-02"], f"M8[{unit}]")
    model = KNNRecommender(min_support=1).fit(days, ["tea", "milk", "tea"])
    for day in (np.datetime64("2020-01-02"), np.datetime64("2020-01-02", "ns")):
        assert model.explain(day) == ["milk: because you liked tea"]


@pytest.mark.parametrize("change", [{"kind": "user"}, {"n_neighbors": 2}, {"min_support": 55}])
def test_changing_a_fitted_model_equals_fitting_it_so(change):
    changed = KNNRecommender().fit(USERS, ITEMS).set_params(**change)
    fitted = KNNRecommender(**change).fit(USERS, ITEMS)
    assert changed.recommend_many().equals(fitted.recommend_many())


@pytest.mark.parametrize("kind", ["item", "user"])
@pytest.mark.parametrize(("bad", "good"), [(-1, 1), (0, 1), (1, 5), (2, 9), (0, 400)])
def test_a_disliked_item_ranks_last_and_a_dislike_is_no_reason(kind, bad, good):
    users = [*"aabbccddef", "me", "you"]
    items = ["tea", "eel"] * 3 + ["tea", "bun", "bun", "bun", "tea", "eel"]
    ratings = [bad if item == "eel" else good for item in items]
    model = KNNRecommender(kind=kind).fit(users, items, ratings)
    assert model.recommend("me").tolist() == ["bun", "eel"]
    assert model.explain("me")[-1] == "eel: because nothing better is left"
    assert model.recommend("new").tolist() == ["tea", "bun", "eel"]
    assert model.explain("you") == ["tea: because it is popular", "bun: because it is popular"]


@pytest.mark.parametrize("kind", ["item", "user"])
def test_what_divides_opinion_goes_to_those_who_would_like_it(kind):
    model = KNNRecommender(kind=kind).fit(USERS, ITEMS, np.where(TASTE[HAS] > 0, 5, 1))
    listed = model.recommend_many(n=3)
    assert np.mean(TASTE[listed["user"], listed["item"]] > 0) > 0.9


def test_small_amounts_are_no_dislikes():
    plays = np.random.default_rng(0).geometric(0.5, len(USERS))
    assert not KNNRecommender().fit(USERS, ITEMS, plays)._interactions.is_dislike.any()


@pytest.mark.parametrize("kind", ["item", "user"])
@pytest.mark.parametrize("hub_size", [1, 10, 60])
def test_hubs_change_no_neighbor(kind, hub_size, monkeypatch):
    events = np.arange(400).repeat(4), np.random.default_rng(0).zipf(1.3, 1600) % 150
    expected = KNNRecommender(kind=kind).fit(*events)._top_n.similarities
    monkeypatch.setattr("nearkin.rules.recommend.top_n._HUB_SIZE", hub_size)
    assert (KNNRecommender(kind=kind).fit(*events)._top_n.similarities != expected).nnz == 0
