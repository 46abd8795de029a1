"""The worst errors on the test rows, each beside the neighbours that caused it."""

from functools import partial

import numpy as np
import polars as pl

from nearkin.features.series import FORMS
from nearkin.rules.scores import formatted
from nearkin.studies.data.dataset import Dataset, Samples
from nearkin.studies.evaluation.examples import Shown, example_of
from nearkin.studies.evaluation.intervals import Tested
from nearkin.studies.results import Example, Mistake
from nearkin.utils.errors import counted

_MISTAKES, _CANDIDATES = 6, 2000
_CELLS, _CHARACTERS = 8, 240


def worst_mistakes(data: Dataset, tested: Tested, importances: dict[str, float]) -> list[Mistake]:
    estimator, queries, predicted = tested.estimator, tested.queries, tested.answers.predicted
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
    example = partial(_example, data, [*importances][:_CELLS])
    return [
        Mistake(
            example(data.test, row),
            names[predicted[row]] if names else formatted("rmse", predicted[row]),
            [
                example(data.train, *pair)
                for pair in zip(tested.trained.origins[ids], distances.tolist(), strict=True)
            ],
            _vote(names, estimator.explain(queries[[row]])),
        )
        for row, distances, ids in zip(wrong, *found, strict=True)
    ]


def _vote(names: list[str], voters: pl.DataFrame) -> str:
    """Sum up the whole vote, of which only the nearest rows are shown."""
    count, labels = counted(len(voters), "row"), voters["label"].to_numpy()
    if not names:
        low, high = formatted("rmse", labels.min()), formatted("rmse", labels.max())
        return f"{count} voted, with values from {low} to {high}."
    shares = np.bincount(labels, voters["share"])
    leading = [c for c in np.argsort(-shares, kind="stable")[:4] if shares[c] >= 0.005]
    return f"{count} voted: {', '.join(f'{shares[c]:.0%} for {names[c]}' for c in leading)}."


def _example(
    data: Dataset, columns: list[str], rows: Samples, row: int, distance: float | None = None
) -> Example:
    table, position = rows.values.table, int(rows.values.positions[row])
    uses = {use.name: use for use in data.columns}
    series = next((sources[0] for part, sources in data.parts.items() if part in FORMS), None)
    columns = [name for name in columns if series is None or name not in series.columns]
    shown = [uses[name] for name in columns if uses[name].role != "sparse"]
    cells = [
        ("" if use.role in ("text", "image") else f"{use.name}: ")
        + (" ".join(table.cell(use.name, position)[: 2 * _CHARACTERS].split()) or "(empty)")
        for use in shown
        if use.name in table.columns and not (table.holds and use.role == "image")
    ]
    label = data.target.names[rows.y[row]] if data.target.names else formatted("rmse", rows.y[row])
    lead = "test row" if rows is data.test else "row"
    return example_of(Shown(rows.values, position, label, lead, distance), " · ".join(cells))
