import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import nearkin
from nearkin.cli import main

X = np.random.default_rng(0).normal(size=(60, 2)).round(3)
LABELS = np.where(X[:, 0] > 0, "=High", "007")


@pytest.fixture(autouse=True)
def in_a_folder_with_a_table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    columns = {"id": range(60), "a": X[:, 0], "b": X[:, 1], "c": ["x", "y"] * 30, "label": LABELS}
    pl.DataFrame(columns).write_csv("t.csv")


def test_predict(run, capsysbinary):
    assert main(["study", "t.csv", "--textbook", "--k", "1", "--out", "o"]) == 0
    Path("new.csv").write_text("C;extra;B;A\nunseen;1;0,5;2,5\nx;2;;-2,5\n")
    found = run("predict o/model.nearkin new.csv --neighbors 2", infer_schema=False)
    assert found["row", "prediction", "label_1"].rows() == [
        ("1", "'=High", "'=High"),
        ("2", "007", "007"),
    ]
    assert LABELS[found["neighbor_2"].cast(int) - 1].tolist() == ["=High", "007"]
    assert main(["predict", "o/model.nearkin", "new.csv", "--out", "p.parquet"]) == 0
    assert pl.read_parquet("p.parquet")["prediction"].to_list() == ["=High", "007"]
    Path("new.csv").write_text("a,c\n1,x\n")
    assert main(["predict", "o/model.nearkin", "new.csv", "--out", "p.parquet"]) == 2
    assert b"no column 'b'" in capsysbinary.readouterr().err
    assert len(pl.read_parquet("p.parquet")) == 2


def test_predict_for_lines_of_text(run):
    rows = [f"{w}\twe {w}, and {w} {n} times" for n in range(30) for w in ("win", "meet")]
    Path("sms").write_text("\n".join(rows))
    assert main(["study", "sms", "--target", "1", "--no-header", "--textbook", "--out", "o"]) == 0
    Path("new").write_text('win, win and "win\nshall we meet\n')
    assert run("predict o/model.nearkin new")["prediction"].to_list() == ["win", "meet"]


def test_predict_with_a_saved_estimator(run):
    model = nearkin.KNeighborsRegressor().fit(pl.DataFrame(X, schema=["b", "a"]), X[:, 0])
    nearkin.save(model, "m")
    np.testing.assert_array_equal(
        run("predict m t.csv")["prediction"],
        model.predict(pl.DataFrame(X[:, ::-1], schema=["b", "a"])),
    )


@pytest.mark.parametrize("queries", ["", " --queries t.csv"])
def test_neighbors(run, queries):
    found = run(f"neighbors t.csv --k 3 --ignore c --ignore label --metric manhattan{queries}")
    distances, ids = nearkin.Index(X, "manhattan").search(X if queries else None, 3)
    assert found["row", "rank"].rows()[2:4] == [(1, 3), (2, 1)]
    np.testing.assert_array_equal(found["neighbor"], ids.ravel() + 1)
    np.testing.assert_array_equal(found["distance"], distances.ravel())


@pytest.mark.parametrize("method", ["kth", "lof", "mahalanobis"])
def test_outliers(run, method):
    with Path("t.csv").open("a") as file:
        file.write("60,0.1,40,x,007\n")
    assert run(f"outliers t.csv --method {method}").row(-1)[2:] == (1, True)


def test_impute_changes_only_the_gaps(run):
    Path("p.csv").write_text(
        "id,cm,kg,kind\na,1.50,4,cat\n,1.60,?,cat\nc,9.0,30,dog\nd,9.1,31,NA\n"
    )
    assert run("impute p.csv --k 1", infer_schema=False).rows() == [
        ("a", "1.50", "4", "cat"),
        (None, "1.60", "4", "cat"),
        ("c", "9.0", "30", "dog"),
        ("d", "9.1", "31", "dog"),
    ]


@pytest.mark.parametrize("header", [",a,a\n", ""])
def test_impute_keeps_the_header(header):
    Path("p.csv").write_text(f"{header}0,1.5,4\n1,1.6,\n2,9.5,30\n")
    assert main(["impute", "p.csv", "--k", "1", "--out", "o.csv"]) == 0
    assert Path("o.csv").read_text() == f"{header}0,1.5,4\n1,1.6,4\n2,9.5,30\n"


def test_unknown_categories_are_counted(capsys):
    Path("new.csv").write_text("a,b,c,label\n1,1,x,007\n1,2,z,007\n2,1,z,007\n")
    for command in (
        "study t.csv --test new.csv --textbook --out o",
        "predict o/model.nearkin new.csv",
    ):
        assert main(command.split()) == 0
        assert "In 2 rows, 'c' is none of the model's categories: 'z'" in "".join(
            capsys.readouterr()
        )


def test_jobs_start_without_scikit_learn():
    commands = [
        "neighbors",
        "outliers",
        "outliers --method lof",
        "impute",
        "recommend --user c --item a",
    ]
    script = (
        f"import sys, nearkin.cli\nfor c in {commands}:"
        "assert nearkin.cli.main([*c.split(), 't.csv', '--out', 'o.csv']) == 0\nprint(*sys.modules)"
    )
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert not {"sklearn", "pandas"} & set(run.stdout.split())


def test_impute_keeps_numbers_as_numbers():
    frame = pl.DataFrame({"id": [2**60, 5, 9], "a": [1.5, None, 9.0], "b": [1, 1, 7]})
    frame.write_parquet("in.parquet")
    assert main(["impute", "in.parquet", "--k", "1", "--out", "out.parquet"]) == 0
    assert pl.read_parquet("out.parquet").equals(frame.fill_null(1.5))


def test_predict_for_lines_without_the_header(run):
    said = [f"we {w} {n} times" for n in range(30) for w in ("win", "meet")]
    nearkin.study(pl.DataFrame({"said": said, "label": ["a", "b"] * 30}), textbook=True, out="o")
    Path("new.txt").write_text("we win now\nwe meet now\n" * 3)
    assert run("predict o/model.nearkin new.txt")["prediction"].to_list() == ["a", "b"] * 3


def test_recommend(run):
    rows = [f"u{user},{item},4" for user in range(4) for item in ("tea", "milk")]
    Path("r.csv").write_text("\n".join(["userId,movieId,rating", *rows, "new,tea,5", "odd,gin,3"]))
    found = run("recommend r.csv --for new --n 1")
    assert found["user", "item", "because"].rows() == [("new", "milk", "tea")]


@pytest.mark.parametrize("command", ["neighbors", "outliers", "impute", "recommend", "predict m"])
def test_the_input_is_never_overwritten(command, capsys):
    before = Path("t.csv").read_bytes()
    Path("link.csv").symlink_to("t.csv")
    assert main([*command.split(), "t.csv", "--out", "link.csv"]) == 2
    assert "overwrite an input" in capsys.readouterr().err
    assert Path("t.csv").read_bytes() == before


def model_of(cells, labels=("low", "high"), **options):
    frame = pl.DataFrame({"x": cells * 20, "label": labels * 20})
    return nearkin.study(frame, textbook=True, k=1, **options).model


@pytest.mark.parametrize(
    ("trained", "new"),
    [("False True", "0 1"), ("N Y", "no TRUE"), ("001 020", "1 20.0"), ("a A", "a A")],
)
def test_a_category_may_be_spelt_anew(trained, new):
    model = model_of(trained.split(), category="x")
    assert model.predict(pl.DataFrame({"x": new.split()})).tolist() == ["low", "high"]


@pytest.mark.parametrize(
    ("trained", "same", "other"), [("9kg", "9", "900g"), ("90%", "90", "0.9"), ("0.9", "$1", "90%")]
)
def test_another_unit_is_refused(trained, same, other):
    model = model_of([trained.replace("9", "1"), trained])
    assert model.predict(pl.DataFrame({"x": [same]})).tolist() == ["high"]
    with pytest.raises(ValueError, match="Convert it"):
        model.predict(pl.DataFrame({"x": [other]}))


@pytest.mark.parametrize("labels", [(False, True), (3, 7), (0.5, 1.5), ("3", "7")])
def test_a_frames_labels_keep_their_type(labels):
    nearkin.save(model_of([1.5, 9.5], labels), "m")
    found = nearkin.load("m").predict(pl.DataFrame({"x": [1, 9]})).tolist()
    assert repr(found) == repr(list(labels))


def test_impute_takes_padded_numbers_as_codes(run):
    Path("p.csv").write_text("zip,x,gain\n02134,1.5,-$5\n,1.6,$2\n00501,9.5,$3\n")
    found = run("impute p.csv --k 2", infer_schema=False)
    assert found["zip", "gain"].rows()[:2] == [("02134", "-$5"), ("02134", "$2")]


def test_recommend_unifies_spellings(run):
    Path("r.csv").write_text("title,buyer\nTea,ann\ntea,bo\nmilk,bo\ntea,NULL\n")
    assert run("recommend r.csv")["user", "item"].rows() == [("ann", "milk")]


def test_a_study_keeps_files_that_no_study_wrote(capsys):
    Path("report.html").write_text("mine")
    assert main(["study", "t.csv", "--out", "."]) == 2
    assert "not from an earlier study" in capsys.readouterr().err
    assert Path("report.html").read_text() == "mine"


def test_class_folders(capsys):
    for side, label, n in np.ndindex(2, 2, 6):
        path = Path("f", ("train", "test")[side], ("__other__", "cat")[label], f"{n}.txt")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"a {label} thing {n}")
    assert main(["study", "f"]) == 2
    assert "--test" in capsys.readouterr().err
    found = nearkin.study("f/train", test="f/test", textbook=True)
    assert found.model.classes_.tolist() == ["__other__", "cat"]


def test_outliers_says_how_many_rows_tie(capsys):
    Path("tied.csv").write_text("x\n" + "0\n" * 7 + "1\n" * 3)
    assert main(["outliers", "tied.csv", "--k", "3", "--contamination", "0.2"]) == 0
    output = capsys.readouterr()
    assert output.out.count("true") == 3
    assert "3 rows have the same score, and all are flagged" in output.err


@pytest.mark.parametrize("metric", ["gower", "hamming"])
def test_a_mismatch_of_categories_counts_once(run, metric):
    colors = np.random.default_rng(0).choice(["red", "green", "blue", None], 60).tolist()
    frame = pl.DataFrame({"a": X[:, 0], "b": X[:, 1].round(), "colour": colors})
    frame = frame.fill_null("none") if metric == "hamming" else frame
    frame.write_csv("mixed.csv")
    distances, ids = nearkin.Index(frame, metric).search(None, 5)
    found = run(f"neighbors mixed.csv --metric {metric}")
    assert found["distance"].to_list() == distances.ravel().tolist()
    assert found["neighbor"].to_list() == (ids + 1).ravel().tolist()
    labelled = frame.fill_null("none").with_columns(label=LABELS)
    study = nearkin.study(labelled[:40], test=labelled[40:], metric=metric)
    found = study.model._model.estimator.kneighbors(study.model._model.prepare(labelled[40:]), 3)[0]
    expected = nearkin.Index(labelled[:40, :3], metric).search(labelled[40:, :3], 3)[0]
    np.testing.assert_allclose(found, expected)


def test_outliers_carry_an_id_that_is_no_feature(run):
    found = run("outliers t.csv --id a")
    assert found["a"].to_list() == X[:, 0].tolist()
    assert found["score"].equals(run("outliers t.csv --ignore a")["score"])


def test_a_gap_in_a_neighbour_stays_a_gap(run):
    gaps = pl.when(pl.col("id") % 4 > 0).then("a")
    pl.read_csv("t.csv").with_columns(a=gaps).write_csv("t.csv")
    assert main(["study", "t.csv", "--out", "o"]) == 0
    cells = run("predict o/model.nearkin t.csv --neighbors 1", infer_schema=False)["neighbor_1_a"]
    assert cells.null_count() > 0
    assert "NaN" not in cells
