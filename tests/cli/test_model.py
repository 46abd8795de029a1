import io
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import nearkin
from nearkin.cli import main
from nearkin.readers import streaming

X = np.random.default_rng(0).normal(size=(90, 2)).round(3)
TABLE = pl.DataFrame(
    {
        "case_id": [f"{n:04}" for n in range(90)],
        "a": X[:, 0],
        "b": X[:, 1],
        "fraud": np.where(X[:, 0] + X[::-1, 1] / 2 > 0.7, "yes", "no"),
    }
)


@pytest.fixture
def run(tmp_path, monkeypatch, capsysbinary):
    def run(command):
        capsysbinary.readouterr()
        assert main(command.split()) == 0
        text = io.BytesIO(capsysbinary.readouterr().out)
        return pl.read_csv(text, schema_overrides={"case_id": pl.String})

    monkeypatch.chdir(tmp_path)
    TABLE.write_csv("t.csv")
    assert main(["study", "t.csv", "--refit", "--out", "o"]) == 0
    return run


def test_ids_probabilities_and_a_threshold(run):
    found = run("predict o/model.nearkin t.csv --id case_id --proba --threshold 0.2 --interval 0.8")
    assert found["case_id"].equals(TABLE["case_id"])
    np.testing.assert_allclose(
        found["p_no", "p_yes"], nearkin.load("o/model.nearkin").predict_proba("t.csv")
    )
    assert ((found["prediction"] == "yes") == (found["p_yes"] >= 0.2)).all()
    assert {"no", "yes"} <= {*found["set"]}


def test_after_a_refit_every_row_is_its_own_nearest_voter(run):
    found = run("predict o/model.nearkin t.csv --neighbors 1")
    assert (found["distance_1"] == 0).all()
    assert (found["neighbor_1"] == found["row"]).all()


@pytest.mark.parametrize("name", ["t.csv", "t.jsonl", "t.parquet", "-"])
def test_parts_give_the_answers_of_the_whole(run, monkeypatch, name):
    TABLE.write_ndjson("t.jsonl")
    TABLE.write_parquet("t.parquet")
    whole = run("predict o/model.nearkin t.csv --id case_id --proba")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(Path("t.csv").read_bytes())))
    monkeypatch.setattr(streaming, "PART_BYTES", 300)
    monkeypatch.setattr(streaming, "_PART_CELLS", 640)
    assert run(f"predict o/model.nearkin {name} --id case_id --proba").equals(whole)


def test_update(run):
    Path("new.csv").write_text("case_id,a,b,fraud\n0100,9,9,YES\n")
    assert (
        main(["update", "o/model.nearkin", "new.csv", "--remove", "1", "--out", "m.nearkin"]) == 0
    )
    found = run("predict m.nearkin new.csv --neighbors 1")
    assert found["neighbor_1", "label_1"].row(0) == (91, "yes")
    assert 1 not in run("predict m.nearkin t.csv --neighbors 1")["neighbor_1"]
    assert main(["update", "m.nearkin", "new.csv", "--out", "t.csv"]) == 2
    assert pl.read_csv("t.csv").shape == TABLE.shape
