"""The scores that a study can optimise. Inside a study, each is an error: lower is better."""

from dataclasses import dataclass

import numpy as np

from nearkin.rules.score_names import ScoreName

NAMES = {
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "f1": "Macro F1",
    "roc_auc": "ROC AUC",
    "average_precision": "Average precision",
    "log_loss": "Log loss",
    "rmse": "RMSE",
    "mae": "MAE",
    "r2": "R²",
}
FOR_CLASSES: tuple[ScoreName, ...] = ("accuracy", "balanced_accuracy", "f1")
FOR_PROBABILITIES: tuple[ScoreName, ...] = ("roc_auc", "average_precision", "log_loss")
FOR_QUANTITIES: tuple[ScoreName, ...] = ("rmse", "mae", "r2")


@dataclass(frozen=True)
class Score:
    name: ScoreName

    @property
    def is_for_classes(self) -> bool:
        return self.name not in FOR_QUANTITIES

    @property
    def needs_probabilities(self) -> bool:
        """If so, what is `predicted` has a column for each class."""
        return self.name in FOR_PROBABILITIES

    @property
    def is_a_loss(self) -> bool:
        return self.name in ("rmse", "mae", "log_loss")

    @property
    def is_balanced(self) -> bool:
        return self.name in ("balanced_accuracy", "f1")

    @property
    def error_name(self) -> str:
        names = {"accuracy": "Error", "balanced_accuracy": "Balanced error", "f1": "1 − macro F1"}
        return names.get(self.name) or "1 − " * (not self.is_a_loss) + NAMES[self.name]

    def losses(self, truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        """Return each row's loss. The error rises with their mean; for F1, only roughly."""
        if self.needs_probabilities:
            return -np.log(np.maximum(predicted[np.arange(len(truth)), truth], 1e-15))
        if not self.is_for_classes:
            return np.abs(predicted - truth) ** (1 if self.name == "mae" else 2)
        if not self.is_balanced:
            return (predicted != truth).astype(np.float64)
        sizes = np.bincount(truth)
        return (predicted != truth) * (len(truth) / np.count_nonzero(sizes)) / sizes[truth]

    def error(self, truth: np.ndarray, predicted: np.ndarray) -> float:
        if self.name in FOR_PROBABILITIES[:2]:
            return 1 - float(
                ranking_scores(truth, predicted, np.ones((1, len(truth))))[self.name][0]
            )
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
        return error if self.is_a_loss else 1 - error

    def of(self, truth: np.ndarray, predicted: np.ndarray) -> float:
        if self.name == "accuracy":
            return float(np.mean(truth == predicted))
        return self.shown(self.error(truth, predicted))


def ranking_scores(
    truth: np.ndarray, probabilities: np.ndarray, weights: np.ndarray
) -> dict[str, np.ndarray]:
    """Return ROC AUC and average precision under each line of row weights.

    With two classes they are those of the rarer, and otherwise the mean of each against the rest.
    """
    classes, sizes = np.unique(truth, return_counts=True)
    found = []
    for label in classes[[1 - sizes.argmax()]] if len(classes) == 2 else classes:
        order = np.argsort(-probabilities[:, label], kind="stable")
        starts = np.flatnonzero(np.diff(probabilities[order, label], prepend=np.inf))
        hits, misses = (
            np.add.reduceat(weights[:, order] * side, starts, axis=1)
            for side in (truth[order] == label, truth[order] != label)
        )
        above, wrong = hits.cumsum(axis=1), misses.cumsum(axis=1)
        pairs, precisions = above[:, -1] * wrong[:, -1], above / np.maximum(above + wrong, 1e-300)
        area = np.where(
            pairs > 0, (misses * (above - hits / 2)).sum(1) / np.maximum(pairs, 1e-300), 0.5
        )
        found.append([area, (hits * precisions).sum(1) / np.maximum(above[:, -1], 1e-300)])
    return dict(zip(FOR_PROBABILITIES, np.mean(found, axis=0), strict=False))


def formatted(name: str, value: float) -> str:
    if name in FOR_CLASSES:
        return (
            f"{round(value, 9) + 1e-12:.1%}"  # Two sums of the same share may differ in a last bit.
        )
    if name in ("r2", *FOR_PROBABILITIES) and abs(value) < 100:
        return f"{value:z.3f}"
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:z.4g}"
