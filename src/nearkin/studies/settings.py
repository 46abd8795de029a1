"""What the user asks of a study. This imports nothing heavy, since `--help` reads it."""

from dataclasses import dataclass, fields
from numbers import Integral
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from nearkin.features.options import FeatureOptions, Imputation, Reduction, Scale, option
from nearkin.rules.score_names import ScoreName
from nearkin.utils.errors import InputError, listed

Task = Literal["classification", "regression"]

TEXTBOOK_K = 5


@dataclass(frozen=True, kw_only=True)
class Settings(FeatureOptions):
    """How to study. None leaves a decision to the study.

    Parameters
    ----------
    target
        Column to predict. By default the one called target, label or class, or else the last.
    task
        Whether the target holds classes or quantities. By default this is worked out.
    test
        File or folder of test rows. By default a fifth of the data is set aside.
    time
        Column of dates or numbers. The latest rows are tested, and no fold learns from its future.
    group
        Column whose equal values stay on one side of every split, or "none". By default an id
        column that repeats, if there is one.
    textbook
        Follow the classic recipe, and choose nothing: no scaling, k = 5 and equal votes.
    score
        What to optimise. By default rmse, accuracy, or balanced_accuracy if classes are uneven.
    budget
        Seconds after which no more candidates are tried.
    k
        Number of neighbours.
    k_range
        Values of k for the curves and the choice, as LOW:HIGH.
    metric
        Distance between rows, such as euclidean, manhattan or cosine.
    weights
        Weight of each vote, such as uniform, distance, distance^2 or gaussian.
    class_weight
        Whether votes are divided by their class's share.
    aggregate
        How the neighbours' quantities are combined.
    scale
        How numbers are scaled.
    missing
        Whether gaps are filled, or their rows dropped and counted.
    impute
        How gaps are filled.
    reduce
        Feature selection, PCA, shrunk LDA, learned column weights, a learned linear metric, or a
        space learned by trees, a network or both.
    components
        Number of features that selection or PCA keeps.
    resample
        How to resample the training rows, inside each fold.
    alert_class
        The fraud rule: predict this class exactly when enough neighbours have it.
    alert_count
        How many are enough.
    refit
        After the test, fit the chosen model on the test rows as well.
    seed
        Seed of the split, the folds and all that is learned.
    device
        Where to search: cpu or cuda.
    """

    target: str | None = None
    task: Task | None = None
    test: Path | None = None
    time: str | None = None
    group: str | None = None
    textbook: bool = False
    score: ScoreName | None = None
    budget: float | None = None
    k: int | None = None
    k_range: str = "1:500"
    metric: str | None = None
    weights: str | None = None
    class_weight: Literal["balanced", "none"] | None = None
    aggregate: Literal["mean", "median", "linear"] | None = None
    scale: Scale | None = None
    missing: Literal["impute", "drop"] = "impute"
    impute: Imputation | None = None
    reduce: Reduction | None = None
    components: int | None = None
    resample: Literal["smote", "adasyn", "enn", "tomek", "condense"] | None = None
    alert_class: str | None = None
    alert_count: int = 1
    refit: bool = False
    seed: int = 0
    device: str = "cpu"

    def __post_init__(self) -> None:
        check_choices(self)
        for name in ("k", "components", "alert_count"):
            if (count := getattr(self, name)) is not None and not (
                isinstance(count, Integral) and int(count) > 0
            ):
                raise InputError(
                    f"{option(name)} must be a whole number of at least 1, not {count}."
                )
        if self.budget is not None and not self.budget > 0:
            raise InputError(f"--budget must be above 0 seconds, not {self.budget}.")
        if not 0 <= self.seed < 2**32:
            raise InputError(f"--seed must be from 0 to {2**32 - 1}, not {self.seed}.")
        if self.components and self.reduce not in ("select", "pca"):
            raise InputError("--components needs --reduce select or --reduce pca.")
        if self.alert_count > 1 and self.alert_class is None:
            raise InputError("--alert-count needs --alert-class.")
        if self.alert_count > (self.fixed_k or self.k_ends[1]):
            raise InputError("--alert-count cannot be more than the number of neighbours.")
        _ = self.k_ends

    def given(self) -> dict[str, Any]:
        """Return those that are not at their defaults, as plain values."""
        given = {f.name: getattr(self, f.name) for f in fields(self)}
        if hasattr(given["test"], "columns"):
            given["test"] = "a frame"
        return {
            name: value if isinstance(value, int | float | tuple) else str(value)
            for name, value in given.items()
            if value != getattr(Settings, name)
        }

    @property
    def k_ends(self) -> tuple[int, int]:
        low, _, high = self.k_range.strip().replace("-", ":").partition(":")
        if not (low.isdecimal() and high.isdecimal() and 1 <= int(low) <= int(high)):
            raise InputError(f"--k-range takes LOW:HIGH, upwards from 1, not {self.k_range!r}.")
        return int(low), int(high)

    @property
    def fixed_k(self) -> int | None:
        """The k to use, or None if it is to be chosen."""
        return self.k or (TEXTBOOK_K if self.textbook else None)


def check_choices(options: Any) -> None:
    """The command line checks these itself, but Python callers come here directly."""
    for field in fields(options):
        value = getattr(options, field.name)
        for each in (field.type, *get_args(field.type)):
            if get_origin(each) is Literal and value is not None and value not in get_args(each):
                choices = listed(get_args(each), 9)
                raise InputError(f"{field.name} must be one of {choices}, not {value!r}.")
