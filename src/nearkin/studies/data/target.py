"""The target column: which it is, and whether it holds classes or quantities."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from nearkin.features.extract import read_numbers
from nearkin.features.series import has_label_first
from nearkin.readers.cells import fold, respelt_like, unify_spellings, without_point_zero
from nearkin.readers.table import Table
from nearkin.rules.scores import Score
from nearkin.studies.settings import Settings, Task
from nearkin.utils.errors import InputError, quoted

_USUAL_NAMES = ["target", "label", "class"]
_FEW_VALUES = 20
MOST_CLASSES_WITH_PROBABILITIES = 100  # in a report
_MOST_CLASSES = 10_000


@dataclass(frozen=True)
class Target:
    """For classes, `names` has them in sorted order, and a row's value is its place there."""

    column: str
    names: list[str]
    reason: str
    notes: list[str]

    def strata(self, values: np.ndarray) -> np.ndarray:
        return values if self.names else np.zeros(len(values), np.int64)

    def spelt(self, values: np.ndarray) -> list[str]:
        return spelt(values, self.names)


def spelt(values: np.ndarray, names: list[str]) -> list[str]:
    """Return classes by name, and quantities in their shortest exact digits."""
    return [names[v] if names else repr(v).removesuffix(".0") for v in values.tolist()]


def choose_target(table: Table, wanted: str | None) -> tuple[str, list[str]]:
    """Return the target column, with a note if it is a guess."""
    if len(table.columns) < 2:
        raise InputError(
            f"{table.name} has only one column. A table needs a target and features, separated by "
            "commas, semicolons, tabs, bars or spaces."
        )
    if wanted is not None:
        return table.column(wanted), []
    named = (name for usual in _USUAL_NAMES for name in table.columns if fold(name) == usual)
    column = next(named, table.columns[0 if has_label_first(table) else -1])
    return column, [f"No --target was given, so the labels come from column {quoted(column)}."]


def labelled_rows(table: Table, target: str) -> Table:
    """Leave out the rows that have no label, and note them."""
    return table.only(has_label(table, target), "with no label")


def has_label(table: Table, target: str) -> np.ndarray:
    values, other_text = table.numbers(target)
    labelled = table.text(target).is_not_null().to_numpy()
    if not len(other_text) and len(np.unique(values[~np.isnan(values)])) > 1:
        labelled = ~np.isnan(values)
    if not labelled.any():
        hint = " Put each class in a folder of its own." if table.holds else ""
        raise InputError(f"Column {quoted(target)} of {table.name} has no labels.{hint}")
    return labelled


def read_target(table: Table, column: str, task: Task | None) -> tuple[Target, np.ndarray]:
    values = table.numbers(column)[0]
    if task is None and table.holds:
        task, reason = "classification", "each folder is a class"
    elif task is None:
        task, reason = _task_of(values[~np.isnan(values)], len(table))
    else:
        reason = "--task says so"
    if task == "classification":
        return _read_classes(table, column, f"Classification, since {reason}.")
    if np.ptp(values := read_numbers(table, column)) == 0:
        raise InputError(f"Every row of column {quoted(column)} is {values[0]:g}.")
    return Target(column, [], f"Regression, since {reason}.", []), values


def read_like(table: Table, target: Target) -> tuple[Target, np.ndarray]:
    """Read a test file's target. A class that training lacks is added at the end."""
    column = table.named(target.column)
    if not target.names:
        return target, read_numbers(table, column)
    cells, (values, other_text) = (
        respelt_like(table.cells(column), target.names),
        table.numbers(column),
    )
    known = pl.Series(target.names).cast(pl.Float64, strict=False)
    if not len(other_text) and not known.null_count() and known.is_unique().all():
        respelt = pl.Series(values).replace_strict(known, target.names, default=None)
        cells = respelt.fill_null(cells)
    names = target.names + sorted(set(cells) - set(target.names))
    return replace(target, names=names), cells.replace_strict(
        names, np.arange(len(names))
    ).to_numpy()


def _read_classes(table: Table, target: str, reason: str) -> tuple[Target, np.ndarray]:
    """Number the classes in sorted order: by value if all are numbers, or else as text."""
    values, other_text = table.numbers(target)
    cells, respelt = unify_spellings(table.cells(target))
    names = sorted(cells.unique())
    if not len(other_text) and not np.isnan(values).any():
        cells, respelt = _unify_whole_numbers(cells)
        value_of = dict(zip(cells, values, strict=True))
        names = sorted(value_of, key=lambda name: (value_of[name], name))

    if len(names) == 1:
        raise InputError(
            f"Every row of column {quoted(target)} is {quoted(names[0])}. "
            "It takes at least two classes."
        )
    if len(names) > min(_MOST_CLASSES, max(_FEW_VALUES, len(table) / 2)):
        raise InputError(
            f"Column {quoted(target)} has {len(names):,} different values in {len(table):,} rows, "
            "so it does not look like classes. Name the column of labels with --target."
        )
    notes = [f"The label {quoted(old)} is read as {quoted(new)}." for old, new in respelt.items()]
    if len({fold(name) for name in names}) < len(names):
        notes.append("The labels are short codes, so those that differ in case are kept apart.")
    classes = cells.replace_strict(names, list(range(len(names)))).to_numpy()
    return Target(target, names, reason, notes), classes


def _task_of(numbers: np.ndarray, n_rows: int) -> tuple[Task, str]:
    """Also say why."""
    distinct = np.unique(numbers)
    if len(numbers) <= n_rows / 2:
        return "classification", "the target is text"
    if len(distinct) <= 2:
        return "classification", "the target has two values"
    many, seldom_repeated = len(distinct) > _FEW_VALUES, len(distinct) > len(numbers) / 2
    if (distinct % 1).any():
        is_quantity = many or seldom_repeated or len(distinct) > _FEW_VALUES / 4
    else:
        # Class numbers run with few gaps and are of like sizes. Ages and counts have thin tails.
        sizes = np.unique(numbers, return_counts=True)[1]
        is_spread_out = distinct[-1] - distinct[0] > 2 * len(distinct)
        has_tails = np.median(sizes) > 4 * sizes.min() or sizes.max() > 20 * sizes.min()
        is_quantity = many and bool(is_spread_out or seldom_repeated or has_tails)
    values = f"{len(distinct):,} different numbers from {distinct[0]:g} to {distinct[-1]:g}"
    if is_quantity:
        return "regression", f"the target has {values}; --task classification makes them classes"
    return (
        "classification",
        f"the target has only {values}; --task regression makes them quantities",
    )


def _unify_whole_numbers(cells: pl.Series) -> tuple[pl.Series, dict[str, str]]:
    """'1' and '1.0' are one class. Codes such as '01' and '1', or '1.1' and '1.10', are not."""
    spellings = sorted(cells.unique(), key=len, reverse=True)
    bare = dict(zip(spellings, without_point_zero(pl.Series(spellings)), strict=True))
    plainest = {bare[cell]: cell for cell in spellings}
    changes = {old: new for old in spellings if (new := plainest[bare[old]]) != old}
    return (cells.replace(changes) if changes else cells), changes


_UNEVEN = 1.5  # times as many rows in the largest class as in the smallest


def choose_score(settings: Settings, y: np.ndarray, has_classes: bool) -> tuple[Score, str]:
    """Also say why."""
    if settings.score is not None:
        if Score(settings.score).is_for_classes != has_classes:
            task = "classification" if has_classes else "regression"
            raise InputError(f"--score {settings.score} does not suit {task}. See --task.")
        if Score(settings.score).needs_probabilities and y.max() >= MOST_CLASSES_WITH_PROBABILITIES:
            raise InputError(
                f"--score {settings.score} takes up to {MOST_CLASSES_WITH_PROBABILITIES} classes."
            )
        return Score(settings.score), "as asked"
    if not has_classes:
        return Score("rmse"), "the usual score for quantities"
    if settings.textbook:
        return Score("accuracy"), "as in the textbook"
    sizes = np.unique(y, return_counts=True)[1]
    if sizes.max() > _UNEVEN * sizes.min():
        return Score("balanced_accuracy"), "since the classes are uneven"
    return Score("accuracy"), "since the classes are about even"
