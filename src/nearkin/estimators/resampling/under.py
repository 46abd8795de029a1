"""Remove the rows of large classes that mislead, or that add nothing."""

from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from nearkin.estimators.base import estimator_dataclass
from nearkin.estimators.resampling.base import Data, Sampler, classes_to_thin, neighbor_count
from nearkin.rules import neighbor_lists
from nearkin.rules.batches import BATCH_NEIGHBORS
from nearkin.rules.voting import ClassVote
from nearkin.rules.weighting import NO_ROW_WEIGHTS
from nearkin.search.engines.collector import QuerySpec
from nearkin.search.execution.queries import Stored
from nearkin.search.index import Index
from nearkin.search.rows.duplicates import first_duplicates
from nearkin.utils.checks import check_choice, check_count
from nearkin.utils.containers.arrays import take_rows
from nearkin.utils.docstrings import fill_docstring
from nearkin.utils.threads import spans, thread_count

_CONDENSING_BLOCK = 512


class _Undersampler(Sampler):
    _sampling_type = "clean-sampling"

    def _kept(self, data: Data, targets: list[int]) -> np.ndarray:
        raise NotImplementedError

    def _resample(self, data: Data) -> tuple[Any, Any]:
        targets = classes_to_thin(self.sampling_strategy, data)
        self.sample_indices_ = kept = self._kept(data, targets)
        self.sampling_strategy_ = {data.name(code): int(data.sizes.min()) for code in targets}
        return data.pick(data.X, kept), data.pick(data.y, kept)


@fill_docstring
@estimator_dataclass
class EditedNearestNeighbours(_Undersampler):
    """Remove the rows whose neighbours disagree with their class.

    It has imbalanced-learn's interface. The distance is Euclidean, and the rows that are kept come
    back class by class.

    Parameters
    ----------
    %(under_sampling_strategy)s
    n_neighbors : int or estimator, default=3
        The number of neighbours that judge each row. Of a search object, only `n_neighbors` is
        used, less one for the row.
    kind_sel : {"all", "mode"}, default="all"
        "all" keeps a row only if all its neighbours share its class. "mode" keeps it if its class
        wins their vote, and so removes fewer.
    %(n_jobs)s
    %(device)s

    Attributes
    ----------
    %(under_sampling_attributes)s

    Examples
    --------
    >>> from nearkin import EditedNearestNeighbours
    >>> X, y = [[0], [1], [2], [11], [10], [12]], [0, 0, 0, 0, 1, 1]
    >>> EditedNearestNeighbours(n_neighbors=2).fit_resample(X, y)
    ([[0], [1], [2], [10], [12]], [0, 0, 0, 1, 1])
    """

    n_neighbors: Any = 3
    kind_sel: str = "all"

    def _kept(self, data: Data, targets: list[int]) -> np.ndarray:
        check_choice("kind_sel", self.kind_sel, ("all", "mode"))
        k = min(neighbor_count("n_neighbors", self.n_neighbors), len(data.codes) - 1)
        judged, stays = np.flatnonzero(np.isin(data.codes, targets)), np.ones(len(data.codes), bool)
        distances, ids = data.index(None, self.n_jobs, self.device).search_stored(judged, k)
        if self.kind_sel == "all":
            stays[judged] = (data.codes[ids] == data.codes[judged, None]).all(axis=1)
        else:
            neighborhoods = neighbor_lists.from_matrices(distances, ids)
            winners = ClassVote(data.classes, data.codes, NO_ROW_WEIGHTS).winners(
                neighborhoods, np.ones(ids.size)
            )
            stays[judged] = winners == data.codes[judged]
        by_class = np.argsort(data.codes, kind="stable")
        return by_class[stays[by_class]]


@fill_docstring
@estimator_dataclass
class TomekLinks(_Undersampler):
    """Remove rows that form a link: two of different classes, with no row nearer to either.

    It has imbalanced-learn's interface, and the distance is Euclidean. All the rows tied at the
    nearest distance count, duplicates too, so their order cannot matter. By default, the end of a
    link that is in the smallest class stays.

    Parameters
    ----------
    %(under_sampling_strategy)s
    %(n_jobs)s
    %(device)s

    Attributes
    ----------
    %(under_sampling_attributes)s

    Examples
    --------
    >>> from nearkin import TomekLinks
    >>> TomekLinks().fit_resample([[0], [1], [5], [6], [7]], [0, 1, 0, 0, 0])
    ([[1], [5], [6], [7]], [1, 0, 0, 0])
    """

    def _kept(self, data: Data, targets: list[int]) -> np.ndarray:
        points = data.points(None)
        if (firsts := first_duplicates(points, thread_count(self.n_jobs))) is None:
            is_linked = self._are_linked(points, data.codes)
        else:
            # Identical rows of one class share their fate, and two of them tell as much as all.
            _, ones, sets = np.unique(firsts * np.int64(len(data.sizes)) + data.codes, True, True)
            lasts = np.zeros_like(ones)
            np.maximum.at(lasts, sets, np.arange(len(sets)))
            some = np.append(ones, lasts[lasts > ones])
            is_linked = self._are_linked(take_rows(points, some), data.codes[some])[sets]
        return np.flatnonzero(~(is_linked & np.isin(data.codes, targets)))

    def _are_linked(self, points: Any, codes: np.ndarray) -> np.ndarray:
        index, count = Index(points, n_jobs=self.n_jobs, device=self.device, copy=False), len(codes)
        # A link has an end outside the largest class, so only those rows are searched.
        rows, nearest, ends = (
            np.flatnonzero(codes != np.bincount(codes).argmax()),
            np.full(count, np.nan),
            [],
        )
        for part in spans(len(rows), max(256, BATCH_NEIGHBORS // count)):
            neighborhoods = neighbor_lists.from_answers(
                index.find(Stored(rows[part]), QuerySpec(1, keeps_ties=True))
            )
            queries, places = neighbor_lists.entries(neighborhoods)
            ones, others, lengths = (
                rows[part][queries],
                neighborhoods.ids[places],
                neighborhoods.distances[places],
            )
            nearest[rows[part]] = neighborhoods.distances[neighborhoods.starts]
            differ = codes[ones] != codes[others]
            # Identical rows are linked whatever else is near, and may be very many.
            sure = np.unique(
                np.concatenate([each[differ & (lengths == 0)] for each in (ones, others)])
            )
            ends += [
                np.column_stack([ones, others])[differ & (lengths > 0)],
                np.column_stack([sure, sure]),
            ]
            nearest[sure] = 0
        pairs = np.concatenate(ends)
        unknown = np.unique(pairs[np.isnan(nearest[pairs])])
        nearest[unknown] = index.search_stored(unknown, 1)[0][:, 0]
        is_linked = np.zeros(count, bool)
        is_linked[pairs[nearest[pairs[:, 0]] == nearest[pairs[:, 1]]]] = True
        return is_linked


@fill_docstring
@estimator_dataclass
class CondensedNearestNeighbour(_Undersampler):
    """Keep only the rows that the smallest class and the rows kept so far would misclassify.

    It has imbalanced-learn's interface, and the distance is Euclidean. It makes one pass over each
    class to be thinned, in the rows' order. The smallest class is always kept whole, and the rows
    come back class by class.

    Parameters
    ----------
    %(under_sampling_strategy)s
    n_neighbors : int or estimator, default=None
        The number of neighbours that vote on each row. None means 1. Of an estimator, only
        `n_neighbors` is used.
    n_seeds_S : int, default=1
        The number of random draws of a row, from each class to be thinned, that start the pass.
    %(random_state)s
    %(n_jobs)s
    %(device)s

    Attributes
    ----------
    %(under_sampling_attributes)s

    Examples
    --------
    >>> from nearkin import CondensedNearestNeighbour
    >>> X, y = [[0], [1], [2], [3], [20], [21]], [0, 0, 0, 0, 1, 1]
    >>> CondensedNearestNeighbour(random_state=0).fit_resample(X, y)
    ([[0], [20], [21]], [0, 1, 1])
    """

    random_state: Any = None
    n_neighbors: Any = None
    n_seeds_S: int = 1

    def _kept(self, data: Data, targets: list[int]) -> np.ndarray:
        random, given = check_random_state(self.random_state), self.n_neighbors
        k = check_count("n_neighbors", 1 if given is None else getattr(given, "n_neighbors", given))
        seeds, smallest = check_count("n_seeds_S", self.n_seeds_S), int(data.sizes.argmin())
        rivals, kept = data.index(data.members(smallest), self.n_jobs, self.device), []
        for code in range(len(data.classes)):
            members = data.members(code)
            if code in targets and code != smallest:
                first = np.array(list(dict.fromkeys(random.randint(0, len(members), seeds))))
                # The class is named when `votes` of its kept rows are nearer than the rivals that
                # would outvote them. A tied vote goes to the first class.
                votes = (k + 1 + (code > smallest)) // 2
                members = members[
                    self._condense(data.points(members), first, rivals, votes, k - votes + 1)
                ]
            kept.append(members)
        return np.concatenate(kept)

    def _condense(
        self, points: Any, seeds: np.ndarray, rivals: Index, votes: int, rank: int
    ) -> np.ndarray:
        count = points.shape[0]
        bars = (
            rivals.search(points, rank)[0][:, -1] if rank <= len(rivals) else np.full(count, np.inf)
        )
        store, kept = Index(points[seeds], n_jobs=self.n_jobs), [seeds]
        for block in spans(count, _CONDENSING_BLOCK):
            rows = np.setdiff1d(np.arange(block.start, block.stop), seeds)
            nearer = (store.search(points[rows], min(votes, len(store)))[0] < bars[rows, None]).sum(
                axis=1
            )
            rows, nearer = rows[nearer < votes], nearer[nearer < votes]
            if len(rows):
                kept.append(rows[self._in_turn(points[rows], bars[rows], nearer, votes)])
                store.add(points[kept[-1]])
        return np.concatenate(kept)

    def _in_turn(self, points: Any, bars: np.ndarray, nearer: np.ndarray, votes: int) -> list[int]:
        """Decide rows that the store gets wrong, where each one kept may put later ones right."""
        distances, ids = Index(points, n_jobs=self.n_jobs).search(points, len(bars))
        helps = np.empty(ids.shape, bool)
        np.put_along_axis(helps, ids, distances < bars[:, None], axis=1)
        kept = []
        for row in range(len(bars)):
            if nearer[row] < votes:
                kept.append(row)
                nearer += helps[:, row]
        return kept
