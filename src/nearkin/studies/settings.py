"""What the user asks of a study."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from nearkin.readers.errors import InputError

Metric = Literal["euclidean", "cosine"]
Weights = Literal["uniform", "distance"]

TEXTBOOK_K = 5


@dataclass(frozen=True)
class Settings:
    """A column is a name or a number from 1. None leaves the decision to the study."""

    target: str | None = None
    group: str | None = None
    ignore: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    images: Path | None = None
    image_column: str | None = None
    textbook: bool = False
    k: int | None = None
    k_range: tuple[int, int] = (1, 500)
    metric: Metric = "euclidean"
    weights: Weights = "uniform"
    seed: int = 0

    def __post_init__(self) -> None:
        if (self.images is None) != (self.image_column is None):
            raise InputError("--images and --image-column go together: give both.")
        if self.images is not None and self.keep:
            raise InputError("With --images only the pixels are features, so --keep cannot apply.")
        if self.k is not None and self.k < 1:
            raise InputError(f"--k must be at least 1, not {self.k}.")
        if not 1 <= self.k_range[0] <= self.k_range[1]:
            raise InputError("--k-range must run upwards from 1 or more, as in 1:500.")
        if not 0 <= self.seed < 2**32:
            raise InputError(f"--seed must be from 0 to {2**32 - 1}, not {self.seed}.")

    @property
    def fixed_k(self) -> int | None:
        """The k to use, or None if it is to be chosen."""
        return self.k or (TEXTBOOK_K if self.textbook else None)
