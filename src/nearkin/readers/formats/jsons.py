"""JSON: an object for each row, in a list or on a line each, and the layouts that pandas writes."""

import json
import re
from collections.abc import Callable
from functools import partial
from typing import Any

import polars as pl

from nearkin.readers.formats.frames import from_cells, in_one_spelling
from nearkin.readers.table import Fills, Origin, Table, new_table
from nearkin.utils.errors import InputError

Path = tuple[Any, ...]  # the keys and places that lead to a value
# For each row, an object of its cells and a function from a path in that to one in the document.
Rows = list[tuple[Any, Callable[[Path], Path]]]


def is_json(text: str) -> bool:
    return re.match(r'\s*(\[\s*)?\{\s*"|\s*\[\s*\[', text[:1000]) is not None


def read_json(text: str, name: str) -> Table:
    document, lines = _parsed(text, name)
    rows, has_names = _rows(document, ())
    columns: dict[Path, dict[int, Any]] = {}
    for row, (cells, _) in enumerate(rows):
        if not isinstance(cells, dict):
            raise InputError(f"{name} is JSON, but no table: each row must be an object.")
        _gather(cells, (), columns, row)
    columns = in_one_spelling(columns)
    if len(columns) * len(rows) > 100 * sum(map(len, columns.values())) + 1_000_000:
        raise InputError(f"The objects in {name} share too few keys to be a table.")
    paths = {".".join(map(str, path)): path for path in columns}
    if len(paths) < len(columns):
        raise InputError(f"{name} has two columns of one name.")
    try:
        given = [from_cells(n, [*map(columns[p].get, range(len(rows)))]) for n, p in paths.items()]
        frame = pl.DataFrame(given)
    except UnicodeError as error:
        raise InputError(f"{name} has an escape that is no character: {error}.") from error
    rewrite = partial(_rewritten, document, rows, [*paths.values()], lines is not None)
    origin = Origin((".jsonl", ".ndjson", ".json") if lines else (".json",), rewrite)
    return new_table(name, frame, lines, origin=origin, header=tuple(paths) * has_names)


def _parsed(text: str, name: str) -> tuple[Any, list[int] | None]:
    """Return the document. JSON lines make a list, and come with their numbers."""
    pieces = [(line, piece) for line, piece in enumerate(text.split("\n"), 1) if piece.strip()]
    first = pieces[0][1].strip()
    is_lines = (
        first.startswith("{") and first.endswith("}") and first.count("{") == first.count("}")
    )
    is_lines = is_lines or (len(pieces) > 1 and all(p.startswith("{") for _, p in pieces[:2]))
    documents = []
    for line, piece in pieces if is_lines else [(1, text)]:
        try:
            documents.append(json.loads(piece))
        except (ValueError, RecursionError) as error:
            line += getattr(error, "lineno", 1) - 1
            raise InputError(f"{name}, line {line} is not JSON: {error}.") from error
    if documents[1:] or (is_lines and not _rows(documents[0], ())[0]):
        return documents, [line for line, _ in pieces]
    return documents[0], None


def _rows(document: Any, above: Path) -> tuple[Rows, bool]:
    """Find the rows, and say whether their columns have names."""
    if isinstance(document, list):
        return _listed(document, above, None), not all(isinstance(r, list) for r in document)
    if not isinstance(document, dict) or not document:
        return [], True
    if isinstance(document.get("columns"), list) and isinstance(document.get("data"), list):
        return _listed(document["data"], (*above, "data"), document["columns"]), True
    tables = [
        k for k, v in document.items() if v and isinstance(v, list) and isinstance(v[0], dict)
    ]
    if tables or ("data" in document and len(document) == 1):
        key = max(tables, key=lambda k: len(document[k]), default="data")
        rows, has_names = _rows(document[key], (*above, key))
        if "pandas_version" in str(document.get("schema")):  # Its index is no column.
            rows = [({k: v for k, v in row.items() if k != "index"}, to) for row, to in rows]
        return rows, has_names
    values = [*document.values()]
    if all(isinstance(v, list) and len(v) == len(values[0]) for v in values):
        keys: Any = range(len(values[0]))
    elif all(isinstance(v, dict) for v in values):
        keys = [*dict.fromkeys(key for column in values for key in column)]
        outer, inner = (all(k[:1].isdigit() for k in each) for each in (document, keys))
        if (outer and not inner) or (outer == inner and len(values) > len(keys)):
            return [(row, partial(_under, (*above, key))) for key, row in document.items()], True
    else:
        return [], True
    return [
        (
            {k: v[key] if isinstance(v, list) else v.get(key) for k, v in document.items()},
            partial(_across, above, key),
        )
        for key in keys
    ], True


def _listed(rows: list[Any], above: Path, names: list[Any] | None) -> Rows:
    if not all(isinstance(row, list) and len(row) == len(names or rows[0]) for row in rows):
        return [(row, partial(_under, (*above, i))) for i, row in enumerate(rows)]
    names = [*map(str, names or (f"column {j + 1}" for j in range(len(rows[0]) if rows else 0)))]
    places = {name: j for j, name in enumerate(names)}
    return [
        (dict(zip(names, row, strict=True)), partial(_by_place, (*above, i), places))
        for i, row in enumerate(rows)
    ]


def _under(above: Path, path: Path) -> Path:
    return *above, *path


def _across(above: Path, key: Any, path: Path) -> Path:
    return *above, path[0], key, *path[1:]


def _by_place(above: Path, places: dict[str, int], path: Path) -> Path:
    return *above, places[path[0]], *path[1:]


def _gather(value: Any, path: Path, columns: dict[Path, dict[int, Any]], row: int) -> None:
    if isinstance(value, dict) and len(path) < 20:
        for key, inner in value.items():
            _gather(inner, (*path, key), columns, row)
    else:
        columns.setdefault(path, {})[row] = value


def _rewritten(
    document: Any, rows: Rows, paths: list[Path], is_lines: bool, table: Table, fills: Fills
) -> bytes:
    for name, path in zip(table.given.columns, paths, strict=True):
        for position, value in fills.get(name, {}).items():
            holder, (*steps, last) = document, rows[position][1](path)
            for step in steps:
                if isinstance(holder, dict) and holder.get(step) is None:
                    holder[step] = {}
                holder = holder[step] if isinstance(holder, dict | list) else None
            if isinstance(holder, dict | list):
                holder[last] = value
    parts = document if is_lines else [document]
    return "".join(json.dumps(part, ensure_ascii=False) + "\n" for part in parts).encode()
