"""Sets and intervals cover new rows as often as they say, however the training rows came about."""

import numpy as np
import pytest

import nearkin
from nearkin import Index
from nearkin.rules.copies import copy_sets

CASES = {
    "plain": {},
    "exact copies": {"repeats": 3},
    "near copies": {"repeats": 4, "noise": 1e-3},
    "groups": {"repeats": 5, "noise": 0.5, "has_groups": True},
    "learned metric": {"width": 60, "preprocessor": nearkin.MetricLearner(max_iter=40)},
    "learned metric, copies": {"repeats": 3, "preprocessor": nearkin.MetricLearner(max_iter=10)},
}
SAMPLERS = {
    "SMOTE": {"sampler": nearkin.SMOTE(random_state=0)},
    "editing": {"sampler": nearkin.EditedNearestNeighbours()},
}


def fitted(kind, target, seed, width=6, repeats=1, noise=0, has_groups=False, **steps):
    rng = np.random.default_rng(seed)
    X, Q = rng.normal(size=(300, width)), rng.normal(size=(2000, width))
    y, truth = target(X, rng).repeat(repeats), target(Q, rng)
    X = X.repeat(repeats, axis=0) + noise * rng.normal(size=(len(y), width))
    groups = np.arange(300).repeat(repeats) if has_groups else None
    model = kind([7], weights="distance", cv=2, **steps).fit(X, y, groups)
    return model, Q + noise * rng.normal(size=Q.shape), truth


def classes(X, rng):
    return (X[:, 0] + rng.normal(size=len(X)) > 1.4) * 1


def heavy_tailed(X, rng):
    return X[:, 0] + rng.standard_t(2, len(X))


@pytest.mark.parametrize("case", CASES | SAMPLERS)
def test_sets_cover_each_class(case):
    covered = []
    for seed in range(8):
        model, Q, truth = fitted(
            nearkin.KNeighborsClassifierCV, classes, seed, **(CASES | SAMPLERS)[case]
        )
        covered.append([model.predict_set(Q, 0.9)[truth == c, c].mean() for c in (0, 1)])
    assert np.mean(covered, axis=0).min() > 0.87 and np.mean(covered, axis=0)[0] < 0.97


@pytest.mark.parametrize("coverage", [0.7, 0.9])
@pytest.mark.parametrize("case", CASES)
def test_intervals_cover(case, coverage):
    covered = []
    for seed in range(4):
        model, Q, truth = fitted(nearkin.KNeighborsRegressorCV, heavy_tailed, seed, **CASES[case])
        low, high = model.predict_interval(Q, coverage).T
        covered.append(np.mean((low <= truth) & (truth <= high)))
    assert coverage - 0.03 < np.mean(covered) < coverage + 0.08


def test_a_cross_fitted_calibration_is_saved(tmp_path):
    model, Q, _ = fitted(nearkin.KNeighborsClassifierCV, classes, 0, **SAMPLERS["SMOTE"])
    nearkin.save(model, tmp_path / "model")
    assert (nearkin.load(tmp_path / "model").predict_set(Q) == model.predict_set(Q)).all()


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
@pytest.mark.parametrize(("repeats", "noise"), [(1, 0), (2, 0), (3, 1e-6), (20, 1e-2)])
def test_copies_are_found_and_nothing_else(repeats, noise, metric):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 10)).repeat(repeats, axis=0)
    sets = copy_sets(Index(X + noise * rng.normal(size=X.shape), metric))
    assert sets.tolist() == np.arange(200).repeat(repeats).tolist()


def test_rows_that_repeat_by_chance_are_no_copies():
    assert copy_sets(Index(np.random.default_rng(0).integers(2, size=(900, 7)))).max() == 899
