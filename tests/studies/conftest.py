import numpy as np
import polars as pl
import pytest

from nearkin.readers.table import Table


@pytest.fixture
def table_of():
    def table_of(**columns):
        cells = pl.DataFrame({name: list(map(str, values)) for name, values in columns.items()})
        rows = np.arange(1, len(cells) + 1)
        return Table("table.csv", cells, rows, rows + 1)

    return table_of
