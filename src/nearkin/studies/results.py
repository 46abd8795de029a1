"""What a study finds, as plain data. `Results` is the content of results.json, key for key."""

from dataclasses import dataclass
from typing import Literal

from nearkin.studies.model import StudyModel


@dataclass(frozen=True)
class RowCounts:
    train: int
    test: int
    leave_one_out: int


@dataclass(frozen=True)
class ColumnUse:
    name: str
    role: Literal["target", "group", "image", "number", "category", "left out"]
    reason: str


@dataclass(frozen=True)
class Model:
    k: int
    k_chosen_by: Literal["leave-one-out", "textbook", "user"]
    metric: str
    weights: str
    scale: Literal["standard", "none"]
    features: int
    leave_one_out_error: float


@dataclass(frozen=True)
class Scores:
    accuracy: float
    balanced_accuracy: float


@dataclass(frozen=True)
class Gain:
    """The model's score minus the baseline's, with a 95% interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Gains:
    accuracy: Gain
    balanced_accuracy: Gain


@dataclass(frozen=True)
class Verdict:
    outcome: Literal["better", "slightly better", "mixed", "unclear", "worse"]
    headline: str
    details: list[str]


@dataclass(frozen=True)
class Curves:
    """The share of rows that are labelled wrongly, at each k."""

    k: list[int]
    training_error: list[float]
    leave_one_out_error: list[float]
    test_error: list[float]


@dataclass(frozen=True)
class ClassResult:
    label: str
    train: int
    test: int
    recall: float | None
    precision: float | None


@dataclass(frozen=True)
class Results:
    task: Literal["classification"]
    data: str
    target: str
    group: str | None
    textbook: bool
    seed: int
    rows: RowCounts
    best: Model
    test: Scores
    baseline: Scores
    commonest_class: str
    gain: Gains
    verdict: Verdict
    curves: Curves
    classes: list[ClassResult]
    # One row per true class and one column per predicted class, in the order of `classes`.
    confusion: list[list[int]]
    columns: list[ColumnUse]
    notes: list[str]
    versions: dict[str, str]


@dataclass(frozen=True)
class Prediction:
    row: int
    truth: str
    prediction: str


@dataclass(frozen=True)
class Study:
    results: Results
    predictions: list[Prediction]
    model: StudyModel
