"""Weka's ARFF files."""

import re
from functools import partial
from typing import Any

import arff
import polars as pl

from nearkin.readers.table import Fills, Origin, Table, new_table, unique_names
from nearkin.utils.errors import InputError

# liac-arff knows no dates, and as text they are read like any other.
_DATE = re.compile(r"""(?im)^(\s*@attribute\s+('[^']*'|"[^"]*"|\S+)\s+)date\b.*$""")


def is_arff(text: str) -> bool:
    return re.match(r"(?i)(\s*%[^\n]*\n)*+\s*@relation\b", text) is not None


def read_arff(text: str, name: str) -> Table:
    try:
        content = arff.loads(re.sub(r"(?im)^(\s*@\w+)\t", r"\1 ", _DATE.sub(r"\1string", text)))
    except (arff.ArffException, ValueError, IndexError, StopIteration) as error:
        raise InputError(f"{name} cannot be read as ARFF: {error}") from error
    header, columns = [title for title, _ in content["attributes"]], []
    for j, title in enumerate(unique_names(header)):
        kind = content["attributes"][j][1]
        dtype: Any = (
            pl.Categorical
            if isinstance(kind, list)
            else pl.String
            if kind == "STRING"
            else pl.Float64
        )
        dtype = pl.Int64 if kind == "INTEGER" else dtype
        columns.append(pl.Series(title, [row[j] for row in content["data"]], dtype, strict=False))
    origin = Origin((".arff",), partial(_rewritten, text, content))
    return new_table(name, pl.DataFrame(columns), header=tuple(header), origin=origin)


def _rewritten(text: str, content: dict[str, Any], table: Table, fills: Fills) -> bytes:
    for j, name in enumerate(table.given.columns):
        for position, value in fills.get(name, {}).items():
            content["data"][position][j] = value
    header = re.split(r"(?im)^(?=\s*@data)", text)[0]
    rows = arff.dumps(content).partition("\n@DATA")[2]
    return f"{header}@data{rows}".encode()
