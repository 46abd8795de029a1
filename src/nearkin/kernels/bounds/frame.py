"""The numbers that define a `Space`, and the errors of points in it.

These functions serve whole arrays in Python, and single queries in kernels.
"""

from typing import Any, NamedTuple

import numpy as np

from nearkin.kernels.codegen.compiler import shared
from nearkin.kernels.tiles.norms import Slack


class Frame(NamedTuple):
    center: np.ndarray
    scale: float
    far: float  # the norm from which a point has no place
    widening: float  # how much longer a vector can be in this norm than in the Euclidean one
    power: float  # that makes a norm a length: p if that is below 1, and otherwise 1
    floor: float  # the length that underflow can add or take


@shared
def error_length(frame: Frame, euclidean: Any) -> Any:
    """Turn a bound on a Euclidean error into one on the error in a length."""
    return (euclidean * frame.widening) ** frame.power + frame.floor


@shared
def placed_length(frame: Frame, mapped: Any) -> Any:
    return (mapped * frame.scale) ** frame.power


@shared
def placing_error(norms: Any, epsilon: float, map_error: float) -> Any:
    """Bound the Euclidean length by which placing can move a point."""
    return norms * epsilon + map_error


@shared
def tree_error(frame: Frame, slack: Slack, placing: Any) -> Any:
    """Cover a query and any row near it."""
    return 2 * error_length(frame, placing) * slack.stretch


@shared
def code_error(frame: Frame, width: int, measured: Any, placing: Any) -> Any:
    """Narrowing measures its error in float32. In doing so it also rounds each code's value, by
    less than `placing`, which is at least twice the rounding of the coordinates."""
    return measured * (1 + (width + 16) * 2.0**-24) + error_length(frame, 2 * placing)
