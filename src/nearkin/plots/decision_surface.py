"""What a model answers all over a plane, for several values of k."""

import io
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from PIL import Image
from sklearn.base import clone, is_classifier
from sklearn.decomposition import PCA
from sklearn.utils import _safe_indexing, check_array

from nearkin.estimators.model_selection.variants import VariantAnswers
from nearkin.estimators.supervised import KPredictor
from nearkin.utils.atomic import replacing
from nearkin.utils.checks import check_count
from nearkin.utils.containers.devices import all_on_host
from nearkin.utils.errors import InputError
from nearkin.utils.sampling import sample

_MOST_POINTS, _MOST_LEGEND_ENTRIES = 2000, 20


def _plane(X: Any, columns: Sequence[Any] | None) -> tuple[np.ndarray, list[str]]:
    """Return two coordinates for each row, and what they are."""
    if columns is not None:
        if len(columns) != 2:
            raise InputError(f"columns must name two columns, not {columns!r}")
        X = _safe_indexing(X, list(columns), axis=1)
    values = check_array(X, dtype=np.float64, ensure_min_features=2)
    if values.shape[1] == 2:
        names = getattr(X, "columns", [f"Column {j}" for j in columns or (0, 1)])
        return values, [str(name) for name in names]
    projection = PCA(2, random_state=0)
    points, shares = projection.fit_transform(values), projection.explained_variance_ratio_
    return points, [f"Principal component {i + 1} ({shares[i]:.0%} of variance)" for i in range(2)]


def colors_for(n_classes: int, targets: np.ndarray) -> dict[str, Any]:
    """Return the colour map and the norm for classes or, if there are none, for quantities."""
    if not n_classes:
        return {"cmap": colormaps["viridis"], "norm": Normalize(targets.min(), targets.max())}
    few, many = (
        colormaps["tab10"](range(n_classes)),
        colormaps["turbo"](np.linspace(0, 1, n_classes)),
    )
    return {
        "cmap": ListedColormap(few if n_classes <= 10 else many),
        "norm": Normalize(-0.5, n_classes - 0.5),
    }


@dataclass(eq=False)
class DecisionSurfaceDisplay:
    """The decision surface for several k, side by side or as an animation.

    Use `from_estimator` to make one. The constructor takes predictions that you already have, keeps
    its parameters as attributes, and draws nothing until `plot` is called.

    Parameters
    ----------
    n_neighbors : sequence of int of length n_k
        The value of k in each panel.
    responses : ndarray of shape (n_k, height, width)
        The predictions on a grid, from the bottom up. For a classifier, places in `classes`.
    extent : tuple of 4 floats
        The left, right, bottom and top of the grid.
    points : ndarray of shape (n_points, 2)
        The training rows to draw over the surface.
    targets : ndarray of shape (n_points,)
        Their targets. For a classifier, places in `classes`.
    axis_names : sequence of 2 str
        The labels of the horizontal and the vertical axis.
    classes : ndarray of shape (n_classes,), default=None
        The labels of a classifier. None means a regressor.

    Attributes
    ----------
    axes_ : list of n_k matplotlib Axes
        The panels that `plot` drew.
    figure_ : matplotlib Figure
        The figure that holds them.

    Examples
    --------
    >>> from nearkin import DecisionSurfaceDisplay, KNeighborsClassifier
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> model = KNeighborsClassifier()
    >>> display = DecisionSurfaceDisplay.from_estimator(model, X, y, n_neighbors=[1, 15])
    >>> [ax.get_title() for ax in display.axes_]
    ['k = 1', 'k = 15']
    """

    n_neighbors: Sequence[int]
    responses: np.ndarray
    _: KW_ONLY
    extent: tuple[float, float, float, float]
    points: np.ndarray
    targets: np.ndarray  # like `responses`
    axis_names: Sequence[str]
    classes: np.ndarray | None = None

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: Any,
        *,
        n_neighbors: Sequence[int] | None = None,
        columns: Sequence[Any] | None = None,
        grid_resolution: int = 200,
        axes: Sequence[Axes] | None = None,
    ) -> Self:
        """Fit a clone of a k-neighbours classifier or regressor in a plane, and plot it.

        With more than two features, this is a model of the picture and not a slice of the full
        model. One search serves every k, and up to 2,000 of the rows are drawn.

        Parameters
        ----------
        estimator : KNeighborsClassifier or KNeighborsRegressor
            Gives the metric and the decision rule. It need not be fitted, and is not changed.
        X : {array-like, data frame} of shape (n_samples, n_features)
            The training rows, with at least two features.
        y : array-like of shape (n_samples,)
            Their targets.
        n_neighbors : sequence of int, default=None
            The value of k in each panel. None means 1, 5 and 25, as far as there are enough rows.
        columns : sequence of 2 str or int, default=None
            The features that make the plane, by name or by number from 0. None means `X` itself
            if it has two, and otherwise its first two principal components.
        grid_resolution : int, default=200
            The number of grid points along each axis.
        axes : sequence of matplotlib Axes, default=None
            The axes to draw on, one for each k. None makes a new figure.

        Returns
        -------
        display : DecisionSurfaceDisplay
            The display, already drawn.

        Examples
        --------
        >>> from nearkin import DecisionSurfaceDisplay, KNeighborsClassifier
        >>> X, y = [[0, 0], [0, 1], [5, 5], [5, 6]], ["a", "a", "b", "b"]
        >>> display = DecisionSurfaceDisplay.from_estimator(
        ...     KNeighborsClassifier(), X, y, n_neighbors=[1, 3], grid_resolution=50
        ... )
        >>> display.responses.shape
        (2, 50, 50)
        """
        if not isinstance(estimator, KPredictor):
            raise TypeError(
                "DecisionSurfaceDisplay needs KNeighborsClassifier or KNeighborsRegressor"
            )
        X, y = all_on_host(X, y)
        if np.ndim(y) != 1:
            raise InputError("DecisionSurfaceDisplay needs a y with one column")
        points, names = _plane(X, columns)
        wanted = [k for k in (1, 5, 25) if k <= len(points)] if n_neighbors is None else n_neighbors
        ks = [check_count("n_neighbors", k) for k in wanted]
        margins = 0.05 * np.where(np.ptp(points, axis=0) > 0, np.ptp(points, axis=0), 1)
        (left, bottom), (right, top) = points.min(axis=0) - margins, points.max(axis=0) + margins
        size = check_count("grid_resolution", grid_resolution)
        across, up = np.meshgrid(np.linspace(left, right, size), np.linspace(bottom, top, size))
        model = clone(estimator).fit(points, y)
        responses = VariantAnswers(
            model, np.column_stack([across.ravel(), up.ravel()]), max(ks)
        ).predictions(ks)
        targets, classes = np.asarray(y), model.classes_ if is_classifier(model) else None
        if classes is not None:
            responses, targets = (
                np.searchsorted(classes, responses),
                np.searchsorted(classes, targets),
            )
        shown = sample(np.arange(len(points)), _MOST_POINTS)
        return cls(
            ks,
            responses.reshape(len(ks), size, size),
            extent=(left, right, bottom, top),
            points=points[shown],
            targets=targets[shown],
            axis_names=names,
            classes=classes,
        ).plot(axes)

    def plot(self, axes: Sequence[Axes] | None = None) -> Self:
        """Draw one panel for each k.

        Parameters
        ----------
        axes : sequence of matplotlib Axes, default=None
            The axes to draw on, one for each k. None makes a new figure.

        Returns
        -------
        self : DecisionSurfaceDisplay
            This display, with `axes_` and `figure_` set.

        Examples
        --------
        >>> from matplotlib.figure import Figure
        >>> from nearkin import DecisionSurfaceDisplay, KNeighborsClassifier
        >>> X, y = [[0, 0], [0, 1], [5, 5], [5, 6]], ["a", "a", "b", "b"]
        >>> display = DecisionSurfaceDisplay.from_estimator(KNeighborsClassifier(), X, y)
        >>> figure = Figure()
        >>> display.plot([figure.subplots()]).figure_ is figure
        True
        """
        count = len(self.n_neighbors)
        if axes is None:
            from matplotlib import pyplot

            across, down = min(count, 4), -(-count // 4)
            figure = pyplot.figure(figsize=(3.6 * across + 1.2, 3.6 * down), layout="constrained")
            axes = [figure.add_subplot(down, across, i + 1) for i in range(count)]
        self.axes_ = list(np.ravel(np.array(axes, object)))
        if len(self.axes_) != count:
            raise InputError(f"axes must hold {count} axes, one for each k")
        for frame, ax in enumerate(self.axes_):
            self._draw(frame, ax)
        self._explain_colors(self.axes_[min(count, 4) - 1])
        self.figure_ = self.axes_[0].figure
        return self

    def save_gif(self, path: str | PathLike[str], seconds_per_frame: float = 0.8) -> None:
        """Write an animation with one frame for each k, which repeats for ever.

        Parameters
        ----------
        path : str or path-like
            The GIF file to write. An existing file is replaced only once the new one is whole.
        seconds_per_frame : float, default=0.8
            How long each k is shown.

        Examples
        --------
        >>> import pathlib, tempfile
        >>> from nearkin import DecisionSurfaceDisplay, KNeighborsClassifier
        >>> X, y = [[0, 0], [0, 1], [5, 5], [5, 6]], ["a", "a", "b", "b"]
        >>> model = KNeighborsClassifier()
        >>> display = DecisionSurfaceDisplay.from_estimator(model, X, y, n_neighbors=[1, 3])
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     display.save_gif(pathlib.Path(folder, "surface.gif"))
        """
        frames = []
        for frame in range(len(self.n_neighbors)):
            figure, picture = Figure(figsize=(6, 4.6), layout="constrained"), io.BytesIO()
            self._draw(frame, ax := figure.subplots())
            self._explain_colors(ax)
            figure.savefig(picture, format="png")
            frames.append(Image.open(picture).convert("RGB"))
        gif, duration = io.BytesIO(), round(1000 * seconds_per_frame)
        frames[0].save(
            gif, "GIF", save_all=True, append_images=frames[1:], duration=duration, loop=0
        )
        with replacing(Path(path)) as (staged,):
            staged.write_bytes(gif.getvalue())

    def _colors(self) -> dict[str, Any]:
        return colors_for(0 if self.classes is None else len(self.classes), self.targets)

    def _draw(self, frame: int, ax: Axes) -> None:
        colors = self._colors()
        ax.imshow(
            self.responses[frame],
            extent=self.extent,
            origin="lower",
            aspect="auto",
            interpolation="nearest",
            alpha=0.35,
            **colors,
        )
        across, up = self.points.T
        ax.scatter(across, up, c=self.targets, s=12, edgecolors="white", linewidths=0.3, **colors)
        ax.set_title(f"k = {self.n_neighbors[frame]}")
        # The user's text stays text: a dollar sign starts no formula.
        ax.set_xlabel(self.axis_names[0], parse_math=False)
        ax.set_ylabel(self.axis_names[1], parse_math=False)

    def _explain_colors(self, ax: Axes) -> None:
        colors = self._colors()
        if self.classes is None:
            ax.figure.colorbar(ScalarMappable(**colors), ax=ax)
        elif len(self.classes) <= _MOST_LEGEND_ENTRIES:
            patches = [Patch(color=colors["cmap"](code)) for code in range(len(self.classes))]
            legend = ax.legend(
                patches, ["?"] * len(patches), loc="upper left", bbox_to_anchor=(1, 1)
            )
            for text, label in zip(legend.get_texts(), self.classes, strict=True):
                text.set(text=str(label), parse_math=False)
