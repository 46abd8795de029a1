"""What the study makes of each column."""

from dataclasses import replace

import numpy as np
import pytest

from nearkin.features.config import PipelineConfig
from nearkin.features.pipeline import fit_features, transformed
from nearkin.studies.data.dataset import build_dataset
from nearkin.studies.settings import Settings
from nearkin.utils.errors import InputError
from nearkin.utils.progress import no_progress

X = np.random.default_rng(0).normal(size=40).round(2)
LABEL = ["cat", "dog"] * 20


@pytest.fixture
def build(table_of):
    def build(columns, **options):
        return build_dataset(
            table_of(**{"x": X, "label": LABEL} | columns), Settings(**options), no_progress
        )

    return build


@pytest.mark.parametrize(
    ("name", "values", "role"),
    [
        ("n", range(40), "left out"),
        ("n", np.arange(40) * 7 % 40, "left out"),
        ("Unnamed: 0", np.arange(40) ** 2, "left out"),
        ("PassengerId", np.arange(40) ** 2, "left out"),
        ("lesion_id", np.arange(40) // 2, "group"),
        ("patient", np.arange(40) // 2, "group"),
        ("Account Number", np.arange(40) // 2, "group"),
        ("MRN", np.arange(40) // 2, "group"),
        ("pid", np.arange(40) % 7, "number"),
        ("same", [7] * 40, "left out"),
        ("blank", [""] * 40, "left out"),
        ("seen", ["2024-01-05", "2024-02-06"] * 20, "date"),
        ("seen", [20240105, 20240206] * 20, "date"),
        ("Order Date", [45309, 45233] * 20, "left out"),
        ("salary", [45309, 45233] * 20, "number"),
        ("name", [f"name {i}" for i in range(40)], "left out"),
        ("acid", np.arange(40) ** 2, "number"),
        ("age", ["?", *range(39)], "number"),
        ("subject", ["maths", "art"] * 20, "category"),
        ("doors", ["2", "3", "4", "5more"] * 10, "category"),
        ("review", [f"so good, {i} stars" for i in range(40)], "text"),
    ],
)
def test_roles(build, name, values, role):
    assert build({name: values}).columns[-1].role == role


@pytest.mark.parametrize(
    ("cells", "options", "is_regression"),
    [
        (X, {}, True),
        (np.arange(40) * 1000, {}, True),
        ([3, 4, 5, 6] * 10, {}, False),
        ([3, 4, 5, 6] * 10, {"task": "regression"}, True),
        ([0.5, 1.5] * 20, {}, False),
    ],
)
def test_the_task(build, cells, options, is_regression):
    target = build({"label": cells}, **options).target
    assert (not target.names) == is_regression == target.reason.startswith("Regression, since")


def test_the_user_can_overrule(build):
    forced = build({"a": [*X[1:], "lost"], "b": [1, 2] * 20}, number=("a",), category=("b",))
    assert [use.role for use in forced.columns[2:]] == ["number", "category"]
    data = build({"n": range(40)}, keep=("n",), ignore=("x",))
    assert [use.role for use in data.columns] == ["left out", "target", "number"]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"x": [*X[:39], "1.2.3"]}, r"line 41 \(data row 40\), column 'x': '1.2.3' is not a"),
        ({"x": ["inf", *X[1:]]}, "line 2 .*'inf'"),
        ({"x": [1] * 40}, "no column to use.*constant"),
        ({"label": ["cat"] * 40}, "two classes"),
        ({"label": [""] * 40}, "no labels"),
        ({"label": [f"n{i}" for i in range(40)]}, "not look like classes"),
    ],
)
def test_unusable_columns_are_named(build, columns, message):
    with pytest.raises(InputError, match=message):
        build(columns)


@pytest.mark.parametrize(
    ("cells", "names"),
    [
        (["10", "9", "02", "9"], ["02", "9", "10"]),
        (["1", "1.0", "0", "0"], ["0", "1"]),
        (["Cat", "CAT", "Cat", "dog"], ["Cat", "dog"]),
        ([">50K", ">50K.", ">50K", "<=50K"], ["<=50K", ">50K"]),
        (["AA", "Aa", "aa", "aa"], ["AA", "Aa", "aa"]),
        (["NA", "ZA", "NA", "BW"], ["BW", "NA", "ZA"]),
        (["None", "mild", "None", "mild"], ["None", "mild"]),
    ],
)
def test_labels_are_sorted_and_keep_their_spelling(build, cells, names):
    assert build({"label": cells * 10}).target.names == names


def test_rows_without_a_label_are_counted(build):
    data = build({"label": ["", "?", *LABEL[2:]]}, target="label")
    assert data.table.rows[0] == 3
    assert data.notes[0] == "Left out 2 rows of table.csv with no label: line 2, 3."


def test_the_coarsest_repeating_id_is_the_group(build):
    ids = {"lesion_id": np.arange(40) // 2, "patient_id": np.arange(40) // 4}
    assert build(ids).group == "patient_id"
    assert build(ids, group="lesion_id").group == "lesion_id"
    ungrouped = build(ids, group="none")
    assert ungrouped.group is None
    assert "may be too good" in " ".join(ungrouped.notes)


def test_an_id_of_the_class_is_neither_group_nor_feature(build):
    data = build({"label": list("abcde") * 8, "class_id": list("12345") * 8})
    assert data.columns[-1].role == "left out"


def test_preparation_learns_from_training_rows_only(table_of):
    table = table_of(x=[0, 2, "", 2, 0, 900, ""], c=list("ababazb"), label=list("pqpqpqp"))
    data = build_dataset(table, Settings(keep=("c",)), no_progress)
    values = replace(data.train.values, positions=np.arange(7))
    steps, train = fit_features(
        PipelineConfig(("columns",), "standard"), data.parts, values.take(slice(5))
    )
    deviation = np.std([0, 2, 2, 0])
    np.testing.assert_allclose(train[:, 0] * deviation, [-1, 1, 0, 1, -1])
    np.testing.assert_allclose(
        transformed(steps, values.take(slice(5, 7))), [[899 / deviation, 0, 0], [0, 0, 1]]
    )


def test_incomplete_rows_can_be_dropped_and_are_counted(build):
    data = build({"x": ["", *X[1:]], "c": ["a", "?", *["a", "b"] * 19]}, missing="drop")
    assert len(data.train) + len(data.test) == 38
    assert data.notes[0] == "Left out 2 rows of table.csv with gaps: line 2, 3."


def test_of_ids_that_do_not_nest_the_person_is_the_group(build):
    data = build({"visit_id": np.arange(40) % 5, "patient_id": np.arange(40) // 5})
    assert data.group == "patient_id"
    assert "'visit_id' looks like an id and repeats, but is not the group" in " ".join(data.notes)


def test_an_id_is_one_group_however_it_is_padded(build):
    ids = [form.format(n) for n in range(10) for form in ("{}", "{:04}", "{}.0", "{}")]
    assert "(10 groups)" in " ".join(build({"patient_id": ids}).notes)


def test_repeating_codes_that_are_left_out_may_be_groups(table_of):
    table = table_of(x=np.arange(300) % 7, who=[f"w{n // 3}" for n in range(300)], label="ab" * 150)
    assert "If rows of one 'who'" in " ".join(build_dataset(table, Settings(), no_progress).notes)
