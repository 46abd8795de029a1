"""Choose the window of time warping as the UCR archive does: by each series' nearest other one."""

import numpy as np

from nearkin.search.engines.sequences.windows import nearest_by_window
from nearkin.utils.containers.ragged import Ragged
from nearkin.utils.errors import InputError
from nearkin.utils.sampling import sample

_MOST_QUERIES = 1000


def best_window(
    series: Ragged,
    targets: np.ndarray,
    are_classes: bool,
    groups: np.ndarray | None,
    threads: int,
    widest: int = 100,
) -> int:
    """Return the steps of the narrowest best window, from 0 to `widest` per cent of the length."""
    groups = np.arange(len(series)) if groups is None else groups.astype(np.int64)
    if len(np.unique(groups)) < 2:
        raise InputError("choosing a window needs at least two rows, in different groups")
    windows = np.unique(np.arange(widest + 1) * series.lengths.max() // 100)
    queries = sample(np.arange(len(series)), _MOST_QUERIES)
    said, truth = (
        targets[nearest_by_window(series, windows, queries, groups, threads)],
        targets[queries],
    )
    errors = said != truth if are_classes else np.square(said - truth)
    return int(windows[errors.reshape(len(windows), -1).sum(axis=1).argmin()])
