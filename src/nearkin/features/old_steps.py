"""The closed list of steps that prepare rows for the estimator. Each holds only plain data.

An encoding step turns one source's values into features. These are put side by side, and each
mapping step then changes the whole matrix.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import polars as pl
from scipy import sparse

from nearkin.features.extract import Counts, Source, Values, read_values
from nearkin.readers.cells import MISSING_LIKE, respelt_like
from nearkin.readers.media.images import WHITE
from nearkin.readers.numbers import changes_size
from nearkin.readers.table import Table
from nearkin.utils.arrays import Matrix, as_dense, row_blocks
from nearkin.utils.errors import InputError, counted, listed, quoted
from nearkin.utils.memory import check_fits
from nearkin.utils.moments import column_ranges
from nearkin.utils.progress import Progress


@dataclass(frozen=True)
class Encoding:
    column: str

    @property
    def source(self) -> Source:
        raise NotImplementedError

    def encode(self, values: Any) -> Matrix:
        raise NotImplementedError


@dataclass(frozen=True)
class Number(Encoding):
    """A gap becomes `fill`. With a `knee`, values well above it count by their logarithm."""

    fill: float
    mean: float
    deviation: float
    knee: float | None = None
    flags_gaps: bool = False  # in a second feature
    is_loose: bool = False  # whether other text is a gap, and not an error
    unit: str | None = None  # as the training rows wrote it

    def check_unit(self, table: Table) -> None:
        """No unit passes for the known one, unless 0.9 stands where 90% did, or the reverse."""
        if self.unit is None or (unit := table.unit(self.column)) == self.unit:
            return
        largest = np.fmax.reduce(np.abs(table.numbers(self.column)[0]), initial=0)
        is_share = self.unit == "%" and 0 < largest <= 1 < abs(self.fill)
        is_per_cent = unit == "%" and abs(self.fill) <= 1
        if (unit and self.unit) or is_share or is_per_cent or (unit != "%" and changes_size(unit)):
            now, before = (quoted(each) if each else "plain numbers" for each in (unit, self.unit))
            raise InputError(
                f"Column {quoted(self.column)} of {table.name} is in {now}, but the model learned "
                f"it in {before}. Convert it."
            )

    @property
    def source(self) -> Source:
        return Source("loose number" if self.is_loose else "number", self.column)

    def encode(self, values: np.ndarray) -> np.ndarray:
        filled = np.where(missing := np.isnan(values), self.fill, values)
        filled = filled if self.knee is None else np.arcsinh(filled / self.knee)
        scaled = (filled - self.mean) / self.deviation
        return np.column_stack([scaled, missing]) if self.flags_gaps else scaled[:, None]


@dataclass(frozen=True)
class Categories(Encoding):
    """One 0/1 feature for each category, None being a gap. Any other category has all zeros.

    `as_codes` gives a single feature instead, for the metrics that only ask whether two are equal.
    """

    categories: list[str | None]
    as_codes: bool = False
    keeps_missing: bool = False  # as NaN, for the metrics that skip them

    @property
    def source(self) -> Source:
        return Source("category", self.column)

    def encode(self, values: pl.Series) -> np.ndarray:
        codes = self.codes(values)[:, None]
        features = codes + 1.0 if self.as_codes else codes == np.arange(len(self.categories))
        if not self.keeps_missing:
            return features
        gap = self.categories.index(None) if None in self.categories else -2
        return np.where(values.is_null().to_numpy()[:, None] | (codes == gap), np.nan, features)

    def codes(self, values: pl.Series) -> np.ndarray:
        places = {category or "": place for place, category in enumerate(self.categories)}
        cells = respelt_like(values, [*filter(None, places)]).fill_null("")
        if gap := next(([each] for each in places if each in MISSING_LIKE), None):
            cells = cells.replace([each for each in MISSING_LIKE if each not in places], gap)
        return cells.replace_strict(places, default=-1, return_dtype=pl.Int32).to_numpy()


@dataclass(frozen=True)
class Terms(Encoding):
    """Sublinear TF-IDF, with each document of one length."""

    kind: str
    terms: np.ndarray
    rarities: np.ndarray
    length: float = 1.0

    @property
    def source(self) -> Source:
        return Source(self.kind, self.column)

    def encode(self, values: Counts) -> Matrix:
        theirs, ours = (
            pl.Series(terms.tolist(), dtype=pl.String) for terms in (values.terms, self.terms)
        )
        places = theirs.replace_strict(ours, np.arange(len(ours)), default=-1).to_numpy()
        known = np.flatnonzero(places >= 0)
        weighing = sparse.csr_array(
            (self.rarities[places[known]], (known, places[known])), (len(theirs), len(ours))
        )
        counts = values.matrix.copy()
        counts.data = 1 + np.log(counts.data)
        vectors = (counts @ weighing).tocsc().tocsr()  # in order, so that sums come out the same
        lengths = np.sqrt(vectors.power(2).sum(axis=1))
        vectors.data /= lengths.repeat(np.diff(vectors.indptr)) / np.float32(self.length)
        return vectors


@dataclass(frozen=True)
class Sparse(Encoding):
    """A sparse matrix. `scales` has a factor for each of its columns, or one for all."""

    width: int
    scales: np.ndarray

    @property
    def source(self) -> Source:
        return Source("sparse", self.column)

    def encode(self, values: Any) -> Matrix:
        values = values.copy()
        values.resize(values.shape[0], self.width)  # A file ends at the last column that it uses.
        values.data *= self.scales[values.indices] if len(self.scales) > 1 else self.scales[0]
        return values


@dataclass(frozen=True)
class Block(Encoding):
    """Many numbers for each row, scaled if there is a mean."""

    kind: ClassVar[str]
    mean: np.ndarray | None = None
    deviation: np.ndarray | None = None
    white: int = WHITE  # the value that stands for white in a 16-bit image

    @property
    def source(self) -> Source:
        return Source(self.kind, self.column)

    def encode(self, values: np.ndarray) -> np.ndarray:
        if self.mean is None or self.deviation is None:
            return values
        scaled = np.subtract(values, self.mean, dtype=np.float32)
        return np.divide(scaled, self.deviation.astype(np.float32), out=scaled)


class GreyImage(Block):
    kind = "grey"


class Pixels(Block):
    kind = "pixels"


class Descriptors(Block):
    kind = "descriptors"


@dataclass(frozen=True)
class Embedding(Block):
    of: str = ""  # the source's kind
    model: str = ""
    fingerprint: str | None = None

    @property
    def source(self) -> Source:
        return Source(self.of, self.column, self.model)


class Mapping:
    def apply(self, matrix: Matrix) -> Matrix:
        raise NotImplementedError


@dataclass(frozen=True)
class Imputed(Mapping):
    imputer: Any

    def apply(self, matrix: Matrix) -> Matrix:
        return self.imputer.transform(matrix)


@dataclass(frozen=True)
class Selected(Mapping):
    features: np.ndarray

    def apply(self, matrix: Matrix) -> Matrix:
        return matrix[:, self.features]


@dataclass(frozen=True)
class Projected(Mapping):
    """Centre, then multiply by `axes`: a column for each new feature, or a weight for each old."""

    mean: np.ndarray
    axes: np.ndarray

    def apply(self, matrix: Matrix) -> Matrix:
        if self.axes.ndim == 1:
            return (as_dense(matrix) - self.mean) * self.axes
        if sparse.issparse(matrix):
            return matrix @ self.axes - self.mean @ self.axes
        out = np.empty((len(matrix), self.axes.shape[1]))
        for rows in row_blocks(len(matrix), matrix.shape[1] // 8):
            out[rows] = (matrix[rows] - self.mean) @ self.axes
        # BLAS rounds a row by its place in the batch. Dropping those digits keeps twins at 0.
        return out.astype(np.float32) if np.abs(out).max(initial=0) < 1e30 else out


Step = Encoding | Mapping
STEPS: dict[str, Any] = {
    "number": Number,
    "categories": Categories,
    "terms": Terms,
    "sparse": Sparse,
    "grey_image": GreyImage,
    "pixels": Pixels,
    "descriptors": Descriptors,
    "embedding": Embedding,
    "imputed": Imputed,
    "selected": Selected,
    "projected": Projected,
}


def sources_of(steps: Sequence[Step]) -> list[Source]:
    return [step.source for step in steps if isinstance(step, Encoding)]


def read_for(
    steps: Sequence[Step], table: Table, images: Path | None, progress: Progress, device: str
) -> Values:
    """Read what some learned steps need."""
    white = next((step.white for step in steps if isinstance(step, Block)), None)
    return read_values(table, sources_of(steps), images, progress, device, white)


def metric_params(metric: str, steps: Sequence[Step], matrix: Matrix) -> dict[str, Any] | None:
    """Gower's distance needs to be told which features are codes: they have a range of 0."""
    if metric != "gower" or any(isinstance(step, Selected | Projected) for step in steps):
        return None
    ranges, place = column_ranges(matrix), 0
    for step in takewhile(lambda each: isinstance(each, Number | Categories), steps):
        ranges[place] *= isinstance(step, Number)
        place += 1 + getattr(step, "flags_gaps", False)
    return {"ranges": ranges}


def unknown_categories(steps: Sequence[Step], values: Values) -> list[str]:
    """Return notes. A column that is coded anew, as Y and N for yes and no, would pass unseen."""
    empty = [
        step.column
        for step in steps
        if isinstance(step, Number | Categories) and len(values) > 1
        if (
            np.isnan(values[step.source])
            if isinstance(step, Number)
            else values[step.source].is_null()
        ).all()
    ]
    notes = [f"No row has a value in {listed(empty)}."] * bool(empty)
    for step in (each for each in steps if isinstance(each, Categories)):
        cells = values[step.source]
        if len(unknown := cells.filter(step.codes(cells) < 0).drop_nulls()):
            notes.append(
                f"In {counted(len(unknown), 'row')}, {quoted(step.column)} is none of the model's "
                f"categories: {listed(unknown.unique(maintain_order=True).to_list())}."
            )
    return notes


def side_by_side(blocks: list[Matrix]) -> Matrix:
    if any(map(sparse.issparse, blocks)):
        return sparse.hstack([sparse.csr_array(block) for block in blocks], "csr")
    check_fits(8 * sum(b.size for b in blocks) * (len(blocks) > 1), "The features", "See --ignore.")
    matrix = np.hstack(blocks) if blocks[1:] else blocks[0]
    return matrix.astype(np.float32) if matrix.dtype == bool else matrix


def prepared(steps: Sequence[Step], values: Values) -> Matrix:
    for step in steps:
        if isinstance(step, Number):
            step.check_unit(values.table)
        if isinstance(step, Embedding) and not values.encoder.matches(step.fingerprint):
            raise InputError(f"The files of {quoted(step.model, 200)} have changed since training.")
    blocks = [step.encode(values[step.source]) for step in steps if isinstance(step, Encoding)]
    return mapped(steps, side_by_side(blocks))


def mapped(steps: Sequence[Step], matrix: Matrix) -> Matrix:
    for step in steps:
        if isinstance(step, Mapping):
            matrix = step.apply(matrix)
    return matrix
