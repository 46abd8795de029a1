import csv
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from nearkin.readers.table import Table
from nearkin.report.files import check_destination, write_study
from nearkin.report.page import render_page
from nearkin.studies.run import run_study
from nearkin.studies.settings import Settings
from nearkin.utils.errors import InputError

LABELS = ["<script>alert(1)</script>", "=1+1", "-1", "$a^$", "猫"]


def study_of(labels):
    rows = np.arange(1, 5 * len(labels) + 1)
    cells = pl.DataFrame({"<b>x": (rows / 7).astype(str), "label": labels * 5})
    return run_study(Table("<i>.csv", cells, rows, rows + 1), Settings(), command="<i>")


@pytest.fixture(scope="module")
def study():
    return study_of(LABELS)


def test_the_page_is_self_contained_and_text_stays_text(study):
    page = render_page(study.results)
    assert not re.search("<(b|i|link)[ >]|<script>alert", page)
    assert all(
        link.startswith(("#", "data:")) for link in re.findall('(?:href|src)="([^"]*)"', page)
    )
    for text in ["&lt;script&gt;", "$a^$", "猫", "Test (not used to choose k)", "<svg"]:
        assert text in page


def test_many_classes_get_a_list_in_place_of_the_matrix():
    page = render_page(study_of([f"class {i}" for i in range(31)]).results)
    assert "commonest mistakes" in page
    assert 'class="matrix"' not in page


def test_a_spreadsheet_cannot_run_a_label(study, tmp_path):
    write_study(study, tmp_path)
    with (tmp_path / "test_predictions.csv").open(encoding="utf-8") as file:
        truths = {row["truth"] for row in csv.DictReader(file)}
    assert truths == set(LABELS) - {"=1+1"} | {"'=1+1"}


def test_a_full_disk_leaves_the_earlier_study_whole(study, tmp_path, monkeypatch):
    write_study(study, tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    write_bytes = Path.write_bytes

    def fail_on_the_last_file(path, data):
        if path.suffix == ".csv":
            raise OSError("No space left on device")
        return write_bytes(path, data)

    monkeypatch.setattr(Path, "write_bytes", fail_on_the_last_file)
    with pytest.raises(OSError, match="No space"):
        write_study(replace(study, results=replace(study.results, seed=1)), tmp_path)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_the_input_is_never_overwritten(tmp_path):
    source = tmp_path / "test_predictions.csv"
    source.touch()
    with pytest.raises(InputError, match="overwrite an input"):
        check_destination(tmp_path, [source])
    with pytest.raises(InputError, match="is a file"):
        check_destination(source / "out", [source])
