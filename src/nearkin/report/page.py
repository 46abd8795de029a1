"""The report: one HTML file that needs nothing else. Each section has its own template."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from nearkin.report import figures
from nearkin.rules.scores import NAMES, formatted
from nearkin.studies.evaluation.plot_data import MOST_CLASSES_IN_A_MATRIX
from nearkin.studies.evaluation.verdict import MEANINGS, signed
from nearkin.studies.results import Results
from nearkin.utils.errors import counted

_CONFUSIONS_LISTED = 10


def render(template: str, values: dict[str, Any], **more: Any) -> str:
    templates = Environment(
        loader=PackageLoader("nearkin.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["percent"] = lambda share: (
        "–" if share is None else formatted("accuracy", share)
    )
    templates.filters["grouped"] = "{:,}".format
    templates.globals.update(
        formatted=formatted,
        signed=signed,
        score_names=NAMES,
        meanings=MEANINGS,
        counted=counted,
        sparkline=figures.sparkline,
    )
    return templates.get_template(template).render(values, **more)


def render_page(results: Results) -> str:
    fits = len(results.classes) <= MOST_CLASSES_IN_A_MATRIX
    return render(
        "page.html",
        vars(results),
        curves_svg=figures.curves(results),
        residual_svgs=figures.residuals(results) if results.residuals else [],
        palette=figures.Palette(results),
        has_matrix=fits,
        commonest_confusions=_commonest_confusions(results),
        calibration_svg=figures.calibration(results) if results.calibration else "",
    )


def _commonest_confusions(results: Results) -> list[tuple[str, str, int]]:
    labels = [result.label for result in results.classes]
    confusions = [
        (labels[true], labels[said], count)
        for true, row in enumerate(results.confusion or [])
        for said, count in enumerate(row)
        if count and true != said
    ]
    return sorted(confusions, key=lambda confusion: -confusion[2])[:_CONFUSIONS_LISTED]
