"""The library's jobs on files: each takes tables, and returns a frame with some notes."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # `--help` imports this package.
    import polars as pl


@dataclass(frozen=True)
class Output:
    frame: pl.DataFrame
    notes: list[str] = field(default_factory=list)
    header: tuple[str, ...] | None = None  # for CSV, if it is not the frame's names
    numbers: list[pl.Series] = field(default_factory=list)  # for columns of text, where types count
    # The extensions of the input's own format, and a function that gives the result in it.
    own_format: tuple[tuple[str, ...], Callable[[], bytes]] | None = None
