"""A table with every column given its role: target, group, image, feature or none."""

from dataclasses import dataclass

import numpy as np

from nearkin.readers.errors import InputError, listed, quoted
from nearkin.readers.images import HEIGHT, WIDTH, find_images
from nearkin.readers.table import Table
from nearkin.studies.columns import Column, left_out, read_column
from nearkin.studies.features import Features, ImageFeatures, TableFeatures
from nearkin.studies.groups import Groups, choose_groups
from nearkin.studies.labels import Labels, choose_target, labelled_rows, read_labels
from nearkin.studies.results import ColumnUse
from nearkin.studies.settings import Settings


@dataclass(frozen=True)
class Dataset:
    name: str
    target: str
    rows: np.ndarray
    labels: Labels
    groups: Groups
    features: Features
    columns: list[ColumnUse]
    notes: list[str]


def build_dataset(table: Table, settings: Settings) -> Dataset:
    target, target_notes = choose_target(table, settings.target)
    ignored = {table.column(name) for name in settings.ignore}
    kept = {table.column(name) for name in settings.keep}
    table = labelled_rows(table, target)
    labels = read_labels(table, target)
    groups = choose_groups(table, settings.group, target, labels.classes, not_ids=kept)
    if clash := sorted(kept & {target, groups.column, *ignored} | ignored & {target}):
        raise InputError(f"Column {quoted(clash[0])} is given two roles that exclude each other.")

    settled = {name: left_out(name, "Named by --ignore.") for name in ignored}
    if groups.column is not None:
        settled[groups.column] = Column(ColumnUse(groups.column, "group", "Not a feature."))
    settled[target] = Column(ColumnUse(target, "target", f"{len(labels.names):,} classes."))
    if settings.images is None:
        features, uses = _from_columns(table, settled, kept)
    else:
        features, uses = _from_images(table, settled, settings)

    notes = [*table.notes, *target_notes, *labels.notes, *groups.notes]
    if settings.images is None:
        notes += _column_notes(uses, ignored)
    return Dataset(table.name, target, table.rows, labels, groups, features, uses, notes)


def _from_columns(
    table: Table, settled: dict[str, Column], kept: set[str]
) -> tuple[Features, list[ColumnUse]]:
    columns = [
        settled.get(name) or read_column(table, name, name in kept) for name in table.columns
    ]
    uses = [column.use for column in columns]
    features = [column for column in columns if column.values is not None]
    if not features:
        why = [f"{quoted(use.name)}: {use.reason}" for use in uses if use.role == "left out"]
        raise InputError(
            " ".join([f"{table.name} has no column to use as a feature.", *why[:5]])
            + " Features are numbers, categories or, with --images, the images that it lists."
        )
    return TableFeatures(features), uses


def _from_images(
    table: Table, settled: dict[str, Column], settings: Settings
) -> tuple[Features, list[ColumnUse]]:
    assert settings.images is not None and settings.image_column is not None
    listing = table.column(settings.image_column)
    if listing in settled and settled[listing].use.role == "target":
        raise InputError(f"Column {quoted(listing)} cannot be both the target and the images.")
    how = f"Each image is made grey, resized to {WIDTH} × {HEIGHT} and flattened."
    settled = settled | {listing: Column(ColumnUse(listing, "image", how))}
    why_not = "Only the images are features."
    uses = [(settled.get(name) or left_out(name, why_not)).use for name in table.columns]
    return ImageFeatures(listing, find_images(table, listing, settings.images)), uses


def _column_notes(uses: list[ColumnUse], ignored: set[str]) -> list[str]:
    """Sum up the decisions that the user did not ask for."""
    names_by_decision = {
        "Not used as features": [
            use.name for use in uses if use.role == "left out" and use.name not in ignored
        ],
        "Read as categories": [use.name for use in uses if use.role == "category"],
        "Gaps filled with the training median": [
            use.name for use in uses if use.role == "number" and use.reason
        ],
    }
    return [f"{what}: {listed(names)}." for what, names in names_by_decision.items() if names]
