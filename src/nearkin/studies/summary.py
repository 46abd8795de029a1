"""Gather a tested model's scores, checks and pictures into the results."""

import platform
from dataclasses import asdict
from importlib.metadata import version

import numpy as np

from nearkin import __version__
from nearkin.estimators.copies import joined
from nearkin.search.space import sample
from nearkin.studies import checks, pictures
from nearkin.studies.choose import Chooser
from nearkin.studies.dataset import Dataset
from nearkin.studies.judge import HeldOut, Judge, class_results, confusion_matrix
from nearkin.studies.linear import linear_predictions
from nearkin.studies.mistakes import worst_mistakes
from nearkin.studies.results import Best, ClassResult, Leak, Results, RowCounts, Twins
from nearkin.studies.scores import NAMES, formatted
from nearkin.studies.settings import Settings
from nearkin.studies.split import time_blocks
from nearkin.studies.validation import Tested
from nearkin.studies.verdict import Rival, on_new_rows, verdict, with_leaks
from nearkin.utils.errors import listed, quoted

_MOST_CLASSES_WITH_CONFUSION = 500
_RESIDUALS = 2000


def results_of(
    data: Dataset,
    settings: Settings,
    chooser: Chooser,
    tested: Tested,
    leaks: list[Leak],
    without_leaks: np.ndarray | None,
    command: str,
) -> Results:
    """`without_leaks` has the test answers of a model that lacks those columns, if any are left."""
    best, validation, predicted = chooser.best, chooser.validation, tested.predicted
    names, truth, times = data.target.names, data.test.y, data.test.times
    draws = data.test.groups if times is None else joined(data.test.groups, time_blocks(times))
    judge, (guess_name, guessed) = Judge(truth, draws, bool(names)), _guess(data)
    held_out = HeldOut(validation.truth, best.hearing.predict(best.rule), guessed[0])
    guess = Rival(guess_name, judge.scores(guessed), judge.gains(predicted, guessed, held_out))
    linear_name, answers = linear_predictions(data, best.recipe, validation)
    linear = Rival(linear_name, judge.scores(answers), judge.gains(predicted, answers))
    classes = class_results(names, data.train.y, truth, predicted) if names else []
    has_matrix = 0 < len(names) <= _MOST_CLASSES_WITH_CONFUSION
    intervals = judge.intervals(predicted, held_out)
    # NumPy 2.0's other kind overflows on large hashes.
    is_new = ~np.isin(data.test.identities, data.train.identities, kind="sort")
    twins = Twins(int((~is_new).sum()), judge.scores(predicted, is_new) if is_new.any() else None)
    found = verdict(data.score, intervals, guess, linear, classes)
    if data.has_copies and twins.rows:
        new = Judge(truth[is_new], draws[is_new], bool(names))
        gains = new.gains(predicted[is_new], guessed[is_new]) if is_new.any() else None
        found = on_new_rows(found, data.score, guess.name, gains)
    honest = judge.scores(guessed if without_leaks is None else without_leaks) if leaks else None
    if honest:
        found = with_leaks(found, data.score, leaks, honest, intervals, guess)
    contrast, curves = (
        checks.contrast(tested),
        pictures.error_curves(data, chooser, tested, guessed),
    )
    shown = sample(np.arange(len(truth)), 0 if names else _RESIDUALS)
    folds = None if validation.leaves_one_out else len(validation.folds)
    return Results(
        task="classification" if names else "regression",
        data=data.table.name,
        target=data.target.column,
        group=data.group,
        time=data.time,
        split=_split_in_words(data, settings),
        score=data.score.name,
        score_reason=data.score_reason,
        seed=settings.seed,
        settings=settings.given(),
        rows=RowCounts(len(data.train), len(truth), len(validation.truth), folds),
        best=Best(
            **asdict(best.rule),
            **asdict(best.recipe),
            k_chosen_by="user" if settings.k else "textbook" if settings.textbook else "validation",
            dimensions=tested.trained.matrix.shape[1],
            validation_score=data.score.shown(best.error),
            description=", ".join(best.in_words()),
        ),
        stages=chooser.stages,
        cut_short=chooser.was_cut_short,
        test=judge.scores(predicted),
        baseline=guess.scores,
        linear=linear.scores,
        baseline_name=guess.name,
        linear_name=linear.name,
        intervals=intervals,
        gain=guess.gains,
        linear_gain=linear.gains,
        verdict=found,
        curves=curves,
        slider=pictures.slider(data, chooser, tested.trained, curves.k),
        classes=classes,
        confusion=confusion_matrix(truth, predicted, len(names)) if has_matrix else None,
        residuals=np.column_stack([truth, predicted])[shown].tolist(),
        mistakes=worst_mistakes(data, tested),
        leaks=leaks,
        without_leaks=honest,
        twins=twins,
        contrast=contrast,
        columns=data.columns,
        notes=[
            *data.notes,
            *validation.notes,
            *_notes(data, settings, chooser, classes, twins, contrast),
        ],
        command=command,
        versions={
            "nearkin": __version__,
            "Python": platform.python_version(),
            **{package: version(package) for package in ("numpy", "scikit-learn", "pillow")},
        },
    )


def _guess(data: Dataset) -> tuple[str, np.ndarray]:
    """Return the best answer that ignores the features, in words and for each test row."""
    y, names = data.train.y, data.target.names
    if names:
        answer = np.bincount(y).argmax()
        words = quoted(names[answer])
    else:
        centre = "median" if data.score.name == "mae" else "mean"
        answer = getattr(np, centre)(y)
        words = f"the {centre}, {formatted('rmse', answer)}"
    return f"always answering {words}", np.full(len(data.test), answer)


def _split_in_words(data: Dataset, settings: Settings) -> str:
    if settings.test is not None:
        return f"The test rows are those of {data.test.values.table.name}."
    how = "a random fifth" + ", stratified by class" * bool(data.target.names)
    how = f"the latest fifth by {quoted(data.time)}" if data.time else how
    return f"The test rows are {how}" + (
        f", with each {quoted(data.group)} on one side." if data.group else "."
    )


def _notes(
    data: Dataset,
    settings: Settings,
    chooser: Chooser,
    classes: list[ClassResult],
    twins: Twins,
    contrast: float | None,
) -> list[str]:
    notes, name = [], data.score.name
    if untested := [c.label for c in classes if not c.test]:
        notes.append(f"Classes with no test rows, which no score covers: {listed(untested)}.")
    if untrained := [c.label for c in classes if not c.train]:
        notes.append(f"Classes with no training rows, never predicted: {listed(untrained)}.")
    if (
        settings.fixed_k is None
        and len(chooser.ks) > 1
        and chooser.best.rule.k == settings.k_ends[1]
    ):
        notes.append("The best k is the largest tried. A wider --k-range may do better.")
    if chooser.was_cut_short:
        notes.append("--budget cut the search short, so another run may choose otherwise.")
    if twins.rows:
        without = (
            twins.test and f" Without them: {NAMES[name]} {formatted(name, twins.test[name])}."
        )
        notes.append(f"Test rows with a copy in training: {twins.rows:,}.{without or ''}")
    if contrast is not None and contrast > checks.LOW_CONTRAST:
        notes.append(
            f"Distances have lost their contrast: the nearest row is {contrast:.0%} as far as a "
            "typical one, as happens in many dimensions. Fewer or better features may help."
        )
    return notes
