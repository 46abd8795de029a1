"""Hypothesis strategies that several tests share."""

import numpy as np
from hypothesis import strategies as st


@st.composite
def tables(draw):
    """Rows and queries, often with ties, duplicates, an offset or an extreme scale."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    rows = draw(st.sampled_from([1, 2, 5, 17, 33, 100, 700, 1500]))
    shape = (rows + draw(st.integers(1, 30)), draw(st.sampled_from([1, 2, 3, 8, 9, 17, 67, 130])))
    levels = draw(st.sampled_from([0, 2, 3, 200]))
    values = rng.integers(0, levels, shape).astype(float) if levels else rng.normal(size=shape)
    if draw(st.booleans()):
        values = values[
            rng.integers(0, max(1, rows // draw(st.sampled_from([2, 30]))), len(values))
        ]
    dtype = draw(st.sampled_from([np.float64, np.float64, np.float32, np.uint8]))
    if dtype == np.uint8:
        values = np.abs(values)
    else:
        values = values + draw(st.sampled_from([0, 0, 1e3, 1.7e9]))
        scales = [1, 0.1, 1e-23, 1e19] + ([1e-170, 1e130] if dtype == np.float64 else [])
        values *= draw(st.sampled_from(scales))
    values = values.astype(dtype)
    return values[:rows], values[rows - 1 :]
