"""What each feature holds for each row, before anything is learned."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from scipy import sparse

from nearkin.features.grams import grams_of
from nearkin.features.series import FORMS, read_series
from nearkin.readers.cells import without_point_zero
from nearkin.readers.inference.times import read_dates
from nearkin.readers.media.descriptors import describe, describe_finely
from nearkin.readers.media.embeddings import PretrainedEncoder
from nearkin.readers.media.images import (
    WHITE,
    find_images,
    grey_pixels,
    read_images,
    small_pixels,
    white_of,
)
from nearkin.readers.table import Table
from nearkin.search.rows.duplicates import row_hashes
from nearkin.utils.containers.sequences import as_strings
from nearkin.utils.errors import InputError, quoted
from nearkin.utils.progress import Progress

_LARGEST_VALUE = 1e140  # Beyond this, a sum of squares could overflow.
_DESCRIBERS: dict[str, Callable[..., np.ndarray]] = {
    "grey": grey_pixels,
    "pixels": small_pixels,
    "descriptors": describe,
    "fine descriptors": describe_finely,
}
IMAGE_KINDS = (*_DESCRIBERS, "image embedding")
_TOKENS: dict[str, dict[str, Any]] = {
    "words": {"token_pattern": r"\w{1,40}|[$€£¥%]"},
    "letters": {"analyzer": "char_wb", "ngram_range": (2, 4)},
}
TEXT_KINDS = (*_TOKENS, "grams", "text embedding")


class Source(NamedTuple):
    """One way to read one column."""

    kind: str  # "number", "loose number", "category", or one of the kinds above
    column: str
    model: str | None = None  # for an embedding
    detail: Any = None  # its pooling, the order of a date's parts, or the columns of a series

    @property
    def columns(self) -> tuple[str, ...]:
        return self.detail if self.kind in FORMS and self.detail else (self.column,)


Parts = dict[str, list[Source]]  # by the names in `PipelineConfig.features`


@dataclass(frozen=True)
class Counts:
    """How often each term is in each document."""

    matrix: Any
    terms: np.ndarray

    def __getitem__(self, rows: Any) -> Counts:
        return Counts(self.matrix[rows], self.terms)


@dataclass(frozen=True)
class Values:
    """Some rows of a table. `values[source]` is an array, a polars series, `Counts` or `Ragged`."""

    table: Table
    read: dict[Source, Any]
    positions: np.ndarray  # in the table
    paths: list[Path] = field(default_factory=list)  # of the table's images
    encoder: Any = None  # of the embeddings, if there are any
    white: int = WHITE

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, source: Source) -> Any:
        return self.read[source][self.positions]

    def take(self, rows: Any) -> Values:
        return replace(self, positions=self.positions[rows])

    @property
    def rows(self) -> np.ndarray:
        """The rows' numbers in their file."""
        return self.table.rows[self.positions]

    def identities(self) -> np.ndarray:
        """Return numbers that are equal where rows have the same features."""
        columns: dict[str, Any] = {}
        for source, cells in self.read.items():
            if source.kind in IMAGE_KINDS:
                columns.setdefault(source.column, pl.Series([hash(row.tobytes()) for row in cells]))
            elif source.kind in FORMS:
                columns.setdefault(" series", row_hashes(cells, 1))
            elif source.kind == "sparse":
                columns[source.column] = row_hashes(cells, 1)
            elif source.kind.endswith(("number", "date")):
                columns[source.column] = cells + 0.0
            else:
                columns[source.column] = self.table.text(source.column).str.to_lowercase()
        return pl.DataFrame(columns).hash_rows().to_numpy()[self.positions]


def read_values(
    table: Table,
    sources: Iterable[Source],
    images: Path | None,
    progress: Progress,
    device: str = "cpu",
    white: int | None = None,
) -> Values:
    plain = {"many categories": "category", "telling words": "words"}
    sources = list(dict.fromkeys(s._replace(kind=plain.get(s.kind, s.kind)) for s in sources))
    names = {s: table.named(s.column) for s in sources if s.kind not in FORMS}
    read, series = dict[Source, Any](), None
    if renamed := {names[s]: s.column for s in names if names[s] != s.column}:
        table = table.renamed(renamed)
    # What is quick to fail goes first.
    for source in sources:
        if source.kind.endswith("number"):
            read[source] = read_numbers(table, source.column, source.kind == "number")
        elif source.kind == "date":
            read[source] = read_dates(table, source.column, source.detail)
        elif source.kind in FORMS:
            series = series or read_series(table, source.column, source.detail)
            read[source] = FORMS[source.kind](series)
        elif source.kind == "grams":
            read[source] = grams_of(table.text(source.column))
        elif source.kind == "strings":
            read[source] = as_strings(table.cells(source.column), table.name)
        elif source.kind == "sparse":
            if not sparse.issparse(table.matrices.get(source.column)):
                raise InputError(f"The model needs a sparse matrix, and {table.name} has none.")
            read[source] = table.matrices[source.column][table.frame[source.column].to_numpy()]
        elif source.kind == "category":
            # Whether NA is a gap or Namibia is for the training rows to say.
            cells = table.cells(source.column)
            cells = cells.zip_with(cells == "NA", table.text(source.column))
            has_points = cells.str.contains_any([".0", ",0"]).any()
            read[source] = without_point_zero(cells) if has_points else cells
    paths, encoder = [], None
    if listing := next((s.column for s in sources if s.kind in IMAGE_KINDS), None):
        if (folder := image_folder(table, images)) is None:
            raise InputError("The rows name images, so give their folder with --images.")
        paths = find_images(table, listing, folder)
    white = white or white_of(paths)
    for source in (s for s in sources if s.model):
        encoder = encoder or PretrainedEncoder(
            source.model or "", source.kind in IMAGE_KINDS, device, source.detail
        )
        items = paths if source.kind in IMAGE_KINDS else table.cells(source.column).to_list()
        read[source] = encoder.encode(items, progress("Encoding", len(items)), white)
    if described := [source for source in sources if source.kind in _DESCRIBERS]:
        describers = [_DESCRIBERS[source.kind] for source in described]
        matrices = read_images(paths, describers, progress("Reading images", len(paths)), white)
        read.update(zip(described, matrices, strict=True))
    for source in (s for s in sources if s.kind in _TOKENS):
        read[source] = _counted(
            table.text(source.column).fill_null("").replace("None", ""), source.kind
        )
    return Values(table, read, np.arange(len(table)), paths, encoder, white)


def image_folder(table: Table, images: Path | None) -> Path | None:
    return table.folder if table.holds else images or table.folder


def read_numbers(table: Table, column: str, is_strict: bool = True) -> np.ndarray:
    """Return a column with NaN for each gap. Other text is an error, or else a gap too."""
    values, other_text = table.numbers(column)
    wrong, fault = other_text if is_strict else other_text[:0], "is not a number"
    if not len(wrong):
        wrong, fault = (
            np.flatnonzero(np.abs(values) > _LARGEST_VALUE),
            "is too large for a distance",
        )
    if len(wrong):
        at = int(wrong[0])
        raise InputError(f"{table.place(column, at)}: {quoted(table.cell(column, at))} {fault}.")
    return values


def _counted(texts: pl.Series, kind: str) -> Counts:
    from sklearn.feature_extraction.text import CountVectorizer  # Importing it takes a second.

    counter = CountVectorizer(dtype=np.float32, **_TOKENS[kind])
    # The extra document keeps the vocabulary from being empty, which would be an error.
    matrix = sparse.csr_array(counter.fit_transform([*texts.str.normalize("NFKC"), "any"]))[:-1]
    matrix.sort_indices()
    return Counts(matrix, counter.get_feature_names_out())
