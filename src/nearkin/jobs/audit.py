"""Find what is wrong in a data set, and write it as a table and a page."""

import re
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from nearkin.jobs import Output
from nearkin.report.page import render
from nearkin.report.study import options_from
from nearkin.report.tables import (
    as_given_like,
    check_not_an_input,
    check_table_destination,
    write_table,
)
from nearkin.studies.audit.findings import audit_findings
from nearkin.studies.audit.options import AuditOptions
from nearkin.studies.audit.run import lines_of, run_audit
from nearkin.utils.atomic import replacing
from nearkin.utils.errors import InputError
from nearkin.utils.progress import Progress, no_progress

_SIGNATURE = r"<!doctype html>.*? · nearkin audit</title>".encode()


def audit(
    data: Any,
    target: str | int | None = None,
    *,
    out: str | PathLike[str] | None = None,
    report: str | PathLike[str] | None = None,
    **options: Any,
) -> Any:
    """Find the rows that are probably mislabelled, the duplicates and the outliers.

    Parameters
    ----------
    data : path or data frame
        A table, or a folder of images or documents.
    target : str or int, optional
        The column of labels or quantities to check. By default none, or a folder's subfolders.
    out : path, optional
        A file to write the result to as well.
    report : path, optional
        An HTML file for the top findings, each beside its neighbours.
    **options : dict
        Those of ``nearkin audit``, with underscores. `test` may be a data frame too.

    Returns
    -------
    lines : data frame
        A line for each row: `row` (from 1), `label_score`, `mislabelled`, `suggested`,
        `duplicate_group` and `outlier_score`. Higher scores are more suspect. It is a pandas frame
        if `data` is one, and otherwise a polars frame.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> flowers = load_iris(as_frame=True).frame
    >>> flowers.loc[0, "target"] = 2
    >>> audit(flowers, "target").loc[0, ["mislabelled", "suggested"]].tolist()
    [np.True_, np.int64(0)]
    """
    if not isinstance(target, str | int | None):
        raise InputError("target must be the name or the number of one of the data's columns")
    given = options_from(AuditOptions, "audit", {"target": target, **options})
    check_table_destination(out, [data, given.test, given.images])
    output = audited(data, given, out, None if report is None else Path(report), no_progress)
    if out is not None:
        write_table(output.frame, out)
    return as_given_like(output.frame, data)


def _check_report(report: Path, out: Any, inputs: Sequence[Any]) -> None:
    check_not_an_input(report, inputs, "--report")
    if report.is_dir() or not report.absolute().parent.is_dir():
        raise InputError(f"--report must be a file in a folder that exists, and {report} is not.")
    if out is not None and report.resolve() == Path(out).resolve():
        raise InputError("--report and --out must be different files.")
    if (
        report.is_file()
        and (old := report.read_bytes())
        and not re.match(_SIGNATURE, old, re.DOTALL)
    ):
        raise InputError(f"{report} is not from an earlier audit, so it is kept. Change --report.")


def audited(
    data: Any, options: AuditOptions, out: Any, report: Path | None, progress: Progress
) -> Output:
    if report is not None:
        _check_report(report, out, [data, options.test, options.images])
    found = run_audit(data, options, progress)
    findings = audit_findings(found, shows_cases=report is not None)
    if report is not None:
        page = render("audit.html", vars(findings))
        with replacing(report) as (staged,):
            staged.write_bytes(page.encode(errors="replace"))
    counts = [f"{section.title}: {section.count:,}." for section in findings.sections]
    return Output(lines_of(found), [*found.notes, " ".join(counts)])
