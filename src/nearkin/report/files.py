"""Writing a study's files, without harm to the input or to an earlier study."""

import json
import re
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from nearkin.report.page import render_page
from nearkin.report.tables import as_csv, check_not_an_input
from nearkin.saving import save
from nearkin.storage.replacing import replacing
from nearkin.studies.results import Results
from nearkin.studies.run import Findings
from nearkin.utils.errors import InputError

REPORT, RESULTS, PREDICTIONS = "report.html", "results.json", "test_predictions.csv"
MODEL = "model.nearkin"


def check_destination(folder: Path, inputs: Sequence[Any]) -> None:
    """Refuse a folder that cannot take the files, before any time is spent on the study."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not nearest.is_dir():
        raise InputError(f"--out must be a folder, but {nearest} is a file.")
    for path in (folder / name for name in (REPORT, RESULTS, PREDICTIONS, MODEL)):
        if path.is_dir():
            raise InputError(f"{path} is a folder, so the study cannot write it. Change --out.")
        # An earlier study inside a folder of data is no part of that data.
        is_earlier_study = (folder / MODEL).exists()
        files = (each for each in inputs if isinstance(each, Path) and not each.is_dir())
        check_not_an_input(path, files if is_earlier_study else inputs)
        if path.exists() and not (is_earlier_study or _has_our_report(folder)):
            raise InputError(f"{path} is not from an earlier study, so it is kept. Change --out.")


def _has_our_report(folder: Path) -> bool:
    return (folder / REPORT).is_file() and b"nearkin" in (folder / REPORT).read_bytes()


def write_study(findings: Findings, folder: Path) -> None:
    """Replace the files only when all four are complete."""
    contents = {
        # A file name in the command may hold bytes that are not valid UTF-8.
        REPORT: render_page(findings.results).encode(errors="replace"),
        RESULTS: _as_json(findings.results).encode(errors="replace"),
        PREDICTIONS: as_csv(findings.predictions),
    }
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        staged = {
            name: stack.enter_context(replacing(folder / name)) for name in (*contents, MODEL)
        }
        for name, content in contents.items():
            staged[name].write_bytes(content)
        save(findings.model, staged[MODEL])


def _as_json(results: Results) -> str:
    """A list of numbers takes one line."""
    text = json.dumps(results, indent=2, ensure_ascii=False, allow_nan=False, default=vars)
    return re.sub(r"\[\n[-+\d.e,\s]*\]", lambda numbers: "".join(numbers[0].split()), text) + "\n"
