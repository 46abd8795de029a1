"""The report's pictures. None holds any of the user's text, so the page may include them as is."""

import base64
import io
from collections.abc import Callable

import matplotlib
import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from PIL import Image

from nearkin.plots.decision_surface import colors_for
from nearkin.plots.error_curve import ErrorCurveDisplay
from nearkin.studies.results import Example, Results

_LINE_COLORS = "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"


def _svg(draw: Callable[[Figure], object], width: float, height: float) -> str:
    # Text stays text, which can be searched and read aloud. The salt makes the file repeatable.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "nearkin"}):
        draw(figure := Figure(figsize=(width, height), layout="constrained"))
        metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        figure.savefig(svg := io.StringIO(), format="svg", metadata=metadata)
    return "<svg" + svg.getvalue().partition("<svg")[2]


def curves(results: Results) -> str:
    display = ErrorCurveDisplay(
        results.curves.k,
        results.curves.training_error,
        results.curves.validation_error,
        test_error=results.curves.test_error,
        chosen_k=results.best.k,
        baseline_error=results.curves.baseline_error,
        error_name=results.curves.error,
        validation_name="Validation" if results.rows.folds else "Leave-one-out",
    )
    return _svg(lambda figure: display.plot(figure.subplots()), 5, 3.8)


def residuals(results: Results) -> list[str]:
    truth, predicted = np.array(results.residuals).T

    def against_prediction(figure: Figure) -> None:
        ax = figure.subplots()
        ax.scatter(predicted, truth - predicted, 8, "#0072b2", alpha=0.4, lw=0, rasterized=True)
        ax.axhline(0, color="black", linewidth=0.8)
        ax.set(xlabel="Prediction", ylabel="Truth − prediction")
        ax.locator_params(nbins=4)
        figure.set_dpi(200)

    def spread(figure: Figure) -> None:
        ax = figure.subplots()
        ax.hist(truth - predicted, 40, color="#0072b2")
        ax.set(xlabel="Truth − prediction", ylabel="Test rows")
        ax.locator_params(nbins=4)

    return [_svg(draw, 4, 3) for draw in (against_prediction, spread)]


def calibration(results: Results) -> str:
    said, came, counts = np.array(results.calibration).T

    def draw(figure: Figure) -> None:
        ax = figure.subplots()
        ax.plot([0, 1], [0, 1], color="grey", linewidth=0.8)
        ax.scatter(said, came, 12 + 120 * np.sqrt(counts / counts.max()), "#0072b2", lw=0)
        ax.set(xlabel="Stated probability", ylabel="Share that came true")

    return _svg(draw, 3.2, 3)


def sparkline(example: Example, beside: list[Example]) -> str:
    """Draw a row's series. Each channel has one scale in all the rows that are shown together."""
    channels, lines = list(zip(*(each.series or [] for each in beside), strict=True)), []
    for own, alike, color in zip(example.series or [], channels, _LINE_COLORS, strict=False):
        low, high = min(map(min, alike)), max(map(max, alike))
        heights = 98 - 96 * (np.array(own) - low) / (high - low or 1)
        points = " ".join(f"{x},{y:.1f}" for x, y in enumerate(heights))
        lines.append(f'<polyline stroke="{color}" points="{points}"/>')
    box = f'viewBox="0 0 {max(map(len, channels[0]))} 100" preserveAspectRatio="none"'
    return f'<svg role="img" aria-label="The series" {box}>{"".join(lines)}</svg>'


class Palette:
    """The colours of classes, or of quantities, in the slider."""

    def __init__(self, results: Results) -> None:
        targets = np.array(results.slider.points)[:, 2]
        self.low, self.high = float(targets.min()), float(targets.max())
        self._colors = ScalarMappable(**colors_for(len(results.classes), targets))

    def of(self, value: float) -> str:
        return to_hex(tuple(self._colors.to_rgba(np.array([value]))[0]))

    def surface(self, values: list[list[float]]) -> str:
        """Return a pale PNG as a data URI."""
        colors = self._colors.to_rgba(np.array(values)[::-1])[:, :, :3]
        pale, file = (255 * (0.6 + 0.4 * colors)).astype(np.uint8), io.BytesIO()
        Image.fromarray(pale).save(file, "PNG")
        return "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()
