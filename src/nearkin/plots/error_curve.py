"""Error against k."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator, PercentFormatter
from sklearn.base import clone, is_classifier
from sklearn.utils.validation import check_is_fitted

_ERROR_NAMES = {"accuracy": "Error", "balanced_accuracy": "Balanced error", "r2": "1 − R²"}


@dataclass(eq=False)
class ErrorCurveDisplay:
    """Training and validation error against k, with the chosen k and the error of guessing.

    Use `from_estimator` to plot a cross-validation. The constructor takes errors that you already
    have, keeps its parameters as attributes, and draws nothing until `plot` is called.

    Parameters
    ----------
    n_neighbors : array-like of shape (n_k,)
        The values of k, in rising order.
    training_error : array-like of shape (n_k,) or None
        The error on the training rows at each k. None leaves the line out.
    validation_error : array-like of shape (n_k,) or None
        The error on held-out rows at each k. None leaves the line out.
    chosen_k : int, default=None
        The k to mark with a vertical line.
    baseline_error : float, default=None
        The error of guessing, to mark with a horizontal line.
    test_error : array-like of shape (n_k,), default=None
        The error at each k on rows that were not used to choose it, for a third line.
    error_name : str, default="Error"
        The label of the vertical axis. "Error" and "Balanced error" are shown as percentages.
    validation_name : str, default="Validation"
        The name of the validation line in the legend.

    Attributes
    ----------
    ax_ : matplotlib Axes
        The axes that `plot` drew on.
    figure_ : matplotlib Figure
        The figure that holds them.

    Examples
    --------
    >>> from nearkin import ErrorCurveDisplay, KNeighborsClassifierCV
    >>> from sklearn.datasets import load_iris
    >>> model = KNeighborsClassifierCV().fit(*load_iris(return_X_y=True))
    >>> display = ErrorCurveDisplay.from_estimator(model)
    >>> display.ax_.get_xlabel()
    'Neighbours (k)'
    """

    n_neighbors: Any
    training_error: Any
    validation_error: Any
    _: KW_ONLY
    chosen_k: int | None = None
    baseline_error: float | None = None
    test_error: Any = None
    error_name: str = "Error"
    validation_name: str = "Validation"

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any = None,
        y: Any = None,
        *,
        groups: Any = None,
        ax: Axes | None = None,
    ) -> Self:
        """Plot the errors of a cross-validation against k.

        The curves are those of the chosen metric and rule. The error is 1 minus the score, or
        minus the score if its name begins with ``neg_``.

        Parameters
        ----------
        estimator : KNeighborsClassifierCV or KNeighborsRegressorCV
            The cross-validation. It must be fitted, unless `X` and `y` are given.
        X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features), default=None
            Rows to fit a clone of the estimator on. None plots the results that it already has.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs), default=None
            The targets of `X`.
        groups : array-like of shape (n_samples,), default=None
            A label for each row of `X`. Rows that share one are held out together.
        ax : matplotlib Axes, default=None
            The axes to draw on. None makes a new figure.

        Returns
        -------
        display : ErrorCurveDisplay
            The display, already drawn.

        Examples
        --------
        >>> from nearkin import ErrorCurveDisplay, KNeighborsClassifierCV
        >>> X, y = [[0], [1], [2], [10], [11], [12]], [0, 0, 0, 1, 1, 1]
        >>> display = ErrorCurveDisplay.from_estimator(KNeighborsClassifierCV([1, 3, 5]), X, y)
        >>> display.validation_error, display.chosen_k
        (array([0., 0., 1.]), 3)
        """
        if not hasattr(estimator, "select"):
            raise TypeError(
                "ErrorCurveDisplay needs KNeighborsClassifierCV or KNeighborsRegressorCV"
            )
        if X is not None:
            estimator = clone(estimator).fit(X, y, groups=groups)
        check_is_fitted(estimator)
        results, curve = estimator.cv_results_, estimator.curve_indices_
        name = estimator.scoring or ("accuracy" if is_classifier(estimator) else "r2")
        name = name if isinstance(name, str) else "score"
        is_loss = name.startswith("neg_") or (
            name == "score" and (results["mean_train_score"] <= 0).all()
        )
        top, words = int(not is_loss), name.removeprefix("neg_").replace("_", " ")
        return cls(
            np.asarray(results["param_n_neighbors"])[curve],
            top - results["mean_train_score"][curve],
            top - results["mean_test_score"][curve],
            chosen_k=estimator.best_params_["n_neighbors"],
            baseline_error=top - estimator.baseline_score_,
            error_name=_ERROR_NAMES.get(name, words.capitalize() if is_loss else f"1 − {words}"),
        ).plot(ax)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw the curves.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            The axes to draw on. None makes a new figure.

        Returns
        -------
        self : ErrorCurveDisplay
            This display, with `ax_` and `figure_` set.

        Examples
        --------
        >>> from nearkin import ErrorCurveDisplay
        >>> display = ErrorCurveDisplay([1, 3, 5], [0, 0.1, 0.15], [0.3, 0.2, 0.25]).plot()
        >>> [line.get_label() for line in display.ax_.lines]
        ['Training', 'Validation']
        """
        if ax is None:
            from matplotlib import pyplot

            ax = pyplot.subplots(layout="constrained")[1]
        ks = self.n_neighbors
        # The lines differ in dash as well as in colour, for print and for colour-blind readers.
        lines = [
            (self.training_error, "Training", "#7a7a7a", ":"),
            (self.validation_error, self.validation_name, "#0072b2", "-"),
            (self.test_error, "Test (not used to choose k)", "#d55e00", "--"),
        ]
        lines = [line for line in lines if line[0] is not None]
        for errors, label, color, dash in lines:
            ax.plot(ks, errors, dash, label=label, color=color, marker="o" * (len(ks) < 15), ms=4)
        if self.chosen_k is not None:
            ax.axvline(self.chosen_k, color="black", linewidth=0.8, label=f"k = {self.chosen_k}")
        highest = np.nanmax([line[0] for line in lines])
        is_share = self.error_name in ("Error", "Balanced error")
        if (baseline := self.baseline_error) is not None:
            # A baseline far above the curves would flatten them, so then only the legend has it.
            is_far = baseline > 3 * highest > 0
            form = ".0%" if is_share else ",.0f" if baseline >= 100 else ".3g"
            label = f"Guessing: {baseline:{form}}" + " (off the scale)" * bool(is_far)
            ax.axhline(baseline, color="#009e73", linestyle="-.", linewidth=1, label=label)
            highest = highest if is_far else max(highest, baseline)

        if ks[-1] >= 20 * ks[0]:
            ax.set_xscale("log")
            ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
            ax.xaxis.set_minor_locator(NullLocator())
        else:
            ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        ax.xaxis.set_major_formatter("{x:.0f}")
        if is_share:
            ax.yaxis.set_major_formatter(PercentFormatter(1))
        ax.set(xlabel="Neighbours (k)", ylabel=self.error_name, ylim=(0, 1.05 * highest or 1))
        ax.spines[["top", "right"]].set_visible(False)
        ax.grid(color="#e6e6e6")
        ax.legend(
            loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, fontsize="small", frameon=False
        )
        self.ax_, self.figure_ = ax, ax.figure
        return self
