"""Writing a study's files, without harm to the input or to an earlier study."""

import csv
import io
import json
import re
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory

from nearkin.readers.errors import InputError
from nearkin.report.page import render_page
from nearkin.saving import save
from nearkin.studies.results import Prediction, Study

REPORT, RESULTS, PREDICTIONS = "report.html", "results.json", "test_predictions.csv"
MODEL = "model.nearkin"

_FORMULA = re.compile(r"[=@+-].", re.DOTALL)
# Signs and numbers such as '-1' and '++' are common labels, and a spreadsheet cannot run them.
_HARMLESS = re.compile(r"[+-]+|[+-][\d.,]+([eE][+-]?\d+)?")


def check_destination(folder: Path, source: Path | None) -> None:
    """Refuse a folder that cannot take the files, before any time is spent on the study."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not nearest.is_dir():
        raise InputError(f"--out must be a folder, but {nearest} is a file.")
    for path in (folder / name for name in (REPORT, RESULTS, PREDICTIONS, MODEL)):
        if path.is_dir():
            raise InputError(f"{path} is a folder, so the study cannot write it. Change --out.")
        if source is not None and source.exists() and path.exists() and path.samefile(source):
            raise InputError(f"The study would overwrite its input, {path}. Change --out.")


def write_study(study: Study, folder: Path, command: str) -> None:
    """Replace the files only when all four are complete."""
    results = asdict(study.results) | {"command": command}
    contents = {
        REPORT: render_page(study.results, command),
        RESULTS: json.dumps(results, indent=2, ensure_ascii=False, allow_nan=False) + "\n",
        PREDICTIONS: _predictions_csv(study.predictions),
    }
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=folder, prefix=".writing-") as staging:
        for name, text in contents.items():
            # A file name in the command may hold bytes that are not valid UTF-8.
            Path(staging, name).write_bytes(text.encode(errors="replace"))
        save(study.model, Path(staging, MODEL))
        for name in (*contents, MODEL):
            Path(staging, name).replace(folder / name)


def _predictions_csv(predictions: list[Prediction]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["row", "truth", "prediction"])
    writer.writerows((p.row, _as_text(p.truth), _as_text(p.prediction)) for p in predictions)
    return text.getvalue()


def _as_text(label: str) -> str:
    """An apostrophe stops a spreadsheet from running a label as a formula."""
    return f"'{label}" if _FORMULA.match(label) and not _HARMLESS.fullmatch(label) else label
