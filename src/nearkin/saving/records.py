"""The closed list of what a file can hold, and the data that stands for each kind.

The names of kinds and fields are the file format. A change to them needs a new version.
"""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn import preprocessing
from sklearn.base import is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from nearkin.estimators import classification, regression, unsupervised
from nearkin.estimators.base import NeighborsBase, on_snapshot
from nearkin.estimators.impute import KNNImputer
from nearkin.estimators.model_selection import cv
from nearkin.estimators.recommender import KNNRecommender
from nearkin.estimators.supervised import Predictor
from nearkin.features.steps.base import Step
from nearkin.rules.conformal import Calibration
from nearkin.rules.weighting import checked_row_weights
from nearkin.saving.codec import Record
from nearkin.saving.estimators import ATTRIBUTES, job_fields, restore_job
from nearkin.saving.indexes import index_fields
from nearkin.search.index import Index
from nearkin.studies.auto import AutoKNNClassifier, AutoKNNRegressor, around
from nearkin.studies.model import StudyModel
from nearkin.utils.errors import InputError

_ESTIMATORS: dict[str, Any] = {
    "NearestNeighbors": unsupervised.NearestNeighbors,
    "KNeighborsTransformer": unsupervised.KNeighborsTransformer,
    "RadiusNeighborsTransformer": unsupervised.RadiusNeighborsTransformer,
    "KNeighborsClassifier": classification.KNeighborsClassifier,
    "RadiusNeighborsClassifier": classification.RadiusNeighborsClassifier,
    "KNeighborsRegressor": regression.KNeighborsRegressor,
    "RadiusNeighborsRegressor": regression.RadiusNeighborsRegressor,
    "KNeighborsClassifierCV": cv.KNeighborsClassifierCV,
    "KNeighborsRegressorCV": cv.KNeighborsRegressorCV,
    "KNNImputer": KNNImputer,
    "KNNRecommender": KNNRecommender,
    **{cls.__name__: cls for cls in ATTRIBUTES},
}
_AUTO: dict[str, Any] = {cls.__name__: cls for cls in (AutoKNNClassifier, AutoKNNRegressor)}
_SCALERS = {
    name: getattr(preprocessing, name)
    for name in ("MaxAbsScaler", "MinMaxScaler", "Normalizer", "RobustScaler", "StandardScaler")
}
_KINDS = {cls: kind for kind, cls in _ESTIMATORS.items()}
_COLUMNS = {"columns": "n_features_in_", "column_names": "feature_names_in_"}
_RESULTS = ("best_index", "baseline_score", "curve_indices", "n_splits")


def to_record(value: Any, name: str, is_top: bool = False) -> Any:
    """Replace our objects by records. Anything else is left for the storage to take or refuse."""
    fields: dict[str, Any]
    if isinstance(value, Index) and value.is_sharded:
        raise InputError(f"cannot save {name}: its rows are on Dask. Keep the data, and fit again")
    if type(value) is Index:
        kind, fields = "Index", index_fields(value)
    elif type(value) in _KINDS:
        kind, fields = _KINDS[type(value)], _estimator_fields(value)
    elif type(value) is StudyModel:
        steps = [step.saved() for step in value.steps]
        kind, fields = "StudyModel", vars(value) | {"steps": steps}
    elif type(value) in _AUTO.values():
        kind, fields = type(value).__name__, _auto_fields(value)
    elif type(value) is Pipeline:
        kind, fields = "Pipeline", {"steps": [list(step) for step in value.steps]}
    elif type(value) in _SCALERS.values() and not is_top:
        fitted = {key: each for key, each in vars(value).items() if key.endswith("_")}
        kind, fields = type(value).__name__, {"parameters": value.get_params(), "fitted": fitted}
    elif is_top:
        raise InputError(
            f"cannot save {name}: it is not an Index, a nearkin estimator or a Pipeline"
        )
    elif name == "metric" and callable(value):
        return Record("function", {"name": getattr(value, "__name__", type(value).__name__)})
    elif hasattr(value, "to_numpy"):  # A frame or a column, given as a parameter.
        return value.to_numpy()
    elif isinstance(value, dict):
        return {key: to_record(item, key) for key, item in value.items()}
    elif type(value) in (list, tuple):
        return type(value)(to_record(item, name) for item in value)
    else:
        return value
    return Record(kind, to_record(fields, name))


@on_snapshot
def _auto_fields(model: Any) -> dict[str, Any]:
    names = getattr(model, "feature_names_in_", None)
    columns = {
        "names": None if names is None else names.tolist(),
        "width": getattr(model, "n_features_in_", 0),
    }
    return {"parameters": model.get_params(), "model": getattr(model, "_model", None), **columns}


@on_snapshot
def _estimator_fields(model: Any) -> dict[str, Any]:
    parameters, is_selection = model.get_params(deep=False), hasattr(model, "select")
    parameters.pop("device", None)  # It belongs to the machine, so `load` is told.
    # A splitter or a scorer is code, and the chosen model has no more use for it.
    for name, plain in (("cv", Integral), ("scoring", str)) if is_selection else ():
        parameters[name] = parameters[name] if isinstance(parameters[name], plain) else None
    try:
        check_is_fitted(model)
    except NotFittedError:
        return {"parameters": parameters, "fitted": None}
    if is_selection:
        return {"parameters": parameters, "fitted": _selection_fields(model)}
    fitted = {name: getattr(model, attribute, None) for name, attribute in _COLUMNS.items()}
    if isinstance(model, NeighborsBase):
        fitted["index"] = to_record(model._index, type(model).__name__)
    fitted |= _target_fields(model) if isinstance(model, Predictor) else job_fields(model)
    return {"parameters": parameters, "fitted": fitted}


def _target_fields(model: Any) -> dict[str, Any]:
    """Targets and weights have an entry for every id. That of a removed row is blanked."""
    is_live = np.zeros(model._index.next_id, bool)
    is_live[model._index.ids] = True
    weights: dict[str, Any] = {
        "sample_weight": model._row_weights if len(model._row_weights) else None
    }
    if calibrations := model._remembered.get("calibrations"):
        weights["calibrations"] = [each._asdict() for each in calibrations]
    if is_classifier(model):
        return weights | {
            "outputs": [
                {"classes": classes, "codes": codes * is_live} for classes, codes in model._labels
            ]
        }
    return weights | {"targets": model._shaped(np.where(is_live, model._targets, 0).T)}


def _selection_fields(model: Any) -> dict[str, Any]:
    best = model.best_estimator_
    preprocessor, best = (best[0], best[1]) if isinstance(best, Pipeline) else (None, best)
    results = {
        key: column for key, column in model.cv_results_.items() if not key.startswith("param_")
    }
    return {"preprocessor": preprocessor, "model": best, "results": results} | {
        name: getattr(model, f"{name}_") for name in _RESULTS
    }


def restored(kind: str, fields: dict[str, Any], device: str) -> Any:
    """Return the model of a record whose fields have been restored."""
    if kind == "StudyModel":
        steps = tuple(Step.restored(step) for step in fields["steps"])
        return StudyModel(**dict[str, Any](fields, steps=steps))
    if kind == "Pipeline":
        return Pipeline([tuple(step) for step in fields["steps"]])
    if kind in _SCALERS:
        scaler = _SCALERS[kind](**fields["parameters"])
        vars(scaler).update({k: v for k, v in fields["fitted"].items() if k.endswith("_")})
        return scaler
    if kind in _AUTO:
        auto = _AUTO[kind](**fields["parameters"])
        if fields["model"] is not None:
            auto._set_model(fields["model"], fields["names"], fields["width"])
        return auto
    model = _ESTIMATORS[kind](**fields["parameters"])
    if hasattr(model, "device"):
        model.device = device
    if fields["fitted"] is not None:
        _restore_fit(model, fields["fitted"])
    return model


def with_estimator(found: Any) -> Any:
    """Format 1 has a study's model with no estimator round it."""
    return around(found) if isinstance(found, StudyModel) else found


def _restore_fit(model: Any, fitted: dict[str, Any]) -> None:
    if "results" in fitted:
        model._set_best(fitted["preprocessor"], fitted["model"])
        model._set_results(fitted["results"], *(fitted[name] for name in _RESULTS))
        return
    for name, attribute in _COLUMNS.items():
        if fitted[name] is not None:
            setattr(model, attribute, fitted[name])
    if isinstance(model, NeighborsBase):
        model._set_index(index := fitted["index"])
        has_columns = not (index.capabilities.sequences or index.capabilities.takes_strings)
        if has_columns and fitted["columns"] not in (None, index.n_columns):
            raise InputError("the number of columns does not match the rows")
    (_restore_targets if isinstance(model, Predictor) else restore_job)(model, fitted)


def _restore_targets(model: Any, fitted: dict[str, Any]) -> None:
    """Kernels index these arrays unchecked, so they are checked here as `fit` would."""
    count = model._index.next_id
    if is_classifier(model):
        labels = [(output["classes"], np.array(output["codes"])) for output in fitted["outputs"]]
        for classes, codes in labels:
            if (
                codes.shape != (count,)
                or codes.dtype.kind not in "iu"
                or not 0 <= codes.min() <= codes.max() < len(classes)
            ):
                raise InputError("the labels do not match the rows")
        model._set_labels(labels)
    else:
        model._fit_targets(fitted["targets"])
        if model._targets.shape[1] != count:
            raise InputError("the targets do not match the rows")
    weights = fitted["sample_weight"]
    model._set_row_weights(checked_row_weights(weights, count))
    model._fit_rule()
    if "calibrations" in fitted:  # Those of a cross-validation cannot be worked out again.
        model._remembered["calibrations"] = [Calibration(**own) for own in fitted["calibrations"]]
