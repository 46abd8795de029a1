"""Writing a study's files, without harm to the input or to an earlier study."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from nearkin.report.page import render_page
from nearkin.report.tables import as_csv, check_not_an_input
from nearkin.saving import save
from nearkin.saving.container import kind_in
from nearkin.studies.results import Results
from nearkin.studies.run import Findings
from nearkin.utils.atomic import replacing
from nearkin.utils.errors import InputError

REPORT, RESULTS, PREDICTIONS = "report.html", "results.json", "test_predictions.csv"
MODEL = "model.nearkin"
_FILES = REPORT, RESULTS, PREDICTIONS, MODEL  # The model comes last, and so vouches for the rest.
_SIGNATURES = {
    REPORT: r"\A<!doctype html>.*? · nearkin study</title>".encode(),
    RESULTS: rb'\A\{\s*"task": .*"versions": \{\s*"nearkin": ',
    PREDICTIONS: rb"\Arow,truth,prediction\r?\n",
}


def check_destination(folder: Path, inputs: Sequence[Any]) -> None:
    """Refuse a folder that cannot take the files, before any time is spent on the study."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not nearest.is_dir():
        raise InputError(f"--out must be a folder, but {nearest} is a file.")
    taken = [folder / name for name in _FILES if (folder / name).exists()]
    ours = [path for path in taken if path.is_file() and _is_a_studys(path)]
    # A model or a table of predictions may be the user's own copy, unless its report is there too.
    is_earlier_study = bool({REPORT, RESULTS} & {path.name for path in ours})
    # An earlier study inside a folder of data is no part of that data.
    files = [each for each in inputs if isinstance(each, Path) and not each.is_dir()]
    for path in taken:
        check_not_an_input(path, files if is_earlier_study else inputs)
        if not (is_earlier_study and path in ours):
            raise InputError(f"{path} is not from an earlier study, so it is kept. Change --out.")


def _is_a_studys(path: Path) -> bool:
    if path.name == MODEL:
        return kind_in(path) in ("StudyModel", "AutoKNNClassifier", "AutoKNNRegressor")
    return re.search(_SIGNATURES[path.name], path.read_bytes(), re.DOTALL) is not None


def write_study(findings: Findings, folder: Path, inputs: Sequence[Any] = ()) -> None:
    """Replace the files only when all four are complete."""
    contents = [
        # A file name in the command may hold bytes that are not valid UTF-8.
        render_page(findings.results).encode(errors="replace"),
        _as_json(findings.results).encode(errors="replace"),
        as_csv(findings.predictions),
    ]
    check_destination(folder, inputs)  # Files may have come there while the study ran.
    folder.mkdir(parents=True, exist_ok=True)
    with replacing(*(folder / name for name in _FILES)) as (*others, model):
        for path, content in zip(others, contents, strict=True):
            path.write_bytes(content)
        save(findings.model, model)


def _as_json(results: Results) -> str:
    """A list of numbers takes one line."""
    text = json.dumps(results, indent=2, ensure_ascii=False, allow_nan=False, default=vars)
    return re.sub(r"\[\n[-+\d.e,\s]*\]", lambda numbers: "".join(numbers[0].split()), text) + "\n"
