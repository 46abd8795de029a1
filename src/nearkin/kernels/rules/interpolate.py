"""Make rows between pairs of rows."""

import numpy as np

from nearkin.kernels.codegen.compiler import kernel


@kernel
def blend(
    values: np.ndarray, parents: np.ndarray, steps: np.ndarray, rounds: bool, out: np.ndarray
) -> None:
    """Set each line of `out` that share of the way from its first parent to its second.

    The arithmetic is in float64, where narrow integers cannot wrap.
    """
    for line in range(len(out)):
        first, second, step = values[parents[line, 0]], values[parents[line, 1]], steps[line]
        for j in range(len(first)):
            move = step * (np.float64(second[j]) - np.float64(first[j]))
            out[line, j] = np.float64(first[j]) + (np.rint(move) if rounds else move)
