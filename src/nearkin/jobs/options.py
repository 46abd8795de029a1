"""What the user can ask of some jobs. This imports nothing heavy, since `--help` reads it."""

from dataclasses import dataclass
from pathlib import Path

from nearkin.features.options import Scale
from nearkin.utils.errors import InputError

USUAL_MAX_DISTANCE = 0.75  # of a match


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


@dataclass(frozen=True, kw_only=True)
class NeighborOptions:
    """Whose neighbours to list, and how.

    Parameters
    ----------
    queries
        Rows to find neighbours for. By default each row of the data, among the others.
    query
        Text to find neighbours for, in the data's column of text. Repeatable.
    k
        Number of neighbours. By default 5.
    id
        Column to carry through to the output, for each row and its neighbours. Repeatable.
    metric
        Distance between rows. By default euclidean, cosine for text, or dtw for a .ts file.
    scale
        How numbers are scaled. By default they are not.
    """

    queries: Path | None = None
    query: tuple[str, ...] = ()
    k: int | None = None
    id: tuple[str, ...] = ()
    metric: str | None = None
    scale: Scale = "none"

    def __post_init__(self) -> None:
        if self.k is not None and self.k < 1:
            raise InputError(f"--k must be at least 1, not {self.k}.")
        if self.query and self.queries is not None:
            raise InputError("Give --query or --queries, and not both.")
