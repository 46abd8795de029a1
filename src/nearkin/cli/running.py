"""Running a study or a job from the command line: progress as it goes, then the result."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any

import polars as pl

from nearkin.cli.progress import shown_progress
from nearkin.cli.streams import tell, write_result
from nearkin.jobs import Output
from nearkin.report.tables import TYPED_FORMATS, check_table_destination, file_content, write_parts
from nearkin.studies.settings import Settings
from nearkin.utils.atomic import replacing
from nearkin.utils.progress import Progress

_MOST_NOTES = 30


def run_and_report(data: Any, settings: Settings, out: Path, command: str) -> None:
    from nearkin.report.files import REPORT, check_destination, write_study
    from nearkin.studies.run import run_study

    check_destination(out, inputs := [data, settings.test])
    with shown_progress() as progress:
        findings = run_study(data, settings, progress, command)
        advance = progress("Writing the report", 1)
        write_study(findings, out, inputs)
        advance(1)
    results = findings.results
    lines = [
        results.verdict.headline,
        *results.verdict.details,
        f"Model: {results.best.description}.",
        f"{results.rows.train:,} training rows, {results.rows.test:,} test rows.",
        *(f"Note: {note}" for note in results.notes),
        f"Report: {out / REPORT}",
    ]
    write_result("\n".join(lines) + "\n")


@contextmanager
def job(
    out: Path | None, *inputs: Path | None
) -> Iterator[tuple[Progress, Callable[[Output], None]]]:
    """Give the progress to report to, and a function that takes the output."""
    check_table_destination(out, inputs)
    outputs: list[Output] = []
    with shown_progress() as progress:
        yield progress, outputs.append
    for output in outputs:
        content = _content(output, "" if out is None else out.suffix.lower())
        if out is None:
            write_result(content)
        else:
            with replacing(out) as (staged,):
                staged.write_bytes(content)
        show_notes(output.notes)


def stream(
    out: Path | None, inputs: list[Path | None], work: Callable[[Progress], Iterator[Output]]
) -> None:
    """Write a job's output a part at a time. A file appears only once it is whole."""
    check_table_destination(out, inputs)
    notes: dict[str, None] = {}

    def frames(progress: Progress) -> Iterator[pl.DataFrame]:
        for output in work(progress):
            notes.update(dict.fromkeys(output.notes))
            yield output.frame

    with shown_progress() as progress:
        parts = frames(progress)
        first = [*islice(parts, 2)]
    if out is None:
        write_parts(chain(first, parts), ".csv", write_result)
    else:
        with replacing(out) as (staged,), staged.open("wb") as file:
            write_parts(chain(first, parts), out.suffix.lower(), file.write)
    show_notes([*notes][:_MOST_NOTES])


def _content(output: Output, suffix: str) -> bytes:
    if output.own_format and suffix in output.own_format[0]:
        return output.own_format[1]()
    frame = output.frame.with_columns(output.numbers * (suffix in TYPED_FORMATS))
    return file_content(frame, suffix, output.header)


def show_notes(notes: list[str]) -> None:
    for note in notes:
        tell(f"Note: {note}")
