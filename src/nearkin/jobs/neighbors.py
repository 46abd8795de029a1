"""A table's rows as vectors, and their neighbours."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from nearkin.features.alignment import read_matching
from nearkin.features.column_types import ColumnUse, use_of
from nearkin.features.config import PipelineConfig
from nearkin.features.extract import Source, read_values
from nearkin.features.grams import is_short
from nearkin.features.options import FeatureOptions, Scale
from nearkin.features.pipeline import fit_features, metric_params, read_for, sources_of, transformed
from nearkin.features.roles import assign_roles, named_columns
from nearkin.features.sequence_roles import string_column
from nearkin.features.series import FORMS
from nearkin.features.steps.base import Step
from nearkin.features.steps.categorical import Categories
from nearkin.features.steps.numeric import Number
from nearkin.jobs import Output
from nearkin.jobs.options import NeighborOptions
from nearkin.readers.formats import folders
from nearkin.readers.table import Table, new_table
from nearkin.search.execution.results import check_k_found
from nearkin.search.index import Index
from nearkin.search.metrics.capabilities import capabilities_of
from nearkin.utils.containers.arrays import Matrix
from nearkin.utils.errors import listed
from nearkin.utils.progress import Progress

_USUAL_K = 5
_LOPSIDED = 30  # times the spread of another column


@dataclass(frozen=True)
class Vectors:
    table: Table
    steps: list[Step]
    matrix: Matrix
    metric: str
    notes: list[str]

    def index(self, device: str) -> Index:
        params = metric_params(self.metric, self.steps, self.matrix)
        return Index(self.matrix, self.metric, metric_params=params, device=device, copy=False)


def vectors_of(
    table: Table,
    feature_options: FeatureOptions,
    scale: Scale,
    metric: str | None,
    device: str,
    progress: Progress,
) -> Vectors:
    """Read the columns as a study would. With no target to choose by, all of them count."""
    settled = (
        [ColumnUse(folders.LABEL, "left out", "")]
        if table.holds or (table.matrices and folders.LABEL in table.columns)
        else []
    )
    are_names = all(use_of(table, name).role == "left out" for name in table.columns[:20])
    roles = assign_roles(
        table,
        feature_options,
        settled,
        metric=metric,
        takes_names=are_names and not feature_options.images,
    )
    texts = [source.column for source in roles.parts.get("words", [])]
    if texts and all(is_short(table.text(name)) for name in texts):
        roles.parts["grams"] = [Source("grams", name) for name in texts]
    text = "grams" if "grams" in roles.parts else "words"
    is_sequence = roles.views[0][0] in (*FORMS, "strings")
    rich = ("embedding",) if "embedding" in roles.parts else ("descriptors", text, "sparse")
    view = (
        roles.views[0]
        if feature_options.features or is_sequence
        else tuple(p for p in roles.parts if p in ("columns", *rich))
    )
    config = PipelineConfig(
        view, "standard" if "descriptors" in view and scale == "none" else scale
    )
    usual = "dtw" if is_sequence else "cosine" if config.has_terms else "euclidean"
    config = replace(config, metric=metric or usual, window=feature_options.window)
    values = read_values(
        table,
        [s for part in view for s in roles.parts[part]],
        feature_options.images,
        progress,
        device,
    )
    steps, matrix = fit_features(config, roles.parts, values)
    notes, numbers = [*table.notes, *roles.notes], [s for s in steps if isinstance(s, Number)]
    if config.metric == "dtw" and scale != "none":
        notes.append("Series are not scaled. --features normalised z-normalises each.")
    if capabilities_of(metric).allows_nan:
        steps = [replace(s, fill=np.nan) if isinstance(s, Number) else s for s in steps]
        steps = [replace(s, keeps_missing=True) if isinstance(s, Categories) else s for s in steps]
        matrix = transformed(steps, values)
    elif incomplete := [s.column for s in numbers if np.isnan(values[s.source]).any()]:
        notes.append(f"Gaps count as the column's median in {listed(incomplete)}.")
    spreads = [np.nanstd(values[s.source]) for s in numbers if scale == "none"]
    if spreads and metric != "haversine" and max(spreads) > _LOPSIDED * min(spreads):
        notes.append("The columns' spreads differ widely, so a few decide. See --scale standard.")
    return Vectors(table, steps, matrix, config.metric, notes)


def named(
    table: Table, name: str, positions: np.ndarray, ids: Sequence[str] = ()
) -> dict[str, pl.Series]:
    """Rows go by their number from 1, files by their path too, and any by the columns `ids`."""
    columns, prefix = {name: pl.Series(table.rows[positions])}, f"{name}_" * (name != "row")
    if table.holds:
        columns[f"{prefix}file"] = table.cells(folders.FILE)[positions]
    for column in ids:
        own = (
            f"{name}_{column}"
            if column in ("row", "rank", "neighbor", "distance", "score", "outlier")
            else prefix + column
        )
        cells = table.own_cells() if column in table.given.columns else table.frame
        columns[own] = cells[column][positions]
    return columns


def without_ids(table: Table, ids: Sequence[str], options: FeatureOptions) -> FeatureOptions:
    """What names a row is no feature of it, unless the user says so."""
    used = named_columns(table, options)
    extra = [n for n in ids if n not in used and use_of(table, n).role in ("number", "category")]
    return replace(options, ignore=(*options.ignore, *extra))


def text_column(table: Table, feature_options: FeatureOptions) -> str:
    """Return the one column that a typed query is compared with."""
    uses = [use_of(table, name) for name in table.columns]
    if table.holds == "documents":
        return folders.TEXT
    return string_column(table, uses, named_columns(table, feature_options), "--query")


def only_text(table: Table, column: str, feature_options: FeatureOptions) -> FeatureOptions:
    if table.holds:
        return feature_options
    others = tuple(name for name in table.columns if name != column)
    return replace(feature_options, text=(column,), ignore=others, keep=(), number=(), category=())


def neighbors(
    table: Table,
    options: NeighborOptions,
    feature_options: FeatureOptions,
    device: str,
    progress: Progress,
) -> Output:
    """Without queries, each row is searched for among the others."""
    ids, asked, matrix = [table.column(name) for name in options.id], table, None
    if options.query:
        column = text_column(table, feature_options)
        feature_options = only_text(table, column, feature_options)
        asked = new_table("--query", pl.DataFrame({column: options.query}), holds=table.holds)
    else:
        feature_options = without_ids(table, ids, feature_options)
    vectors = vectors_of(table, feature_options, options.scale, options.metric, device, progress)
    notes = table.notes if options.query else vectors.notes
    if options.queries is not None:
        sources = sources_of(vectors.steps)
        asked = read_matching(options.queries, feature_options, table.columns, "", sources)
    if asked is not table:
        values = read_for(vectors.steps, asked, feature_options.images, progress, device)
        matrix, notes = transformed(vectors.steps, values), [*notes, *asked.notes]
    distances, found = vectors.index(device).search(matrix, options.k or _USUAL_K)
    check_k_found(options.k or 1, found.shape[1])
    if options.query:
        own = {"query": pl.Series(options.query)}
        ids = list(dict.fromkeys([*ids, *[column] * (not table.holds)]))
    else:
        own = named(asked, "row", np.arange(len(found)), [n for n in ids if n in asked.columns])
    others = named(table, "neighbor", found.ravel(), ids)
    lines = neighbor_lines(own, others, distances)
    if options.query and vectors.metric == "cosine":
        lines = lines.filter(pl.col("distance") < 1)
        if strange := [text for text in options.query if text not in lines["query"]]:
            notes = [*notes, f"No row has anything in common with {listed(strange)}."]
    return Output(lines, [*notes])


def neighbor_lines(
    queries: dict[str, pl.Series], found: dict[str, pl.Series], distances: np.ndarray
) -> pl.DataFrame:
    """Return a line for each query and neighbour."""
    places, ranks = np.indices(distances.shape).reshape(2, -1)
    return pl.DataFrame(queries)[places].with_columns(
        rank=ranks + 1, **found, distance=distances.ravel()
    )
