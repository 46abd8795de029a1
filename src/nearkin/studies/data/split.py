"""Setting rows aside: a fifth for the test, and then folds of the rest for validation."""

import math
from dataclasses import dataclass

import numpy as np
from sklearn.model_selection import train_test_split

from nearkin.rules.groups import dealt_out, rarest_class_of_each_group
from nearkin.utils.errors import InputError, counted

TEST_SHARE = 0.2
_FOLDS = 5
_ENOUGH_HELD_ROWS = 2500  # With so many, another fold costs more than it tells.


@dataclass(frozen=True)
class Split:
    """Row positions, ascending."""

    train: np.ndarray
    test: np.ndarray


def split_rows(classes: np.ndarray, groups: np.ndarray, seed: int) -> Split:
    """Draw whole groups, stratified by class. For quantities, all rows are of class 0.

    With one row to a group this is scikit-learn's stratified `train_test_split` with that seed.
    """
    strata = rarest_class_of_each_group(classes, groups)
    unit = "row" if len(strata) == len(classes) else "group"
    # A class that has a single group stays in training: in the test it could never be predicted.
    drawable = np.flatnonzero(np.bincount(strata)[strata] > 1)
    if len(strata) < 3 or not len(drawable):
        raise InputError(
            f"With {counted(len(strata), unit)}, there is too little to both train and test. A "
            f"study needs at least three {unit}s, and two {unit}s of a class."
        )
    n_test = max(math.ceil(TEST_SHARE * len(drawable)), len(np.unique(strata[drawable])))
    _, drawn = train_test_split(
        drawable, test_size=n_test, stratify=strata[drawable], random_state=seed
    )
    in_test = np.isin(groups, drawn)
    return Split(np.flatnonzero(~in_test), np.flatnonzero(in_test))


def split_by_time(times: np.ndarray, groups: np.ndarray, start: float, stop: float = 1) -> Split:
    """Hold out the rows between two shares of the time order, and train on earlier ones.

    Rows of one moment stay together. An earlier row whose group is held out is on neither side.
    """
    ordered = np.append(np.sort(times), np.inf)
    later = ordered[ordered > ordered[0]][0]
    low, high = (max(ordered[int(share * len(times))], later) for share in (start, stop))
    is_held = (times >= low) & (times < high)
    is_earlier = (times < low) & ~np.isin(groups, groups[is_held])
    return Split(np.flatnonzero(is_earlier), np.flatnonzero(is_held))


def time_blocks(times: np.ndarray) -> np.ndarray:
    """Number runs of rows in time. Neighbours in time err alike, so a run counts as one draw."""
    ranks = np.searchsorted(np.sort(times), times)
    return ranks * math.ceil(len(times) ** (1 / 3) + 4) // len(times)


def folds_of(
    classes: np.ndarray, units: np.ndarray, times: np.ndarray | None, seed: int
) -> list[Split]:
    """Return two to five folds, each holding out whole units. Large data needs only two."""
    if times is not None:
        edges = np.linspace(0.5, 1, _FOLDS + 1)
        folds = [split_by_time(times, units, *edges[i : i + 2]) for i in reversed(range(_FOLDS))]
    else:
        dealt = dealt_out(classes, units, _FOLDS, seed)
        folds = [
            Split(np.flatnonzero(dealt != i), np.flatnonzero(dealt == i)) for i in range(_FOLDS)
        ]
    kept: list[Split] = []
    for fold in (fold for fold in folds if len(fold.train) and len(fold.test)):
        held = [each.test for each in kept]
        is_enough = kept[1:] and len(np.unique(units[np.concatenate(held)])) >= _ENOUGH_HELD_ROWS
        # A rare class's share of the score rests on its own few rows.
        if not (is_enough and _rarest_size(classes[np.concatenate(held)]) >= 30):
            kept.append(fold)
    return kept


def _rarest_size(classes: np.ndarray) -> int:
    return int(np.unique(classes, return_counts=True)[1].min())
