"""The worst errors on the test rows, each beside the neighbours that caused it."""

import numpy as np

from nearkin.readers.media.images import thumbnail
from nearkin.rules.scores import formatted
from nearkin.studies.data.dataset import Dataset, Samples
from nearkin.studies.results import Example, Mistake
from nearkin.studies.tuning.validation import Tested

_MISTAKES, _CANDIDATES = 6, 2000
_CELLS, _CHARACTERS = 8, 240


def worst_mistakes(data: Dataset, tested: Tested) -> list[Mistake]:
    estimator, queries, predicted = tested.estimator, tested.queries, tested.predicted
    truth, names = data.test.y, data.target.names
    wrong = np.flatnonzero(predicted != truth)
    if not len(wrong):
        return []
    if names:
        wrong = wrong[:_CANDIDATES]
        wrong = wrong[
            np.argsort(-estimator.predict_proba(queries[wrong]).max(axis=1), kind="stable")
        ]
        # The surest of each kind of mistake comes before the second surest of any.
        firsts = np.unique(truth[wrong] * len(names) + predicted[wrong], return_index=True)[1]
        wrong = wrong[np.argsort(~np.isin(np.arange(len(wrong)), firsts), kind="stable")]
    else:
        wrong = wrong[np.argsort(-np.abs(predicted - truth)[wrong], kind="stable")]
    wrong = wrong[:_MISTAKES]
    shown = 5 if data.test.values.paths else 3  # Pictures take less room than words.
    found = estimator.kneighbors(queries[wrong], min(shown, estimator.n_neighbors))
    return [
        Mistake(
            _example(data, data.test, row),
            names[predicted[row]] if names else formatted("rmse", predicted[row]),
            [
                _example(data, data.train, *pair)
                for pair in zip(tested.trained.origins[ids], distances.tolist(), strict=True)
            ],
        )
        for row, distances, ids in zip(wrong, *found, strict=True)
    ]


def _example(data: Dataset, rows: Samples, row: int, distance: float | None = None) -> Example:
    table, paths, position = rows.values.table, rows.values.paths, int(rows.values.positions[row])
    shown = [use for use in data.columns if use.role in ("text", "image", "number", "category")]
    shown = sorted(shown, key=lambda use: use.role not in ("text", "image"))[:_CELLS]
    cells = [
        ("" if use.role in ("text", "image") else f"{use.name}: ")
        + (" ".join(table.cell(use.name, position)[: 2 * _CHARACTERS].split()) or "(empty)")
        for use in shown
        if use.name in table.columns
    ]
    preview = " · ".join(cells)
    return Example(
        row=int(table.rows[position]),
        label=data.target.spelt(rows.y[[row]])[0],
        preview=preview if len(preview) <= _CHARACTERS else preview[: _CHARACTERS - 1] + "…",
        thumbnail=thumbnail(paths[position], rows.values.white) if paths else None,
        distance=distance if distance is None or np.isfinite(distance) else None,
    )
