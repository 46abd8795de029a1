"""Error against k."""

from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator, PercentFormatter

from nearkin.studies.results import Curves


def draw_error_curves(axes: Axes, curves: Curves, k: int, baseline_error: float) -> None:
    """Draw the three curves, marking the k in use and the error of guessing."""
    # The lines differ in dash as well as in colour, for print and for colour-blind readers.
    lines = [
        (curves.training_error, "Training", "#7a7a7a", ":"),
        (curves.leave_one_out_error, "Leave-one-out", "#0072b2", "-"),
        (curves.test_error, "Test (not used to choose k)", "#d55e00", "--"),
    ]
    marker = "o" if len(curves.k) < 15 else ""
    for errors, label, colour, dash in lines:
        axes.plot(curves.k, errors, label=label, color=colour, linestyle=dash, marker=marker, ms=4)
    axes.axvline(k, color="black", linewidth=0.8, label=f"k = {k}")
    # A baseline far above the curves would flatten them.
    if baseline_error <= 2 * max(*curves.leave_one_out_error, *curves.test_error):
        axes.axhline(baseline_error, color="#009e73", linestyle="-.", linewidth=1, label="Baseline")

    if curves.k[-1] >= 20 * curves.k[0]:
        axes.set_xscale("log")
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.xaxis.set_minor_locator(NullLocator())
    else:
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.xaxis.set_major_formatter("{x:.0f}")
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.set(xlabel="Neighbours (k)", ylabel="Error", ylim=(0, None))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#e6e6e6")
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, frameon=False)
