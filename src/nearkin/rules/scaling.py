"""The centre and the spread by which a column is scaled."""

import numpy as np

from nearkin.utils.moments import deviation, variances


def center_and_spread(rows: np.ndarray, scale: str) -> tuple[np.ndarray, np.ndarray]:
    """A column that does not vary gets a spread of 1."""
    if scale == "minmax":
        center = rows.min(axis=0).astype(np.float64)
        spread = rows.max(axis=0) - center
    else:
        center = rows.mean(axis=0, dtype=np.float64)
        is_large = rows.size > 1 << 20  # NumPy would make a float64 copy.
        spread = np.sqrt(variances(rows) * (1 - 1 / len(rows))) if is_large else deviation(rows)
    if scale == "robust":
        low, center, high = np.quantile(rows, [0.25, 0.5, 0.75], axis=0)
        spread = np.where(high > low, high - low, spread)
    return center, np.where(spread > 0, spread, 1.0)
