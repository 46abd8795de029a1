"""The candidates of each stage of the search. A stage varies the best pipeline so far in one
way."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from nearkin.features.config import PipelineConfig
from nearkin.features.options import Reduction, Scale
from nearkin.features.series import FORMS
from nearkin.features.steps.imputation import MOST_DONORS
from nearkin.features.steps.numeric import knee_of
from nearkin.search.metrics.capabilities import capabilities_of
from nearkin.studies.data.dataset import Dataset
from nearkin.studies.settings import Settings
from nearkin.studies.tuning.vote_params import VoteParams
from nearkin.studies.tuning.warping import warped

_MOST_IMPUTED_PAIRS = 2e8
_WIDEST_LOCAL_LINEAR = 40  # for a local linear fit
_FEWEST_ROWS_TO_LEARN = 50
_FEWEST_ROWS_FOR_SPACES, _ROWS_FOR_SPACES_ALONE = 100, 600


@dataclass(frozen=True)
class SearchSpace:
    """What the user has fixed is never varied."""

    data: Dataset
    settings: Settings

    def _among(self, name: str, *choices: Any) -> tuple[Any, ...]:
        """The first choice is the textbook's."""
        if (fixed := getattr(self.settings, name)) is not None:
            return (fixed,)
        return choices[:1] if self.settings.textbook else choices

    def _config(self, features: tuple[str, ...], scale: Scale) -> PipelineConfig:
        settings, config = self.settings, PipelineConfig(features)
        is_angular = config.has_terms or (settings.weights or "").startswith("similarity")
        metric = settings.metric or ("cosine" if is_angular else "euclidean")
        impute = "median" if config.is_sparse and settings.impute == "knn" else settings.impute
        reduce = settings.reduce or "none"
        amount = {"select": 10, "pca": 10, "lda": 0.1}.get(reduce)
        return PipelineConfig(
            features,
            settings.scale or scale,
            impute or "median",
            reduce,
            settings.components or amount,
            metric,
        )

    def _usual(self, features: tuple[str, ...]) -> PipelineConfig:
        """Pixels share one unit, and so do an embedding's numbers."""
        has_units = {"columns", "descriptors"} & set(features)
        return self._config(features, "standard" if has_units else "none")

    @property
    def _must_warp(self) -> bool:
        is_named = capabilities_of(self.settings.metric).sequences == "series"
        return is_named or self.settings.window is not None

    def first(self) -> PipelineConfig:
        config = self._config(self.data.views[0], "none")
        if self._must_warp:
            return warped(self.data, self.settings, config.features[0]) or config
        if config.learns_space:
            view = space_config(self.data, self.settings.features is None).features
            return replace(config, features=view)
        return config

    def each(self) -> list[tuple[str, Callable[[PipelineConfig, int], Iterator[PipelineConfig]]]]:
        """A stage is given the best pipeline, and the number of its features before reduction."""
        if self._must_warp and not self.settings.textbook:
            return [("Warping", self._warping)]
        if (
            self.settings.textbook
            or self.first().learns_space
            or capabilities_of(self.settings.metric).needs_raw_values
        ):
            return []
        stages = [("Features", self._features), ("Scaling", self._scaling)]
        linear = [
            ("Gaps", self._gaps),
            ("Selection and projection", self._projections),
            ("Learned metric", self._learned),
        ]
        # With enough rows, the non-linear space does all that these do, and they cost as much
        # again.
        stages += (
            linear
            if len(self.data.train) < _ROWS_FOR_SPACES_ALONE or not self._may_learn_space
            else []
        )
        stages += [("Distance", self._distances), ("Warping", self._warping)]
        return [*stages, ("Learned space", self._spaces)]

    def _warping(self, best: PipelineConfig, width: int) -> Iterator[PipelineConfig]:
        given = self.settings
        is_free = not (given.metric or given.reduce or given.scale or given.resample)
        is_free &= given.aggregate != "linear" and not (given.weights or "").startswith(
            "similarity"
        )
        for form in FORMS if is_free or self._must_warp else ():
            if form in self.data.parts and (config := warped(self.data, given, form)):
                yield config

    @property
    def _may_learn_space(self) -> bool:
        """It takes the columns as they are, so the user's own way to prepare them rules it out."""
        given, is_dense = (
            self.settings,
            any(not PipelineConfig(v).is_sparse for v in self.data.views),
        )
        is_free = not (given.reduce or given.scale or given.impute or given.metric)
        is_free &= not (given.weights or "").startswith("similarity")
        return is_free and is_dense and len(self.data.train) >= _FEWEST_ROWS_FOR_SPACES

    def _spaces(self, best: PipelineConfig, width: int) -> Iterator[PipelineConfig]:
        if self._may_learn_space:
            yield space_config(self.data, self.settings.features is None)

    def _features(self, best: PipelineConfig, width: int) -> Iterator[PipelineConfig]:
        return map(self._usual, self.data.views if self.data.views[1:] else [])

    def _numbers(self, best: PipelineConfig) -> list[np.ndarray]:
        sources = self.data.parts["columns"] if "columns" in best.features else []
        return [self.data.train.values[s] for s in sources if s.kind.endswith("number")]

    def _is_skewed(self, best: PipelineConfig) -> bool:
        return any(knee_of((some := c[:50_000])[~np.isnan(some)]) for c in self._numbers(best))

    def _scaling(self, best: PipelineConfig, width: int) -> Iterator[PipelineConfig]:
        scales: list[Scale] = []
        if self._numbers(best):
            others = ["minmax", "robust"] * (
                len(self.data.train) < _ROWS_FOR_SPACES_ALONE or not self._may_learn_space
            )
            scales = ["standard", *others, "none", *["log"] * self._is_skewed(best)]  # type: ignore[list-item]
        elif set(best.features) - {"columns", "words", "letters"}:
            scales = ["standard", "none"]
        return (replace(best, scale=scale) for scale in self._among("scale", *scales))

    def _gaps(self, best: PipelineConfig, width: int) -> Iterator[PipelineConfig]:
        columns, rows = self._numbers(best), len(self.data.train)
        incomplete = np.count_nonzero(sum(np.isnan(column) for column in columns))
        if incomplete and self.settings.impute is None:
            yield from (replace(best, impute="mean"), replace(best, impute="flagged"))
            pairs = incomplete * min(rows, MOST_DONORS) * max(1, width / 20)
            if best.features == ("columns",) and pairs <= _MOST_IMPUTED_PAIRS:
                yield replace(best, impute="knn")

    def _reduced(
        self, best: PipelineConfig, reduce: Reduction, *amounts: Any
    ) -> Iterator[PipelineConfig]:
        if self.settings.reduce in (None, reduce) and not self.settings.components:
            # Unscaled columns may have won only because noise hid the better choice.
            scale = self._usual(best.features).scale if best.scale == "none" else best.scale
            for amount in dict.fromkeys(amounts):
                yield replace(best, scale=scale, reduce=reduce, amount=amount)

    def _projections(self, best: PipelineConfig, width: int) -> Iterator[PipelineConfig]:
        is_table = "columns" in best.features
        if self.settings.reduce == "select" or (width >= 6 and is_table and not best.is_sparse):
            yield from self._reduced(best, "select", *(max(2, width // n) for n in (2, 4, 16)))
        if self.settings.reduce == "pca" or (width >= 16 and not best.is_sparse):
            amounts = min(max(1, width // 2), 64), min(max(2, width // 6), 24)
            yield from self._reduced(best, "pca", *amounts)
        # With few classes, neighbours in a table would agree in their discriminants and nothing
        # else.
        if self.data.target.names and width > 1 and (not is_table or self.settings.reduce == "lda"):
            # Features that lose as they are may win once the noise in them is dropped.
            others = [
                self._usual(v) for v in self.data.views if v not in (best.features, ("pixels",))
            ]
            for config in (best, *others):
                if not config.is_sparse or self.settings.reduce == "lda":
                    yield from self._reduced(config, "lda", *(0.03, 0.3) if width > 30 else (0.03,))

    def _learned(self, best: PipelineConfig, width: int) -> Iterator[PipelineConfig]:
        if best.is_sparse or width < 2 or len(self.data.train) < _FEWEST_ROWS_TO_LEARN:
            return
        if "columns" in best.features:
            yield from self._reduced(best, "diagonal", None)
        yield from self._reduced(best, "learned", None)
        # A learned metric undoes any other scaling. After logarithms, it can form ratios.
        if self.settings.scale is None and self._is_skewed(best):
            other = replace(best, scale="standard" if best.scale == "log" else "log")
            yield from self._reduced(other, "learned", None)

    def _distances(self, best: PipelineConfig, width: int) -> Iterator[PipelineConfig]:
        # Documents are all of one length, so Euclidean distance would order them as cosine does.
        is_text = set(best.features) <= {"words", "letters"} and best.reduce == "none"
        if not (is_text or (self.settings.weights or "").startswith("similarity")):
            metrics = ["euclidean", "cosine", *["manhattan"] * (not best.has_terms)]
            yield from (replace(best, metric=m) for m in self._among("metric", *metrics))

    def votes(self, config: PipelineConfig, all_of_them: bool = False) -> list[VoteParams]:
        """Return the rules to try at each k, the textbook's first. Their own k means nothing."""
        weights = ["uniform", "distance^2", "triangular"]
        weights += ["distance", "gaussian", "triweight"] * all_of_them
        if config.learns_space:
            # The network is trained for the first. With 1 / d, a twin would take the whole vote.
            weights = ["exponential", "triweight"]
        if capabilities_of(config.metric).is_similarity and config.is_sparse:
            weights += [
                "similarity^2",
                "similarity^4",
                *["similarity", "similarity^8"] * all_of_them,
            ]
        is_balanced = self.data.score.is_balanced and self.settings.alert_class is None
        balancing = self._among("class_weight", "none", *["balanced"] * is_balanced)
        medians = ["median"] * (all_of_them or self.data.score.name == "mae")
        aggregates = (
            (None,) if self.data.target.names else self._among("aggregate", "mean", *medians)
        )
        if aggregates == ("linear",) and not all_of_them:
            aggregates = ("mean",)  # It is too slow to choose a recipe with.
        return [
            VoteParams(1, weight, None if balance == "none" else balance, aggregate)
            for weight, aggregate, balance in product(
                self._among("weights", *weights), aggregates, balancing
            )
        ]

    def local_linear_fits(self, config: PipelineConfig, width: int) -> list[VoteParams]:
        """Return the rules with a local linear fit, if that may be tried."""
        is_narrow = (
            width <= _WIDEST_LOCAL_LINEAR
            and not (config.is_sparse or config.learns_space)
            and capabilities_of(config.metric).has_coordinates
        )
        if self.data.target.names or "linear" not in self._among(
            "aggregate", "mean", *["linear"] * is_narrow
        ):
            return []
        return [
            VoteParams(1, weights, None, "linear")
            for weights in self._among("weights", "triangular")
        ]


def space_config(data: Dataset, adds_encoded: bool = True) -> PipelineConfig:
    """Return the non-linear space on the richest dense features. Text comes in by its encoding."""
    dense = [view for view in data.views if not PipelineConfig(view).is_sparse] or data.views
    view = max(dense, key=lambda view: ("pixels" not in view, len(view)))
    has_encoded = adds_encoded and "encoded" in data.parts and "columns" in view
    return PipelineConfig((*view, *["encoded"] * has_encoded), reduce="nonlinear")
