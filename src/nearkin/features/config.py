"""The settings that a study chooses among, and how the report names them."""

from dataclasses import dataclass, replace

from nearkin.features.options import Imputation, Reduction, Scale
from nearkin.search.metrics.capabilities import capabilities_of

_PARTS = {
    "columns": "the columns",
    "words": "TF-IDF of words",
    "letters": "TF-IDF of runs of letters",
    "encoded": "what words and rare categories say of the target",
    "sparse": "the sparse features",
    "series": "the series",
    "normalised": "z-normalised series",
    "differences": "the series' differences",
    "slopes": "z-normalised differences",
    "strings": "the strings",
    "grey": "grey pixels",
    "pixels": "colour pixels at 28 × 28",
    "descriptors": "colour and texture descriptors",
    "embedding": "the embedding",
}
SCALES = {
    "standard": "standardised",
    "minmax": "scaled from 0 to 1",
    "robust": "scaled by median and quartiles",
    "log": "standardised with logarithms of skewed columns",
    "none": "unscaled",
}
IMPUTATIONS = {
    "median": "gaps filled with the median",
    "mean": "gaps filled with the mean",
    "flagged": "gaps filled with the median and flagged",
    "knn": "gaps filled from the nearest rows",
}
_REDUCTIONS = {
    "select": "the best {:g} features",
    "pca": "{:g} principal components",
    "lda": "LDA with shrinkage {:g}",
    "diagonal": "learned feature weights",
    "learned": "a learned metric",
    "trees": "a space learned by trees",
    "network": "a space learned by a network",
    "nonlinear": "a learned non-linear space",
}


@dataclass(frozen=True)
class PipelineConfig:
    """How rows become vectors, and the distance between those."""

    features: tuple[str, ...]
    scale: Scale = "none"
    impute: Imputation = "median"
    reduce: Reduction = "none"
    amount: float | None = None  # of features to keep, or of shrinkage
    metric: str = "euclidean"
    window: float | None = None  # of time warping

    @property
    def is_sparse(self) -> bool:
        """Say whether the features are, before they are reduced."""
        return self.has_terms or "sparse" in self.features

    @property
    def has_terms(self) -> bool:
        return bool({"words", "letters", "grams"} & set(self.features))

    @property
    def learns_space(self) -> bool:
        """Such a space takes the columns as they are: unscaled, with gaps, categories as codes."""
        return self.reduce in ("trees", "network", "nonlinear")

    @property
    def compares_codes(self) -> bool:
        """With 0/1 features, these metrics would count a mismatch twice."""
        return capabilities_of(self.metric).takes_categories

    @property
    def takes_sequences(self) -> bool:
        return bool(capabilities_of(self.metric).sequences)

    def unreduced(self) -> PipelineConfig:
        """Return the pipeline of the features alone, which many candidates share."""
        if self.learns_space:
            return replace(self, metric="euclidean")
        metric = self.metric if capabilities_of(self.metric).needs_raw_values else "euclidean"
        return replace(self, reduce="none", amount=None, metric=metric)

    def in_words(self) -> list[str]:
        words = [" and ".join(_PARTS[part] for part in self.features)]
        if self.takes_sequences:
            unit = "" if self.window is None or 0 < self.window < 1 else " steps"
            within = "" if self.window is None else f" with a window of {self.window:g}{unit}"
            return [*words, f"{self.metric} distance{within}"]
        if set(self.features) - {"words", "letters"} and not self.learns_space:
            words.append(SCALES[self.scale])
        if self.impute != "median":
            words.append(IMPUTATIONS[self.impute])
        if self.reduce != "none":
            words.append(_REDUCTIONS[self.reduce].format(self.amount))
        return [*words, f"{self.metric} distance"]
