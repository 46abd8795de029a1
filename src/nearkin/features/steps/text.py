"""A column of free text."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import polars as pl
from scipy import sparse

from nearkin.features.config import PipelineConfig
from nearkin.features.extract import Counts, Source, Values
from nearkin.features.steps.base import Encoder, Task
from nearkin.utils.containers.arrays import Matrix
from nearkin.utils.errors import counted, quoted


@dataclass(frozen=True)
class Terms(Encoder, saved_as="terms"):
    """Sublinear TF-IDF, with each document of one length."""

    kind: str
    terms: np.ndarray
    idf: np.ndarray = field(metadata={"saved_as": "rarities"})
    length: float = 1.0

    @classmethod
    def fit(
        cls, source: Source, values: Values, config: PipelineConfig, task: Task | None
    ) -> Self | None:
        counts = values[source]
        documents = np.bincount(counts.matrix.indices, minlength=len(counts.terms))
        # A term in one document tells little of a target, unless there are very few documents.
        # With no target, it is what tells that document from the others.
        kept = documents >= (2 if counts.matrix.shape[0] > 200 and task else 1)
        idf = 1 + np.log((1 + counts.matrix.shape[0]) / (1 + documents[kept]))
        step = cls(source.column, source.kind, counts.terms[kept], idf.astype(np.float32))
        return step if kept.any() else None

    def stretched(self, factor: float, width: int) -> Self:
        return replace(self, length=factor)

    @property
    def source(self) -> Source:
        return Source(self.kind, self.column)

    def notes(self, values: Values) -> list[str]:
        """Such a row is as far from one training row as from any other."""
        blank = int((np.diff(self.transform(values[self.source]).indptr) == 0).sum())
        note = (
            f"In {counted(blank, 'row')}, {quoted(self.column)} has no word that the model knows."
        )
        return [note] * bool(blank)

    def transform(self, values: Counts) -> Matrix:
        theirs, ours = (
            pl.Series(terms.tolist(), dtype=pl.String) for terms in (values.terms, self.terms)
        )
        places = theirs.replace_strict(ours, np.arange(len(ours)), default=-1).to_numpy()
        known = np.flatnonzero(places >= 0)
        weighing = sparse.csr_array(
            (self.idf[places[known]], (known, places[known])), (len(theirs), len(ours))
        )
        counts = values.matrix.copy()
        counts.data = 1 + np.log(counts.data)
        vectors = (counts @ weighing).tocsc().tocsr()  # in order, so that sums come out the same
        return _of_length(vectors, self.length)


@dataclass(frozen=True)
class Grams(Encoder):
    """Short text by the IDF of its words and runs of characters, with each text of one length."""

    idf: np.ndarray
    length: float = 1.0

    @classmethod
    def fit(
        cls, source: Source, values: Values, config: PipelineConfig, task: Task | None
    ) -> Self | None:
        return cls.of(source.column, values[source])

    @classmethod
    def of(cls, column: str, matrix: Matrix) -> Self:
        documents = np.bincount(matrix.indices, minlength=matrix.shape[1]).astype(np.float32)
        # What no row has weighs as the rarest do, and so keeps a strange query far from them all.
        return cls(column, 1 + np.log((2 + matrix.shape[0]) / (1 + documents.clip(1))))

    def stretched(self, factor: float, width: int) -> Self:
        return replace(self, length=factor)

    @property
    def source(self) -> Source:
        return Source("grams", self.column)

    def transform(self, values: Matrix) -> Matrix:
        parts = self.idf[values.indices], values.indices, values.indptr
        return _of_length(sparse.csr_array(parts, values.shape), self.length)


def _of_length(vectors: Matrix, length: float) -> Matrix:
    lengths = np.sqrt(vectors.power(2).sum(axis=1))
    vectors.data /= lengths.repeat(np.diff(vectors.indptr)) / np.float32(length)
    return vectors
