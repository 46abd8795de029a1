"""Rows that sum up the rows above them, as a spreadsheet's totals and subtotals do."""

import numpy as np
import polars as pl

from nearkin.readers.numbers import parse_numbers

_SUM = r"(?i)^(.{0,30} |sub-?)?(totale?s?|totaal|sum|summe|gesamt\w*|somme|suma)\b.{0,20}$"
_PLAINLY_SUM = r"(?i)^((grand )?totals?|sum):?$"
_STATISTIC = r"(?i)^(average|avg|mean|median|min(imum)?|max(imum)?|count|std|stdev)\b"
_COLUMNS_WITH_LABELS, _COLUMNS_WITH_SUMS = 3, 40
_ROWS_IN_A_FOOT = 6
_ROUNDING = 2e-4


def find_totals(cells: pl.DataFrame) -> np.ndarray:
    """Flag rows by their label and their arithmetic together, since 'Total' may be a name."""
    says_sum, says_statistic = (_says(cells, pattern) for pattern in (_SUM, _STATISTIC))
    is_foot = np.arange(len(cells)) >= len(cells) - _ROWS_IN_A_FOOT
    says_statistic &= is_foot
    is_suspect = says_sum | says_statistic
    is_suspect[-1] |= _ends_out_of_scale(cells)
    if not is_suspect.any():
        return is_suspect
    sums, means = _matching_columns(cells, is_suspect)
    has_gap = (
        cells.select(pl.any_horizontal(pl.all().str.strip_chars() == "")).to_series().to_numpy()
    )
    is_total = np.where(says_sum, sums > 0, sums + has_gap > 1) | (says_statistic & (means > 0))
    # Among many rows of a category such as 'Total loss', a few add up by chance.
    is_total &= np.count_nonzero(is_total) >= np.count_nonzero(says_sum) / 2
    # Totals go stale when rows are deleted. These are still no data.
    is_alone = np.count_nonzero(says_sum & ~is_total) == 1 < len(cells)
    is_total[-1] |= is_alone and has_gap[-1] and _says(cells.tail(1), _PLAINLY_SUM)[0]
    return is_total | (says_statistic & (is_total & is_foot).any())


def _says(cells: pl.DataFrame, pattern: str) -> np.ndarray:
    found = pl.any_horizontal(pl.all().str.strip_chars().str.contains(pattern))
    return cells[:, :_COLUMNS_WITH_LABELS].select(found).to_series().to_numpy(writable=True)


def _readings(cells: pl.DataFrame) -> list[np.ndarray]:
    """The decimal mark is not settled yet, so sums may hold under either. Text counts as 0."""
    flat = pl.concat(cells[:, :_COLUMNS_WITH_SUMS].get_columns()).str.strip_chars()
    values = parse_numbers(flat, "point"), parse_numbers(flat, "comma")
    return [each.fill_null(0).to_numpy().reshape(-1, len(cells)) for each in values]


def _ends_out_of_scale(cells: pl.DataFrame) -> bool:
    some = cells.gather_every(len(cells) // 200 + 1).head(-1).vstack(cells.tail(1))
    sizes = np.abs(_readings(some))
    return len(some) > 8 and bool((sizes[..., -1] > 3 * sizes[..., :-1].max(axis=-1)).any())


def _matching_columns(cells: pl.DataFrame, is_suspect: np.ndarray) -> np.ndarray:
    """Count the columns in which a row is the sum, and those in which it is the mean, of the rows
    above it: all of them, or those since the last suspect."""
    places, counts = np.flatnonzero(is_suspect), np.zeros((2, len(cells)), int)
    rows = np.cumsum(~is_suspect)[places]
    for column in cells[:, :_COLUMNS_WITH_SUMS].iter_columns():
        if not column[places].str.contains("[1-9]").any():
            continue
        matches = np.zeros((2, len(places)), bool)
        for (values,) in _readings(column.to_frame()):
            own, above = values[places], np.cumsum(values * ~is_suspect)[places]
            for total, n in ((above, rows), (np.diff(above, prepend=0), np.diff(rows, prepend=0))):
                is_telling = (own != 0) & (n > 1)
                matches[0] |= is_telling & np.isclose(own, total, _ROUNDING)
                matches[1] |= is_telling & np.isclose(own * n, total, 50 * _ROUNDING)
        counts[:, places] += matches
    return counts
