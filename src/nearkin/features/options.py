"""What the user can say about columns and features. `--help` reads this, so it is light."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from nearkin.readers.options import ReadOptions

Scale = Literal["standard", "minmax", "robust", "log", "none"]
Imputation = Literal["median", "mean", "flagged", "knn"]
Reduction = Literal[
    "none", "select", "pca", "lda", "diagonal", "learned", "trees", "network", "nonlinear"
]
Columns = tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class ColumnOptions(ReadOptions):
    """How to treat columns, each given by name or by number from 1.

    Parameters
    ----------
    ignore
        Column to leave out of the features. Repeat the option for several.
    keep
        Column to use although it looks like an id or a date, or beside images. Repeatable.
    number
        Column to read as numbers. Other text in it counts as a gap. Repeatable.
    category
        Column to read as categories. Repeatable.
    text
        Column to read as free text. Repeatable.
    """

    ignore: Columns = ()
    keep: Columns = ()
    number: Columns = ()
    category: Columns = ()
    text: Columns = ()


@dataclass(frozen=True, kw_only=True)
class FeatureOptions(ColumnOptions):
    """How to turn rows into features.

    Parameters
    ----------
    images
        Folder of the images that the table lists.
    image_column
        Column that names each row's image, with or without its extension.
    embedding
        Pretrained encoder for the images or the text: a Hugging Face name, or a folder.
    features
        Any of columns, words, letters, pixels, descriptors, grey and embedding, joined by +. For
        series, one of series, normalised, differences and slopes.
    window
        How far time warping may shift a step: a number of steps, or a share below 1.
    """

    images: Path | None = None
    image_column: str | None = None
    embedding: str | None = None
    features: str | None = None
    window: float | None = None


def option(name: str) -> str:
    return "--" + name.replace("_", "-")
