import numpy as np
import pytest
from matplotlib import pyplot
from PIL import Image
from sklearn.datasets import load_iris

from nearkin import (
    DecisionSurfaceDisplay,
    ErrorCurveDisplay,
    KNeighborsClassifier,
    KNeighborsClassifierCV,
    KNeighborsRegressor,
    KNeighborsRegressorCV,
)

X, Y = load_iris(return_X_y=True, as_frame=True)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def test_error_curves_are_those_of_the_chosen_rule():
    model = KNeighborsClassifierCV([9, 1, 5], weights=["uniform", "distance"]).fit(X, Y)
    lines = {line.get_label(): line for line in ErrorCurveDisplay.from_estimator(model).ax_.lines}
    ks, errors = lines["Validation"].get_data()
    assert list(ks) == [1, 5, 9]
    assert min(errors) == pytest.approx(1 - model.best_score_)
    assert lines["Training"].get_ydata()[0] == 0
    assert f"k = {model.best_params_['n_neighbors']}" in lines
    assert lines["Guessing: 67% (off the scale)"].get_ydata()[0] == pytest.approx(2 / 3)


def test_a_loss_is_shown_as_a_positive_error():
    model = KNeighborsRegressorCV(scoring="neg_mean_absolute_error")
    display = ErrorCurveDisplay.from_estimator(model, X, Y)
    assert display.ax_.get_ylabel() == "Mean absolute error"
    assert 0 < display.validation_error.min() < display.baseline_error


def test_surface_is_the_models_answer_for_each_k():
    columns, model = list(X.columns[2:]), KNeighborsRegressor(weights="gaussian")
    display = DecisionSurfaceDisplay.from_estimator(
        model, X, Y, n_neighbors=[2, 9], columns=columns, grid_resolution=7
    )
    left, right, bottom, top = display.extent
    grid = np.dstack(np.meshgrid(np.linspace(left, right, 7), np.linspace(bottom, top, 7))).reshape(
        -1, 2
    )
    for k, response in zip([2, 9], display.responses, strict=True):
        expected = model.set_params(n_neighbors=k).fit(X[columns].to_numpy(), Y).predict(grid)
        np.testing.assert_array_equal(response.ravel(), expected)
    assert display.axes_[0].get_xlabel() == columns[0]


def test_gif_of_a_labelled_projection_keeps_labels_as_text(tmp_path):
    labels = np.array([r"$\oops$", "_hidden", "plain"])[Y]
    display = DecisionSurfaceDisplay.from_estimator(
        KNeighborsClassifier(), X, labels, grid_resolution=30
    )
    assert display.axes_[0].get_xlabel() == "Principal component 1 (92% of variance)"
    assert [text.get_text() for text in display.axes_[-1].get_legend().get_texts()] == sorted(
        set(labels)
    )
    display.save_gif(tmp_path / "surface.gif")
    with Image.open(tmp_path / "surface.gif") as gif:
        assert gif.n_frames == 3
