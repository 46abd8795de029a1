"""Score how far each of a table's rows stands apart."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from nearkin.jobs import Output
from nearkin.jobs.neighbors import Vectors, named
from nearkin.rules.outliers import knn_distance, lof
from nearkin.search.execution.queries import Stored
from nearkin.search.metrics.capabilities import capabilities_of
from nearkin.utils.errors import InputError, counted


def outliers(
    vectors: Vectors, method: str, k: int | None, share: float, device: str, ids: Sequence[str] = ()
) -> Output:
    if not 0 < share <= 0.5:
        raise InputError(f"--contamination must be above 0 and at most 0.5, not {share}.")
    if len(vectors.table) < 2:
        raise InputError(
            f"{vectors.table.name} has one row, and so none for it to stand apart from."
        )
    scores = _scores(vectors, method, k, device)
    is_outlier = -scores < knn_distance.offset_with_ties(-scores, share)
    columns = {
        **named(vectors.table, "row", np.arange(len(scores)), ids),
        "score": scores,
        "rank": np.argsort(np.argsort(-scores, kind="stable")) + 1,
        "outlier": is_outlier,
    }
    note = f"Flagged the {counted(int(is_outlier.sum()), 'row')} with the highest scores."
    last = np.sort(scores)[-max(1, round(share * len(scores)))]
    if (scores >= last).sum() > share * len(scores) + 1 - 1e-9 and (
        tied := scores == last
    ).sum() > 1:
        fate = "and all are flagged" if is_outlier[tied].all() else "too many to flag"
        note += f" At the cut, {tied.sum():,} rows have the same score, {fate}."
    return Output(pl.DataFrame(columns), [*vectors.notes, note])


def _scores(vectors: Vectors, method: str, k: int | None, device: str) -> np.ndarray:
    if method == "mahalanobis":
        if capabilities_of(vectors.metric).sequences:
            raise InputError(f"--method mahalanobis needs columns, and {vectors.metric} has none.")
        return knn_distance.center_of(vectors.matrix).search(vectors.matrix, 1)[0][:, 0]
    index = vectors.index(device)
    if index.capabilities.is_signed:
        raise InputError(f"Outliers need distances, and {index.metric_name} can be negative.")
    if method == "lof":
        found = index.search(None, min(k or lof.USUAL_K, len(index) - 1))
        return lof.ReachabilityDensities.of(index, *found)[1]
    k = k or knn_distance.usual_k(len(index))
    return knn_distance.from_neighbors(index, Stored(index.ids), k, method)
