"""Turn Mahalanobis parameters into the matrix W for which the distance is the length of W (x − q).

Columns are brought to one scale before any eigenvalue is judged to be zero, so units do not matter.
"""

import numpy as np

from nearkin.utils.errors import InputError
from nearkin.utils.locks import one_blas_thread


def _spectrum(matrix: np.ndarray, name: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return scales s, eigenvalues e and axes U, with matrix = diag(s) U diag(e) Uᵀ diag(s)."""
    scales = np.sqrt(np.abs(np.diag(matrix)))
    scales[scales == 0] = 1
    eigenvalues, axes = np.linalg.eigh((matrix + matrix.T) / 2 / scales / scales[:, None])
    if eigenvalues[0] < -1e-6 * np.abs(eigenvalues).max():
        raise InputError(f"{name} must be positive semi-definite, or some distances have no value")
    return scales, eigenvalues, axes


def _with_a_line(whitening: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(whitening) if len(whitening) else np.zeros((1, whitening.shape[1]))


@one_blas_thread()
def from_inverse(inverse: np.ndarray) -> np.ndarray:
    scales, eigenvalues, axes = _spectrum(inverse, "VI")
    kept = eigenvalues > len(scales) * 2.0**-52 * eigenvalues[-1]
    return _with_a_line(np.sqrt(eigenvalues[kept, None]) * axes.T[kept] * scales)


@one_blas_thread()
def from_covariance(matrix: np.ndarray) -> np.ndarray:
    """A singular matrix gives its pseudo-inverse: directions that never vary do not count."""
    scales, eigenvalues, axes = _spectrum(matrix, "V")
    kept = eigenvalues > 1e-12 * eigenvalues[-1]
    whitening = axes.T[kept] / np.sqrt(eigenvalues[kept, None]) / scales
    if not kept.all():
        still = np.linalg.qr(axes[:, ~kept] / scales[:, None])[0]
        whitening -= whitening @ still @ still.T
    return _with_a_line(whitening)
