"""Imputing, resampling, outliers and recommendation, beside the libraries that do them."""

import multiprocessing
import warnings
from functools import partial

import numpy as np
from scipy import sparse
from sklearn import impute, neighbors
from sklearn.metrics import roc_auc_score

import nearkin
from benchmarks import data
from benchmarks.timing import best_seconds, peak_megabytes, race


def _race(ours, peers, runs=3):
    ours()
    fast, (name, slow) = best_seconds(ours, runs), race(peers, runs)
    return f"{fast:.3g} s; {name} {slow:.3g} s; {slow / fast:.1f}x"


def _with_gaps(values, share):
    return np.where(np.random.default_rng(0).random(values.shape) < share, np.nan, values)


def _impute_many():
    values = _with_gaps(np.resize(data.outliers("campaign")[0], (200_000, 62)), 0.05)
    fill = partial(nearkin.KNNImputer().fit_transform, values)
    times = []
    megabytes = peak_megabytes(lambda: times.append(best_seconds(fill, 1)))[1]
    return f"{times[0]:.0f} s; peak {megabytes:.0f} MB beyond the input"


def imputing():
    for share in (0.05, 0.3):
        values = _with_gaps(data.outliers("campaign")[0][:20_000], share)
        ours, theirs = (partial(m.KNNImputer().fit_transform, values) for m in (nearkin, impute))
        yield (
            f"KNNImputer, campaign 20,000 rows, {share:.0%} missing",
            _race(ours, {"scikit-learn": theirs}, 2),
        )


def imputing_many():
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        yield "KNNImputer, 200,000 × 62, 5% missing", pool.apply(_impute_many)


def gower():
    import pandas as pd
    from sklearnex.neighbors import NearestNeighbors

    frame = pd.read_csv(data.path_of("tables", "adult.data"), header=None, na_values=" ?")
    frame, one_hot = frame.iloc[:, :-1], data.adult()[0].astype(np.float32)
    one_hot /= np.ptp(one_hot, axis=0)
    peer, rows = NearestNeighbors(n_neighbors=10, algorithm="brute", n_jobs=-1), slice(20_000)
    for name, queries in (("all rows", rows), ("12,561 other rows", slice(20_000, None))):
        yield (
            f"Gower, 20,000 rows of adult as a frame, {name}",
            _race(
                lambda q=queries: nearkin.Index(frame[rows], "gower").search(frame[q]),
                {
                    "intelex, one-hot": lambda q=queries: peer.fit(one_hot[rows]).kneighbors(
                        one_hot[q]
                    )
                },
            ),
        )


def resampling():
    from imblearn import over_sampling, under_sampling

    X, y = data.outliers("campaign")
    for module, name, rows in [
        (over_sampling, "SMOTE", len(y)),
        (over_sampling, "ADASYN", len(y)),
        (under_sampling, "EditedNearestNeighbours", len(y)),
        (under_sampling, "TomekLinks", len(y)),
        (under_sampling, "CondensedNearestNeighbour", 4000),
    ]:
        ours, theirs = (
            partial(getattr(m, name)().fit_resample, X[:rows], y[:rows]) for m in (nearkin, module)
        )
        yield f"{name}, campaign {rows:,} rows", _race(ours, {"imbalanced-learn": theirs}, 5)


def outliers():
    from pyod.models.knn import KNN
    from sklearnex import neighbors as intelex

    X = data.table("cover", standardize=True)[0]
    peers = {
        name: partial(m.LocalOutlierFactor(n_jobs=-1).fit, X)
        for name, m in (("intelex", intelex), ("scikit-learn", neighbors))
    }
    yield (
        "LocalOutlierFactor, cover standardised",
        _race(partial(nearkin.LocalOutlierFactor().fit, X), peers, 2),
    )
    peers = {
        "intelex": lambda: intelex.NearestNeighbors(n_neighbors=20, n_jobs=-1).fit(X).kneighbors(),
        "pyod": partial(KNN(n_neighbors=20, n_jobs=-1).fit, X),
    }
    yield (
        "KNNOutlierDetector, k = 20, the same",
        _race(partial(nearkin.KNNOutlierDetector(20).fit, X), peers, 2),
    )
    scores = [
        roc_auc_score(
            data.outliers(name)[1],
            nearkin.KNNOutlierDetector().fit(data.table(name, True)[0]).outlier_scores_,
        )
        for name in ("cover", "campaign", "annthyroid", "cardio", "satimage-2")
    ]
    yield "Its defaults on five standardised sets", f"mean ROC AUC {np.mean(scores):.3f}"


def with_implicit(users, items):
    from implicit.nearest_neighbours import CosineRecommender

    table = sparse.csr_matrix((np.ones(len(users)), (users, items)))
    table.data[:] = 1
    with warnings.catch_warnings(action="ignore"):
        model = CosineRecommender()
        model.fit(table, show_progress=False)
        return model.recommend(np.arange(table.shape[0]), table, 10)


def _quality(users, items, ratings, seed):
    known = np.random.default_rng(seed).random(len(users)) < 0.8
    model = nearkin.KNNRecommender().fit(users[known], items[known], ratings[known])
    misses = model.predict(users[~known], items[~known]) - ratings[~known]
    relevant, worth = ~known & (ratings >= 4), 1 / np.log2(np.arange(2, 12))
    gains = [
        worth @ np.isin(model.recommend(user), liked) / worth[: len(liked)].sum()
        for user in np.unique(users[relevant])
        for liked in [items[relevant & (users == user)]]
    ]
    return np.sqrt(np.mean(misses**2)), np.mean(gains)


def recommending():
    users, items, ratings = data.movielens()
    rmse, ndcg = np.mean([_quality(users, items, ratings, seed) for seed in range(3)], axis=0)
    yield "KNNRecommender on MovieLens, three 80/20 splits", f"RMSE {rmse:.3f}; NDCG@10 {ndcg:.3f}"
    numbered = [np.unique(ids, return_inverse=True)[1] for ids in (users, items)]
    for title, events in (("MovieLens", numbered), ("10 million events", data.long_tail_events())):
        ours = partial(lambda pair: nearkin.KNNRecommender().fit(*pair).recommend_many(), events)
        runs = 3 if title == "MovieLens" else 1
        yield (
            f"Fit and top 10 for all users, {title}",
            _race(ours, {"implicit": partial(with_implicit, *events)}, runs),
        )


STUDIES = {
    "job: Gower": gower,
    "job imputing": imputing,
    "job many rows": imputing_many,
    "job resampling": resampling,
    "job outliers": outliers,
    "job recommending": recommending,
}
