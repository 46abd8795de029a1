"""The names of the scores. `--help` reads this, so it is light."""

from typing import Literal

ScoreName = Literal[
    "accuracy",
    "balanced_accuracy",
    "f1",
    "roc_auc",
    "average_precision",
    "log_loss",
    "rmse",
    "mae",
    "r2",
]
