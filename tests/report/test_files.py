import csv
import os
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import nearkin
from nearkin.readers.table import new_table
from nearkin.report.files import check_destination, write_study
from nearkin.report.page import render_page
from nearkin.studies.run import run_study
from nearkin.studies.settings import Settings
from nearkin.utils.atomic import replacing
from nearkin.utils.errors import InputError

NAMES = ["report.html", "results.json", "test_predictions.csv", "model.nearkin"]
LABELS = ["<script>alert(1)</script>", "=1+1", "-1", "$a^$", "猫"]


def study_of(labels):
    rows = np.arange(1, 5 * len(labels) + 1)
    cells = pl.DataFrame({"<b>x": (rows / 7).astype(str), "label": labels * 5})
    return run_study(new_table("<i>.csv", cells, rows + 1), Settings(), command="<i>")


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
    assert "commonest confusions" in page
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


@pytest.mark.parametrize("beside_a_study", [False, True])
@pytest.mark.parametrize("name", NAMES)
def test_the_users_own_files_are_kept(study, tmp_path, name, beside_a_study):
    if beside_a_study:
        write_study(study, tmp_path)
    else:
        nearkin.save(study.model, tmp_path / "model.nearkin")
    if name == "model.nearkin":
        nearkin.save(nearkin.Index([[0]]), tmp_path / name)
    else:
        (tmp_path / name).write_text('{"my notes on": "nearkin study"}')
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(InputError, match="not from an earlier study"):
        write_study(study, tmp_path)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize("stops_at", range(9))
def test_old_and_new_files_never_stand_together(tmp_path, monkeypatch, stops_at):
    paths, replace_, seen = [tmp_path / name for name in NAMES], Path.replace, []
    for path in paths:
        path.write_text("old")

    def watched(source, target):
        seen.append({path.name: path.read_text() for path in paths if path.exists()})
        if len(seen) == stops_at + 1:
            raise KeyboardInterrupt
        return replace_(source, target)

    monkeypatch.setattr(Path, "replace", watched)
    with suppress(KeyboardInterrupt), replacing(*paths) as staged:
        for path in staged:
            path.write_text("new")
    for moment in seen:  # A killed process would leave one of these.
        assert len(set(moment.values())) <= 1
        assert len(moment) == 4 or "model.nearkin" not in moment
    assert [path.read_text() for path in tmp_path.iterdir()] == [["old", "new"][stops_at == 8]] * 4


def test_files_are_staged_where_they_inherit_the_folders_access_list(tmp_path, monkeypatch):
    """On Windows, the mode 0o700 in `mkdir` gives an owner-only list."""
    modes, mkdir = [], os.mkdir
    monkeypatch.setattr(os, "mkdir", lambda path, mode: (modes.append(mode), mkdir(path, mode)))
    with replacing(tmp_path / "new") as (staged,):
        assert os.name != "posix" or staged.parent.stat().st_mode & 0o077 == 0
    assert modes == [0o777]
