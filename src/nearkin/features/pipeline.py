"""Fit the steps that a `PipelineConfig` asks for, and apply them. The list of steps is here."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from nearkin.features.config import PipelineConfig
from nearkin.features.extract import Parts, Source, Values, read_values
from nearkin.features.places import in_radians
from nearkin.features.series import FORMS
from nearkin.features.steps.base import Encoder, Step, Task, Transform
from nearkin.features.steps.categorical import Categories
from nearkin.features.steps.dates import Dates
from nearkin.features.steps.imputation import Imputed
from nearkin.features.steps.learned_space import LearnedSpace
from nearkin.features.steps.matrices import (
    Block,
    Descriptors,
    Embedding,
    GreyImage,
    Pixels,
    SparseBlock,
)
from nearkin.features.steps.numeric import Number
from nearkin.features.steps.projection import Projected, principal_axes
from nearkin.features.steps.selection import Selected
from nearkin.features.steps.sequences import Series, Strings
from nearkin.features.steps.target_encoding import TargetEncoding
from nearkin.features.steps.text import Grams, Terms
from nearkin.readers.table import Table
from nearkin.rules.spaces.space import KINDS
from nearkin.search.metrics.capabilities import capabilities_of
from nearkin.utils.containers.arrays import Matrix
from nearkin.utils.errors import InputError
from nearkin.utils.memory import check_fits
from nearkin.utils.moments import column_ranges, variances
from nearkin.utils.progress import Progress
from nearkin.utils.sampling import sample

# By the kind of source.
_ENCODERS: dict[str, type[Encoder]] = {
    **dict.fromkeys(("number", "loose number"), Number),
    **dict.fromkeys(("words", "letters"), Terms),
    **dict.fromkeys(("image embedding", "text embedding"), Embedding),
    **dict.fromkeys(("many categories", "telling words"), TargetEncoding),
    **dict.fromkeys(FORMS, Series),
    "strings": Strings,
    "grams": Grams,
    "category": Categories,
    "date": Dates,
    "sparse": SparseBlock,
    "grey": GreyImage,
    "pixels": Pixels,
    "descriptors": Descriptors,
}
# By `reduce`. A matrix that is sparse, or wider than the first number, is first cut to the second
# number of principal components.
_REDUCTIONS: dict[str, tuple[type[Transform], tuple[int, int] | None]] = {
    "select": (Selected, None),
    "pca": (Projected, None),
    "lda": (Projected, (2500, 300)),
    "diagonal": (Projected, (2500, 300)),
    "learned": (Projected, (150, 64)),
    **dict.fromkeys(KINDS, (LearnedSpace, (2500, 200))),
}
_MOST_ROWS = 100_000  # that a reduction learns from


def fit_features(
    config: PipelineConfig, parts: Parts, values: Values, task: Task | None = None
) -> tuple[list[Step], Matrix]:
    """Return the steps up to any reduction, and the rows' features."""
    steps: list[Step] = []
    blocks, first_spread = [], None
    for part in config.features:
        fitted = (_ENCODERS[s.kind].fit(s, values, config, task) for s in parts[part])
        if not (own := [step for step in fitted if step]):
            continue
        own = in_radians(own, values) if config.metric == "haversine" else own
        block = _side_by_side([step.transform_training(values[step.source], task) for step in own])
        # Joined parts get an equal say, however many features each has. Columns come first.
        spread = _spread(block) if config.features[1:] and not config.learns_space else 1.0
        first_spread = first_spread or spread
        if (factor := first_spread / spread) != 1:
            own = [step.stretched(factor, block.shape[1]) for step in own]
            block = transformed(own, values)
        steps += own
        blocks.append(block)
    if not steps:
        raise InputError("No feature has a value in any training row.")
    matrix = _side_by_side(blocks)
    if config.learns_space and (sparse.issparse(matrix) or matrix.shape[1] > 2500):
        # Principal components come first, and those take neither gaps nor codes.
        return fit_features(replace(config, reduce="pca", scale="standard"), parts, values, task)
    if config.impute == "knn" and not config.takes_sequences:
        steps.append(imputed := Imputed.fit(matrix, config, task))
        matrix = imputed.transform(matrix)
    return steps, matrix


def fit_reduction(config: PipelineConfig, matrix: Matrix, task: Task) -> list[Transform]:
    if config.reduce == "none":
        return []
    (step, narrowing), first = _REDUCTIONS[config.reduce], list[Transform]()
    matrix, task = matrix[:_MOST_ROWS], task.first(_MOST_ROWS)
    if narrowing and (sparse.issparse(matrix) or matrix.shape[1] > narrowing[0]):
        first.append(principal_axes(matrix, narrowing[1], task.seed))
        task = task._replace(is_category=None)
    return [*first, step.fit(reduced(first, matrix), config, task)]


def _spread(block: Matrix) -> float:
    block = block[sample(np.arange(block.shape[0]), 2000)]
    block = block if sparse.issparse(block) else np.nan_to_num(block)
    return float(np.sqrt(variances(block).sum())) or 1.0


def _side_by_side(blocks: list[Matrix]) -> Matrix:
    if any(map(sparse.issparse, blocks)):
        return sparse.hstack([sparse.csr_array(block) for block in blocks], "csr")
    check_fits(8 * sum(b.size for b in blocks) * (len(blocks) > 1), "The features", "See --ignore.")
    matrix = np.hstack(blocks) if blocks[1:] else blocks[0]
    return matrix.astype(np.float32) if matrix.dtype == bool else matrix


def transformed(steps: Sequence[Step], values: Values) -> Matrix:
    encoders = [step for step in steps if isinstance(step, Encoder)]
    for step in encoders:
        step.check(values)
    return reduced(steps, _side_by_side([step.transform(values[step.source]) for step in encoders]))


def transformed_row(steps: Sequence[Step], row: dict[Any, Any]) -> Matrix | None:
    """The short way for one row of plain values, which needs no table. None if it will not do."""
    features = []
    for step in steps:
        if isinstance(step, Encoder):
            if step.column not in row or (own := step.transform_cell(row[step.column])) is None:
                return None
            features.append(own)
    return reduced(steps, np.concatenate(features, dtype=np.float64)[None])


def reduced(steps: Sequence[Step], matrix: Matrix) -> Matrix:
    for step in steps:
        if isinstance(step, Transform):
            matrix = step.transform(matrix)
    return matrix


def widths_of(steps: Sequence[Step], values: Values) -> list[tuple[Encoder, int]]:
    """Return each encoder with the number of its features."""
    first = values.take(slice(1))
    return [(s, s.transform(first[s.source]).shape[1]) for s in steps if isinstance(s, Encoder)]


def category_flags(steps: Sequence[Step], values: Values) -> np.ndarray:
    """Flag the features that are codes of categories."""
    encoders, widths = zip(*widths_of(steps, values), strict=True)
    return np.repeat([isinstance(s, Categories) and s.as_codes for s in encoders], widths)


def notes_on(steps: Sequence[Step], values: Values) -> list[str]:
    return [note for step in steps if isinstance(step, Encoder) for note in step.notes(values)]


def sources_of(steps: Sequence[Step]) -> list[Source]:
    return [step.source for step in steps if isinstance(step, Encoder)]


def read_for(
    steps: Sequence[Step], table: Table, images: Path | None, progress: Progress, device: str
) -> Values:
    """Read what some learned steps need."""
    white = next((step.white for step in steps if isinstance(step, Block)), None)
    return read_values(table, sources_of(steps), images, progress, device, white)


def metric_params(metric: str, steps: Sequence[Step], matrix: Matrix) -> dict[str, Any] | None:
    """Gower's distance needs to be told which features are codes: they have a range of 0."""
    if isinstance(steps[0], Series) and steps[0].length is None:
        return {"window": steps[0].window}
    if capabilities_of(metric).estimates != "ranges" or any(
        isinstance(step, Selected | Projected) for step in steps
    ):
        return None
    ranges, place = column_ranges(matrix), 0
    for step in takewhile(lambda each: isinstance(each, Number | Categories), steps):
        ranges[place] *= isinstance(step, Number)
        place += 1 + getattr(step, "flags_missing", False)
    return {"ranges": ranges}
