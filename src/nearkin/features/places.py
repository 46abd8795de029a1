"""Latitudes and longitudes in a table, for haversine distance."""

import re
from dataclasses import replace

import numpy as np

from nearkin.features.column_types import ColumnUse
from nearkin.features.extract import Values
from nearkin.features.steps.base import Encoder
from nearkin.features.steps.numeric import Number
from nearkin.utils.errors import InputError, listed, quoted

_NAMES = "lat(itude)?", "(lon|lng|long|longitude)"
_LIMITS = np.array([90, 360])  # in degrees


def place_columns(uses: list[ColumnUse]) -> list[str]:
    """Return the latitude and the longitude: by name, or else the only two numeric columns."""
    numbers = [use.name for use in uses if use.role == "number"]
    found = [
        [name for name in numbers if re.search(f"(?<![a-z]){word}(?![a-z])", name.lower())]
        for word in _NAMES
    ]
    if [*map(len, found)] == [1, 1] and found[0] != found[1]:
        return found[0] + found[1]
    if len(numbers) != 2:
        raise InputError(
            "--metric haversine needs a latitude and a longitude, and the columns of numbers are"
            f" {listed(numbers) or 'none'}. Name two of them lat and lon, or --ignore the others."
        )
    return numbers


def in_radians(steps: list[Encoder], values: Values) -> list[Encoder]:
    """Files hold degrees, unless every value could be radians. As degrees, those are open sea."""
    numbers = [step for step in steps if isinstance(step, Number)]
    if len(numbers) != 2:
        raise InputError("--metric haversine needs values in both the latitude and the longitude.")
    largest = np.array([np.nanmax(np.abs(values[step.source])) for step in numbers])
    for step, size, limit in zip(numbers, largest, _LIMITS, strict=True):
        if size > limit:
            kind = "latitude" if step is numbers[0] else "longitude"
            raise InputError(f"{quoted(step.column)} reaches {size:g}, so it is no {kind}.")
    per_radian = 1.0 if (largest <= np.radians(_LIMITS) + 1e-7).all() else 180 / np.pi
    plain = {"mean": 0.0, "deviation": per_radian, "knee": None, "flags_missing": False}
    return [replace(step, **plain) for step in numbers]  # type: ignore[arg-type]
