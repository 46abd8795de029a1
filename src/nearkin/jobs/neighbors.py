"""A table's rows as vectors, and their neighbours."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from nearkin.features.alignment import read_matching
from nearkin.features.column_types import ColumnUse
from nearkin.features.config import PipelineConfig
from nearkin.features.extract import read_values
from nearkin.features.options import FeatureOptions, Scale
from nearkin.features.pipeline import fit_features, metric_params, read_for, sources_of, transformed
from nearkin.features.roles import assign_roles
from nearkin.features.series import FORMS
from nearkin.features.steps.base import Step
from nearkin.features.steps.categorical import Categories
from nearkin.features.steps.numeric import Number
from nearkin.jobs import Output
from nearkin.readers.formats import folders
from nearkin.readers.table import Table
from nearkin.search.execution.results import check_k_found
from nearkin.search.index import Index
from nearkin.search.metrics.capabilities import capabilities_of
from nearkin.utils.containers.arrays import Matrix
from nearkin.utils.errors import listed
from nearkin.utils.progress import Progress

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
    roles = assign_roles(table, feature_options, settled, metric=metric)
    is_sequence = roles.views[0][0] in (*FORMS, "strings")
    rich = ("embedding",) if "embedding" in roles.parts else ("descriptors", "words", "sparse")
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
    if spreads and max(spreads) > _LOPSIDED * min(spreads):
        notes.append("The columns' spreads differ widely, so a few decide. See --scale standard.")
    return Vectors(table, steps, matrix, config.metric, notes)


def named(table: Table, name: str, positions: np.ndarray) -> dict[str, pl.Series]:
    """Rows go by their number from 1, and files by their path too."""
    columns = {name: pl.Series(table.rows[positions])}
    if table.holds:
        columns["file" if name == "row" else f"{name}_file"] = table.cells(folders.FILE)[positions]
    return columns


def neighbors(
    vectors: Vectors,
    queries: object,
    k: int,
    feature_options: FeatureOptions,
    device: str,
    progress: Progress,
) -> Output:
    """Without queries, each row is searched for among the others."""
    asked, matrix, notes = vectors.table, None, vectors.notes
    if queries is not None:
        sources = sources_of(vectors.steps)
        asked = read_matching(queries, feature_options, vectors.table.columns, "", sources)
        matrix = transformed(
            vectors.steps, read_for(vectors.steps, asked, feature_options.images, progress, device)
        )
        notes = [*notes, *asked.notes]
    distances, ids = vectors.index(device).search(matrix, k)
    check_k_found(k, ids.shape[1])
    sides = (
        named(asked, "row", np.arange(len(ids))),
        named(vectors.table, "neighbor", ids.ravel()),
    )
    return Output(neighbor_lines(*sides, distances), notes)


def neighbor_lines(
    queries: dict[str, pl.Series], found: dict[str, pl.Series], distances: np.ndarray
) -> pl.DataFrame:
    """Return a line for each query and neighbour."""
    places, ranks = np.indices(distances.shape).reshape(2, -1)
    return pl.DataFrame(queries)[places].with_columns(
        rank=ranks + 1, **found, distance=distances.ravel()
    )
