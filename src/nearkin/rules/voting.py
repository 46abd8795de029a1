"""The decision rule for classes."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nearkin.kernels.rules.votes import NO_CLASS, Neighborhoods, argmax_votes, sum_votes
from nearkin.utils.checks import check_choice, check_count
from nearkin.utils.errors import InputError
from nearkin.utils.locks import cached_property


@dataclass(frozen=True, eq=False)
class ClassVote:
    """One output's labels, and how votes for them are counted."""

    classes: np.ndarray
    codes: np.ndarray  # each row's place in `classes`
    row_weights: np.ndarray
    class_weight: Any = None
    tie_break: str = "first"
    alert_class: Any = None
    alert_count: int = 1
    known_sizes: np.ndarray | None = None  # of the classes, if these rows are only some of all

    def __post_init__(self) -> None:
        check_choice("tie_break", self.tie_break, ("first", "nearest"))
        check_count("alert_count", self.alert_count)
        _ = self.divisors, self._alert  # Working these out checks them.

    def code_of(self, label: Any, name: str) -> int:
        matches = [code for code, known in enumerate(self.classes.tolist()) if known == label]
        if not matches:
            raise InputError(
                f"{name} names {label!r}, which is not among the classes {self.classes}"
            )
        return matches[0]

    @cached_property
    def sizes(self) -> np.ndarray:
        if self.known_sizes is not None:
            return self.known_sizes
        weights = self.row_weights if len(self.row_weights) else None
        return np.bincount(self.codes, weights, len(self.classes)).astype(np.float64)

    @cached_property
    def divisors(self) -> np.ndarray:
        """Totals are divided, and only at the end, so that 1 of 3 ties exactly with 2 of 6."""
        divisors = np.ones(len(self.classes))
        if isinstance(self.class_weight, dict):
            for label, weight in self.class_weight.items():
                if not 0 < weight < np.inf:
                    raise InputError(f"class_weight for {label!r} must be above 0, not {weight!r}")
                divisors[self.code_of(label, "class_weight")] = 1 / weight
        elif isinstance(self.class_weight, str) and self.class_weight == "balanced":
            divisors = np.where(self.sizes > 0, self.sizes, 1)
        elif self.class_weight is not None:
            raise InputError(
                f"class_weight must be None, 'balanced' or a dict, not {self.class_weight!r}"
            )
        return divisors

    @cached_property
    def _alert(self) -> int:
        return (
            NO_CLASS if self.alert_class is None else self.code_of(self.alert_class, "alert_class")
        )

    def winners(self, neighborhoods: Neighborhoods, votes: np.ndarray) -> np.ndarray:
        """Return class numbers. A query with no voters gets the class that guessing would name."""
        winners, scratch = (
            np.empty(len(neighborhoods.starts), np.int64),
            np.zeros(len(self.classes)),
        )
        rule = self.tie_break == "nearest", self._alert, int(self.alert_count)
        codes, divisors = self.codes, self.divisors
        if not argmax_votes(neighborhoods, votes, codes, divisors, *rule, scratch, winners):
            guesses = np.where(
                np.arange(len(self.classes)) == self._alert, -1, self.sizes / self.divisors
            )
            winners[winners == NO_CLASS] = guesses.argmax()
        return winners

    def shares(self, neighborhoods: Neighborhoods, votes: np.ndarray) -> np.ndarray:
        """Return each class's share of the vote. Where there are no voters, all the rows vote."""
        totals = np.zeros((len(neighborhoods.starts), len(self.classes)))
        sum_votes(neighborhoods, votes, self.codes, totals)
        if self.class_weight is not None:
            totals /= self.divisors
        sums = np.einsum("ij->i", totals)
        if not sums.all():
            totals[sums == 0] = everyone = self.sizes / self.divisors
            sums[sums == 0] = everyone.sum()
        return np.divide(totals, sums[:, None], out=totals)
