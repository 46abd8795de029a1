"""Rows as a page shows them: as pictures, series, text or cells."""

from difflib import SequenceMatcher
from typing import NamedTuple

import numpy as np

from nearkin.features.column_types import ColumnUse
from nearkin.features.extract import Values
from nearkin.features.series import FORMS
from nearkin.readers.formats.folders import FILE
from nearkin.readers.media.images import thumbnail
from nearkin.studies.results import Case, Example, Line

_CHARACTERS, _WORDS, _CONTEXT = 240, 1500, 12
_STEPS, _CHANNELS = 500, 6
_LINES = 12


class Shown(NamedTuple):
    values: Values
    position: int  # in the table
    label: str
    lead: str = "row"
    distance: float | None = None


def example_of(row: Shown, preview: str = "") -> Example:
    values, position, table = row.values, row.position, row.values.table
    series = next((cells for source, cells in values.read.items() if source.kind in FORMS), None)
    outline = None
    if series is not None:
        steps = series[[position]].values
        steps = steps[:: 1 + len(steps) // _STEPS, :_CHANNELS]
        outline = [[float(f"{value:.6g}") for value in channel] for channel in steps.T]
    has_distance = row.distance is not None and np.isfinite(row.distance)
    return Example(
        row=int(table.rows[position]),
        label=row.label,
        file=table.cell(FILE, position) if table.holds else None,
        preview=shortened(preview),
        thumbnail=thumbnail(values.paths[position], values.white) if values.paths else None,
        distance=float(row.distance or 0) if has_distance else None,
        series=outline,
        lead=row.lead,
    )


def shortened(text: str) -> str:
    return text if len(text) <= _CHARACTERS else text[: _CHARACTERS - 1] + "…"


def _marked(text: str, first: str) -> list[tuple[str, bool]]:
    """Flag the words that the first row lacks there, if the two are much alike."""
    own, other = text.split()[:_WORDS], first.split()[:_WORDS]
    matcher = SequenceMatcher(None, other, own, autojunk=False)
    if own == other or len(own) < 3 or matcher.quick_ratio() < 0.5 or matcher.ratio() < 0.5:
        return [(shortened(" ".join(own)), own != other and len(own) < 3)]
    parts = []
    for change, _, _, start, stop in matcher.get_opcodes()[:9]:
        words = own[start:stop]
        words = (
            words if len(words) <= 2 * _CONTEXT else [*words[:_CONTEXT], "…", *words[-_CONTEXT:]]
        )
        parts.append((shortened(" ".join(words)) or "‸", change != "equal"))
    return parts


def case_of(title: str, rows: list[Shown], uses: list[ColumnUse], are_copies: bool = False) -> Case:
    """Of many columns, show those that name a row, and those where the first row stands out.

    Among copies every difference is marked, and among other rows only the large ones.
    """
    steps = {
        name for source in rows[0].values.read if source.kind in FORMS for name in source.columns
    }
    lines: list[tuple[float, int, Line]] = []
    for use in uses:
        is_cell = use.role in ("number", "category", "text", "date") or use.identifies
        is_own = use.name not in steps and not (rows[0].values.table.holds and use.name == FILE)
        if is_cell and is_own and all(use.name in row.values.table.columns for row in rows):
            cells = [row.values.table.cell(use.name, row.position) or "(empty)" for row in rows]
            gaps, marked = _gaps(use, cells, rows), [_marked(cell, cells[0]) for cell in cells]
            if use.role == "number" and not are_copies:
                # A cell that is far from all the others is the odd one, and not they.
                is_odd = np.arange(len(cells)) == 0 if gaps.min() > 2 else np.append(0, gaps) > 0.5
                marked = [[(cell, bool(odd))] for cell, odd in zip(cells, is_odd, strict=False)]
            standing = np.inf if use.identifies or use.role == "text" else gaps.mean()
            lines.append((-standing, len(lines), Line(use.name, marked)))
    kept = sorted(sorted(lines)[:_LINES], key=lambda line: line[1])
    shown = [line for *_, line in kept]
    return Case(title, [*map(example_of, rows)], shown, len(lines) - len(kept))


def _gaps(use: ColumnUse, cells: list[str], rows: list[Shown]) -> np.ndarray:
    """Return how far each other row's cell is from the first's: in deviations, or else 0 or 1."""
    differs = np.array([cell != cells[0] for cell in cells[1:]] or [False], float)
    if use.role != "number" or not differs.any():
        return differs
    first, *others = (row.values.table.numbers(use.name)[0][row.position] for row in rows)
    spread = np.nanstd(rows[0].values.table.numbers(use.name)[0][:5000]) or 1
    return np.nan_to_num(np.abs(first - np.array(others)) / spread, nan=1) * differs
