import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import impute

import nearkin
from nearkin import KNNImputer

NAN = np.nan


@pytest.mark.filterwarnings("ignore")
@given(
    st.integers(0, 2**32),
    st.sampled_from([4, 60, 400]),
    st.sampled_from([1, 5, 70]),
    st.sampled_from(["uniform", "distance"]),
    st.booleans(),
    st.booleans(),
)
def test_results_are_scikit_learns(seed, rows, k, weights, add_indicator, keep_empty_features):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(rows + 20, 6))
    values[rng.random(values.shape) < [0, 0.05, 0.3, 0.6, 0.95, 0.3]] = NAN
    values[:rows, 5] = NAN if seed % 3 == 0 else values[:rows, 5]
    values[-1] = NAN
    settings = {
        "n_neighbors": k,
        "weights": weights,
        "add_indicator": add_indicator,
        "keep_empty_features": keep_empty_features,
    }
    ours, theirs = (
        module.KNNImputer(**settings).fit(values[:rows]) for module in (nearkin, impute)
    )
    # With an empty column kept, scikit-learn also zeroes that column's known cells in new rows.
    known_kept = np.where(np.isnan(values[:rows]).all(axis=0) & keep_empty_features, NAN, values)
    np.testing.assert_allclose(ours.transform(known_kept), theirs.transform(known_kept), atol=1e-6)
    if not keep_empty_features:  # scikit-learn then leaves out the kept columns' names.
        np.testing.assert_array_equal(ours.get_feature_names_out(), theirs.get_feature_names_out())


def test_no_cancellation_on_timestamps():
    rows = np.column_stack([1.7e9 + np.array([0, 1, 3]), [10, 20, 30]])
    assert KNNImputer(n_neighbors=1).fit(rows).transform([[1.7e9 + 3, NAN]])[0, 1] == 30


def test_median_marker_and_own_metric():
    rows = [[0, 1], [0, 2], [0, 99], [50, 7], [0, -1]]
    assert (
        KNNImputer(n_neighbors=3, missing_values=-1, aggregate="median").fit_transform(rows)[-1, 1]
        == 2
    )
    farthest = KNNImputer(
        n_neighbors=1, missing_values=-1, metric=lambda x, y, missing_values: 99 - abs(x[0] - y[0])
    )
    assert farthest.fit_transform(rows)[-1, 1] == 7


@pytest.mark.parametrize("scale", ["standard", "minmax", "robust"])
def test_scaling_makes_the_result_independent_of_units(scale):
    rng = np.random.default_rng(0)
    values, units = (
        np.where(rng.random((200, 4)) < 0.1, NAN, rng.normal(size=(200, 4))),
        np.array([1, 1e6, 1e-170, 7]),
    )
    filled = KNNImputer(scale=scale).fit_transform(values * units)
    np.testing.assert_allclose(filled, KNNImputer(scale=scale).fit_transform(values) * units)
    assert (filled == values * units)[~np.isnan(values)].all()


CELLS = {
    "x": [0.0, 0.5, 0.25, 9, 9.5, None],
    "count": [2**60 + 1, 2**60 + 1, 2**60 + 1, 2**60 + 1, 2**60 + 1, 2**60 + 1],
    "age": [20, 23, None, 70, 73, 70],
    "kind": ["cat", "cat", None, "dog", None, "dog"],
    "tame": [True, None, True, False, False, False],
}
FILLED = CELLS | {
    "x": [0, 0.5, 0.25, 9, 9.5, 9.25],
    "age": [20, 23, 22, 70, 73, 70],
    "kind": ["cat"] * 3 + ["dog"] * 3,
    "tame": [True] * 3 + [False] * 3,
}


@pytest.mark.parametrize("kind", ["category", "str", object])
def test_a_pandas_frame_keeps_its_names_types_and_index(kind):
    types = {"x": "float32", "age": "Int64", "kind": kind, "tame": "boolean"}
    frame, filled = (
        pd.DataFrame(cells, index=list("uvwxyz")).astype(types) for cells in (CELLS, FILLED)
    )
    before = frame.copy()
    pd.testing.assert_frame_equal(
        KNNImputer(scale="standard", n_neighbors=2).fit_transform(frame), filled
    )
    pd.testing.assert_frame_equal(frame, before)


@pytest.mark.parametrize("kind", [pl.String, pl.Categorical, pl.Enum(["dog", "cat"])], ids=str)
def test_a_polars_frame_keeps_its_names_and_types(kind):
    frame, filled = (
        pl.DataFrame(cells, schema_overrides={"x": pl.Float32, "age": pl.UInt8, "kind": kind})
        for cells in (CELLS, FILLED)
    )
    result = KNNImputer(scale="standard", n_neighbors=2, add_indicator=True).fit_transform(frame)
    assert result.select(frame.columns).equals(filled)
    assert result.select(frame.columns).schema == frame.schema
    assert result["missingindicator_age"].to_list() == frame["age"].is_null().to_list()


def test_saved_imputer_fills_one_new_row(tmp_path):
    nearkin.save(KNNImputer(n_neighbors=1).fit(pd.DataFrame(CELLS)), tmp_path / "saved")
    row = pd.DataFrame({name: [cells[3]] for name, cells in CELLS.items()}).assign(kind=NAN)
    assert nearkin.load(tmp_path / "saved").transform(row)["kind"].tolist() == ["dog"]


def test_an_all_missing_column_is_left_out_by_name():
    with pytest.warns(UserWarning, match="'empty'"):
        result = KNNImputer().fit_transform(pd.DataFrame({"empty": [NAN, NAN], "x": [1, NAN]}))
    assert result.tolist() == [[1], [1]]


def test_a_column_of_dates_is_named():
    with pytest.raises(ValueError, match="'day' holds dates"):
        KNNImputer().fit(pd.DataFrame({"day": pd.to_datetime(["2020-01-01"])}))


NUMBERS = {"a": [1, 2, 3, 9], "b": [10, None, 30, 80]}


@pytest.mark.parametrize("output", ["default", "pandas", "polars"])
@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame(NUMBERS, index=list("wxyz")),
        pd.DataFrame(NUMBERS, dtype="float32"),
        pd.DataFrame(NUMBERS, dtype="Int64").assign(b=pd.array([10, None, 31, 80])),
        pd.DataFrame(NUMBERS).assign(b=["10", NAN, "30", "80"]),
        pd.DataFrame(NUMBERS).assign(c=pd.array([True, None, False, True])),
        pd.DataFrame(NUMBERS).astype({"b": "category"}),
        pl.DataFrame(NUMBERS),
        pa.table(NUMBERS),
    ],
    ids=["pandas", "float32", "nullable", "text", "booleans", "codes", "polars", "arrow"],
)
def test_whatever_scikit_learn_takes_gives_its_container_and_values(frame, output):
    ours, theirs = (
        module.KNNImputer(n_neighbors=2).set_output(transform=output).fit_transform(frame)
        for module in (nearkin, impute)
    )
    assert type(ours) is type(theirs)
    np.testing.assert_array_equal(ours, theirs, strict=True)
    for labels in ("columns", "index") if output == "pandas" else ():
        assert getattr(ours, labels).equals(getattr(theirs, labels))


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize("gap", [None, "?"])
def test_numbers_written_as_text_are_numbers_beside_categories(library, gap):
    cells = {"b": ["10", gap, "30", "80"], "zip": ["01", gap, "01", "02"], "pet": list("xxxy")}
    imputer = KNNImputer(n_neighbors=2, missing_values=gap or NAN)
    filled = imputer.fit_transform(frame := library({"a": NUMBERS["a"]} | cells))
    assert type(filled) is type(frame)
    assert pl.DataFrame(filled).row(1) == (2, 20.0, "01", "x")


def test_categories_of_another_type_than_in_fit_are_refused():
    imputer = KNNImputer().fit(pd.DataFrame({"x": [1, 2], "size": ["1", "XL"]}))
    with pytest.raises(ValueError, match=r"type str, but 1\.0 is of type float"):
        imputer.transform(pd.DataFrame({"x": [NAN], "size": [1]}))
