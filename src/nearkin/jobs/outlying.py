"""Score how far each of a table's rows stands apart."""

import numpy as np
import polars as pl

from nearkin.estimators.distance_outliers import KNNOutlierDetector
from nearkin.estimators.local_outliers import LocalOutlierFactor
from nearkin.jobs import Output
from nearkin.jobs.comparing import Vectors, named
from nearkin.readers.errors import InputError, counted


def outliers(vectors: Vectors, method: str, k: int | None, share: float, device: str) -> Output:
    if not 0 < share <= 0.5:
        raise InputError(f"--contamination must be above 0 and at most 0.5, not {share}.")
    shared = {"metric": vectors.metric, "contamination": share, "device": device}
    if method == "lof":
        detector = LocalOutlierFactor(min(k or 20, max(1, len(vectors.table) - 1)), **shared)
        flags, scores = detector.fit_predict(vectors.matrix), -detector.negative_outlier_factor_
    else:
        by_distance = KNNOutlierDetector(k, method=method, **shared)
        flags, scores = by_distance.fit_predict(vectors.matrix), by_distance.outlier_scores_
    columns = {
        **named(vectors.table, "row", np.arange(len(scores))),
        "score": scores,
        "rank": np.argsort(np.argsort(-scores, kind="stable")) + 1,
        "outlier": flags < 0,
    }
    note = f"Flagged the {counted(int((flags < 0).sum()), 'row')} with the highest scores."
    return Output(pl.DataFrame(columns), [*vectors.notes, note])
