import numpy as np
import polars as pl
import pytest
from sklearn.metrics.pairwise import haversine_distances

from nearkin.cli import main

DEGREES = np.random.default_rng(0).uniform([-80, -180], [80, 180], (200, 2)).round(3)
NEAREST = np.sort(haversine_distances(np.radians(DEGREES)))[:, 1]
LAT, LON = DEGREES.T


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "columns",
    [
        {"a": LAT, "b": LON},
        {"a": np.radians(LAT), "b": np.radians(LON)},
        {"Shop Lng": LON, "plates": LON * 2, "kind": ["x", "y"] * 100, "shop_latitude": LAT},
    ],
)
def test_degrees_radians_and_named_columns_give_the_same_angles(run, columns):
    pl.DataFrame(columns).write_csv("t.csv")
    np.testing.assert_allclose(run("neighbors t.csv --metric haversine --k 1")["distance"], NEAREST)
    np.testing.assert_allclose(run("outliers t.csv --metric haversine --k 1")["score"], NEAREST)


def test_a_study_of_places_predicts_from_degrees(run):
    pl.DataFrame({"lon": LON, "lat": LAT, "side": np.where(LAT > 0, "n", "s")}).write_csv("t.csv")
    assert main(["study", "t.csv", "--target", "side", "--metric", "haversine", "--out", "o"]) == 0
    pl.DataFrame({"lat": [60.0, -60.0, 1.5], "lon": [1, 1, 1]}).write_csv("new.csv")
    found = run("predict o/model.nearkin new.csv --neighbors 1")
    assert found["prediction"][:2].to_list() == ["n", "s"]
    place = DEGREES[found["neighbor_1"][2] - 1]
    angle = haversine_distances(np.radians([place, [1.5, 1]]))[0, 1]
    assert found["distance_1"][2] == pytest.approx(angle)


@pytest.mark.parametrize(
    ("columns", "cause"),
    [({"a": LON, "b": LAT}, "'a' reaches 17"), ({"a": LAT, "b": LON, "c": LON}, "'a', 'b'")],
)
def test_other_columns_are_refused_by_name(columns, cause, capsys):
    pl.DataFrame(columns).write_csv("t.csv")
    assert main(["neighbors", "t.csv", "--metric", "haversine"]) == 2
    assert cause in capsys.readouterr().err
