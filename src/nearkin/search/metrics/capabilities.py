"""What each metric can do. Other code asks this, and never tests a metric's name."""

from dataclasses import dataclass
from typing import Any, Literal

BOOLEAN = ("dice", "jaccard", "rogerstanimoto", "russellrao", "sokalsneath", "yule")
ALIASES = {
    "cityblock": "manhattan",
    "infinity": "chebyshev",
    "l1": "manhattan",
    "l2": "euclidean",
    "p": "minkowski",
    "sokalmichener": "rogerstanimoto",
}


@dataclass(frozen=True)
class Capabilities:
    takes_categories: bool = False
    takes_strings: bool = False  # and asks only whether values are equal, so all are codes
    sequences: Literal["series", "strings"] | None = None  # if a row is one of those
    takes_p: bool = False
    allows_nan: bool = False
    is_precomputed: bool = False
    is_similarity: bool = False  # 1 − distance is one
    is_signed: bool = False  # It may be negative, and a row need not be its own nearest.
    is_squared: bool = False  # It grows with the square of a change in the rows.
    ties_at_zero: bool = False  # Rows that differ can be at distance 0.
    needs_raw_values: bool = False  # Scaling or projecting the columns would spoil it.
    estimates: Literal["ranges", "variances", "covariance"] | None = None  # from the rows

    @property
    def has_coordinates(self) -> bool:
        """Say whether rows are complete numbers, through which a plane can be fitted."""
        is_other = self.takes_categories or self.sequences or self.is_precomputed
        return not (is_other or self.allows_nan)


_ANGULAR = Capabilities(is_similarity=True, is_squared=True, ties_at_zero=True)
_KNOWN = {
    **dict.fromkeys(BOOLEAN, Capabilities(needs_raw_values=True)),
    "correlation": _ANGULAR,
    "cosine": _ANGULAR,
    "dtw": Capabilities(sequences="series", needs_raw_values=True),
    "gower": Capabilities(
        takes_categories=True, allows_nan=True, needs_raw_values=True, estimates="ranges"
    ),
    "hamming": Capabilities(takes_categories=True, takes_strings=True, needs_raw_values=True),
    "haversine": Capabilities(needs_raw_values=True),
    "inner_product": Capabilities(is_signed=True, needs_raw_values=True),
    "jaccard": Capabilities(is_similarity=True, needs_raw_values=True),
    "levenshtein": Capabilities(sequences="strings", needs_raw_values=True),
    "mahalanobis": Capabilities(estimates="covariance"),
    "minkowski": Capabilities(takes_p=True),
    "nan_euclidean": Capabilities(allows_nan=True),
    "precomputed": Capabilities(is_precomputed=True),
    "seuclidean": Capabilities(estimates="variances"),
    "sqeuclidean": Capabilities(is_squared=True),
}
_PLAIN = Capabilities()
SIMILARITIES = tuple(name for name, known in _KNOWN.items() if known.is_similarity)


def capabilities_of(metric: Any) -> Capabilities:
    """Take a metric as the user gave it. A function, or an unknown name, has none."""
    return _KNOWN.get(ALIASES.get(metric, metric), _PLAIN) if isinstance(metric, str) else _PLAIN
