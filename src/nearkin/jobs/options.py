"""What the user can ask of a prediction. This imports nothing heavy, since `--help` reads it."""

from dataclasses import dataclass
from pathlib import Path

from nearkin.utils.errors import InputError


@dataclass(frozen=True, kw_only=True)
class PredictOptions:
    """What to give beside each prediction.

    Parameters
    ----------
    proba
        Add each class's probability, in a column p_LABEL.
    interval
        Add what holds the truth this often, such as 0.9: low and high, or for classes a set.
    threshold
        With two classes, predict the positive or rarer one from this probability upwards.
    id
        Column to carry through to the output. Repeatable.
    neighbors
        Also show so many of the nearest training rows.
    images
        Folder of the images that the table lists.
    """

    proba: bool = False
    interval: float | None = None
    threshold: float | None = None
    id: tuple[str, ...] = ()
    neighbors: int | None = None
    images: Path | None = None

    def __post_init__(self) -> None:
        if self.interval is not None and not 0 < self.interval < 1:
            raise InputError(f"--interval must be between 0 and 1, not {self.interval}.")
        if self.threshold is not None and not 0 <= self.threshold <= 1:
            raise InputError(f"--threshold must be from 0 to 1, not {self.threshold}.")
        if self.neighbors is not None and self.neighbors < 1:
            raise InputError(f"--neighbors must be at least 1, not {self.neighbors}.")
