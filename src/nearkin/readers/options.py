"""What the user can say about a file. This imports nothing heavy, since `--help` reads it."""

from dataclasses import dataclass
from typing import Literal

DecimalMark = Literal["point", "comma"]
DateOrder = Literal["dmy", "mdy", "ymd"]


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """How to read a table.

    Parameters
    ----------
    header
        Whether the first row holds the columns' names. By default this is worked out.
    decimal
        The decimal mark, for a file that leaves it in doubt.
    dates
        The order of day, month and year, for a file that leaves it in doubt.
    sheet
        The sheet of a workbook. By default the largest visible one.
    encoding
        The encoding of a text file, such as cp1250. By default this is worked out.
    """

    header: bool | None = None
    decimal: DecimalMark | None = None
    dates: DateOrder | None = None
    sheet: str | None = None
    encoding: str | None = None
