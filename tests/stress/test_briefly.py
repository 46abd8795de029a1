"""A taste of the long runs that `make stress` does."""

from dataclasses import replace

import numpy as np
import pytest
from stress import differential, fuzz

import nearkin
from nearkin.features.steps.selection import Selected


@pytest.mark.parametrize("seed", range(6))
def test_random_operations_agree_with_the_reference(seed):
    # Serving compiles much for each kind of row, and has tests of its own.
    operations = [name for name in differential.OPERATIONS if name != "serve"]
    assert len(differential.run_round(seed, operations)) == 8


@pytest.mark.parametrize("seed", [7, 15, 23])
def test_random_series_and_strings_agree_with_the_reference(seed):
    assert differential.run_round(seed)[-1].endswith("changed and saved")


def test_damaged_files_give_a_result_or_a_clear_error(tmp_path):
    outcomes = {fuzz.run_case(seed, tmp_path) for seed in range(400)}
    assert {"table read", "table refused", "model used", "model refused"} <= outcomes


def test_keys_for_more_ids_than_memory_holds_are_refused(tmp_path):
    index = nearkin.Index([[0.0]], keys=["a"])
    index._backend.snapshot = replace(index._snapshot, next_id=10**12)
    nearkin.save(index, path := tmp_path / "index")
    with pytest.raises(ValueError, match="keys would take"):
        nearkin.load(path)


def test_a_model_whose_selected_features_are_nan_is_refused(tmp_path):
    model = nearkin.study(fuzz.FRAME, textbook=True, reduce="select").model
    (step,) = (step for step in model._model.steps if isinstance(step, Selected))
    vars(step)["features"] = step.features * np.nan
    nearkin.save(model, path := tmp_path / "model.nearkin")
    with pytest.raises(ValueError, match=r"valid model.*selected features"):
        nearkin.load(path)
