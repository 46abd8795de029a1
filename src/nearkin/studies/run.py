"""A whole study, step by step."""

import platform
from importlib.metadata import version

import numpy as np

from nearkin import __version__
from nearkin.readers.errors import listed
from nearkin.readers.table import Table
from nearkin.studies import judge
from nearkin.studies.choose import Choice, choose_model, ks_to_try
from nearkin.studies.dataset import Dataset, build_dataset
from nearkin.studies.model import StudyModel
from nearkin.studies.progress import Progress, no_progress
from nearkin.studies.results import ClassResult, Curves, Prediction, Results, RowCounts, Study
from nearkin.studies.settings import Settings
from nearkin.studies.split import Split, split_rows
from nearkin.studies.verdict import verdict


def run_study(table: Table, settings: Settings, progress: Progress = no_progress) -> Study:
    data = build_dataset(table, settings)
    names, classes, groups = data.labels.names, data.labels.classes, data.groups.numbers
    split = split_rows(classes, groups, settings.seed)
    # Settled before the images are read, so that a wrong k fails at once.
    ks = ks_to_try(settings, groups[split.train])

    train, test, steps = data.features.vectors(split, not settings.textbook, progress)
    train_groups = None if data.groups.column is None else groups[split.train]
    choice = choose_model(train, classes[split.train], train_groups, ks, settings, progress)

    truth = classes[split.test]
    advance = progress("Test search", len(test))
    test_error, predicted = choice.sweep.test_errors(test, truth, choice.model.k, advance)

    answers = zip(data.rows[split.test].tolist(), truth, predicted, strict=True)
    return Study(
        _results(data, settings, split, choice, test_error, predicted),
        [Prediction(row, names[true], names[said]) for row, true, said in answers],
        StudyModel(
            data.target, names, steps, choice.sweep.model.set_params(n_neighbors=choice.model.k)
        ),
    )


def _results(
    data: Dataset,
    settings: Settings,
    split: Split,
    choice: Choice,
    test_error: np.ndarray,
    predicted: np.ndarray,
) -> Results:
    names, truth = data.labels.names, data.labels.classes[split.test]
    n_train = np.bincount(data.labels.classes[split.train], minlength=len(names))
    commonest = int(n_train.argmax())
    guess = np.full_like(truth, commonest)
    test, baseline = judge.scores(truth, predicted), judge.scores(truth, guess)
    gain = judge.gains(truth, predicted, guess, data.groups.numbers[split.test])
    confusion = judge.confusion_matrix(truth, predicted, len(names))
    classes = judge.class_results(names, n_train, confusion)
    return Results(
        task="classification",
        data=data.name,
        target=data.target,
        group=data.groups.column,
        textbook=settings.textbook,
        seed=settings.seed,
        rows=RowCounts(len(split.train), len(split.test), choice.n_queries),
        best=choice.model,
        test=test,
        baseline=baseline,
        commonest_class=names[commonest],
        gain=gain,
        verdict=verdict(test, baseline, gain, names[commonest], classes),
        curves=Curves(
            choice.sweep.ks,
            choice.training_error.tolist(),
            choice.leave_one_out_error.tolist(),
            test_error.tolist(),
        ),
        classes=classes,
        confusion=confusion.tolist(),
        columns=data.columns,
        notes=[*data.notes, *_small_class_notes(classes), *choice.notes],
        versions={
            "nearkin": __version__,
            "Python": platform.python_version(),
            **{package: version(package) for package in ("numpy", "scikit-learn", "pillow")},
        },
    )


def _small_class_notes(classes: list[ClassResult]) -> list[str]:
    notes = []
    if untested := [c.label for c in classes if not c.test]:
        notes.append(f"Classes with no test rows, which no score covers: {listed(untested)}.")
    if untrained := [c.label for c in classes if not c.train]:
        notes.append(f"Classes with no training rows, never predicted: {listed(untrained)}.")
    return notes
