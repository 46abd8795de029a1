"""Groupings of rows, as a number for each."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components


def group_numbers_of(keys: np.ndarray) -> np.ndarray:
    """Number keys from 0 in order of appearance, so that their values cannot move a split."""
    _, firsts, numbers = np.unique(keys, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(firsts))[numbers]


def merged_groups(*groupings: np.ndarray) -> np.ndarray:
    """Return the smallest groups that split none of these."""
    links = np.concatenate([first_of_each(keys) for keys in groupings])
    count = len(groupings[0])
    return components(np.tile(np.arange(count), len(groupings)), links, count)


def first_of_each(keys: np.ndarray) -> np.ndarray:
    _, firsts, numbers = np.unique(keys, return_index=True, return_inverse=True)
    return firsts[numbers]


def components(rows: np.ndarray, links: np.ndarray, count: int) -> np.ndarray:
    graph = sparse.coo_array((np.ones(len(rows)), (rows, links)), (count, count))
    return group_numbers_of(connected_components(graph, directed=False)[1])


def rarest_class_of_each_group(classes: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """A mixed group counts as its rarest class, the one most at risk of missing from a side."""
    by_rarity = np.argsort(np.bincount(classes)[classes], kind="stable")
    _, first = np.unique(groups[by_rarity], return_index=True)
    return classes[by_rarity[first]]


def dealt_out(classes: np.ndarray, units: np.ndarray, n_folds: int, seed: int) -> np.ndarray:
    """Return each row's fold. Units are dealt out class by class, so each fold gets its share."""
    strata = rarest_class_of_each_group(classes, units)
    shuffled = np.random.default_rng(seed).permutation(len(strata))
    return np.argsort(shuffled[np.argsort(strata[shuffled], kind="stable")])[units] % n_folds
