from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import nearkin
from nearkin.cli import main
from nearkin.features.grams import folded, grams_of


@pytest.fixture(autouse=True)
def in_a_folder_with_two_tables(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    left = (
        "id,customer\n007,MICROSOFT\n008,Tesler\n009,\n010,Nestle SA\n011,=C++\n012,株式会社東芝\n"
    )
    right = "ID;Firm\n1;Microsoft Corp\n2;=C\n3;=C++\n4;Nestlé S.A.\n5;\n6;東芝\n"
    Path("l.csv").write_text(left)
    Path("r.csv").write_text(right)


@pytest.mark.parametrize("on", ["", "--on Customer:firm", "--on 2", "--one-to-one"])
def test_names_are_matched_or_left_alone(run, on):
    found = run(f"match l.csv r.csv {on}", infer_schema=False)
    assert found.columns == ["row", "match", "distance", "id", "customer", "ID", "Firm"]
    assert found["match"].to_list() == ["1", None, None, "4", "3", "6"]
    assert found.row(4) == ("5", "3", "0.0", "011", "'=C++", "3", "'=C++")


def test_a_second_column_parts_namesakes():
    left = pd.DataFrame({"name": ["Ann Lee", "Lee, Ann", "Bo"], "zip": [10115.0, 80331.0, None]})
    right = pd.DataFrame({"name": ["Ann Lee", "Ann Lee"], "code": [80331, 10115]})
    found = nearkin.match(left, right, ["name", ("zip", "code")])
    assert found["match"].tolist() == [2, 1, pd.NA]
    assert [*found.columns[3:]] == ["left_name", "zip", "right_name", "code"]
    assert (
        nearkin.match(left, right[:1], ["name", "zip:code"], max_distance=0.1)["match"].count() == 1
    )


def test_one_to_one_serves_the_nearest_pairs_first():
    rng = np.random.default_rng(0)
    left, right = (
        pl.DataFrame({"a": ["".join(rng.choice([*"ab"], n)) for _ in range(count)]})
        for n, count in ((9, 60), (10, 40))
    )
    found = nearkin.match(left, right, max_distance=1, one_to_one=True)
    taken = found.drop_nulls("match")
    assert taken["match"].n_unique() == len(taken) > 30
    # No row would rather have a counterpart that is free, or that went to a farther row.
    nearest = nearkin.match(left, right, max_distance=1)
    price = dict(taken.select("match", "distance").iter_rows())
    for wish, reach in nearest.select("match", "distance").iter_rows():
        assert price[wish] <= reach


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--on nope", "no column 'nope'"),
        ("--max-distance -1", "at least 0"),
        ("--out r.csv", "overwrite an input"),
    ],
)
def test_bad_options_are_refused(options, message, capsys):
    assert main(f"match l.csv r.csv {options}".split()) == 2
    assert message in capsys.readouterr().err


@given(st.lists(st.text("abÉé ,'中1", max_size=9), min_size=2, max_size=5))
def test_grams_are_the_words_and_their_runs(texts):
    def grams(text):
        runs = {f" {word} "[i : i + 3] for word in text.split() for i in range(len(word))}
        return runs | {(word,) for word in text.split()}

    sets, matrix = [*map(grams, folded(pl.Series(texts)))], grams_of(pl.Series(texts))
    assert (matrix @ matrix.T).toarray().tolist() == [[len(a & b) for b in sets] for a in sets]


def test_neighbors_of_typed_text_and_with_ids(run):
    found = run(["neighbors", "r.csv", "--query", "micro soft", "--id", "id", "--k", "1"])
    assert found.drop("distance").rows() == [("micro soft", 1, 1, 1, "Microsoft Corp")]
    Path("words.txt").write_text("Zurich\nZürich\nMunich\nBern\n")
    assert run("neighbors words.txt --k 1")["neighbor"].to_list()[:3] == [2, 1, 1]
    Path("t.csv").write_text("code,x\n900,1\n5,2\n901,9\n")
    found = run("neighbors t.csv --id code --k 1")
    assert found["code", "neighbor_code"].rows() == [(900, 5), (5, 900), (901, 5)]


@pytest.mark.parametrize(
    ("asked", "wrong", "right"),
    [
        (("Tom Hall", None, "York"), ("Zed Fox", None, "York"), ("Tom Hall", "t@y.org", "Bath")),
        (("John Smith", "90210"), ("John Smith", "10001"), ("JOHN SMITH", "90210")),
        (("SW1A 1AA",), ("SW1A 2AA",), ("SW1A1AA",)),
        (("محمد",), ("محمود",), ("مُحَمَّد",)),
    ],
)
def test_the_likelier_counterpart_is_taken(asked, wrong, right):
    known = pl.DataFrame([wrong, right], [*"abc"[: len(asked)]], orient="row")
    left = pl.DataFrame([asked, wrong, right], known.schema, orient="row")
    assert nearkin.match(left, known)["match"].to_list() == [2, 1, 2]
