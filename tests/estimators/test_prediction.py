import numpy as np
import pandas as pd
import pytest
from sklearn import neighbors as peer
from sklearn.exceptions import NotFittedError

import nearkin
from nearkin.rules import batches

rng = np.random.default_rng(0)
X, Q = rng.normal(size=(300, 5)), rng.normal(size=(40, 5))
LABELS, TARGETS = rng.choice(["ant", "bee", "cat"], 300), rng.normal(size=(300, 2))


def column(*values):
    return np.array(values, float)[:, None]


@pytest.mark.parametrize("weights", ["uniform", "distance", lambda d: np.exp(-d)])
@pytest.mark.parametrize("queries", [Q, None], ids=["new rows", "leave one out"])
def test_results_are_scikit_learns(weights, queries, monkeypatch):
    monkeypatch.setattr(batches, "BATCH_NEIGHBORS", 100)
    ours, theirs = (
        m.KNeighborsClassifier(6, weights=weights).fit(X, LABELS) for m in (nearkin, peer)
    )
    assert (ours.predict(queries) == theirs.predict(queries)).all()
    np.testing.assert_allclose(ours.predict_proba(queries), theirs.predict_proba(queries))
    for y in (TARGETS, TARGETS[:, 0]):
        ours, theirs = (
            m.KNeighborsRegressor(6, weights=weights).fit(X, y) for m in (nearkin, peer)
        )
        np.testing.assert_allclose(ours.predict(queries), theirs.predict(queries))


def test_nearest_neighbors_matches_scikit_learn():
    ours, theirs = (m.NearestNeighbors(radius=1.5).fit(X) for m in (nearkin, peer))
    assert (ours.kneighbors(Q)[1] == theirs.kneighbors(Q)[1]).all()
    found = (model.radius_neighbors(Q, sort_results=True)[1] for model in (ours, theirs))
    assert all(np.array_equal(*pair) for pair in zip(*found, strict=True))


def test_no_cancellation_on_timestamps():
    rows = 1.7e9 + column(0, 1, 3)
    assert nearkin.KNeighborsClassifier(1).fit(rows, [0, 1, 2]).predict(rows).tolist() == [0, 1, 2]


def test_rows_at_distance_zero_share_the_whole_vote():
    model = nearkin.KNeighborsRegressor(3, weights="distance").fit(column(0, 0, 1), [1, 3, 100])
    assert model.predict(column(0)).tolist() == [2]


def test_editing_a_frame_after_fit_changes_nothing():
    frame, y = pd.DataFrame({"a": [0.0, 10.0]}), np.array([0.0, 1.0])
    model = nearkin.KNeighborsRegressor(1).fit(frame, y)
    frame.iloc[0, 0], y[0] = 99, 7
    assert model.predict(pd.DataFrame({"a": [1.0]})).tolist() == [0]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda model: model.predict(Q), NotFittedError, "not fitted"),
        (lambda model: model.fit(X, LABELS[1:]), ValueError, "inconsistent numbers"),
        (lambda model: model.fit(X * np.nan, LABELS), ValueError, "NaN"),
        (lambda model: model.fit(X, LABELS).predict(Q[:, 1:]), ValueError, "4 features"),
        (lambda model: model.fit(X[:3], LABELS[:3]).predict(Q), ValueError, "5.*3"),
        (lambda model: model.set_params(weights="x").fit(X, LABELS), ValueError, "weights"),
        (lambda model: model.set_params(n_neighbors=0).fit(X, LABELS), ValueError, "n_neighbors"),
    ],
)
def test_errors_name_the_cause(call, error, message):
    with pytest.raises(error, match=message):
        call(nearkin.KNeighborsClassifier())
