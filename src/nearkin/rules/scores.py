"""The scores that a study can optimise. Inside a study, each is an error: lower is better."""

from dataclasses import dataclass

import numpy as np

from nearkin.rules.score_names import ScoreName

NAMES = {
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "f1": "Macro F1",
    "rmse": "RMSE",
    "mae": "MAE",
    "r2": "R²",
}
FOR_CLASSES: tuple[ScoreName, ...] = ("accuracy", "balanced_accuracy", "f1")
FOR_QUANTITIES: tuple[ScoreName, ...] = ("rmse", "mae", "r2")


@dataclass(frozen=True)
class Score:
    name: ScoreName

    @property
    def is_for_classes(self) -> bool:
        return self.name in FOR_CLASSES

    @property
    def is_balanced(self) -> bool:
        return self.name in ("balanced_accuracy", "f1")

    @property
    def error_name(self) -> str:
        names = {"accuracy": "Error", "balanced_accuracy": "Balanced error", "f1": "1 − macro F1"}
        return names.get(self.name) or ("1 − R²" if self.name == "r2" else NAMES[self.name])

    def losses(self, truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        """Return each row's loss. The error rises with their mean; for F1, only roughly."""
        if not self.is_for_classes:
            return np.abs(predicted - truth) ** (1 if self.name == "mae" else 2)
        if not self.is_balanced:
            return (predicted != truth).astype(np.float64)
        sizes = np.bincount(truth)
        return (predicted != truth) * (len(truth) / np.count_nonzero(sizes)) / sizes[truth]

    def error(self, truth: np.ndarray, predicted: np.ndarray) -> float:
        if self.name == "f1":
            both = np.bincount(np.append(truth, predicted))
            right = np.bincount(truth, truth == predicted, len(both))
            return float(1 - np.mean(2 * right[both > 0] / both[both > 0]))
        loss = float(self.losses(truth, predicted).mean())
        if self.name == "r2":
            return loss / variance if (variance := float(truth.var())) else float(loss > 0)
        return loss**0.5 if self.name == "rmse" else loss

    def shown(self, error: float) -> float:
        """Turn an error into the score that users know."""
        return error if self.name in ("rmse", "mae") else 1 - error

    def of(self, truth: np.ndarray, predicted: np.ndarray) -> float:
        if self.name == "accuracy":
            return float(np.mean(truth == predicted))
        return self.shown(self.error(truth, predicted))


def formatted(name: str, value: float) -> str:
    if name in FOR_CLASSES:
        return f"{value:.1%}"
    if name == "r2" and abs(value) < 100:
        return f"{value:z.3f}"
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:z.4g}"
