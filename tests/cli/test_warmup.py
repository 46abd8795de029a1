import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import nearkin
from nearkin.cli import main, warmup

_SCRIPT = """
import gc
from numba.core.dispatcher import Dispatcher
from nearkin.cli import main, warmup

def compiled():
    return sum(len(each.overloads) for each in gc.get_objects() if type(each) in KINDS)

KINDS = Dispatcher.__subclasses__()
warmup._JOBS["saved"]("model")
before = compiled()
assert main("predict model new.csv --proba".split()) == 0
assert compiled() == before > 0
"""


@pytest.mark.slow
def test_a_saved_model_needs_no_more_kernels_after_its_warmup(tmp_path):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 3))).add_prefix("x")
    nearkin.save(nearkin.KNeighborsClassifier().fit(X, X["x0"] > 0), tmp_path / "model")
    X[:20].to_csv(tmp_path / "new.csv", index=False)
    assert subprocess.run([sys.executable, "-c", _SCRIPT], cwd=tmp_path).returncode == 0


@pytest.mark.slow
def test_the_default_warmup_names_only_jobs_that_run(monkeypatch):
    jobs = []

    def record(command, **_):
        jobs.append(command[4:])
        return subprocess.CompletedProcess(command, 0)

    monkeypatch.setattr(subprocess, "run", record)
    assert main(["warmup"]) == 0
    assert ["index", "dtw", "float64"] in jobs
    for name, *arguments in jobs:
        if "float32" not in arguments and "uint8" not in arguments:  # Those differ only in type.
            warmup._JOBS[name](*arguments)


@pytest.mark.parametrize("name", ["index-gower", "index-strings", "index-dtw", "KNNImputer"])
def test_any_saved_object_can_be_warmed_up(name):
    path = Path(__file__).parents[1] / f"saving/files/version-2/every-kind/{name}.nearkin"
    before = path.read_bytes()
    warmup._JOBS["saved"](str(path))
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [(["--metric", "nearest"], "nearest is no metric"), ([__file__], "test_warmup.py")],
)
def test_slips_are_named(arguments, cause, capsys):
    assert main(["warmup", *arguments]) == 2
    assert cause in capsys.readouterr().err
