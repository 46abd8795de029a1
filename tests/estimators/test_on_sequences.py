import numpy as np
import pandas as pd
import pytest
import reference
from sklearn.model_selection import cross_val_score

import nearkin

RNG = np.random.default_rng(0)
Y = np.arange(40) % 2
# A bump that comes at any time, and points up or down.
SERIES = [
    (1 - 2 * y) * (np.arange(n) == RNG.integers(2, 8)) + RNG.normal(0, 0.05, n)
    for y, n in zip(Y, RNG.integers(10, 14, 40), strict=True)
]
WORDS = [["station", "pädagogik"][y] + "xyzzy"[: RNG.integers(6)] + str(i) for i, y in enumerate(Y)]
BOTH = pytest.mark.parametrize(
    ("metric", "X", "distance"),
    [("dtw", SERIES, reference.dtw), ("levenshtein", WORDS, reference.levenshtein)],
)


@BOTH
def test_estimators_answer_as_from_the_distances(metric, X, distance, tmp_path):
    matrix = reference.pairwise(distance, X[:30], X)
    for make, method in [
        (nearkin.KNeighborsClassifier, "predict_proba"),
        (nearkin.KNeighborsRegressor, "predict"),
        (lambda **given: nearkin.RadiusNeighborsClassifier(7, **given), "predict_proba"),
        (lambda **given: nearkin.KNeighborsRegressorCV([1, 3], cv=3, **given), "predict"),
        (lambda **given: nearkin.KNNOutlierDetector(3, **given), "score_samples"),
        (lambda **given: nearkin.LocalOutlierFactor(5, novelty=True, **given), "score_samples"),
    ]:
        expected = getattr(make(metric="precomputed").fit(matrix[:30], Y[:30]), method)(matrix[30:])
        nearkin.save(make(metric=metric).fit(X[:30], Y[:30]), tmp_path / "model")
        np.testing.assert_array_equal(
            getattr(nearkin.load(tmp_path / "model"), method)(X[30:]), expected
        )


@BOTH
def test_a_classifier_grows_explains_and_cross_validates(metric, X, distance):
    model = nearkin.KNeighborsClassifier(3, metric=metric)
    assert cross_val_score(model, X, Y).min() == 1
    model.fit(X[:10], Y[:10]).partial_fit(X[10:], Y[10:]).remove([0])
    assert model.explain(X[39:])["neighbor"][0] == 39
    assert model.predict_set(X[:2], 0.8).tolist() == [[True, False], [False, True]]


def test_the_window_is_chosen():
    X = np.array([row[:10] for row in SERIES])
    windows = [{"window": steps} for steps in range(11)]
    grid = nearkin.KNeighborsClassifierCV([1], metric="dtw", metric_params=windows).fit(X, Y)
    auto = nearkin.KNeighborsClassifierCV([1], metric="dtw", metric_params={"window": "auto"})
    assert auto.fit(X, Y).best_params_ == grid.best_params_
    assert grid.best_params_["metric_params"]["window"] > 0


def test_a_frame_of_steps_is_matched_by_name():
    frame = pd.DataFrame([row[:10] for row in SERIES]).add_prefix("t")
    model = nearkin.NearestNeighbors(n_neighbors=1, metric="dtw").fit(frame)
    for queries in (frame.iloc[:, ::-1], frame.assign(meter=900), frame.assign(t10=frame.t9)):
        assert not model.kneighbors(queries)[0].any()


def test_what_needs_columns_says_so():
    for attempt in (
        lambda: nearkin.KNeighborsRegressor(metric="dtw", aggregate="linear").fit(SERIES, Y),
        lambda: nearkin.KNNOutlierDetector(metric="dtw", method="mahalanobis").fit(SERIES),
        lambda: nearkin.KNNOutlierDetector(metric="dtw").fit(SERIES).explain(SERIES),
        lambda: nearkin.Index(SERIES, "dtw", algorithm="ivf", recall=0.9),
    ):
        with pytest.raises(ValueError, match=r"needs? "):
            attempt()
