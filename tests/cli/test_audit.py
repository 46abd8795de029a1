from pathlib import Path

import numpy as np
import polars as pl
import pytest
from PIL import Image

import nearkin
from nearkin.cli import main

Y = np.arange(400) % 3
X = np.random.default_rng(0).normal(size=(400, 8)) + 6 * np.eye(8)[Y]
CLEAN = pl.DataFrame(X, [*"abcdefgh"]).with_columns(label=np.array(["ant", "bee", "=cat"])[Y])


def relabelled(frame, rows, labels):
    return frame.with_columns(frame["label"].clone().scatter(rows, labels))


@pytest.fixture
def rng():
    return np.random.default_rng(1)


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("count", [60, 400])
def test_only_flipped_labels_are_flagged(count):
    assert not nearkin.audit(CLEAN[:count], "label")["mislabelled"].any()
    found = nearkin.audit(relabelled(CLEAN[:count], [0, 7, 9], ["bee", "ant", None]), "label")
    assert found.filter("mislabelled")["row", "suggested"].rows() == [(1, "ant"), (8, "bee")]
    assert found["label_score"][9] is None and found["duplicate_group"].null_count() == count
    assert {Y[int(row) - 1] for row in found["neighbors"][0].split()} == {0}


def test_a_rows_own_label_has_no_say_in_its_vote(rng):
    noisy = CLEAN.with_columns(label=rng.choice(["a", "b"], 400))
    first, second = (nearkin.audit(relabelled(noisy, [3], [own]), "label")[3] for own in "ab")
    assert first["neighbors"].item() == second["neighbors"].item()
    assert first["label_score"].item() + second["label_score"].item() == pytest.approx(1)


@pytest.mark.parametrize("count", [80, 400])
def test_a_wild_quantity_is_flagged(count, rng):
    frame = CLEAN[:count].select("a", "b", label=3 * pl.col("a") + rng.normal(size=count))
    found = nearkin.audit(relabelled(frame, [5], [1e6]), "label")
    assert found["label_score"].arg_max() == 5 and found["mislabelled"].sum() <= 1 + count // 100
    assert abs(found["suggested"][5] - frame["label"][5]) < 5


def test_copies_conflicts_leaks_and_outliers(run):
    copies = relabelled(CLEAN[:2].with_columns(pl.col(pl.Float64).round(1)), [1], ["ant"])
    far = CLEAN[3].with_columns(h=pl.lit(90.0))
    pl.concat([CLEAN, copies, CLEAN[2], far]).write_csv("t.csv")
    pl.concat(
        [CLEAN[10].with_columns(pl.col("a") + 0.01), far.with_columns(a=pl.lit(-70.0))]
    ).write_csv("new.csv")
    found = run(
        "audit t.csv --target label --test new.csv --report r.html", infer_schema_length=None
    )
    groups = found["duplicate_group"].to_list()
    assert groups[:3] == groups[400:403] == [1, 2, 3] and found["duplicate_group"].count() == 8
    assert found.filter("conflict")["row"].to_list() == [2, 402]
    assert found.filter(side="test")["row", "copy_of"].rows() == [(1, 11), (2, None)]
    assert found["outlier_score"].arg_max() == 403
    page = Path("r.html").read_text()
    assert all(
        f">{title}</a>: 1<" in page for title in ("Outliers", "Test rows with a copy in training")
    )


def test_a_changed_word_is_a_near_copy(rng):
    words = ["".join(rng.choice([*"abcdefghijklmnop"], 6)) for _ in range(500)]
    texts = [" ".join(rng.choice(words, 10)) for _ in range(100)]
    frame = pl.DataFrame({"text": [*texts, "changed " + texts[4].partition(" ")[2]]})
    found = nearkin.audit(frame, report="r.html")
    assert found.drop_nulls("duplicate_group")["row"].to_list() == [5, 101]
    assert "<mark>changed</mark>" in Path("r.html").read_text()


def test_a_resized_image_is_a_near_copy(run, rng):
    for i in range(30):
        Path(folder := f"pictures/{'ab'[i % 2]}").mkdir(parents=True, exist_ok=True)
        image = Image.fromarray(rng.integers(256, size=(4, 4, 3), dtype=np.uint8)).resize((64, 64))
        image.save(f"{folder}/{i}.png")
    image.resize((40, 40)).save("pictures/a/small.jpg", quality=50)
    found = run("audit pictures --report r.html").filter("conflict")
    assert sorted(found["file"]) == ["a/small.jpg", "b/29.png"]
    assert "data:image/jpeg" in Path("r.html").read_text()


@pytest.mark.parametrize("option", ["--out t.csv", "--report t.csv", "--report mine.html"])
def test_no_file_is_lost(option):
    CLEAN.write_csv("t.csv")
    Path("mine.html").write_text("mine")
    assert main(f"audit t.csv {option}".split()) == 2
    assert pl.read_csv("t.csv").equals(CLEAN) and Path("mine.html").read_text() == "mine"


def test_a_study_lists_its_findings():
    frame = relabelled(CLEAN[:90], [0, 3, 6], ["bee"] * 3)
    labels, *_ = nearkin.study(frame, textbook=True).results.findings
    assert {case.examples[0].row for case in labels.cases} <= {1, 4, 7} and labels.count


def test_a_placeholder_hides_no_other_fault(rng):
    frame = CLEAN[:150].select("a", label=3 * pl.col("a") + rng.normal(size=150))
    found = nearkin.audit(relabelled(frame, [4, 5], [9999999999, 20]), "label")
    assert found["mislabelled"][4:6].all()


def test_blank_rows_and_other_days_are_no_duplicates():
    frame = CLEAN[:60].to_pandas().set_axis(range(100, 160))
    frame.iloc[:3, :8] = np.nan
    found = nearkin.audit(frame, "label")
    assert not found["mislabelled"].any() and not found["duplicate_group"].count()
    assert found.index.equals(frame.index)
    days = np.datetime64("2020-01-01") + np.array([*range(0, 600, 10), 0])
    orders = pl.DataFrame({"date": days, "quantity": np.arange(61) % 2})
    assert nearkin.audit(orders).drop_nulls("duplicate_group")["same_as"].to_list() == [None, 1]
