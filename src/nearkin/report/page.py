"""The report: one HTML file that needs nothing else. Each section has its own template."""

import io

import matplotlib
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from nearkin.plots.error_curve import ErrorCurveDisplay
from nearkin.studies.results import Results

_MOST_CLASSES_IN_A_MATRIX = 30
_CONFUSIONS_LISTED = 20


def render_page(results: Results, command: str) -> str:
    templates = Environment(
        loader=PackageLoader("nearkin.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["percent"] = lambda share: "–" if share is None else f"{share:.1%}"
    templates.filters["points"] = lambda share: f"{100 * share:+.1f}".replace("-", "−")
    templates.filters["grouped"] = "{:,}".format
    fits = len(results.classes) <= _MOST_CLASSES_IN_A_MATRIX
    return templates.get_template("page.html").render(
        vars(results),
        command=command,
        curves_svg=_curves_svg(results),
        commonest_confusions=None if fits else _commonest_confusions(results),
    )


def _curves_svg(results: Results) -> str:
    """The picture holds none of the user's text, so the page may include it unescaped."""
    # Text stays text, which can be searched and read aloud. The salt makes the file repeatable.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "nearkin"}):
        figure = Figure(figsize=(7, 4.2), layout="constrained")
        ErrorCurveDisplay(
            results.curves.k,
            results.curves.training_error,
            results.curves.leave_one_out_error,
            test_error=results.curves.test_error,
            chosen_k=results.best.k,
            baseline_error=1 - results.baseline.accuracy,
            validation_name="Leave-one-out",
        ).plot(figure.subplots())
        svg = io.StringIO()
        figure.savefig(
            svg, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"])
        )
    return "<svg" + svg.getvalue().partition("<svg")[2]


def _commonest_confusions(results: Results) -> list[tuple[str, str, int]]:
    labels = [result.label for result in results.classes]
    confusions = [
        (labels[true], labels[said], count)
        for true, row in enumerate(results.confusion)
        for said, count in enumerate(row)
        if count and true != said
    ]
    return sorted(confusions, key=lambda confusion: -confusion[2])[:_CONFUSIONS_LISTED]
