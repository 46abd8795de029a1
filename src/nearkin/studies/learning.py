"""Learn a recipe's steps from training rows."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from nearkin.readers.cells import GAP_LIKE, gaps_among_text, unify_spellings
from nearkin.search.arrays import Matrix
from nearkin.search.space import sample
from nearkin.search.whitening import deviation, variances
from nearkin.studies import steps
from nearkin.studies.recipes import Recipe
from nearkin.studies.settings import Scale
from nearkin.studies.values import Counts, Source, Values
from nearkin.utils.errors import InputError

Parts = dict[str, list[Source]]  # by the names in `Recipe.features`

MOST_CATEGORIES = 100
MOST_DONORS = 10_000
_BLOCKS = {"grey": steps.GreyImage, "pixels": steps.Pixels, "descriptors": steps.Descriptors}


def learn_features(recipe: Recipe, parts: Parts, values: Values) -> tuple[list[steps.Step], Matrix]:
    """Return the steps up to any reduction, and the rows' features."""
    learned: list[steps.Step] = []
    blocks, first_spread = [], None
    for part in recipe.features:
        own = [step for source in parts[part] if (step := _learn(source, values, recipe))]
        if not own:
            continue
        block = steps.prepared(own, values)
        # Joined parts get an equal say, however many features each has. Columns come first.
        spread = _spread(block) if recipe.features[1:] else 1.0
        first_spread = first_spread or spread
        if (factor := first_spread / spread) != 1:
            own = [_stretched(step, factor, block.shape[1]) for step in own]
            block = steps.prepared(own, values)
        learned += own
        blocks.append(block)
    if not learned:
        raise InputError("No feature has a value in any training row.")
    matrix = steps.side_by_side(blocks)
    if recipe.impute == "knn":
        from nearkin.estimators.imputer import KNNImputer  # It brings scikit-learn, which is slow.

        imputer = KNNImputer(keep_empty_features=True).fit(matrix[:MOST_DONORS])
        learned.append(steps.Imputed(imputer))
        matrix = imputer.transform(matrix)
    return learned, matrix


def _spread(block: Matrix) -> float:
    block = block[sample(np.arange(block.shape[0]), 2000)]
    block = block if sparse.issparse(block) else np.nan_to_num(block)
    return float(np.sqrt(variances(block).sum())) or 1.0


def _stretched(step: Any, factor: float, width: int) -> steps.Encoding:
    if isinstance(step, steps.Terms):
        return replace(step, length=factor)
    if isinstance(step, steps.Sparse):
        return replace(step, scales=step.scales * factor)
    if step.mean is None:
        step = replace(step, mean=np.zeros(width), deviation=np.ones(width))
    return replace(step, deviation=step.deviation / factor)


def _learn(source: Source, values: Values, recipe: Recipe) -> steps.Encoding | None:
    cells, column = values[source], source.column
    if source.kind == "category":
        # Not standardised: that would put a rare category far from everything.
        cells = pl.select(pl.when(~gaps_among_text(cells)).then(cells)).to_series()
        if not recipe.compares_codes and len(words := cells.filter(cells.is_in(GAP_LIKE))):
            cells = cells.set(cells.is_in(GAP_LIKE), None).fill_null(words.mode().min())
        counts = unify_spellings(cells)[0].rename("value").value_counts()
        commonest = counts.sort("count", "value", descending=[True, False])["value"].to_list()
        if recipe.compares_codes:
            return steps.Categories(column, commonest, as_codes=True)
        return steps.Categories(column, commonest[:MOST_CATEGORIES])
    if isinstance(cells, Counts):
        return _terms(source, cells)
    if source.kind == "sparse":
        is_scaled = recipe.scale != "none" and cells.shape[1] < 1 << 24
        largest = abs(cells).max(axis=0).toarray().ravel() if is_scaled else np.ones(1)
        return steps.Sparse(column, cells.shape[1], 1 / np.where(largest > 0, largest, 1))
    if cells.ndim == 1:
        unit = values.table.unit(column)
        return None if np.isnan(cells).all() else replace(_number(source, cells, recipe), unit=unit)
    mean, spread = (
        (None, None) if recipe.scale == "none" else centre_and_spread(cells, recipe.scale)
    )
    if source.model:
        return steps.Embedding(
            column,
            mean,
            spread,
            values.white,
            source.kind,
            source.model,
            values.encoder.fingerprint,
        )
    return _BLOCKS[source.kind](column, mean, spread, values.white)


def _terms(source: Source, counts: Counts) -> steps.Terms | None:
    documents = np.bincount(counts.matrix.indices, minlength=len(counts.terms))
    # A term in one document tells little, unless there are very few documents.
    kept = documents >= (2 if counts.matrix.shape[0] > 200 else 1)
    rarities = 1 + np.log((1 + counts.matrix.shape[0]) / (1 + documents[kept]))
    step = steps.Terms(source.column, source.kind, counts.terms[kept], rarities.astype(np.float32))
    return step if kept.any() else None


def knee_of(known: np.ndarray) -> float | None:
    """For amounts with a long upper tail, return a small typical one."""
    if not len(known) or known.min() < 0 or len(np.unique(known[:2000])) < 10:
        return None
    deviations = (known - known.mean()) / known.max()
    is_skewed = np.mean(deviations**3) > np.mean(deviations**2) ** 1.5
    return float(np.quantile(known[known > 0], 0.05)) if is_skewed else None


def _number(source: Source, cells: np.ndarray, recipe: Recipe) -> steps.Number:
    known = cells[~np.isnan(cells)]
    fill = float(known.mean() if recipe.impute == "mean" else np.median(known))
    knee = knee_of(known) if recipe.scale == "log" else None
    step = steps.Number(source.column, fill, 0.0, 1.0, knee, is_loose=source.kind != "number")
    if recipe.scale != "none":
        centre, spread = centre_and_spread(step.encode(known), recipe.scale)
        step = replace(step, mean=centre.item(), deviation=spread.item())
    flags_gaps = recipe.impute == "flagged" and len(known) < len(cells)
    return replace(step, fill=np.nan if recipe.impute == "knn" else fill, flags_gaps=flags_gaps)


def centre_and_spread(rows: np.ndarray, scale: Scale) -> tuple[np.ndarray, np.ndarray]:
    """A column that does not vary gets a spread of 1."""
    if scale == "minmax":
        centre = rows.min(axis=0).astype(np.float64)
        spread = rows.max(axis=0) - centre
    else:
        centre = rows.mean(axis=0, dtype=np.float64)
        is_large = rows.size > 1 << 20  # NumPy would make a float64 copy.
        spread = np.sqrt(variances(rows) * (1 - 1 / len(rows))) if is_large else deviation(rows)
    if scale == "robust":
        low, centre, high = np.quantile(rows, [0.25, 0.5, 0.75], axis=0)
        spread = np.where(high > low, high - low, spread)
    return centre, np.where(spread > 0, spread, 1.0)
