"""Setting a fifth of the data aside for the test."""

import math
from dataclasses import dataclass

import numpy as np
from sklearn.model_selection import train_test_split

from nearkin.readers.errors import InputError, counted

TEST_SHARE = 0.2


@dataclass(frozen=True)
class Split:
    """Row positions, ascending, so that equally near neighbours come in the file's order."""

    train: np.ndarray
    test: np.ndarray


def split_rows(classes: np.ndarray, groups: np.ndarray, seed: int) -> Split:
    """Draw whole groups, stratified by class.

    With one row to a group this is scikit-learn's stratified `train_test_split` with that seed.
    """
    strata = _rarest_class_of_each_group(classes, groups)
    unit = "row" if len(strata) == len(classes) else "group"
    # A class that has a single group stays in training: in the test it could never be predicted.
    drawable = np.flatnonzero(np.bincount(strata)[strata] > 1)
    if len(strata) < 3 or not len(drawable):
        raise InputError(
            f"With {counted(len(strata), unit)} in {len(np.unique(classes))} classes, there is too "
            f"little to both train and test. A study needs at least two {unit}s of a class."
        )
    n_test = max(math.ceil(TEST_SHARE * len(drawable)), len(np.unique(strata[drawable])))
    _, drawn = train_test_split(
        drawable, test_size=n_test, stratify=strata[drawable], random_state=seed
    )
    in_test = np.isin(groups, drawn)
    return Split(np.flatnonzero(~in_test), np.flatnonzero(in_test))


def _rarest_class_of_each_group(classes: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """A mixed group counts as its rarest class, the one most at risk of missing from a side."""
    by_rarity = np.argsort(np.bincount(classes)[classes], kind="stable")
    _, first = np.unique(groups[by_rarity], return_index=True)
    return classes[by_rarity[first]]
