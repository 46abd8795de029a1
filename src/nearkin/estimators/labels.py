"""Check class labels, and join those of two sets of rows."""

import numpy as np
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from nearkin.rules.tables.vocabulary import Labels, factorize, lacks_value, narrowest_ids
from nearkin.utils.errors import InputError


def checked_labels(y: np.ndarray) -> list[Labels]:
    """Return the labels of each output."""
    y = y.astype(object) if y.dtype.kind == "T" else y
    y = y if y.ndim == 2 and y.shape[1] > 1 else column_or_1d(y, warn=True)
    for place, label in enumerate(y.flat if y.dtype == object else ()):
        if not isinstance(label, str) and lacks_value(label):
            raise InputError(f"y has no label in row {place // (y.size // len(y))}")
    if y.dtype.kind not in "biuU":
        check_classification_targets(y)
    return [factorize(output) for output in y.reshape(len(y), -1).T]


def merged_labels(old: Labels, new: Labels) -> Labels:
    """Return the labels of both sets of rows, one after the other."""
    if isinstance(old[0][0], str) != isinstance(new[0][0], str):
        raise InputError(
            f"the new labels {new[0]} are not of the same type as the classes {old[0]}"
        )
    classes = np.union1d(old[0], new[0])
    if classes.dtype.kind == "f" and {old[0].dtype.kind, new[0].dtype.kind} == {"i", "u"}:
        wide = np.uint64 if classes[0] >= 0 else np.int64 if classes[-1] < 2**63 else object
        old, new = ((own.astype(wide), codes) for own, codes in (old, new))
        classes = np.union1d(old[0], new[0])
    parts = [
        narrowest_ids(classes, np.searchsorted(classes, own))[1][codes] for own, codes in (old, new)
    ]
    return classes, np.concatenate(parts)
