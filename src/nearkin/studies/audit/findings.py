"""The top findings, each beside the rows that show it: an audit's own, or those of a study."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.ndimage import uniform_filter1d

from nearkin.rules.groups import group_numbers_of
from nearkin.rules.label_noise import doubts_of_classes, doubts_of_quantities
from nearkin.rules.outliers.knn_distance import stand_apart
from nearkin.rules.scores import formatted
from nearkin.studies.audit.run import Audit
from nearkin.studies.data.dataset import Dataset
from nearkin.studies.evaluation.examples import Shown, case_of
from nearkin.studies.results import AuditResults, Case, Section
from nearkin.studies.tuning.greedy import GreedySearch
from nearkin.utils.errors import counted

_MOST_CASES, _IN_A_STUDY = 30, 3
_ROWS_OF_A_GROUP, _NEAREST = 6, 3
_MOST_SHARES = 5_000_000


def _section(
    title: str, about: str, rows: np.ndarray, most: int, case: Callable[[int], Case]
) -> Section:
    return Section(title, about, len(rows), [case(row) for row in rows[:most].tolist()])


def _ranked(scores: np.ndarray, is_found: np.ndarray) -> np.ndarray:
    rows = np.flatnonzero(is_found)
    return rows[np.argsort(-scores[rows], kind="stable")]


def _spelt(names: list[str], value: float) -> str:
    return names[int(value)] if names else formatted("rmse", value)


def _largest_groups(groups: np.ndarray, is_wanted: np.ndarray) -> np.ndarray:
    sizes = np.bincount(groups, minlength=1)
    return _ranked(sizes, np.isin(np.arange(len(sizes)), groups[is_wanted]) & (sizes > 1))


_LABELS = "Labels that are probably wrong", "Each beside the nearest of the rows that say so."
_DUPLICATES = (
    "Groups of duplicates",
    "Rows that are the same, or far nearer than rows come by chance.",
)
_OUTLIERS = "Outliers", "Rows that stand far from all others, each beside its nearest."


def audit_findings(audit: Audit, shows_cases: bool) -> AuditResults:
    most = _MOST_CASES * shows_cases
    count, names = len(audit.table), audit.target.names if audit.target else []
    told = dict(zip(audit.labelled.tolist(), audit.y.tolist(), strict=True))

    def shown(row: int, distance: float | None = None) -> Shown:
        if row >= count:
            return Shown(audit.sides[1], row - count, "", "test row", distance)
        return Shown(
            audit.sides[0], row, _spelt(names, told[row]) if row in told else "", "row", distance
        )

    case = partial(case_of, uses=audit.uses)

    def group(number: int) -> Case:
        rows = np.flatnonzero(audit.groups[:count] == number)
        # One row of each label comes first.
        firsts = np.unique([str(told.get(row)) for row in rows.tolist()], return_index=True)[1]
        some = rows[np.argsort(~np.isin(np.arange(len(rows)), firsts), kind="stable")]
        title = f"Group {number}, of {counted(len(rows), 'row')}"
        return case(title, [*map(shown, some[:_ROWS_OF_A_GROUP].tolist())], are_copies=True)

    def outlier(row: int) -> Case:
        graph, place = audit.graph, audit.graph.places[row]
        nearest = zip(graph.rows[graph.ids[place]].tolist(), graph.distances[place], strict=True)
        title = f"{audit.outlier_scores[row]:,.1f} times as far from its neighbours as is usual"
        return case(title, [shown(row), *(shown(*pair) for pair in [*nearest][:_NEAREST])])

    sections, own = [], audit.groups[:count]
    if (judged := audit.judged) is not None:

        def doubt(place: int) -> Case:
            row, said = int(audit.labelled[place]), _spelt(names, judged.doubts.suggested[place])
            others = [shown(int(audit.labelled[v])) for v in judged.voters[place] if v >= 0]
            return case(f"{shown(row).label}, but its neighbours say {said}", [shown(row), *others])

        wrong = _ranked(judged.doubts.scores, judged.doubts.are_wrong)
        sections.append(_section(*_LABELS, wrong, most, doubt))
        about = "Duplicates whose labels conflict", "At most one label in each group can be right."
        sections.append(_section(*about, _largest_groups(own, audit.conflicts()), most, group))
    if audit.sides[1:]:
        copies = audit.copies_in_training()

        def leak(row: int) -> Case:
            return case(
                "A test row and its copy",
                [shown(count + row), shown(int(copies[row]))],
                are_copies=True,
            )

        about = "Test rows with a copy in training", "They make a model look better than it is."
        sections.append(_section(*about, np.flatnonzero(copies >= 0), most, leak))
    sections.append(_section(*_DUPLICATES, _largest_groups(own, own > 0), most, group))
    apart = _ranked(audit.outlier_scores, stand_apart(audit.outlier_scores))
    sections.append(_section(*_OUTLIERS, apart, most, outlier))
    return AuditResults(audit.table.name, count, sections, audit.notes)


def _of_like_rows(said: np.ndarray, misses: np.ndarray) -> np.ndarray:
    """Only held-out rows have misses, so those with like answers stand in for the neighbours."""
    order = np.argsort(said, kind="stable")
    return uniform_filter1d(misses[order], max(20, len(said) // 20))[np.argsort(order)]


def study_findings(data: Dataset, search: GreedySearch) -> list[Section]:
    """Each held-out row was judged in a fold that did not learn from it, as in an audit."""
    validation, best, names = search.validation, search.best, data.target.names
    rows, neighbors, truth = validation.rows, best.held_out_neighbors, validation.truth
    held = np.concatenate([fold.test for fold in validation.folds])
    distances, voters = neighbors.nearest(_NEAREST + 7)

    def shown(row: int, distance: float | None = None) -> Shown:
        position = int(rows.values.positions[row])
        return Shown(rows.values, position, _spelt(names, rows.y[row]), "row", distance)

    def beside_voters(title: str, place: int) -> Case:
        others = map(shown, voters[place, :_NEAREST], distances[place, :_NEAREST], strict=True)
        return case_of(title, [shown(held[place]), *others], data.columns)

    sections, means = [], np.nan_to_num(distances, posinf=0).mean(axis=1)
    if len(truth) * len(names) <= _MOST_SHARES:
        if names:
            doubts = doubts_of_classes(
                truth, neighbors.shares(replace(best.rule, class_weight=None))
            )
        else:
            doubts = doubts_of_quantities(
                truth, said := neighbors.predict(best.rule), means, partial(_of_like_rows, said)
            )

        def doubt(place: int) -> Case:
            told, said = (_spelt(names, each[place]) for each in (truth, doubts.suggested))
            return beside_voters(f"{told}, but its neighbours say {said}", place)

        sections.append(_section(*_LABELS, _ranked(*doubts[:2]), _IN_A_STUDY, doubt))
    sets = group_numbers_of(rows.identities)

    def group(number: int) -> Case:
        members = np.flatnonzero(sets == number)
        title = f"A group of {counted(len(members), 'row')}"
        return case_of(title, [*map(shown, members[: 1 + _NEAREST])], data.columns, are_copies=True)

    sections.append(_section(*_DUPLICATES, _largest_groups(sets, sets >= 0), _IN_A_STUDY, group))
    if not best.config.learns_space:  # There, a row is far only in what bears on the target.
        scores = means / (np.median(means) or 1)

        def outlier(place: int) -> Case:
            title = f"{scores[place]:,.1f} times as far from its neighbours as is usual"
            return beside_voters(title, place)

        sections.append(
            _section(*_OUTLIERS, _ranked(scores, stand_apart(scores)), _IN_A_STUDY, outlier)
        )
    return sections
