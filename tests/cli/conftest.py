import io

import polars as pl
import pytest

from nearkin.cli import main


@pytest.fixture
def run(capsysbinary):
    def run(command, **options):
        capsysbinary.readouterr()
        assert main(command.split() if isinstance(command, str) else command) == 0
        return pl.read_csv(io.BytesIO(capsysbinary.readouterr().out), **options)

    return run
