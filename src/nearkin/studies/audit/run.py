"""A whole audit, step by step."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from nearkin.features.alignment import read_matching
from nearkin.features.column_types import ColumnUse
from nearkin.features.config import PipelineConfig
from nearkin.features.extract import Source, Values, read_values
from nearkin.features.grams import is_short
from nearkin.features.roles import Roles, assign_roles
from nearkin.features.series import has_label_first
from nearkin.readers.formats import folders
from nearkin.readers.sources import read_list_or_table
from nearkin.readers.table import Table
from nearkin.rules.copies import Graph, duplicate_sets
from nearkin.rules.groups import first_of_each, group_numbers_of, merged_groups
from nearkin.studies.audit.labels import Judged, judge_labels
from nearkin.studies.audit.options import AuditOptions
from nearkin.studies.data.copies import coarse_pixels, rows_of
from nearkin.studies.data.target import Target, has_label, read_target
from nearkin.utils.containers.devices import checked_device
from nearkin.utils.errors import InputError, counted
from nearkin.utils.progress import Progress

_NEIGHBORS, _MOST_IN_A_GRAPH = (30, 100), 5_000_000
_CHANGED_WORDS, _CHANGED_SHARE = 5, 0.05  # of a text in its near copy, at most
_LONGEST_FOR_GRAMS = 400  # characters in the usual cell


@dataclass(frozen=True)
class Audit:
    """Rows go by their place in the data, and those of the test follow."""

    sides: list[Values]
    uses: list[ColumnUse]
    graph: Graph  # of the data alone
    groups: np.ndarray  # of duplicates, from 1, or 0 for none
    outlier_scores: np.ndarray
    target: Target | None
    labelled: np.ndarray  # the rows that the next two are about
    y: np.ndarray
    judged: Judged | None
    notes: list[str]

    @property
    def table(self) -> Table:
        return self.sides[0].table

    def conflicts(self) -> np.ndarray:
        """Flag the rows of the data whose group has several targets."""
        groups = self.groups[self.labelled]
        frame = pl.DataFrame({"group": groups, "y": self.y})
        counts = frame.select(pl.col("y").n_unique().over("group")).to_numpy().ravel()
        return np.isin(self.groups[: len(self.table)], groups[(counts > 1) & (groups > 0)])

    def copies_in_training(self) -> np.ndarray:
        """Return, for each test row, the first row of the data in its group, or -1."""
        firsts, count = np.full(self.groups.max() + 1, -1), len(self.table)
        firsts[self.groups[:count][::-1]] = np.arange(count)[::-1]
        firsts[0] = -1
        return firsts[self.groups[count:]]


def run_audit(source: Any, options: AuditOptions, progress: Progress) -> Audit:
    checked_device(options.device)
    table = read_list_or_table(source, options)
    if len(table) < 3:
        raise InputError(f"{table.name} has {counted(len(table), 'row')}, and an audit needs 3.")
    column = _target_column(table, options)
    roles = _roles(table, options, column)
    view = _view(roles, options)
    pixels = ["pixels"] * ("pixels" in roles.parts)
    sources = [s for part in (*view, *pixels, "encoded") for s in roles.parts.get(part, [])]
    sides = [read_values(table, sources, options.images, progress, options.device)]
    notes = [*table.notes, *(note for note in roles.notes if "--time" not in note)]
    if options.test is not None:
        test = read_matching(options.test, options, table.columns, column or "", sources)
        test = replace(test, name=test.name.replace("the frame", "the test frame"))
        test = replace(test, usual_decimal=table.decimal_of_its_source)
        sides.append(
            read_values(test, sources, options.images, progress, options.device, sides[0].white)
        )
        notes += test.notes
    advance = progress("Finding duplicates", 1)
    graph, sets = _graph_and_sets(roles, view, sides, options)
    if (is_blank := np.concatenate([_are_blank(side, roles) for side in sides])).any():
        sets = group_numbers_of(np.where(is_blank, -1 - np.arange(len(sets)), sets))
        notes.append(f"Too empty to compare: {counted(int(is_blank.sum()), 'row')}.")
    sizes = np.bincount(sets)[sets]
    groups = np.where(sizes > 1, group_numbers_of(np.where(sizes > 1, sets, -1)), -1)
    groups = np.unique(np.append(groups, -1), return_inverse=True)[1][:-1]
    advance(1)
    target, labelled, y, judged = None, np.empty(0, int), np.empty(0), None
    if column is not None:
        advance, is_labelled = progress("Checking the labels", 1), has_label(table, column)
        target, y = read_target(table.only(is_labelled, ""), column, options.task)
        is_judged = is_labelled & ~is_blank[: len(table)]
        labelled, y = np.flatnonzero(is_judged), y[is_judged[is_labelled]]
        learned = tuple(
            part
            for part in (*view, "encoded")
            if part in roles.parts and not PipelineConfig((part,)).is_sparse
        )
        judged = judge_labels(
            graph, learned, roles.parts, sides[0].take(labelled), y, bool(target.names),
            sets[labelled], options.device,
        )  # fmt: skip
        notes += [target.reason, *target.notes]
        advance(1)
    scores = _outlier_scores(graph, sets[: len(table)])
    return Audit(sides, roles.uses, graph, groups, scores, target, labelled, y, judged, notes)


def _target_column(table: Table, options: AuditOptions) -> str | None:
    """Only a source that is made of labelled rows has a target that need not be named."""
    if options.target is not None:
        return table.column(options.target)
    if options.task is not None and not (table.holds or table.matrices):
        raise InputError("--task needs --target.")
    if (table.holds or table.matrices) and folders.LABEL in table.columns:
        return folders.LABEL if table.cells(folders.LABEL).n_unique() > 1 else None
    return table.columns[0] if has_label_first(table) else None


def _roles(table: Table, options: AuditOptions, target: str | None) -> Roles:
    """Names and addresses tell rows apart, though a study has no use for them."""
    settled = [ColumnUse(target, "target", "")] if target else []
    if not target and (table.holds or table.matrices) and folders.LABEL in table.columns:
        settled = [ColumnUse(folders.LABEL, "left out", "")]
    roles = assign_roles(table, options, settled, takes_names=True, has_dates=True)
    if target and (words := roles.parts.get("words")):
        roles.parts.setdefault("encoded", [Source("telling words", s.column) for s in words])
    texts = [source.column for source in roles.parts.get("words", [])]
    if texts and all(is_short(table.text(name), _LONGEST_FOR_GRAMS) for name in texts):
        roles.parts["grams"] = [Source("grams", name) for name in texts]
    return roles


def _view(roles: Roles, options: AuditOptions) -> tuple[str, ...]:
    if options.features or roles.views[0] == ("series",):
        return roles.views[0]
    text = "grams" if "grams" in roles.parts else "words"
    rich = ("embedding",) if "embedding" in roles.parts else ("descriptors", text, "sparse")
    return tuple(part for part in ("columns", *rich) if part in roles.parts)


def _graph_and_sets(
    roles: Roles, view: tuple[str, ...], sides: list[Values], options: AuditOptions
) -> tuple[Graph, np.ndarray]:
    """Return the neighbours among the data, and the sets of copies among all the rows."""
    # Pixels share one unit, and so do an embedding's numbers and a series' steps.
    has_units = {"columns", "descriptors"} & {*view} and not _are_pixels(roles, sides[0])
    config = PipelineConfig(view, "standard" if has_units else "none")
    rows, count = rows_of(config, roles.parts, sides), len(sides[0])
    metric = "cosine" if config.is_sparse and "columns" not in view else "euclidean"
    k = int(np.clip(_MOST_IN_A_GRAPH // count, *_NEIGHBORS))
    whole = Graph.of(rows, metric, k, options.device)
    farthest = None
    if view in (("words",), ("grams",)):  # A reply that quotes a long text is no copy of it.
        words = sum(
            np.concatenate([s.table.cells(source.column).str.count_matches(r"\S+") for s in sides])
            for source in roles.parts[view[0]]
        )
        farthest = np.sqrt(np.maximum(_CHANGED_SHARE, _CHANGED_WORDS / np.maximum(words, 1)))
    sets = duplicate_sets(whole, farthest)
    if "pixels" in roles.parts:
        coarse = coarse_pixels(roles.parts, sides)
        sets = merged_groups(
            sets, duplicate_sets(Graph.of(coarse, "euclidean", _NEIGHBORS[0], options.device))
        )
    return Graph.of(rows[:count], metric, k, options.device) if sides[1:] else whole, sets


def _are_blank(values: Values, roles: Roles) -> np.ndarray:
    """Flag the rows that have far fewer cells than is usual. Their gaps would all look alike."""
    filled = np.zeros(len(values))
    for use in roles.uses:
        if use.name in values.table.columns and use.role in ("number", "category", "date", "text"):
            known = values.read.get(Source("number", use.name))
            is_text = known is None
            filled += (
                values.table.text(use.name).is_not_null().to_numpy() if is_text else known == known
            )
    return filled < np.median(filled) / 2


def _are_pixels(roles: Roles, values: Values) -> bool:
    sources = roles.parts.get("columns", [])
    if len(sources) < 50 or any(source.kind != "number" for source in sources):
        return False
    some = np.array([values.take(slice(300))[source] for source in sources])
    return bool((some % 1 == 0).all() and some.min() >= 0 and 250 <= some.max() <= 255)


def _outlier_scores(graph: Graph, sets: np.ndarray) -> np.ndarray:
    """Return the mean distance to a row's neighbours, over the usual one. Copies do not count."""
    set_of = np.empty(len(graph.ids), int)
    set_of[graph.places] = sets
    k = max(1, min(graph.ids.shape[1], len(graph.ids) // 10))
    counts = set_of[graph.ids] != set_of[:, None]
    counts &= counts.cumsum(axis=1) <= k
    means = (graph.distances * counts).sum(axis=1) / counts.sum(axis=1).clip(1)
    return means[graph.places] / (np.median(means) or 1)


def lines_of(audit: Audit) -> pl.DataFrame:
    """Return a line for each row of the data, and then for each of the test."""
    total, target = len(audit.groups), audit.target

    def spread(cells: Any, rows: Any, dtype: Any) -> pl.Series:
        places = np.full(total, len(cells))
        places[rows] = np.arange(len(cells))
        return pl.Series(cells, dtype=dtype).extend_constant(None, 1).gather(places)

    tables = [side.table for side in audit.sides]
    columns = {"row": pl.Series(np.concatenate([table.rows for table in tables]))}
    if all(table.holds for table in tables):
        columns["file"] = pl.concat([table.cells(folders.FILE) for table in tables])
    scores, are_wrong, suggested = audit.judged.doubts if audit.judged else ([], [], [])
    is_quantity = target is not None and not target.names
    spelt = target.spelt(np.asarray(suggested)) if target and target.names else suggested
    columns |= {
        "label_score": spread(scores, audit.labelled, pl.Float64),
        "mislabelled": spread(are_wrong, audit.labelled, pl.Boolean),
        "suggested": spread(spelt, audit.labelled, pl.Float64 if is_quantity else pl.String),
        "duplicate_group": pl.Series(audit.groups).replace(0, None),
        "outlier_score": spread(audit.outlier_scores, slice(len(audit.table)), pl.Float64),
    }
    earliest = first_of_each(audit.sides[0].identities())
    repeats = np.flatnonzero((earliest < np.arange(len(earliest))) & (audit.groups[earliest] > 0))
    columns["same_as"] = spread(audit.table.rows[earliest[repeats]], repeats, pl.Int64)
    if target is not None and audit.judged is not None:
        if (kind := audit.table.type_of(target.column)) in (
            "int",
            "float",
            "bool",
        ) and target.names:
            typed = columns["suggested"]
            columns["suggested"] = (
                typed == "True"
                if kind == "bool"
                else typed.cast(audit.table.frame[target.column].dtype)
            )
        voters = pl.Series(
            np.where(
                audit.judged.voters < 0, 0, audit.table.rows[audit.labelled[audit.judged.voters]]
            )
        )
        voters = (
            voters.cast(pl.List(pl.Int64)).list.filter(pl.element() > 0).cast(pl.List(pl.String))
        )
        columns["neighbors"] = spread(voters.list.join(" "), audit.labelled, pl.String)
        columns["conflict"] = spread(audit.conflicts(), slice(len(audit.table)), pl.Boolean)
    if tables[1:]:
        copies = audit.copies_in_training()
        columns["side"] = pl.Series(np.repeat(["train", "test"], [*map(len, tables)]))
        places = len(audit.table) + np.flatnonzero(copies >= 0)
        columns["copy_of"] = spread(audit.table.rows[copies[copies >= 0]], places, pl.Int64)
    return pl.DataFrame(columns)
