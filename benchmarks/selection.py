"""Choosing k, the decision rules and the learned metric, on real tables."""

import numpy as np
from sklearn import neighbors
from sklearn.model_selection import GridSearchCV

from benchmarks import data
from benchmarks.timing import best_seconds
from nearkin import KNeighborsClassifier, KNeighborsClassifierCV, KNeighborsRegressor, MetricLearner


def choosing_k():
    X, y = data.letter()
    grid = {"n_neighbors": range(1, 31), "weights": ["uniform", "distance"]}
    ours = KNeighborsClassifierCV(**grid, cv=5)
    theirs = GridSearchCV(neighbors.KNeighborsClassifier(), grid, cv=5, n_jobs=-1)
    fast, slow = best_seconds(lambda: ours.fit(X, y)), best_seconds(lambda: theirs.fit(X, y), 1)
    yield (
        "Letter, 30 k × 2 weights × 5 folds",
        f"{fast:.2f} s; GridSearchCV {slow:.1f} s; {slow / fast:.0f}x",
    )
    yield "The best score of each", f"{ours.best_score_:.4f}; {theirs.best_score_:.4f}"


def decision_rules():
    """The search is quickest on few columns, so that is where a rule's cost shows most."""
    X, Q = data.gaussian(200_000, 3, 200_000)
    y = np.arange(len(X)) % 5

    def seconds(model, sample_weight=None):
        model.fit(X, y, sample_weight)
        return best_seconds(lambda: model.predict(Q))

    times = {
        **{
            w: seconds(KNeighborsClassifier(10, weights=w))
            for w in ("distance^2", "gaussian", "cosine", "rank")
        },
        "include_ties": seconds(KNeighborsClassifier(10, include_ties=True)),
        "alert_class": seconds(KNeighborsClassifier(10, alert_class=1, class_weight="balanced")),
        "sample_weight with zeros": seconds(KNeighborsClassifier(10), y),
        "median": seconds(KNeighborsRegressor(10, aggregate="median", weights="distance")),
    }
    slowest, plain = max(times, key=times.get), seconds(KNeighborsClassifier(10))
    yield "The slowest rule, against a uniform vote", f"{slowest}: {times[slowest] / plain:.1f}x"


def learned_metric():
    X, y = data.letter()
    mapped = MetricLearner().fit(X[:16_000], y[:16_000]).transform(X)
    model = KNeighborsClassifier(weights="distance^2").fit(mapped[:16_000], y[:16_000])
    yield (
        "Letter with MetricLearner, last 4,000 rows",
        f"accuracy {model.score(mapped[16_000:], y[16_000:]):.3f}",
    )
    X, y = data.adult()
    yield (
        "MetricLearner on adult, one-hot",
        f"{best_seconds(lambda: MetricLearner().fit(X, y), 1):.1f} s",
    )


STUDIES = {
    "choosing k": choosing_k,
    "decision rules": decision_rules,
    "learned metric": learned_metric,
}
