"""Whole processes, whose output is cut short or no longer read."""

import os
import subprocess
import sys

import numpy as np
import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses bash and its limits")


@pytest.fixture
def shell(tmp_path):
    rows = np.random.default_rng(0).normal(size=(600, 3))
    np.savetxt(tmp_path / "t.csv", rows, "%.4f", ",", header="a,b,c", comments="")

    def run(line, unbuffered="1"):
        script = f'set -o pipefail; nearkin() {{ "{sys.executable}" -m nearkin "$@"; }}; {line}'
        env = os.environ | {"PYTHONUNBUFFERED": unbuffered}
        options = {"cwd": tmp_path, "env": env, "capture_output": True, "text": True}
        return subprocess.run(["bash", "-c", script], **options)

    return run


@pytest.mark.parametrize(
    ("output", "unbuffered"),
    [("> o.csv", "1"), ("> o.csv", ""), ("--out o.parquet", ""), ("--out o.jsonl", "")],
)
def test_output_that_is_cut_short_is_an_error(shell, output, unbuffered):
    run = shell(f"ulimit -f 8; nearkin neighbors t.csv {output}", unbuffered)
    name = "standard output" if ">" in output else output.split()[1]
    assert (run.returncode, run.stderr) == (2, f"nearkin: {name}: File too large.\n")


def test_a_study_is_finished_when_nobody_reads_its_progress(shell, tmp_path):
    assert shell("nearkin study t.csv --textbook 2>&1 | head -1", "").returncode == 0
    assert len([*(tmp_path / "nearkin-study").iterdir()]) == 4


def test_notes_stay_out_of_the_table_when_standard_error_is_closed(shell):
    assert len(shell("nearkin outliers t.csv 2>&-").stdout.splitlines()) == 601
