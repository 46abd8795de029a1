"""Copies and leaks, which make a model look better than it is."""

import numpy as np
import pandas as pd
import pytest

import nearkin


def results(frame, **options):
    return nearkin.study(frame, k_range="1:15", reduce="none", **options).results


def tripled(noise, target):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(200, 5)).repeat(3, axis=0)).add_prefix("x")
    frame += noise * rng.normal(size=frame.shape)
    labels = rng.choice(["a", "b"], 200) if target == "classes" else rng.normal(size=200)
    return frame.assign(y=labels.repeat(3)).sample(frac=1, random_state=0)


@pytest.mark.parametrize("textbook", [False, True])
@pytest.mark.parametrize("target", ["classes", "quantities"])
@pytest.mark.parametrize("noise", [0, 1e-6, 0.02])
def test_copies_stay_on_one_side(noise, target, textbook):
    found = results(tripled(noise, target), textbook=textbook)
    assert found.verdict.outcome in ("unclear", "worse") and not found.leaks
    assert abs(found.best.validation_score - found.test[found.score]) < 0.25
    assert any("600 rows are copies or near copies" in note for note in found.notes)


def test_a_given_test_is_judged_on_its_new_rows():
    frame = tripled(1e-6, "classes")
    found = results(frame[:400], test=frame[400:])
    assert found.test["accuracy"] > 0.7 and found.twins.rows > 150
    assert (
        found.verdict.outcome == "unclear" and "have a copy in training" in found.verdict.headline
    )


@pytest.mark.parametrize(
    "formula",
    [lambda f: f.a + f.c, lambda f: f.a * f.c, lambda f: f.a / f.c**2, lambda f: f.a > 2 * f.c - 3],
)
def test_a_formula_of_columns_is_named_with_the_score_without_them(formula):
    frame = pd.DataFrame(np.random.default_rng(0).uniform(1, 5, (500, 4)), columns=[*"abcd"])
    found = results(frame.assign(y=formula(frame).round(3)))
    assert [leak.column for leak in found.leaks] == ["a", "c"]
    assert found.verdict.headline.startswith("'a', 'c' may leak the answer")
    assert found.without_leaks[found.score] == pytest.approx(found.baseline[found.score], rel=0.25)


@pytest.mark.parametrize("target", [lambda f: f.a + f.c + f.e / 4, lambda f: f.a + f.c + f.e > 0])
def test_a_good_but_noisy_fit_is_no_leak(target):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(500, 5)), columns=[*"abcde"])
    assert results(frame.assign(y=target(frame)).drop(columns="e")).leaks == []


@pytest.mark.parametrize("change", ["a source", "a number", "blanks"])
def test_copies_that_differ_in_some_cells(change):
    frame, rng = tripled(0, "classes"), np.random.default_rng(1)
    changed = {
        "a source": frame.assign(source=rng.choice([*"abc"], 600)),
        "a number": frame.assign(other=rng.normal(size=600)),
        "blanks": frame.mask((rng.random(frame.shape) < 0.07) & (frame.columns != "y")),
    }
    assert results(changed[change], target="y").test["accuracy"] < 0.7


def test_leaks_with_gaps_and_several_classes():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.poisson(1.5, (600, 3)), columns=[*"abc"])
    summed = frame.assign(y=frame.a + frame.b + 0.5, a=frame.a.mask(frame.index % 10 == 0))
    for leaky in (summed, frame.assign(y=np.sign(frame.a - frame.b))):
        assert [leak.column for leak in results(leaky, textbook=True).leaks] == ["a", "b"]
