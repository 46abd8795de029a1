"""The settings of the vote, and how the report names them."""

from dataclasses import dataclass

_AGGREGATES = {
    "mean": "the neighbours' mean",
    "median": "the neighbours' median",
    "linear": "a local linear fit",
}


@dataclass(frozen=True)
class VoteParams:
    """How neighbours become an answer."""

    k: int
    weights: str = "uniform"
    class_weight: str | None = None
    aggregate: str | None = None  # for quantities

    def in_words(self) -> list[str]:
        words = [f"k = {self.k}", f"{self.weights} weights"]
        if self.class_weight:
            words.append("votes divided by class share")
        if self.aggregate:
            words.append(_AGGREGATES[self.aggregate])
        return words
