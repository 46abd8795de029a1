"""The formats of this field, and columns of vectors."""

import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import io, sparse
from sklearn.datasets import dump_svmlight_file

import nearkin
from nearkin.readers.options import ReadOptions
from nearkin.readers.sources import read_interactions, read_table
from nearkin.utils.errors import InputError

X = np.random.default_rng(0).normal(size=(40, 3)).round(3)
Y = (X[:, 0] > 0) * 1
FRAME = pd.DataFrame(np.column_stack([X, Y]), columns=[*"abcy"])
ARFF = (
    "% a, remark\n@RELATION r\n" + "".join(f"@attribute {c} numeric\n" for c in "abcy") + "@data\n"
)
WRITERS = {
    "npy": lambda file: np.save(file, FRAME.to_numpy()),
    "records": lambda file: np.save(file, FRAME.to_records(index=False)),
    "npz": lambda file: np.savez_compressed(file, y=Y, X=X, seed=3),
    "mat": lambda file: io.savemat(file, {"y": Y, "X": X}),
    "mat by columns": lambda file: io.savemat(file, {"y": Y, "X": X.T}),
    "one-hot": lambda file: np.savez(file, X=X, y=np.eye(2)[Y]),
    "feather": FRAME.to_feather,
    "arff": lambda file: file.write((ARFF + FRAME.to_csv(index=False, header=False)).encode()),
    "wrapped": lambda file: file.write(
        json.dumps({"n": 40, "data": FRAME.to_dict("records")}).encode()
    ),
    "lists": lambda file: file.write(json.dumps(FRAME.to_dict("list"), indent=1).encode()),
    **{
        orient: lambda file, orient=orient: FRAME.to_json(file, orient=orient)
        for orient in ("columns", "index", "split", "table", "values", "records")
    },
}


@pytest.mark.parametrize("name", WRITERS)
def test_each_format_gives_the_same_numbers(name, tmp_path):
    with (tmp_path / "data").open("wb") as file:
        WRITERS[name](file)
    np.testing.assert_array_equal(read_table(tmp_path / "data").frame.to_numpy(), FRAME)


def test_arff_with_strings_dates_and_sparse_rows(tmp_path):
    head = (
        "@relation r\n@attribute 'a b' string\n@attribute t date \"yyyy-MM-dd\"\n@attribute k {é,y}"
    )
    rows = "@data\n'x, y',2020-01-01,é\n{0 z, 1 2020-01-02, 2 y}\n?,?,?\n"
    (tmp_path / "data").write_text(f"{head}\n{rows}", encoding="utf-8")
    assert read_table(tmp_path / "data").frame.rows() == [
        ("x, y", "2020-01-01", "é"), ("z", "2020-01-02", "y"), (None, None, None),
    ]  # fmt: skip


def test_libsvm_stays_sparse(tmp_path):
    wide = sparse.hstack([sparse.csr_array(X), sparse.eye_array(40, 10**6, k=10**6 - 1)], "csr")
    wide = sparse.csr_matrix(wide.tocoo().astype(float))
    wide.indices, wide.indptr = wide.indices.astype(np.int32), wide.indptr.astype(np.int32)
    dump_svmlight_file(wide, Y, str(tmp_path / "all"), zero_based=False)
    dump_svmlight_file(X[1:], Y[1:], str(tmp_path / "new"), zero_based=False)
    nearkin.study(tmp_path / "all", out=tmp_path / "out")
    model = nearkin.load(tmp_path / "out/model.nearkin")
    assert np.mean(model.predict(tmp_path / "new") == Y[1:]) > 0.8


@pytest.mark.parametrize(
    ("content", "name"),
    [(pickle.dumps(X), "a pickle"), (b"\x89HDF\r\n\x1a\n", "HDF5"), (b"<?xml version", "XML")],
)
def test_what_is_not_read_is_named(content, name, tmp_path):
    (tmp_path / "data.csv").write_bytes(content)
    with pytest.raises(InputError, match=name):
        read_table(tmp_path / "data.csv")


def test_baskets(tmp_path):
    (tmp_path / "data").write_text("tea,jam,bun\ntea\njam,bun\ntea,bun\n")
    frame = read_interactions(tmp_path / "data", ReadOptions()).frame
    assert frame["user"].to_list() == [1, 1, 1, 2, 3, 3, 4, 4]
    assert frame["item"].to_list()[2:5] == ["bun", "tea", "jam"]


COLUMNS = {
    "pandas lists": pd.Series(X.tolist(), name="v"),
    "pandas arrays": pd.Series([*X], name="v"),
    "pandas text": pd.Series(map(str, X.tolist()), name="v"),
    "NumPy's text": pl.Series("v", map(str, X)),
    "polars lists": pl.Series("v", X.tolist()),
    "polars arrays": pl.Series("v", X),
    "Arrow lists": pa.array(X.tolist()),
}


@pytest.mark.parametrize("form", COLUMNS)
def test_a_column_of_vectors_is_numbers(form):
    column, expected = COLUMNS[form], nearkin.Index(X).search(X, 3)
    frame = pa.table({"v": column}) if form == "Arrow lists" else column.to_frame()
    np.testing.assert_array_equal(read_table(frame).frame.to_numpy(), X)
    for rows in (column, frame):
        np.testing.assert_array_equal(nearkin.Index(rows).search(rows, 3), expected)
        assert (nearkin.KNeighborsClassifier(1).fit(rows, Y).predict(rows) == Y).all()
        assert (
            nearkin.KNeighborsClassifierCV([1], preprocessor=nearkin.MetricLearner(max_iter=3))
            .fit(rows, Y)
            .score(rows, Y)
            == 1
        )


def test_vectors_beside_numbers():
    frame = pd.DataFrame({"v": X[:, :2].tolist(), "c": X[:, 2]})
    np.testing.assert_array_equal(nearkin.Index(frame).search(frame), nearkin.Index(X).search(X))
    with pytest.raises(ValueError, match="all of one length"):
        nearkin.Index(pd.Series([[1], [1, 2]]))


def test_a_column_that_cannot_be_used_is_left_out():
    odd = {
        "blob": [b"\xff"] * 40,
        "ragged": [[1] * (n % 3) for n in range(40)],
        "holed": [None, *X[1:].tolist()],
        "ticket": [f"A/5 {n}" if n % 4 == 0 else str(113803 + n) for n in range(40)],
        "level": ["unknown" if n % 4 == 0 else str(n / 7) for n in range(40)],
    }
    results = nearkin.study(pl.DataFrame({"a": X[:, 0], **odd, "y": Y}), textbook=True).results
    assert [use.name for use in results.columns if use.role == "left out"] == [*odd]


@pytest.mark.parametrize("read", [pd.read_csv, pl.read_csv])
def test_a_file_and_its_frame_get_the_same_predictions(read, tmp_path):
    rng = np.random.default_rng(0)
    words = {
        "wall": ["None", "Stone", "Brick"],
        "zone": ["NA", "EU", ""],
        "code": ["007", "1.50", "x"],
    }
    frame = pl.DataFrame({name: rng.choice(each, 300) for name, each in words.items()})
    frame = frame.with_columns(
        y=pl.Series(rng.random(300)) + frame["wall"].str.len_bytes() + frame["zone"].str.len_bytes()
    )
    frame.write_csv(path := tmp_path / "t.csv")
    model = nearkin.study(path, textbook=True).model
    np.testing.assert_array_equal(model.predict(read(path)), model.predict(path))
    with pytest.warns(UserWarning, match="none of the model's categories: 'Straw'"):
        model.predict(frame.with_columns(wall=pl.lit("Straw")))
    with pytest.warns(UserWarning, match="No row has a value in 'wall'"):
        model.predict(frame.with_columns(wall=None))
