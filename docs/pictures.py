"""Draw the guide's pictures."""

from pathlib import Path

import numpy as np
from matplotlib import pyplot
from sklearn.datasets import make_moons

from nearkin import (
    DecisionSurfaceDisplay,
    ErrorCurveDisplay,
    Index,
    KNeighborsClassifier,
    KNeighborsClassifierCV,
)


def distances(axes, rng):
    across, up = np.meshgrid(*[np.linspace(-0.6, 2.6, 200)] * 2)
    grid = np.column_stack([across.ravel(), up.ravel()])
    for ax, metric in zip(axes, ["euclidean", "manhattan", "chebyshev", "cosine"], strict=True):
        lengths = Index([[1, 1]], metric).search(grid, 1)[0].reshape(across.shape)
        ax.contour(
            across, up, lengths, [0.01, 0.05, 0.15] if metric == "cosine" else [0.4, 0.8, 1.2]
        )
        ax.plot(1, 1, "k.")
        ax.set(title=metric.title(), aspect=1)


def k(axes, rng):
    X, y = make_moons(400, noise=0.35, random_state=0)
    model = KNeighborsClassifier()
    DecisionSurfaceDisplay.from_estimator(model, X, y, n_neighbors=[1, 25, 250], axes=axes[:3])
    axes[2].get_legend().remove()
    ErrorCurveDisplay.from_estimator(KNeighborsClassifierCV(range(1, 300, 2)), X, y, ax=axes[3])


def scaling(axes, rng):
    people = rng.multivariate_normal([1.72, 72], [[0.008, 0.5], [0.5, 130]], 400)
    for ax, metric, title in zip(
        axes, ["euclidean", "seuclidean"], ["As given", "Standardised"], strict=True
    ):
        nearest = Index(people, metric).search([[1.72, 72]], 25)[1][0]
        ax.scatter(*people.T, 8, "lightgrey")
        ax.scatter(*people[nearest].T, 12, "#0072b2")
        ax.plot(1.72, 72, "r+", ms=12)
        ax.set(title=title, xlabel="Height (m)", ylabel="Weight (kg)")


def imbalance(axes, rng):
    y = np.arange(800) >= 760
    X = rng.normal(size=(800, 2)) + 1.2 * y[:, None]
    for ax, class_weight, title in zip(
        axes, [None, "balanced"], ["Plain vote", "Balanced vote"], strict=True
    ):
        model = KNeighborsClassifier(class_weight=class_weight)
        DecisionSurfaceDisplay.from_estimator(
            model, X, np.where(y, "rare", "common"), n_neighbors=[45], axes=[ax]
        )
        ax.set_title(f"{title}, k = 45")
    axes[0].get_legend().remove()


def dimensions(axes, rng):
    widths = [1, 2, 5, 10, 20, 50, 100, 200, 500, 1000]
    for label, most in (("Independent columns", 1000), ("Columns that mix five causes", 5)):
        ratios = []
        for width in widths:
            X = rng.normal(size=(1000, min(width, most)))
            found = Index(X if width <= most else X @ rng.normal(size=(most, width))).search(
                None, 500
            )[0]
            ratios.append(np.median(found[:, 0] / found[:, -1]))
        axes[0].semilogx(widths, ratios, "o-", label=label)
    axes[0].set(xlabel="Columns", ylabel="Nearest / typical distance", ylim=(0, 1))
    axes[0].legend(frameon=False)


if __name__ == "__main__":
    for draw, panels, width in [
        (distances, 4, 10),
        (k, 4, 14),
        (scaling, 2, 8),
        (imbalance, 2, 8),
        (dimensions, 1, 6),
    ]:
        figure, axes = pyplot.subplots(
            1, panels, figsize=(width, 3.2), layout="constrained", squeeze=False
        )
        draw(axes[0], np.random.default_rng(0))
        figure.savefig(Path(__file__).with_suffix("") / f"{draw.__name__}.png", dpi=80)
