import numpy as np
import polars as pl
import pytest

from nearkin.readers.table import new_table


@pytest.fixture
def table_of():
    def table_of(**columns):
        cells = pl.DataFrame({name: list(map(str, values)) for name, values in columns.items()})
        return new_table("table.csv", cells, np.arange(len(cells)) + 2)

    return table_of
