"""Rows that repeat each other, and would make a model look better than it is on new rows."""

import numpy as np
from scipy import sparse

from nearkin.features.config import PipelineConfig
from nearkin.features.extract import Values
from nearkin.features.pipeline import fit_features, transformed
from nearkin.features.roles import Roles
from nearkin.rules.copies import telling_copies
from nearkin.rules.groups import merged_groups
from nearkin.search.index import Index

_MOST_GROWTH = 0.1  # of the rows, that copies may add to the largest group


def find_copies(
    roles: Roles, sides: list[Values], y: np.ndarray, has_classes: bool
) -> np.ndarray | None:
    """Number the sets of copies among the rows of one table or two, if there are any to mind."""
    view = tuple(
        part for part in ("columns", "descriptors", "words", "sparse") if part in roles.parts
    )
    config = PipelineConfig(view, "standard") if view else PipelineConfig(roles.views[0])
    steps, matrix = fit_features(config, roles.parts, sides[0])
    if sides[1:]:
        stack = sparse.vstack if sparse.issparse(matrix) else np.vstack
        matrix = stack([matrix, transformed(steps, sides[1])])
    index = Index(matrix, "cosine" if sparse.issparse(matrix) else "euclidean", copy=False)
    sets = telling_copies(index, y, has_classes)
    # A tight cluster that is most of its class, such as one person's portraits, is the signal.
    are_classes = has_classes and np.mean(np.bincount(sets)[sets] > np.bincount(y)[y] / 2) > 0.5
    return None if are_classes or sets.max() + 1 == len(sets) else sets


def with_copies(groups: np.ndarray, copies: np.ndarray) -> np.ndarray | None:
    """Join the groups that share a copy, unless that chains too many of them into one."""
    both = merged_groups(groups, copies)
    growth = np.bincount(both).max() - np.bincount(groups).max()
    return both if growth <= _MOST_GROWTH * len(groups) else None
