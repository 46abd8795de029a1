"""Learn a pipeline's steps from training rows."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from nearkin.features import old_steps
from nearkin.features.config import PipelineConfig
from nearkin.features.extract import Counts, Source, Values
from nearkin.readers.cells import MISSING_LIKE, missing_among_text, unify_spellings
from nearkin.rules.scaling import center_and_spread
from nearkin.utils.arrays import Matrix
from nearkin.utils.errors import InputError
from nearkin.utils.moments import variances
from nearkin.utils.sampling import sample

Parts = dict[str, list[Source]]  # by the names in `Recipe.features`

MOST_CATEGORIES = 100
MOST_DONORS = 10_000
_BLOCKS = {
    "grey": old_steps.GreyImage,
    "pixels": old_steps.Pixels,
    "descriptors": old_steps.Descriptors,
}


def learn_features(
    config: PipelineConfig, parts: Parts, values: Values
) -> tuple[list[old_steps.Step], Matrix]:
    """Return the steps up to any reduction, and the rows' features."""
    learned: list[old_steps.Step] = []
    blocks, first_spread = [], None
    for part in config.features:
        own = [step for source in parts[part] if (step := _learn(source, values, config))]
        if not own:
            continue
        block = old_steps.prepared(own, values)
        # Joined parts get an equal say, however many features each has. Columns come first.
        spread = _spread(block) if config.features[1:] else 1.0
        first_spread = first_spread or spread
        if (factor := first_spread / spread) != 1:
            own = [_stretched(step, factor, block.shape[1]) for step in own]
            block = old_steps.prepared(own, values)
        learned += own
        blocks.append(block)
    if not learned:
        raise InputError("No feature has a value in any training row.")
    matrix = old_steps.side_by_side(blocks)
    if config.impute == "knn":
        from nearkin.estimators.impute import KNNImputer  # It brings scikit-learn, which is slow.

        imputer = KNNImputer(keep_empty_features=True).fit(matrix[:MOST_DONORS])
        learned.append(old_steps.Imputed(imputer))
        matrix = imputer.transform(matrix)
    return learned, matrix


def _spread(block: Matrix) -> float:
    block = block[sample(np.arange(block.shape[0]), 2000)]
    block = block if sparse.issparse(block) else np.nan_to_num(block)
    return float(np.sqrt(variances(block).sum())) or 1.0


def _stretched(step: Any, factor: float, width: int) -> old_steps.Encoding:
    if isinstance(step, old_steps.Terms):
        return replace(step, length=factor)
    if isinstance(step, old_steps.Sparse):
        return replace(step, scales=step.scales * factor)
    if step.mean is None:
        step = replace(step, mean=np.zeros(width), deviation=np.ones(width))
    return replace(step, deviation=step.deviation / factor)


def _learn(source: Source, values: Values, config: PipelineConfig) -> old_steps.Encoding | None:
    cells, column = values[source], source.column
    if source.kind == "category":
        # Not standardised: that would put a rare category far from everything.
        cells = pl.select(pl.when(~missing_among_text(cells)).then(cells)).to_series()
        if not config.compares_codes and len(words := cells.filter(cells.is_in(MISSING_LIKE))):
            cells = cells.set(cells.is_in(MISSING_LIKE), None).fill_null(words.mode().min())
        counts = unify_spellings(cells)[0].rename("value").value_counts()
        commonest = counts.sort("count", "value", descending=[True, False])["value"].to_list()
        if config.compares_codes:
            return old_steps.Categories(column, commonest, as_codes=True)
        return old_steps.Categories(column, commonest[:MOST_CATEGORIES])
    if isinstance(cells, Counts):
        return _terms(source, cells)
    if source.kind == "sparse":
        is_scaled = config.scale != "none" and cells.shape[1] < 1 << 24
        largest = abs(cells).max(axis=0).toarray().ravel() if is_scaled else np.ones(1)
        return old_steps.Sparse(column, cells.shape[1], 1 / np.where(largest > 0, largest, 1))
    if cells.ndim == 1:
        unit = values.table.unit(column)
        return None if np.isnan(cells).all() else replace(_number(source, cells, config), unit=unit)
    mean, spread = (
        (None, None) if config.scale == "none" else center_and_spread(cells, config.scale)
    )
    if source.model:
        return old_steps.Embedding(
            column,
            mean,
            spread,
            values.white,
            source.kind,
            source.model,
            values.encoder.fingerprint,
        )
    return _BLOCKS[source.kind](column, mean, spread, values.white)


def _terms(source: Source, counts: Counts) -> old_steps.Terms | None:
    documents = np.bincount(counts.matrix.indices, minlength=len(counts.terms))
    # A term in one document tells little, unless there are very few documents.
    kept = documents >= (2 if counts.matrix.shape[0] > 200 else 1)
    rarities = 1 + np.log((1 + counts.matrix.shape[0]) / (1 + documents[kept]))
    step = old_steps.Terms(
        source.column, source.kind, counts.terms[kept], rarities.astype(np.float32)
    )
    return step if kept.any() else None


def knee_of(known: np.ndarray) -> float | None:
    """For amounts with a long upper tail, return a small typical one."""
    if not len(known) or known.min() < 0 or len(np.unique(known[:2000])) < 10:
        return None
    deviations = (known - known.mean()) / known.max()
    is_skewed = np.mean(deviations**3) > np.mean(deviations**2) ** 1.5
    return float(np.quantile(known[known > 0], 0.05)) if is_skewed else None


def _number(source: Source, cells: np.ndarray, config: PipelineConfig) -> old_steps.Number:
    known = cells[~np.isnan(cells)]
    fill = float(known.mean() if config.impute == "mean" else np.median(known))
    knee = knee_of(known) if config.scale == "log" else None
    step = old_steps.Number(source.column, fill, 0.0, 1.0, knee, is_loose=source.kind != "number")
    if config.scale != "none":
        center, spread = center_and_spread(step.encode(known), config.scale)
        step = replace(step, mean=center.item(), deviation=spread.item())
    flags_gaps = config.impute == "flagged" and len(known) < len(cells)
    return replace(step, fill=np.nan if config.impute == "knn" else fill, flags_gaps=flags_gaps)
