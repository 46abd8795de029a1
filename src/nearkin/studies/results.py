"""What a study finds, as plain data. `Results` is the content of results.json, key for key."""

from dataclasses import dataclass
from typing import Any, Literal

from nearkin.features.column_types import ColumnUse

Scores = dict[str, float]


@dataclass(frozen=True)
class RowCounts:
    train: int
    test: int
    validation: int
    folds: int | None  # None for leave-one-out


@dataclass(frozen=True)
class Best:
    k: int
    k_chosen_by: Literal["validation", "textbook", "user"]
    weights: str
    class_weight: str | None
    aggregate: str | None
    features: tuple[str, ...]
    scale: str
    impute: str
    reduce: str
    amount: float | None
    metric: str
    window: float | None
    dimensions: int
    validation_score: float
    description: str


@dataclass(frozen=True)
class Stage:
    """The settings that a stage changed, and the validation score after it."""

    name: str
    candidates: int
    changes: list[str]
    score: float
    gain: float
    undone_by: str | None = None  # a later stage


@dataclass(frozen=True)
class Interval:
    """An estimate with its 95% interval."""

    value: float
    low: float
    high: float

    @property
    def sign(self) -> int:
        return int(self.low > 0) - int(self.high < 0)


@dataclass(frozen=True)
class Verdict:
    outcome: Literal["better", "slightly better", "mixed", "unclear", "worse"]
    headline: str
    details: list[str]
    is_strong: bool  # It removes most of guessing's error, and misses no class.


@dataclass(frozen=True)
class Curves:
    """The error at each k, under the chosen pipeline and votes."""

    error: str
    k: list[int]
    training_error: list[float]
    validation_error: list[float]
    test_error: list[float]
    baseline_error: float


@dataclass(frozen=True)
class ClassResult:
    label: str
    train: int
    test: int
    recall: float | None
    precision: float | None


@dataclass(frozen=True)
class Frame:
    """What the slider shows at one k."""

    k: int
    score: float
    confusion: list[list[int]] | None  # of the validation rows
    surface: list[list[float]]  # from the bottom row up; classes by their place


@dataclass(frozen=True)
class Slider:
    """The surface is that of the same vote on some training rows in a plane, not of the model."""

    axes: list[str]
    points: list[list[float]]  # across and up, from 0 to 1, and the target
    frames: list[Frame]


@dataclass(frozen=True)
class Example:
    row: int
    label: str
    preview: str
    thumbnail: str | None
    distance: float | None = None
    file: str | None = None
    series: list[list[float]] | None = None  # some steps of each of the first channels
    lead: str = "row"


@dataclass(frozen=True)
class Line:
    """One column of some rows. Each cell is in parts, flagged where it differs from the first."""

    column: str
    cells: list[list[tuple[str, bool]]]


@dataclass(frozen=True)
class Case:
    title: str
    examples: list[Example]
    lines: list[Line]
    hidden: int  # other columns


@dataclass(frozen=True)
class Section:
    """One kind of finding: how many there are, and the first of them."""

    title: str
    about: str
    count: int
    cases: list[Case]


@dataclass(frozen=True)
class AuditResults:
    data: str
    rows: int
    sections: list[Section]
    notes: list[str]


@dataclass(frozen=True)
class Mistake:
    example: Example
    prediction: str
    neighbours: list[Example]  # the nearest of those that voted
    vote: str


@dataclass(frozen=True)
class Leak:
    column: str
    reason: str


@dataclass(frozen=True)
class Twins:
    """The number of test rows with a copy or near copy in training, and the scores without them."""

    rows: int
    test: Scores | None


@dataclass(frozen=True)
class Results:
    task: Literal["classification", "regression"]
    data: str
    target: str
    group: str | None
    time: str | None
    split: str
    score: str
    score_reason: str
    seed: int
    settings: dict[str, Any]  # those that the user gave
    rows: RowCounts
    best: Best
    stages: list[Stage]
    cut_short: bool
    test: Scores
    baseline: Scores
    linear: Scores
    boosting: Scores | None  # None for very many classes
    baseline_name: str
    linear_name: str
    boosting_name: str | None
    intervals: dict[str, Interval]  # of the test scores
    # By how much the model is better than guessing, and than its rivals.
    gain: dict[str, Interval]
    linear_gain: dict[str, Interval]
    boosting_gain: dict[str, Interval] | None
    verdict: Verdict
    importances: dict[str, float]
    calibration: list[list[float]]  # by bin: the probability stated, the share that came true, rows
    curves: Curves
    slider: Slider
    classes: list[ClassResult]
    # One row per true class and one column per predicted class, in the order of `classes`.
    confusion: list[list[int]] | None
    residuals: list[list[float]]  # the truth and the prediction of some test rows
    mistakes: list[Mistake]
    findings: list[Section]  # among the training rows
    leaks: list[Leak]
    without_leaks: Scores | None  # of a second search, which does without those columns
    twins: Twins
    contrast: float | None  # the distance to the nearest row over that to a typical one
    columns: list[ColumnUse]
    notes: list[str]
    command: str
    versions: dict[str, str]
