import json
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from nearkin.cli import main


@pytest.fixture(autouse=True)
def in_a_folder_with_a_table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = [f"{i % 2 * 5 + i / 50},{i % 7},{['Ash', 'Elm'][i % 2]}\n" for i in range(50)]
    Path("trees.csv").write_text("girth,age,kind\n" + "".join(rows))


def results_in(folder):
    return json.loads(Path(folder, "results.json").read_text(encoding="utf-8"))


@pytest.mark.slow
def test_demo(capsys):
    assert main(["demo"]) == 0
    results, output = results_in("nearkin-demo"), capsys.readouterr()
    assert results["rows"] == {"train": 1437, "test": 360, "validation": 1437, "folds": 5}
    assert results["test"]["accuracy"] > 0.95
    assert output.out.startswith("The model is right")
    assert "Learned space..." in output.err


def test_study_writes_its_files():
    assert main(["study", "trees.csv", "--target", "3", "--textbook"]) == 0
    out = Path("nearkin-study")
    assert {p.name for p in out.iterdir()} == {
        "model.nearkin",
        "report.html",
        "results.json",
        "test_predictions.csv",
    }
    results = results_in(out)
    assert (results["task"], results["group"], results["best"]["k"]) == ("classification", None, 5)
    assert results["baseline"]["accuracy"] == results["baseline"]["balanced_accuracy"] == 0.5
    assert results["command"] == "nearkin study trees.csv --target 3 --textbook"
    header, *rows = (out / "test_predictions.csv").read_text().splitlines()
    assert (header, len(rows)) == ("row,truth,prediction", 10)
    for row, truth, _ in (line.split(",") for line in rows):
        assert Path("trees.csv").read_text().splitlines()[int(row)].endswith(truth)


def test_options_reach_the_study():
    options = "--k 9 --k-range 2:4 --metric cosine --weights distance --seed 4 --group age --out o"
    assert main(["study", "trees.csv", "--header", "--decimal", "point", *options.split()]) == 0
    results = results_in("o")
    assert results["curves"]["k"] == [2, 3, 4, 9]
    assert (results["seed"], results["group"]) == (4, "age")
    assert (results["best"]["metric"], results["best"]["weights"]) == ("cosine", "distance")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "DATA"),
        ("absent.csv", "absent.csv"),
        (".", "no images or text documents"),
        ("trees.csv --target height", "no column 'height'"),
        ("trees.csv --target girth --resample smote", "does not suit"),
        ("trees.csv --score rmse", "does not suit"),
        ("trees.csv --weights heavy", "weights must be"),
        ("trees.csv --alert-class Oak", "'Ash', 'Elm'"),
        ("trees.csv --features pixels", "--features takes"),
        ("trees.csv --embedding some/model", "needs images or a column of text"),
        ("trees.csv --time kind", "both the target and the time"),
        ("trees.csv --device tpu", "device must be"),
        ("trees.csv --ignore girth --ignore age", "no column to use"),
        ("trees.csv --group kind", "both the target and the group"),
        ("trees.csv --k 0", "at least 1"),
        ("trees.csv --k 400", "too large"),
        ("trees.csv --k many", "--k"),
        ("trees.csv --k-range 9", "LOW:HIGH"),
        ("trees.csv --k-range 90:99", "starts at 90"),
        ("trees.csv --seed=-1", "--seed"),
        ("trees.csv --metric nearest", "cosine"),
        ("trees.csv --images .", "--image-column"),
        ("trees.csv --images . --image-column age", "no image '0'"),
        ("trees.csv --out trees.csv", "is a file"),
    ],
)
def test_bad_input_exits_2_and_writes_nothing(capsys, arguments, message):
    assert main(["study", *shlex.split(arguments)]) == 2
    output = capsys.readouterr()
    assert message in output.err
    assert not output.out
    assert [path.name for path in Path().iterdir()] == ["trees.csv"]


def test_help_loads_no_heavy_library():
    script = "import sys, nearkin.cli; nearkin.cli.main(['--help']); print(*sys.modules)"
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert "study" in run.stdout.split()
    assert not {"numpy", "numba", "polars", "sklearn", "matplotlib"} & set(run.stdout.split())


def test_a_bug_is_not_taken_for_bad_input(monkeypatch):
    monkeypatch.setattr("nearkin.studies.run.build_dataset", lambda *_: int("a bug"))
    with pytest.raises(ValueError, match="a bug"):
        main(["study", "trees.csv"])
