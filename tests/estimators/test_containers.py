"""Every estimator with every library's frames, large integers and metadata routing."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn
from examples import OWN_NAMES
from scipy import sparse
from sklearn.model_selection import GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import nearkin

rng = np.random.default_rng(0)
X = rng.random((60, 3))
Y = (X[:, 0] > 0.7) * 1
NAMES = [n for n in OWN_NAMES if hasattr(getattr(nearkin, n), "fit") and "Recom" not in n]
LARGE = [2**63 + 11, 2**63 + 12, 7 * 10**18 + 1]


def answers(name, frame, y):
    model = getattr(nearkin, name)()
    model.set_params(**dict.fromkeys(model.get_params().keys() & {"random_state"}, 0))
    if hasattr(model, "fit_resample"):
        return model.fit_resample(frame, y)[0]
    methods = "predict", "transform", "kneighbors_graph"
    found = getattr(model.fit(frame, y), next(m for m in methods if hasattr(model, m)))(frame)
    return found.toarray() if sparse.issparse(found) else found


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize("name", NAMES)
def test_every_librarys_frame_gives_the_answers_of_an_array(name, library):
    frame, y = library(dict(zip("abc", X.T, strict=True))), library({"y": Y})["y"]
    np.testing.assert_allclose(np.asarray(answers(name, frame, y)), answers(name, X, Y), 1e-4, 1e-6)


@pytest.mark.parametrize("name", [n for n in NAMES if "Classifier" in n or "Regressor" in n])
def test_metadata_routing_changes_no_score(name):
    def scores():
        pipeline = make_pipeline(StandardScaler(), getattr(nearkin, name)())
        return cross_val_score(pipeline.set_params(**wide), X, Y, cv=2, error_score="raise")

    wide = {f"{name.lower()}__radius": 3.0} if "Radius" in name else {}
    plain = scores()
    with sklearn.config_context(enable_metadata_routing=True):
        np.testing.assert_array_equal(scores(), plain)


def test_groups_and_weights_can_be_routed_to_a_cv_class():
    groups, weights = np.arange(60) // 6, rng.random(60)
    with sklearn.config_context(enable_metadata_routing=True):
        model = nearkin.KNeighborsClassifierCV(cv=GroupKFold(2)).set_fit_request(groups=True)
        pipeline = make_pipeline(model.set_score_request(sample_weight=True))
        score = pipeline.fit(X, Y, groups=groups).score(X, Y, sample_weight=weights)
    assert score == np.average(model.predict(X) == Y, weights=weights)


@pytest.mark.parametrize("ids", [LARGE, [-1, *LARGE[:2]], [2**70, 2**70 + 1, 5]])
def test_large_ids_stay_apart(ids):
    model = nearkin.KNNRecommender(min_support=1).fit(ids, ids)
    assert sorted(model.users_.tolist()) == sorted(ids)
    assert sorted(model.recommend(ids[0]).tolist()) == sorted(ids[1:])
    assert model.recommend_many(ids, 1)["user"].to_list() == ids
    assert nearkin.Index(X[:3]).search_stored([0, 1, 2], 2, groups=ids)[1].shape == (3, 2)


def test_large_labels_stay_apart():
    model = nearkin.KNeighborsClassifier(1).fit(X[:3], LARGE).partial_fit(X[3:4], [5])
    assert model.predict(X[:4]).tolist() == [*LARGE, 5]
    assert model.score(X[:3], LARGE[::-1]) == 1 / 3


@pytest.mark.parametrize("form", [list, np.uint64, lambda rows: pl.DataFrame(np.uint64(rows))])
def test_hamming_tells_large_hashes_apart(form):
    rows = [[each, 1] for each in LARGE]
    assert nearkin.Index(form(rows), "hamming").search(form(rows[1:2]), 2)[0].tolist() == [[0, 0.5]]


def test_an_id_or_a_category_of_another_type_is_refused():
    model = nearkin.KNNRecommender().fit([1, 2], ["tea", "jam"], [4, 5])
    for ask in (model.recommend, model.explain, lambda user: model.predict([user], ["tea"])):
        with pytest.raises(ValueError, match="type int, but '1' is of type str"):
            ask("1")
    with pytest.raises(ValueError, match=r"type str, but 1\.0 is of type float"):
        nearkin.Index([["1"], ["x"]], "gower").search([[1]], 1)
