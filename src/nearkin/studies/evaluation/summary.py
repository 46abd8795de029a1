"""Gather a tested model's scores, checks and pictures into the results."""

import platform
from dataclasses import asdict
from importlib.metadata import version

import numpy as np

from nearkin import __version__
from nearkin.features.series import FORMS, in_words
from nearkin.rules.groups import merged_groups
from nearkin.rules.scores import NAMES, formatted
from nearkin.studies.audit.findings import study_findings
from nearkin.studies.data.dataset import Dataset
from nearkin.studies.data.split import time_blocks
from nearkin.studies.data.target import MOST_CLASSES_WITH_PROBABILITIES
from nearkin.studies.evaluation import plot_data
from nearkin.studies.evaluation.baselines import rival_predictions
from nearkin.studies.evaluation.comparison import Comparison, reliability
from nearkin.studies.evaluation.contrast import LOW_CONTRAST, relative_contrast
from nearkin.studies.evaluation.intervals import (
    Answers,
    HeldOut,
    Tested,
    TestMetrics,
    class_results,
    confusion_matrix,
)
from nearkin.studies.evaluation.mistakes import worst_mistakes
from nearkin.studies.evaluation.verdict import on_new_rows, verdict, with_leaks
from nearkin.studies.fitting import Fitted
from nearkin.studies.results import Best, ClassResult, Leak, Results, RowCounts, Twins
from nearkin.studies.settings import Settings
from nearkin.studies.tuning.greedy import GreedySearch
from nearkin.utils.errors import listed, quoted
from nearkin.utils.sampling import sample

_MOST_CLASSES_WITH_CONFUSION = 500
_RESIDUALS = 2000


def results_of(
    data: Dataset,
    settings: Settings,
    fitted: Fitted,
    tested: Tested,
    leaks: list[Leak],
    without_leaks: Answers | None,
    command: str,
) -> Results:
    """`without_leaks` has the test answers of a model that lacks those columns, if any are left."""
    search, answers, predicted = fitted.search, tested.answers, tested.answers.predicted
    best, validation = search.best, search.validation
    names, truth, times = data.target.names, data.test.y, data.test.times
    draws = (
        data.test.groups if times is None else merged_groups(data.test.groups, time_blocks(times))
    )
    comparison, (guess_name, guessed) = (
        Comparison(TestMetrics(truth, draws, bool(names)), answers),
        _guess(data),
    )
    held_out = HeldOut(
        validation.truth, best.held_out_neighbors.predict(best.rule), guessed.predicted[0]
    )
    guess = comparison.rival(guess_name, guessed, held_out)
    by_a_line, boosted = rival_predictions(data, best.config, validation)
    linear = comparison.rival(*by_a_line)
    boosting = comparison.rival(*boosted) if boosted else None
    classes = class_results(names, data.train.y, truth, predicted) if names else []
    has_matrix = 0 < len(names) <= _MOST_CLASSES_WITH_CONFUSION
    intervals = comparison.intervals(held_out)
    # NumPy 2.0's other kind overflows on large hashes.
    is_new = ~np.isin(data.test.identities, data.train.identities, kind="sort")
    twins = Twins(
        int((~is_new).sum()), comparison.scores(answers, is_new) if is_new.any() else None
    )
    found = verdict(data.score, intervals, guess, [linear, *filter(None, [boosting])], classes)
    if data.has_copies and twins.rows:
        new, gains = TestMetrics(truth[is_new], draws[is_new], bool(names)), None
        if is_new.any():
            gains = Comparison(new, answers.take(is_new)).rival("", guessed.take(is_new)).gains
        found = on_new_rows(found, data.score, guess.name, gains)
    if honest := comparison.scores(without_leaks or guessed) if leaks else None:
        found = with_leaks(found, data.score, leaks, honest, intervals, guess)
    contrast = relative_contrast(tested)
    curves = plot_data.error_curves(data, search, tested, guessed[data.score.needs_probabilities])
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
            **asdict(best.config),
            k_chosen_by="user" if settings.k else "textbook" if settings.textbook else "validation",
            dimensions=tested.trained.matrix.shape[1],
            validation_score=data.score.shown(best.error),
            description=", ".join(best.in_words()),
        ),
        stages=search.stages,
        cut_short=search.was_cut_short,
        test=comparison.scores(answers),
        baseline=guess.scores,
        linear=linear.scores,
        boosting=boosting.scores if boosting else None,
        boosting_name=boosting.name if boosting else None,
        boosting_gain=boosting.gains if boosting else None,
        importances=fitted.model.importances,
        calibration=reliability(truth, answers.probabilities),
        baseline_name=guess.name,
        linear_name=linear.name,
        intervals=intervals,
        gain=guess.gains,
        linear_gain=linear.gains,
        verdict=found,
        curves=curves,
        slider=plot_data.slider(data, search, tested.trained, curves.k),
        classes=classes,
        confusion=confusion_matrix(truth, predicted, len(names)) if has_matrix else None,
        residuals=np.column_stack([truth, predicted])[shown].tolist(),
        mistakes=worst_mistakes(data, tested, fitted.model.importances),
        findings=study_findings(data, search),
        leaks=leaks,
        without_leaks=honest,
        twins=twins,
        contrast=contrast,
        columns=data.columns,
        notes=[
            *data.notes,
            *validation.notes,
            *_notes(data, settings, search, classes, twins, contrast),
        ],
        command=command,
        versions={
            "nearkin": __version__,
            "Python": platform.python_version(),
            **{package: version(package) for package in ("numpy", "scikit-learn", "pillow")},
        },
    )


def _guess(data: Dataset) -> tuple[str, Answers]:
    """Return the best answer that ignores the features, in words and for each test row."""
    y, names = data.train.y, data.target.names
    if names:
        answer = np.bincount(y).argmax()
        words = quoted(names[answer])
    else:
        center = "median" if data.score.name == "mae" else "mean"
        answer = getattr(np, center)(y)
        words = f"the {center}, {formatted('rmse', answer)}"
    rates = None
    if 0 < len(names) <= MOST_CLASSES_WITH_PROBABILITIES:
        rates = np.tile(np.bincount(y, minlength=len(names)) / len(y), (len(data.test), 1))
    return f"always answering {words}", Answers(np.full(len(data.test), answer), rates)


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
    search: GreedySearch,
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
        and len(search.ks) > 1
        and search.best.rule.k == search.ks[-1] >= settings.k_ends[1]
    ):
        notes.append("The best k is the largest tried. A wider --k-range may do better.")
    if (form := search.best.config.features[0]) in FORMS and "columns" in data.parts:
        steps = data.parts[form][0].columns
        others = [source.column for source in data.parts["columns"] if source.column not in steps]
        notes.append(in_words(steps) + f" The model does without {listed(others)}." * bool(others))
    if settings.refit:
        notes.append(
            "After the test, the saved model was fitted on the test rows as well (--refit)."
        )
    if search.was_cut_short:
        notes.append("--budget cut the search short, so another run may choose otherwise.")
    if twins.rows:
        without = (
            twins.test and f" Without them: {NAMES[name]} {formatted(name, twins.test[name])}."
        )
        notes.append(f"Test rows with a copy in training: {twins.rows:,}.{without or ''}")
    if contrast is not None and contrast > LOW_CONTRAST:
        notes.append(
            f"Distances have lost their contrast: the nearest row is {contrast:.0%} as far as a "
            "typical one, as happens in many dimensions. Fewer or better features may help."
        )
    return notes
