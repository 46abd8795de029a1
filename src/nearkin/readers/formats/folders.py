"""A folder of images or of documents, as a table. A file's first subfolder is its label."""

import os
from dataclasses import replace
from pathlib import Path, PurePosixPath

import polars as pl

from nearkin.readers.formats.decoding import as_text, read_bytes
from nearkin.readers.media.images import EXTENSIONS
from nearkin.readers.table import Table, new_table
from nearkin.utils.errors import InputError, counted, listed

FILE, TEXT, LABEL = "file", "text", "label"
_DOCUMENTS = {"", "txt", "text", "md", "rst", "eml", "html", "htm", "xml", "tex", "log"}
_HIDDEN = (".", "__MACOSX", "__pycache__", "_temporary")
_ABOUT_THE_FOLDER = {"readme", "license", "licence", "copying", "thumbs", "desktop"}


def files_below(folder: Path) -> list[PurePosixPath]:
    """List the files in a fixed order, without those that a system hides."""
    files, seen = [], set()
    for parent, subfolders, names in os.walk(folder, followlinks=True):
        is_new = (real := Path(parent).resolve()) not in seen  # A link may lead in a circle.
        seen.add(real)
        is_new &= "model.nearkin" not in names or Path(parent) == folder  # a study's own files
        subfolders[:] = sorted(s for s in subfolders if is_new and not s.startswith(_HIDDEN))
        below = PurePosixPath(*Path(parent).relative_to(folder).parts)
        files += [below / name for name in names if is_new and not name.startswith(".")]
    return sorted(files)


def _kind(file: PurePosixPath) -> str | None:
    extension = file.suffix[1:].lower()
    if extension in EXTENSIONS:
        return "images"
    is_document = extension in _DOCUMENTS or extension.isdecimal()
    return "documents" if is_document and file.stem.lower() not in _ABOUT_THE_FOLDER else None


def read_folder(folder: Path, encoding: str | None = None) -> Table:
    files, name = files_below(folder), folder.resolve().name
    kinds = [_kind(file) for file in files]
    # An image often comes with a text file of notes, and seldom the other way round.
    holds = "images" if kinds.count("images") >= kinds.count("documents") / 2 else "documents"
    used = [file for file, kind in zip(files, kinds, strict=True) if kind == holds]
    if not used:
        raise InputError(f"The folder {folder} has no images or text documents.")
    table, notes = read_files(folder, used, holds, name, encoding), []
    if skipped := [str(file) for file, kind in zip(files, kinds, strict=True) if kind != holds]:
        notes.append(
            f"Skipped {counted(len(skipped), 'file')} besides the {holds}: {listed(skipped)}."
        )
    subfolders = {path.name for path in folder.iterdir() if path.is_dir()}
    if empty := sorted(
        s for s in subfolders - set(table.cells(LABEL)) if not s.startswith(_HIDDEN)
    ):
        notes.append(f"Folders with no {holds}: {listed(empty)}.")
    return replace(table, notes=tuple(notes))


def read_files(
    folder: Path, files: list[PurePosixPath], holds: str, name: str, encoding: str | None = None
) -> Table:
    try:
        cells = {FILE: pl.Series([str(file) for file in files])}
    except UnicodeError as error:
        raise InputError(f"A file in {folder} has a name that is not UTF-8. Rename it.") from error
    if holds == "documents":
        cells[TEXT] = pl.Series(
            [as_text(read_bytes(folder / file), str(file), encoding).strip() for file in files]
        )
    cells[LABEL] = pl.Series([file.parts[0] if file.parts[1:] else "" for file in files])
    return new_table(name, pl.DataFrame(cells), folder=folder, holds=holds)
