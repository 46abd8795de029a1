"""Add rows to small classes, each on the line between a row and one of its neighbours."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_random_state

from nearkin.estimators.base import estimator_dataclass
from nearkin.estimators.resampling.base import (
    Data,
    Sampler,
    neighbor_count,
    renumbered,
    rows_to_add,
)
from nearkin.kernels.rules.interpolate import blend
from nearkin.rules import neighbor_lists
from nearkin.rules.voting import ClassVote
from nearkin.rules.weighting import NO_ROW_WEIGHTS
from nearkin.utils.containers.arrays import row_blocks
from nearkin.utils.containers.frames import as_frame
from nearkin.utils.docstrings import fill_docstring
from nearkin.utils.errors import InputError
from nearkin.utils.memory import check_fits
from nearkin.utils.threads import for_each, thread_count


@estimator_dataclass
class _Oversampler(Sampler):
    random_state: Any = None

    _sampling_type = "over-sampling"

    def _k(self) -> int:
        raise NotImplementedError

    def _draw(
        self, data: Data, code: int, count: int, k: int, random: Any
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return, for each new row, a member's place in the class and a neighbour's rank."""
        raise NotImplementedError

    def _resample(self, data: Data) -> tuple[Any, Any]:
        wanted, random = (
            rows_to_add(self.sampling_strategy, data),
            check_random_state(self.random_state),
        )
        row_bytes = 8 * (3 + data.numbers.size / len(data.codes))
        check_fits(sum(wanted.values()) * row_bytes, "the new rows", "See sampling_strategy")
        parents, steps, most = [np.empty((0, 2), np.int64)], [np.empty(0)], self._k()
        categories = [
            j for j, each in enumerate(data.layout.categories if data.layout else ()) if each
        ]
        modes = [np.empty((0, len(categories)))]
        for code, count in ((code, count) for code, count in wanted.items() if count):
            if len(members := data.members(code)) < 2:
                raise InputError(
                    f"class {data.name(code)!r} has only one row, and a new row needs two parents"
                )
            k = min(most, len(members) - 1)
            distances, places = data.index(members, self.n_jobs, self.device).search(None, k)
            bases, ranks = self._draw(data, code, count, k, random)
            parents.append(members[np.column_stack([bases, places[bases, ranks]])])
            steps.append(random.uniform(size=count))
            modes.append(_modes(data, categories, distances, members[places])[bases])
        self.sampling_strategy_ = {data.name(code): count for code, count in wanted.items()}
        self.parents_, self.steps_ = np.concatenate(parents), np.concatenate(steps)
        count = len(data.codes)
        sources = np.concatenate([np.arange(count), self.parents_[:, 0]])
        y = renumbered(data.pick(data.y, sources))
        if data.layout is None:
            rows = self._with_new_rows(data.numbers)
            rows = type(data.X)(rows) if sparse.issparse(rows) else rows
            return rows.tolist() if isinstance(data.X, list) else rows, y
        numbers = self._with_new_rows(data.numbers)
        numbers[count:, categories] = np.concatenate(modes)
        is_new = np.broadcast_to(np.arange(len(sources))[:, None] >= count, numbers.shape)
        frame = as_frame(renumbered(data.pick(data.X, sources)))
        return data.layout.with_cells_of(frame, numbers, is_new), y

    def _with_new_rows(self, values: Any) -> Any:
        count, parents, steps = values.shape[0], self.parents_, self.steps_
        if sparse.issparse(values):
            first, second = (values[side] for side in parents.T)
            return sparse.vstack(
                [values, first + sparse.diags_array(steps) @ (second - first)], "csr", values.dtype
            )
        dtype = values.dtype if values.dtype.kind != "f" or values.itemsize == 4 else np.float64
        out = np.empty(
            (count + len(steps), values.shape[1]), np.uint8 if values.dtype == bool else dtype
        )
        threads = thread_count(self.n_jobs)
        for_each(
            lambda rows: np.copyto(out[rows], values[rows]), row_blocks(*values.shape), threads
        )

        def make(new: slice) -> None:
            blend(out[:count], parents[new], steps[new], out.dtype.kind != "f", out[count:][new])

        for_each(make, row_blocks(len(steps), out.shape[1]), threads)
        return out.astype(values.dtype, copy=False)


def _modes(data: Data, columns: list[int], distances: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """Return, for each row, its neighbours' commonest category in each of the columns.

    The booleans are taken together, since they may be dummies, of which just one must be true.
    """
    neighborhoods, modes = (
        neighbor_lists.from_matrices(distances, ids),
        np.empty((len(ids), len(columns))),
    )
    kinds = [type((data.layout.categories[j] or [None])[0]) for j in columns] if data.layout else []
    booleans = [place for place, kind in enumerate(kinds) if kind is bool]
    others = ([place] for place, kind in enumerate(kinds) if kind is not bool)
    used, renumbered_ids = np.unique(ids.ravel(), return_inverse=True)
    neighborhoods = neighborhoods._replace(ids=renumbered_ids)
    for places in filter(None, [booleans, *others]):
        cells = data.numbers[np.ix_(used, np.take(columns, places))]
        values, codes = np.unique(cells, axis=0, return_inverse=True)
        vote = ClassVote(
            values, codes.ravel().astype(np.int32), NO_ROW_WEIGHTS, tie_break="nearest"
        )
        modes[:, places] = values[vote.winners(neighborhoods, np.ones(ids.size))]
    return modes


@fill_docstring
@estimator_dataclass
class SMOTE(_Oversampler):
    """Grow small classes with new rows, each between a row and a neighbour of its own class.

    This is the synthetic minority over-sampling technique, with imbalanced-learn's interface. The
    distance is Euclidean, and the new rows follow the given ones. Whole numbers are rounded, and a
    frame's categories are the commonest among the first parent's neighbours.

    Parameters
    ----------
    %(over_sampling_strategy)s
    k_neighbors : int or estimator, default=5
        The number of neighbours that a row's partner is drawn from. A class with too few rows uses
        those that it has. Of a search object, only `n_neighbors` is used, less one for the row.
    %(random_state)s
    %(n_jobs)s
    %(device)s

    Attributes
    ----------
    %(over_sampling_attributes)s

    Examples
    --------
    >>> from nearkin import SMOTE
    >>> X, y = SMOTE(random_state=0).fit_resample([[0], [1], [2], [10], [12]], [0, 0, 0, 1, 1])
    >>> y
    [0, 0, 0, 1, 1, 1]
    >>> 10 <= X[-1][0] <= 12
    True
    """

    k_neighbors: Any = 5

    def _k(self) -> int:
        return neighbor_count("k_neighbors", self.k_neighbors)

    def _draw(
        self, data: Data, code: int, count: int, k: int, random: Any
    ) -> tuple[np.ndarray, np.ndarray]:
        return np.divmod(random.randint(0, data.sizes[code] * k, count), k)


@fill_docstring
@estimator_dataclass
class ADASYN(_Oversampler):
    """Grow small classes with new rows, most of them where other classes are near.

    This is adaptive synthetic sampling, with imbalanced-learn's interface. A new row lies between a
    row and a neighbour of its class, by Euclidean distance. Each row gets new rows in proportion to
    its neighbours of other classes; if no row has any, all count alike. Exactly as many rows are
    added as asked, after the given ones. Whole numbers are rounded, and a frame's categories are
    the commonest among the first parent's neighbours.

    Parameters
    ----------
    %(over_sampling_strategy)s
    n_neighbors : int or estimator, default=5
        The number of neighbours among which other classes are counted, and the number in a row's
        own class that its partner is drawn from. Of a search object, only `n_neighbors` is used,
        less one for the row.
    %(random_state)s
    %(n_jobs)s
    %(device)s

    Attributes
    ----------
    %(over_sampling_attributes)s

    Examples
    --------
    >>> from nearkin import ADASYN
    >>> X, y = [[0], [1], [2], [3], [4], [9]], [0, 0, 0, 0, 1, 1]
    >>> ADASYN(n_neighbors=1, random_state=0).fit_resample(X, y)[1]
    [0, 0, 0, 0, 1, 1, 1, 1]
    """

    n_neighbors: Any = 5

    def _k(self) -> int:
        return neighbor_count("n_neighbors", self.n_neighbors)

    def _draw(
        self, data: Data, code: int, count: int, k: int, random: Any
    ) -> tuple[np.ndarray, np.ndarray]:
        members, depth = data.members(code), min(self._k(), len(data.codes) - 1)
        strangers = (
            data.codes[data.index(None, self.n_jobs, self.device).search_stored(members, depth)[1]]
            != code
        ).sum(axis=1)
        shares = strangers if strangers.any() else np.ones(len(members), np.int64)
        each, remainders = np.divmod(shares * count, shares.sum())
        # The rows left over go to the largest remainders, and among equals at random.
        each[np.lexsort((random.uniform(size=len(each)), -remainders))[: count - each.sum()]] += 1
        return np.repeat(np.arange(len(members)), each), random.randint(0, k, count)
