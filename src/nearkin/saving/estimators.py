"""What is saved of the estimators that are more than an index with targets."""

from dataclasses import fields
from typing import Any

import numpy as np
from scipy import sparse

from nearkin.estimators.impute import KNNImputer
from nearkin.estimators.metric_learner import MetricLearner
from nearkin.estimators.outliers.knn import KNNOutlierDetector
from nearkin.estimators.outliers.lof import LocalOutlierFactor
from nearkin.estimators.recommender import KNNRecommender
from nearkin.estimators.resampling.over import ADASYN, SMOTE
from nearkin.estimators.resampling.under import (
    CondensedNearestNeighbour,
    EditedNearestNeighbours,
    TomekLinks,
)
from nearkin.rules.outliers.lof import ReachabilityDensities
from nearkin.rules.recommend.interactions import Interactions
from nearkin.rules.tables.schema import Schema
from nearkin.rules.tables.vocabulary import Vocabulary
from nearkin.utils.errors import InputError

_ADDED = {"strategy": "sampling_strategy_", "parents": "parents_", "steps": "steps_"}
_KEPT = {"strategy": "sampling_strategy_", "kept": "sample_indices_"}
_SCORED = {"k": "n_neighbors_", "offset": "offset_"}
# For each class, the file's name for each attribute that is saved as it is.
ATTRIBUTES: dict[type, dict[str, str]] = {
    MetricLearner: {"mean": "mean_", "components": "components_", "steps": "n_iter_"},
    SMOTE: _ADDED,
    ADASYN: _ADDED,
    EditedNearestNeighbours: _KEPT,
    TomekLinks: _KEPT,
    CondensedNearestNeighbour: _KEPT,
    KNNOutlierDetector: _SCORED | {"scores": "outlier_scores_", "centre": "_center"},
    LocalOutlierFactor: _SCORED | {"scores": "negative_outlier_factor_"},
}


def job_fields(model: Any) -> dict[str, Any]:
    if isinstance(model, KNNImputer):
        return {"rows": model._donors.numbers, "categories": model._layout.categories}
    if isinstance(model, KNNRecommender):
        tables = {"table": model._interactions.table, "similarities": model._top_n.similarities}
        return {"users": model.users_, "items": model.items_} | tables
    if isinstance(model, MetricLearner) and hasattr(model, "_space"):
        return {"space": model._space, "categories": model._categories}
    plain = {name: getattr(model, own) for name, own in ATTRIBUTES.get(type(model), {}).items()}
    return plain | (vars(model._densities) if isinstance(model, LocalOutlierFactor) else {})


def restore_job(model: Any, fitted: dict[str, Any]) -> None:
    """Kernels index some of these arrays unchecked, so those are checked here."""
    if isinstance(model, KNNImputer):
        rows, model._layout = np.array(fitted["rows"], np.float64), Schema(fitted["categories"])
        for cells, categories in zip(rows.T, model._layout.categories, strict=True):
            if categories is not None and ((cells < 0) | (cells >= len(categories))).any():
                raise InputError("a cell is none of its column's categories")
        model._set_rows(rows)
    elif isinstance(model, MetricLearner) and "space" in fitted:
        model._space, model._categories, model.n_iter_ = fitted["space"], fitted["categories"], 1
        return
    elif isinstance(model, KNNRecommender):
        users, items = fitted["users"], fitted["items"]
        count = len(items if model.kind == "item" else users)
        table, similarities = (
            sparse.csr_array(fitted[name], copy=True) for name in ("table", "similarities")
        )
        for matrix in (table, similarities):
            matrix.check_format()
        if (table.shape, similarities.shape) != ((len(users), len(items)), (count, count)) or not (
            similarities.data > 0
        ).all():
            raise InputError("the tables do not match the users and items")
        model._set_interactions(
            Interactions(Vocabulary(users), Vocabulary(items), table), similarities
        )
    elif isinstance(model, LocalOutlierFactor):
        model._densities = ReachabilityDensities(
            *(fitted[field.name] for field in fields(ReachabilityDensities))
        )
    for name, attribute in ATTRIBUTES.get(type(model), {}).items():
        setattr(model, attribute, fitted[name])
