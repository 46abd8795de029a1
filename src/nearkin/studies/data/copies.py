"""Rows that repeat each other, and would make a model look better than it is on new rows."""

import numpy as np
from scipy import sparse

from nearkin.features.config import PipelineConfig
from nearkin.features.extract import Parts, Values
from nearkin.features.pipeline import fit_features, transformed
from nearkin.features.roles import Roles
from nearkin.rules.copies import telling_copies
from nearkin.rules.groups import merged_groups
from nearkin.search.index import Index
from nearkin.utils.containers.arrays import Matrix, stacked

_MOST_GROWTH = 0.1  # of the rows, that copies may add to the largest group


def rows_of(config: PipelineConfig, parts: Parts, sides: list[Values]) -> Matrix:
    """Return the features of one table's rows, and then those of any other."""
    steps, matrix = fit_features(config, parts, sides[0])
    return stacked([matrix, transformed(steps, sides[1])]) if sides[1:] else matrix


def coarse_pixels(parts: Parts, sides: list[Values]) -> np.ndarray:
    """Return images at 7 × 7, where resizing and compression leave almost no trace."""
    pixels = np.vstack([side[parts["pixels"][0]] for side in sides])
    return (
        pixels.reshape(-1, 7, 4, 7, 4, 3)
        .mean(axis=(2, 4), dtype=np.float32)
        .reshape(len(pixels), -1)
    )


def find_copies(
    roles: Roles, sides: list[Values], y: np.ndarray, has_classes: bool
) -> np.ndarray | None:
    """Number the sets of copies among the rows of one table or two, if there are any to mind."""
    view = tuple(
        part for part in ("columns", "descriptors", "words", "sparse") if part in roles.parts
    )
    config = PipelineConfig(view, "standard") if view else PipelineConfig(roles.views[0])
    matrices = [rows_of(config, roles.parts, sides)]
    matrices += [coarse_pixels(roles.parts, sides)] if "pixels" in roles.parts else []
    indexes = (
        Index(m, "cosine" if sparse.issparse(m) else "euclidean", copy=False) for m in matrices
    )
    sets = merged_groups(*(telling_copies(index, y, has_classes) for index in indexes))
    # A tight cluster that is most of its class, such as one person's portraits, is the signal.
    are_classes = has_classes and np.mean(np.bincount(sets)[sets] > np.bincount(y)[y] / 2) > 0.5
    return None if are_classes or sets.max() + 1 == len(sets) else sets


def with_copies(groups: np.ndarray, copies: np.ndarray) -> np.ndarray | None:
    """Join the groups that share a copy, unless that chains too many of them into one."""
    both = merged_groups(groups, copies)
    growth = np.bincount(both).max() - np.bincount(groups).max()
    return both if growth <= _MOST_GROWTH * len(groups) else None
