"""A table made ready for a study: every column has its role, and the test rows are set aside."""

from dataclasses import dataclass, replace

import numpy as np

from nearkin.features.alignment import read_matching
from nearkin.features.column_types import ColumnUse
from nearkin.features.extract import Parts, Values, image_folder, read_values
from nearkin.features.options import option
from nearkin.features.roles import Roles, View, assign_roles, named_columns
from nearkin.readers.cells import fold, without_padding
from nearkin.readers.formats.folders import FILE
from nearkin.readers.inference.times import read_times
from nearkin.readers.media.images import are_readable, find_images
from nearkin.readers.table import Table
from nearkin.rules.groups import group_numbers_of, merged_groups
from nearkin.rules.scores import Score
from nearkin.studies.data import split
from nearkin.studies.data.copies import find_copies, with_copies
from nearkin.studies.data.groups import choose_groups, group_numbers, possible_groups
from nearkin.studies.data.target import (
    Target,
    choose_score,
    choose_target,
    labelled_rows,
    read_like,
    read_target,
)
from nearkin.studies.settings import Settings
from nearkin.utils.errors import InputError, counted, quoted
from nearkin.utils.progress import Progress, no_progress

_SIDES = {"train", "training", "test", "testing", "val", "valid", "validation", "dev"}


@dataclass(frozen=True)
class Samples:
    values: Values
    y: np.ndarray
    groups: np.ndarray
    identities: np.ndarray  # equal for rows with the same features, and for near copies
    times: np.ndarray | None

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: np.ndarray | slice) -> Samples:
        times = None if self.times is None else self.times[rows]
        return Samples(
            self.values.take(rows), self.y[rows], self.groups[rows], self.identities[rows], times
        )


@dataclass(frozen=True)
class Dataset:
    table: Table
    target: Target
    score: Score
    score_reason: str
    group: str | None
    time: str | None
    columns: list[ColumnUse]
    parts: Parts
    views: list[View]
    train: Samples
    test: Samples
    notes: list[str]
    has_copies: bool  # that give their targets away
    whole: Samples | None = None  # both sides, if they come from one table


def build_dataset(table: Table, settings: Settings, progress: Progress) -> Dataset:
    column, notes = choose_target(table, settings.target)
    _refuse_split_folder(table, column)
    table, time = labelled_rows(table, column), settings.time and table.column(settings.time)
    if time == column:
        raise InputError(f"Column {quoted(column)} cannot be both the target and the time.")
    target, y = read_target(table, column, settings.task)
    _check_options_suit(settings, target)
    not_ids = {name for name, role in named_columns(table, settings).items() if role != "ignore"}
    groups = choose_groups(table, settings.group, column, target.strata(y), not_ids)
    settled = [ColumnUse(column, "target", target.reason)]
    settled += [ColumnUse(groups.column, "group", "Not a feature.")] if groups.column else []
    settled += [ColumnUse(time, "time", "It orders the split and the folds.")] if time else []
    roles = assign_roles(
        table, settings, settled, textbook=settings.textbook, metric=settings.metric
    )
    notes = [
        *([] if table.holds else notes),
        target.reason,
        *target.notes,
        *groups.notes,
        *roles.notes,
        *possible_groups(table, roles.uses, groups),
    ]

    is_kept = _is_complete(table, roles, settings)
    table, y = (
        table.only(
            is_kept, "with gaps or a damaged image" if "pixels" in roles.parts else "with gaps"
        ),
        y[is_kept],
    )
    times = read_times(table, time) if time else None
    test_table = None
    if settings.test is not None:
        test_table = _read_test(table, column, roles, settings)
        target, test_y = read_like(test_table, target)
    rows = _rows(
        table, roles, y, group_numbers_of(groups.numbers[is_kept]), times, settings, progress
    )
    if test_table is None:
        (rows,), copies = _with_near_twins([rows], roles, target)
        if (
            copies is not None
            and not time
            and (both := with_copies(rows.groups, copies)) is not None
        ):
            rows = replace(rows, groups=both)
            notes.append(
                f"{counted(int((np.bincount(copies)[copies] > 1).sum()), 'row')} are copies or "
                "near copies of others. No copy is on another side of the split or of a fold."
            )
        sides = _split(target.strata(y), rows.groups, times, groups.column, settings.seed, notes)
        train, test = rows.take(sides.train), rows.take(sides.test)
        if time and times is not None:
            first, last = (
                table.cells(time)[int(sides.test[f(times[sides.test])])]
                for f in (np.argmin, np.argmax)
            )
            notes.append(f"The test runs from {quoted(first)} to {quoted(last)}.")
    else:
        test_groups = _test_groups(table, test_table, groups.column, notes)
        test_times = read_times(test_table, test_table.named(time)) if time else None
        test = _rows(
            test_table,
            roles,
            test_y,
            test_groups,
            test_times,
            settings,
            progress,
            rows.values.white,
        )
        (train, test), copies = _with_near_twins([rows, test], roles, target)
        if times is not None and test_times is not None and test_times.min() < times.max():
            notes.append(
                "Some test rows are earlier than training rows, so the scores may be too good."
            )
    if not settings.textbook:
        # Of equally near rows the first vote, which in a sorted file would favour one class.
        train = train.take(np.random.default_rng(settings.seed).permutation(len(train)))
    notes = [*table.notes, *(test_table.notes if test_table else ()), *notes]
    score = choose_score(settings, train.y, bool(target.names))
    return Dataset(
        table,
        target,
        *score,
        groups.column,
        time,
        roles.uses,
        roles.parts,
        roles.views,
        train,
        test,
        notes,
        copies is not None,
        rows if test_table is None else None,
    )


def _with_near_twins(
    sides: list[Samples], roles: Roles, target: Target
) -> tuple[list[Samples], np.ndarray | None]:
    """Give near copies one identity, within each table and across them. Also return their sets."""
    y = np.concatenate([side.y for side in sides])
    copies = find_copies(roles, [side.values for side in sides], y, bool(target.names))
    if copies is None:
        return sides, None
    identities = merged_groups(np.concatenate([side.identities for side in sides]), copies)
    parts = np.split(identities, [len(sides[0])])
    return [replace(s, identities=own) for s, own in zip(sides, parts, strict=False)], copies


def _refuse_split_folder(table: Table, target: str) -> None:
    is_deep = table.holds and (table.cells(FILE).str.count_matches("/") > 1).any()
    if is_deep and {*map(fold, table.cells(target).unique())} <= {"", *_SIDES}:
        raise InputError(
            f"{table.name} is already split. Study its training folder, and give the other with "
            "--test."
        )


def _check_options_suit(settings: Settings, target: Target) -> None:
    unsuited = ["aggregate"] if target.names else ["class_weight", "resample", "alert_class"]
    for name in (*unsuited, *["reduce"] * (settings.reduce == "lda" and not target.names)):
        if (value := getattr(settings, name)) is not None:
            raise InputError(f"{option(name)} {value} does not suit this task. {target.reason}")


def _is_complete(table: Table, roles: Roles, settings: Settings) -> np.ndarray:
    is_complete = np.ones(len(table), bool)
    for use in roles.uses if settings.missing == "drop" else ():
        if use.role == "number":
            is_complete &= ~np.isnan(table.numbers(table.named(use.name))[0])
        elif use.role == "image" and (folder := image_folder(table, settings.images)):
            is_complete &= are_readable(find_images(table, table.named(use.name), folder))
        elif use.role in ("category", "text", "time", "date"):
            is_complete &= table.text(table.named(use.name)).is_not_null().to_numpy()
    if not is_complete.any():
        raise InputError(f"Every row of {table.name} has a gap, so --missing drop leaves none.")
    return is_complete


def _split(
    strata: np.ndarray,
    groups: np.ndarray,
    times: np.ndarray | None,
    group: str | None,
    seed: int,
    notes: list[str],
) -> split.Split:
    if times is None:
        return split.split_rows(strata, groups, seed)
    sides = split.split_by_time(times, groups, 1 - split.TEST_SHARE)
    if not len(sides.test):
        raise InputError("All the rows have the same time, so --time cannot split them.")
    if (lost := len(times) - len(sides.train) - len(sides.test)) > len(sides.train):
        raise InputError(
            f"Most earlier rows share their {quoted(group or '')} with the latest ones, so a split "
            "by both leaves too little. Give --group none to predict the future of known groups."
        )
    if lost:
        notes.append(f"Left out {counted(lost, 'earlier row')} of groups that are in the test.")
    return sides


def _read_test(table: Table, target: str, roles: Roles, settings: Settings) -> Table:
    test = read_matching(settings.test, settings, table.columns, target, roles.sources)
    test = labelled_rows(
        replace(test, usual_decimal=table.decimal_of_its_source), test.named(target)
    )
    return test.only(
        _is_complete(test, roles, settings),
        "with gaps or a damaged image" if "pixels" in roles.parts else "with gaps",
    )


def _test_groups(table: Table, test: Table, group: str | None, notes: list[str]) -> np.ndarray:
    if group is None:
        return np.arange(len(test))
    try:
        cells = test.text(test.named(group))
    except InputError:
        notes.append(f"The test has no {quoted(group)}, so it may share groups with training.")
        return np.arange(len(test))
    known = {*map(fold, without_padding(table.text(group).drop_nulls()))}
    if shared := sum(fold(cell) in known for cell in without_padding(cells.drop_nulls())):
        notes.append(
            f"The test has {counted(shared, 'row')} whose {quoted(group)} is in training too, so "
            "the scores may be too good."
        )
    return group_numbers(test, test.named(group))


def _rows(
    table: Table,
    roles: Roles,
    y: np.ndarray,
    groups: np.ndarray,
    times: np.ndarray | None,
    settings: Settings,
    progress: Progress,
    white: int | None = None,
) -> Samples:
    values = read_values(table, roles.sources, settings.images, progress, settings.device, white)
    return Samples(values, y, groups, values.identities(), times)


def training_dataset(
    table: Table, target: Target, y: np.ndarray, groups: np.ndarray | None, settings: Settings
) -> Dataset:
    """Take all of a table's rows for training. Their targets come apart, and there is no test."""
    found = choose_groups(
        table, None if groups is None else "none", target.column, target.strata(y), set()
    )
    settled = [ColumnUse(target.column, "target", "")]
    settled += [ColumnUse(found.column, "group", "Not a feature.")] if found.column else []
    roles = assign_roles(table, settings, settled)
    numbers = group_numbers_of(found.numbers if groups is None else groups)
    (rows,), copies = _with_near_twins(
        [_rows(table, roles, y, numbers, None, settings, no_progress)], roles, target
    )
    train = rows.take(np.random.default_rng(settings.seed).permutation(len(rows)))
    score, reason = choose_score(settings, y, bool(target.names))
    described = found.column, None, roles.uses, roles.parts, roles.views
    return Dataset(
        table,
        target,
        score,
        reason,
        *described,
        train,
        rows.take(np.arange(0)),
        [],
        copies is not None,
    )
