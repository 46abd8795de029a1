"""Running a study from the command line: progress as it goes, then a short result."""

import sys
from collections.abc import Callable
from pathlib import Path

from nearkin.cli.progress import shown_progress
from nearkin.readers.table import Table
from nearkin.report.files import REPORT, check_destination, write_study
from nearkin.studies.results import Results
from nearkin.studies.run import run_study
from nearkin.studies.settings import Settings

_HOW_K_WAS_CHOSEN = {
    "leave-one-out": "chosen by leave-one-out",
    "textbook": "textbook recipe",
    "user": "as given",
}


def run_and_report(
    read: Callable[[], Table], source: Path | None, settings: Settings, out: Path, command: str
) -> None:
    check_destination(out, source)
    with shown_progress() as progress:
        advance = progress("Reading the table", 1)
        table = read()
        advance(1)
        study = run_study(table, settings, progress)
        advance = progress("Writing the report", 1)
        write_study(study, out, command)
        advance(1)
    # A label that the terminal cannot encode is no reason to fail a finished study.
    encoding = sys.stdout.encoding or "utf-8"
    print(_summary(study.results, out).encode(encoding, "backslashreplace").decode(encoding))


def _summary(results: Results, out: Path) -> str:
    best, rows = results.best, results.rows
    lines = [
        results.verdict.headline,
        *results.verdict.details,
        f"k = {best.k} ({_HOW_K_WAS_CHOSEN[best.k_chosen_by]}); "
        f"{rows.train:,} training rows, {rows.test:,} test rows.",
        *(f"Note: {note}" for note in results.notes),
        f"Report: {out / REPORT}",
    ]
    return "\n".join(lines)
