"""The default study beside CatBoost's defaults, and what its model costs and shows in use."""

import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from scipy.stats import gmean

import nearkin
from benchmarks.data import path_of

_QUANTITIES = ("ames", "computers", "concrete", "deliveries", "diamonds", "hotel")


def _timed(work, *arguments, **options):
    start = time.perf_counter()
    return work(*arguments, **options), time.perf_counter() - start


def _catboost(X, y, X_test, is_classes):
    from catboost import CatBoostClassifier, CatBoostRegressor

    words = dict.fromkeys(X.select_dtypes(exclude="number"), "")
    kind = CatBoostClassifier if is_classes else CatBoostRegressor
    model = kind(cat_features=[*words], verbose=False, allow_writing_files=False)
    return model.fit(X.fillna(words), y), X_test.fillna(words)


def _errors(model, X, y, is_classes):
    """Return the error rate and the Brier score, or the RMSE alone."""
    predicted = model.predict(X).ravel()
    if not is_classes:
        return np.array([np.sqrt(np.mean((predicted - y) ** 2)), np.nan])
    y = y.to_numpy().astype(str)
    misses = model.predict_proba(X) - (y[:, None] == model.classes_.astype(str))
    return np.array([np.mean(predicted.astype(str) != y), np.square(misses).sum(axis=1).mean()])


def _likeness(model, X, queries):
    """Place the five first voters in Gower distance: 0 is the truly nearest rows, 1 random ones."""
    columns = X.columns[model.feature_importances_ >= 0.02]
    distances = np.zeros((len(queries), len(X)))
    for name in columns:
        ours, theirs = queries[name].to_numpy()[:, None], X[name].to_numpy()
        if pd.api.types.is_numeric_dtype(X[name]) and theirs.dtype != bool:
            distances += np.nan_to_num(abs(ours - theirs) / (X[name].max() - X[name].min()))
        else:
            distances += ours != theirs
    voters = model.explain(queries).query("rank <= 5")
    nearest = np.sort(distances)[:, :5].mean()
    shown = distances[voters["query"], voters["neighbor"] - 1].mean()
    return (shown - nearest) / (distances.mean() - nearest)


def _table(folder):
    train, test = (pd.read_csv(folder / f"{part}.csv") for part in ("train", "test"))
    X, y, X_test, y_test = (p for t in (train, test) for p in (t.iloc[:, :-1], t.iloc[:, -1]))
    is_classes = folder.name not in _QUANTITIES
    task, score = ("classification", "accuracy") if is_classes else ("regression", "rmse")
    options = {"test": folder / "test.csv", "group": "none", "task": task, "score": score}
    found, seconds = _timed(nearkin.study, folder / "train.csv", train.columns[-1], **options)
    (peer, filled), peer_seconds = _timed(_catboost, X, y, X_test, is_classes)
    error, brier = _errors(found.model, X_test, y_test, is_classes) / _errors(
        peer, filled, y_test, is_classes
    )
    rows = X_test[:200].to_dict("records")
    return {
        "error": error,
        "Brier": brier,
        "seconds": seconds,
        "CatBoost's seconds": peer_seconds,
        "ms a row": 1000 * np.median([_timed(found.model.predict, row)[1] for row in rows]),
        "seconds for 100,000": _timed(found.model.predict, X_test.sample(100_000, replace=True))[1],
        "likeness": _likeness(found.model, X, X_test[:200]),
    }


def _suite():
    tables = []
    for folder in sorted(path for path in path_of("suite").iterdir() if path.is_dir()):
        with warnings.catch_warnings(action="ignore"):  # of categories that training lacked
            tables.append(figures := _table(folder))
        yield f"Suite, {folder.name}", "; ".join(f"{k} {v:.3g}" for k, v in figures.items())
    means = pd.DataFrame(tables)[["error", "Brier"]].agg(gmean, nan_policy="omit")
    yield "Suite, over CatBoost's", f"error {means['error']:.3f}, Brier score {means['Brier']:.3f}"


def _photographs():
    table, images = path_of("ham10000/HAM10000_metadata.csv"), path_of("ham10000/images")
    model = nearkin.study(table, "dx", images=images).model
    with tempfile.TemporaryDirectory() as folder:
        for path in path_of("photos").glob("*.jpg"):
            Image.open(path).resize((200, 150)).save(Path(folder, path.name), quality=75)
        changed = np.mean(model.predict(path_of("photos")) != model.predict(folder))
    yield "Photographs saved at 200 × 150, quality 75", f"{changed:.1%} of the predictions change"


STUDIES = {"Suite beside CatBoost": _suite, "Photographs saved again": _photographs}
