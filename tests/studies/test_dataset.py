"""What the study makes of each column."""

import numpy as np
import pytest

from nearkin.readers.errors import InputError
from nearkin.studies.dataset import build_dataset
from nearkin.studies.progress import no_progress
from nearkin.studies.settings import Settings
from nearkin.studies.split import Split

X = np.random.default_rng(0).normal(size=40).round(2)
LABEL = ["cat", "dog"] * 20


@pytest.fixture
def build(table_of):
    def build(columns, **options):
        return build_dataset(table_of(**{"x": X, "label": LABEL} | columns), Settings(**options))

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
        ("same", [7] * 40, "left out"),
        ("blank", [""] * 40, "left out"),
        ("seen", ["2024-01-05", "2024-02-06"] * 20, "left out"),
        ("name", [f"name {i}" for i in range(40)], "left out"),
        ("acid", np.arange(40) ** 2, "number"),
        ("age", ["?", *range(39)], "number"),
        ("subject", ["maths", "art"] * 20, "category"),
        ("doors", ["2", "3", "4", "5more"] * 10, "category"),
    ],
)
def test_roles(build, name, values, role):
    assert build({name: values}).columns[-1].role == role


def test_the_user_can_overrule(build):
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
        ({"label": X}, "continuous"),
        ({"label": np.arange(40) * 1000}, "continuous"),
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
    assert build({"label": cells * 10}).labels.names == names


def test_rows_without_a_label_are_counted(build):
    data = build({"label": ["", "?", *LABEL[2:]]}, target="label")
    assert data.rows[0] == 3
    assert data.notes == ["Left out 2 rows with no label: line 2, 3."]


def test_the_coarsest_repeating_id_is_the_group(build):
    ids = {"lesion_id": np.arange(40) // 2, "patient_id": np.arange(40) // 4}
    assert build(ids).groups.column == "patient_id"
    assert build(ids, group="lesion_id").groups.column == "lesion_id"
    ungrouped = build(ids, group="none")
    assert ungrouped.groups.column is None
    assert "may be too good" in ungrouped.groups.notes[0]


def test_an_id_of_the_class_is_neither_group_nor_feature(build):
    data = build({"label": list("abcde") * 8, "class_id": list("12345") * 8})
    assert data.columns[-1].role == "left out"


def test_preparation_learns_from_training_rows_only(table_of):
    table = table_of(x=[0, 2, "", 2, 0, 900, ""], c=list("ababazb"), label=list("pqpqpqp"))
    features = build_dataset(table, Settings(keep=("c",))).features
    train, test, _ = features.vectors(Split(np.arange(5), np.arange(5, 7)), True, no_progress)
    deviation = np.std([0, 2, 1, 2, 0])
    np.testing.assert_allclose(train[:, 0] * deviation, [-1, 1, 0, 1, -1])
    np.testing.assert_allclose(test, [[899 / deviation, 0, 0], [0, 0, 1]])
