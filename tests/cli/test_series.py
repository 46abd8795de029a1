import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import reference

import nearkin
from nearkin.cli import main
from nearkin.features.series import read_series
from nearkin.readers.sources import read_table

RNG = np.random.default_rng(0)
Y = np.arange(60) % 2 + 1
# One bump or two, at any time.
X = np.array(
    [
        sum(np.exp(-np.square(np.arange(40) - at - RNG.uniform(-7, 7)) / 3) for at in (12, 28)[:y])
        for y in Y
    ]
)
X = (X + RNG.normal(0, 0.02, X.shape)).round(4)
HEADER = "# A comment\n@problemName Bumps\n@classLabel true 1 2\n@data\n"


@pytest.fixture(autouse=True)
def in_a_folder_with_series(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lines = [f"{','.join(map(str, row))}:{y}\n" for row, y in zip(X, Y, strict=True)]
    Path("s.ts").write_text(HEADER + "".join(lines))
    np.savetxt("s.tsv", np.c_[Y, X], "%g", "\t")


@pytest.mark.parametrize("file", ["s.ts", "s.tsv"])
def test_neighbors_under_a_window(run, file):
    found = run(f"neighbors {file} --metric dtw --window 3 --k 1")
    expected = nearkin.Index(X, "dtw", metric_params={"window": 3}).search(None, 1)
    reference.assert_same(
        (found[["distance"]].to_numpy(), found[["neighbor"]].to_numpy() - 1), expected
    )


def test_a_study_warps_and_its_model_takes_other_lengths(run):
    Path("test.ts").write_text(HEADER + ",".join(map(str, X[0, :33])) + ":2\n" + "0,1,0,0,1,0:2\n")
    assert main(["study", "s.tsv", "--metric", "dtw", "--test", "test.ts", "--out", "o"]) == 0
    results = json.loads(Path("o/results.json").read_text())
    assert results["best"]["window"] > 0 and results["test"]["accuracy"] == 0.5
    (mistake,) = results["mistakes"]
    np.testing.assert_allclose(mistake["example"]["series"], [X[0, :33]])
    assert Path("o/report.html").read_text().count("<polyline") == 1 + len(mistake["neighbours"])
    np.savetxt("longer.tsv", np.pad(X[:4], ((0, 0), (45, 0))), "%g", "\t")
    for file in ("s.ts", "s.tsv", "longer.tsv"):
        assert run(f"predict o/model.nearkin {file}")["prediction"][:4].to_list() == [1, 2, 1, 2]


def test_a_study_finds_series_and_warping_by_itself():
    frame = pl.DataFrame(X, [f"t{j}" for j in range(40)]).with_columns(y=Y)
    stages = [stage.name for stage in nearkin.study(frame).results.stages]
    assert "Warping" in stages
    rows = [np.array([row, -row])[:, : 40 - i % 3] for i, row in enumerate(X)]
    model = nearkin.AutoKNNClassifier().fit(rows[:45], Y[:45])
    assert model.score(rows[45:], Y[45:]) == 1


def test_channels_gaps_and_times_are_read():
    Path("t.ts").write_text(
        "@ProblemName x\r\n@timeStamps true\r\n@targetLabel true\r\n@DATA\r\n\r\n"
        "(2001-01-01 00:00,1),(b,?),(c, 3),(d,NaN):(a,4),(b,5): 0.5\r\n"
    )
    table = read_table("t.ts")
    assert read_series(table, "series", None).padded().tolist() == [[[1, 2, 3], [4, 5, 5]]]
    assert (table.cells("label")[0], table.lines[0]) == ("0.5", 6)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("1,x:1\n", "line 5: 'x' is not a number"),
        ("1,2:1\n1:2:1\n", "line 6: it has 2 channels"),
        ("1,2\n", "line 5: a series or its label is missing"),
        ("1,2:1\n?,?:1\n", "line 6: the series has no values"),
        ("", "no data rows"),
    ],
)
def test_a_bad_archive_file_is_refused(data, message):
    Path("bad.ts").write_text(HEADER + data)
    with pytest.raises(ValueError, match=message):
        read_series(read_table("bad.ts"), "series", None)


def test_edit_distance_in_the_commands(run):
    names = [["station ", "Bahnhof "][i % 2] + "x" * (i % 5) + str(i) for i in range(40)]
    pl.DataFrame({"name": names, "n": range(40), "label": Y[:40]}).write_csv("n.csv")
    found = run("neighbors n.csv --metric levenshtein --k 1")
    assert found["distance"].to_list() == [
        *nearkin.Index(names, "levenshtein").search(None, 1)[0].flat
    ]
    assert len(run("outliers n.csv --metric levenshtein")) == 40
    assert main(["study", "n.csv", "--metric", "levenshtein", "--out", "o"]) == 0
    Path("new.csv").write_text("name\nBanhof 7\nstasion\n")
    model = nearkin.KNeighborsClassifier(metric="levenshtein")
    nearkin.save(model.fit(pl.DataFrame({"name": names}), Y[:40]), "own")
    for path in ("o/model.nearkin", "own"):
        assert run(f"predict {path} new.csv")["prediction"].to_list() == [2, 1]


def test_steps_are_found_by_their_names(run):
    """Two channels, sorted as text, beside a number that is no step."""
    steps = {f"{name}{j}": X[:, j + at] for name, at in (("x", 0), ("y", 20)) for j in range(20)}
    frame = pl.DataFrame({"area": 1e3 * X[:, 0], **dict(sorted(steps.items()))})
    frame.write_csv("wide.csv")
    expected = nearkin.Index(X.reshape(-1, 2, 20), "dtw").search(None, 1)[0].ravel()
    assert run("neighbors wide.csv --metric dtw --k 1")["distance"].to_list() == [*expected]
    frame.drop("x7").write_csv("lacking.csv")
    assert main(["neighbors", "wide.csv", "--metric", "dtw", "--queries", "lacking.csv"]) == 2


@pytest.mark.parametrize("padding", [0, 1, 9])
def test_an_unlabelled_file_keeps_its_first_step(run, padding):
    np.savetxt("bare.tsv", np.pad(X[:3], ((0, 0), (0, padding)), constant_values=np.nan), "%g")
    assert main(["study", "s.tsv", "--metric", "dtw", "--textbook", "--out", "o"]) == 0
    assert run("predict o/model.nearkin bare.tsv --neighbors 1")["distance_1"].min() == 0


def test_a_column_of_lists_is_series():
    column = pl.Series("trace", [row[: 40 - i % 3].tolist() for i, row in enumerate(X)])
    for rows in (column.to_pandas(), column.to_frame()):
        assert nearkin.AutoKNNClassifier().fit(rows[:45], Y[:45]).score(rows[45:], Y[45:]) == 1
