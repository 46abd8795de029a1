"""Descriptors of what stands out in the middle of a picture: its colours, textures and shape.

Twenty local measures, none of which depends on direction, pass through fixed random filters and are
then averaged. That records which colours go with which textures.
"""

from functools import cache

import numpy as np

_SIDE, _FILTERS, _MEASURES = 64, 192, 20
_AXIS = ((np.arange(0, _SIDE, 2) + 0.5) * 2 / _SIDE - 1).astype(np.float32)
_PLACES = (_AXIS + 1j * _AXIS[:, None]).ravel()
_RADII = np.abs(_PLACES)
_GAINS = np.array([1, 2, 2], np.float32)[:, None, None]  # Colour varies less than brightness.
_USUAL_COLOR = np.array([-0.45, 0.3, 0.1], np.float32)[:, None, None]


@cache
def _blur(sigma: float) -> np.ndarray:
    """A Gaussian blur along one axis, which keeps every other pixel."""
    weights = np.exp(-0.5 * ((np.arange(0, _SIDE, 2)[:, None] - np.arange(_SIDE)) / sigma) ** 2)
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


def _blurred(planes: np.ndarray, sigma: float) -> np.ndarray:
    return _blur(sigma) @ planes @ _blur(sigma).T


def _doubled(planes: np.ndarray) -> np.ndarray:
    return planes.repeat(2, 1).repeat(2, 2)


@cache
def _filters() -> tuple[np.ndarray, np.ndarray]:
    random = np.random.RandomState(0)  # NumPy never changes this generator's numbers.
    weights = random.normal(size=(_MEASURES, _FILTERS)) * (random.rand(_MEASURES, _FILTERS) < 0.35)
    weights /= np.linalg.norm(weights, axis=0) + 1e-9
    return weights.astype(np.float32), (0.7 * random.normal(size=_FILTERS) - 0.3).astype(np.float32)


def subject_features(planes: np.ndarray, grain: np.ndarray) -> list[np.ndarray]:
    """`planes` are 64 × 64 opponent colours, and `grain` the detail of brightness below that
    size."""
    fine, middle, coarse = (_blurred(planes, sigma) for sigma in (1, 2.5, 6))
    rim = fine.reshape(3, -1)[:, (_RADII > 0.75) & (_RADII < 1)]
    background = np.sort(rim, axis=1)[:, rim.shape[1] // 2, None, None]
    specks, spots = planes[:1, ::2, ::2] - fine[:1], (fine - middle) * _GAINS
    slopes = np.hypot(*np.gradient(fine, axis=(1, 2))) * (_GAINS / 2)
    roughness = _blurred(_doubled(np.abs(np.concatenate([specks, spots[:2]]))), 2.5)
    measures = np.concatenate([
        3 * _GAINS * (fine - background),
        3 * _GAINS * (fine - _USUAL_COLOR),
        np.arcsinh(np.concatenate([40 * specks, 25 * spots, 15 * _GAINS * (middle - coarse)])),
        1.2 * np.log(slopes + 0.005) + 4.5,
        1.5 * np.log(np.concatenate([_blurred(grain, 1), roughness]) + 0.004) + 5.8,
    ]).reshape(_MEASURES, -1)  # fmt: skip
    contrast = np.square((middle - background) * _GAINS).sum(axis=0).ravel()
    subject, center = contrast * np.exp(-2 * (_RADII / 0.8) ** 4) + 1e-9, np.exp(-4 * _RADII**2)
    subject, (weights, biases) = subject / subject.sum(), _filters()
    responses = measures.T @ weights
    np.maximum(responses, -biases, out=responses)
    pooled = np.stack([subject, center / center.sum()]) @ responses + biases
    return [np.sqrt(np.abs(pooled)).ravel(), *_shape(measures, subject)]


def _shape(measures: np.ndarray, subject: np.ndarray) -> list[np.ndarray]:
    """The subject's size and symmetries, and how the measures change across it and towards its
    edge."""
    offsets = _PLACES - subject @ _PLACES
    size = subject @ np.abs(offsets) ** 2 + 2e-4
    radii, turns = np.abs(offsets) / np.sqrt(size), offsets / (np.abs(offsets) + 1e-6)
    orders = ((1, 3), (2, 2), (2, 3), (3, 3), (4, 4), (5, 3), (0, 4), (0, 1))
    moments = np.abs([subject @ (turns**turn * radii**power) for turn, power in orders])
    centered = measures - (measures @ subject)[:, None]
    lopsided = centered[[0, 1, 2, 17]] @ (subject * radii * np.stack([turns, turns**2])).T
    extents = np.log([size, subject @ subject])
    return [
        extents,
        np.sqrt(moments),
        np.sqrt(np.abs(lopsided)).ravel(),
        centered @ (subject * radii),
    ]
