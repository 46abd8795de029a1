"""SciPy's `KDTree` and `cKDTree`, on an `Index`."""

from typing import Any, ClassVar

import numpy as np
from scipy import sparse, spatial

from nearkin.compat.periodic import PeriodicRanges
from nearkin.compat.ranges import Ranges, pieces
from nearkin.search.index import Index
from nearkin.utils.checks import check_choice
from nearkin.utils.containers.arrays import read_only
from nearkin.utils.docstrings import fill_docstring
from nearkin.utils.errors import InputError
from nearkin.utils.locks import cached_property

__all__ = ["KDTree", "cKDTree"]

_ENTRY = np.dtype([("i", np.intp), ("j", np.intp), ("v", np.float64)], align=True)
_FIXED = ("data", "n", "m", "leafsize", "boxsize")
_BUILT_BY_SCIPY = ("tree", "size", "indices")


def _real(values: Any, name: str) -> np.ndarray:
    values = np.asarray(values)
    if values.dtype.kind == "c":
        raise TypeError(f"{name} has complex data, which a tree does not take")
    return np.asarray(values, np.float64, order="C")


def _finite(values: Any, name: str) -> np.ndarray:
    values = _real(values, name)
    if np.count_nonzero(np.isfinite(values)) < values.size:
        raise InputError(f"{name} must be finite, but has NaN or infinity")
    return values


@fill_docstring
class cKDTree:
    """SciPy's `cKDTree`, on all the cores.

    %(spatial_tree)s

    Examples
    --------
    >>> from nearkin.spatial import cKDTree
    >>> cKDTree([[0.0], [3.0], [1.0]], boxsize=4).query([3.75], k=2)
    (array([0.25, 0.75]), array([0, 1]))
    """

    _kind: ClassVar[Any] = spatial.cKDTree

    def __init__(
        self,
        data: Any,
        leafsize: int = 16,
        compact_nodes: bool = True,
        copy_data: bool = False,
        balanced_tree: bool = True,
        boxsize: Any = None,
    ) -> None:
        data = _finite(data, "data")
        if data.ndim != 2:
            raise InputError("data must be of shape (n, m), for n points of dimension m")
        if leafsize < 1:
            raise InputError("leafsize must be at least 1")
        self.data = read_only(data.copy())
        (self.n, self.m), self.leafsize = data.shape, int(leafsize)
        self._shaping = compact_nodes, False, balanced_tree
        self.boxsize = None if boxsize is None else read_only(np.full(self.m, boxsize, float))
        if (box := self.boxsize) is not None and (((data < 0) | (data >= box)) & (box > 0)).any():
            raise InputError("data must be at least 0 and less than boxsize")
        self._by_norm: dict[float, Ranges] = {}

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _BUILT_BY_SCIPY or (name in _FIXED and name in vars(self)):
            raise AttributeError(f"attribute {name!r} of a tree is not writable")
        super().__setattr__(name, value)

    @property
    def mins(self) -> np.ndarray:
        return read_only(self.data.min(axis=0) if self.n else np.zeros(self.m))

    @property
    def maxes(self) -> np.ndarray:
        return read_only(self.data.max(axis=0) if self.n else np.zeros(self.m))

    @cached_property
    def _original(self) -> Any:
        return self._kind(self.data, self.leafsize, *self._shaping, self.boxsize)

    def __getattr__(self, name: str) -> Any:
        """Nodes are those of SciPy's tree, built on first use."""
        if name not in _BUILT_BY_SCIPY:
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return getattr(self._original, name)

    def _ranges(self, p: float, workers: int = 1) -> Ranges:
        if (ranges := self._by_norm.get(p)) is None:
            if not p >= 1:
                raise InputError(f"p must be from 1 to infinity, not {p!r}")
            ranges = Ranges(index := Index(self.data, "minkowski", p, copy=False))
            box = np.zeros(1) if self.boxsize is None else self.boxsize
            if (sides := np.nan_to_num(box.clip(0), posinf=0)).any():
                ranges = PeriodicRanges(index, sides, p)
            ranges = self._by_norm.setdefault(p, ranges)
        if workers == 0:
            raise InputError("workers must be 1 or more, or -1 for all the cores")
        ranges.index.n_jobs = None if workers == 1 else workers
        return ranges

    def _queries(self, x: Any) -> tuple[np.ndarray, tuple[int, ...]]:
        """Also return the shape that the queries came in."""
        x = _finite(x, "x")
        if (x.shape or (1,))[-1] != self.m:
            raise InputError(f"x must have vectors of length {self.m}, but its shape is {x.shape}")
        return x.reshape(-1, self.m), x.shape[:-1]

    def _against(self, other: Any, p: float) -> Ranges:
        """Search another tree's points, in this one's box."""
        if other.m != self.m:
            raise InputError("the two trees have points of different dimensions")
        if isinstance(other, cKDTree) and np.array_equal(other.boxsize, self.boxsize):  # type: ignore[arg-type]
            return other._ranges(p)
        return cKDTree(other.data, boxsize=self.boxsize)._ranges(p)

    @fill_docstring
    def query(
        self,
        x: Any,
        k: Any = 1,
        eps: float = 0.0,
        p: float = 2.0,
        distance_upper_bound: float = np.inf,
        workers: int = 1,
    ) -> tuple[Any, Any]:
        """Find each query's nearest points.

        Parameters
        ----------
        x : array-like of shape (..., m)
            The queries.
        k : int or sequence of int, default=1
            The number of neighbours, or the ranks that are wanted, counted from 1.
        %(eps_and_p)s
        distance_upper_bound : float, default=inf
            Neighbours are nearer than this.
        %(workers)s

        Returns
        -------
        distances : float or ndarray of shape (..., k)
            Infinite where there is no such neighbour. With ``k=1`` the last axis is left out.
        ids : int or ndarray of shape (..., k)
            The neighbours' row numbers, or `n` where there is none.

        Examples
        --------
        >>> from nearkin.spatial import cKDTree
        >>> cKDTree([[0.0], [3.0], [1.0]]).query([2.5], k=2, distance_upper_bound=1)
        (array([0.5, inf]), array([1, 3]))
        """
        ranks = None if k is None or np.isscalar(k) else np.asarray(k, np.intp) - 1
        if k is None or (k < 1 or k != int(k) if ranks is None else min(ranks, default=-1) < 0):
            raise InputError(f"k must be an integer or a sequence of them, from 1 up, not {k!r}")
        (queries, shape), most = self._queries(x), int(k if ranks is None else ranks.max() + 1)
        distances, ids = self._ranges(p, workers).nearest(queries, most)
        if ids.shape[1] < most:
            spare = (0, 0), (0, most - ids.shape[1])
            distances = np.pad(distances, spare, constant_values=np.inf)
            ids = np.pad(ids, spare, constant_values=self.n)
        if distance_upper_bound < np.inf:
            is_far = distances >= distance_upper_bound
            distances[is_far], ids[is_far] = np.inf, self.n
        if ranks is not None:
            distances, ids = distances[:, ranks], ids[:, ranks]
        if ranks is not None or most > 1:
            shape += ids.shape[1:]
        if not shape:
            return distances.item(), ids[0, 0] if isinstance(self, KDTree) else ids.item()
        return distances.reshape(shape), ids.reshape(shape)

    @fill_docstring
    def query_ball_point(
        self,
        x: Any,
        r: Any,
        p: float = 2.0,
        eps: float = 0.0,
        workers: int = 1,
        return_sorted: bool | None = None,
        return_length: bool = False,
    ) -> Any:
        """Find or count the points within a radius of each query, the boundary included.

        Parameters
        ----------
        x : array-like of shape (..., m)
            The queries.
        r : float or array-like of shape (...)
            One radius for all the queries, or one for each.
        %(eps_and_p)s
        %(workers)s
        return_sorted : bool, default=None
            Ignored: the row numbers always rise.
        return_length : bool, default=False
            Whether to give only the number of points.

        Returns
        -------
        found : list, int or ndarray of shape (...)
            A list of row numbers for each query, or its length.

        Examples
        --------
        >>> from nearkin.spatial import cKDTree
        >>> cKDTree([[0.0], [3.0], [1.0]]).query_ball_point([0.75], r=1)
        [0, 2]
        """
        (queries, shape), ranges = self._queries(x), self._ranges(p, workers)
        radius = float(r) if np.isscalar(r) else np.broadcast_to(_real(r, "r"), shape).ravel()  # type: ignore[arg-type]
        if return_length:
            return ranges.counts(queries, radius).reshape(shape)[()]
        starts, ids = ranges.members(queries, radius)
        return _lists(starts, ids).reshape(shape) if shape else ids.tolist()

    @fill_docstring
    def query_ball_tree(
        self, other: Any, r: float, p: float = 2.0, eps: float = 0.0
    ) -> list[list[int]]:
        """Find the other tree's points within a radius of each of this one's.

        Parameters
        ----------
        %(other_tree)s
        r : float
            The greatest distance.
        %(eps_and_p)s

        Returns
        -------
        found : list of n lists
            Rising row numbers of the other tree.

        Examples
        --------
        >>> from nearkin.spatial import cKDTree
        >>> cKDTree([[0.0], [3.0]]).query_ball_tree(cKDTree([[1.0], [0.5]]), r=1)
        [[0, 1], []]
        """
        return _lists(*self._against(other, p).members(self.data, float(r))).tolist()

    @fill_docstring
    def query_pairs(
        self, r: float, p: float = 2.0, eps: float = 0.0, output_type: str = "set"
    ) -> Any:
        """Find the pairs of points that are within a radius of each other.

        Parameters
        ----------
        r : float
            The greatest distance.
        %(eps_and_p)s
        output_type : {"set", "ndarray"}, default="set"
            An array is several times quicker.

        Returns
        -------
        pairs : set of tuples or ndarray of shape (n_pairs, 2)
            Row numbers, the lower one first.

        Examples
        --------
        >>> from nearkin.spatial import cKDTree
        >>> cKDTree([[0.0], [3.0], [1.0]]).query_pairs(1)
        {(0, 2)}
        """
        check_choice("output_type", output_type, ("set", "ndarray"))
        pairs = self._ranges(p).own_pairs(self.data, float(r))
        return pairs if output_type == "ndarray" else set(zip(*pairs.T.tolist(), strict=True))

    @fill_docstring
    def count_neighbors(
        self, other: Any, r: Any, p: float = 2.0, weights: Any = None, cumulative: bool = True
    ) -> Any:
        """Count the pairs of one of this tree's points and one of another's within each radius.

        Parameters
        ----------
        %(other_tree)s
        r : float or array-like of shape (n_radii,)
            The radii.
        p : float, default=2.0
            The Minkowski norm.
        weights : tuple or array-like, default=None
            An array or None for each tree, or one array if they are the same tree. A pair then
            counts as the product of its points' weights.
        cumulative : bool, default=True
            If false, a pair counts for the first radius that holds it, and radii must not fall.

        Returns
        -------
        counts : number or ndarray of shape (n_radii,)
            Whole numbers, unless there are weights.

        Examples
        --------
        >>> from nearkin.spatial import cKDTree
        >>> tree = cKDTree([[0.0], [3.0], [1.0]])
        >>> tree.count_neighbors(tree, [1, 2])
        array([5, 7])
        """
        radii = np.atleast_1d(_real(r, "r"))
        if radii.ndim > 1 or not (cumulative or (np.diff(radii) >= 0).all()):
            raise InputError("r must have one dimension, and not fall unless cumulative is true")
        if not isinstance(weights, tuple):
            if weights is not None and other is not self:
                raise InputError("two different trees need a tuple of weights, one for each")
            weights = weights, weights
        each = None
        if any(given is not None for given in weights):
            each = _weights(weights[0], self.n), _weights(weights[1], other.n)
        counts = self._against(other, p).pair_counts(self.data, radii, each)
        counts = counts if cumulative else np.diff(counts, prepend=0)
        return counts if np.ndim(r) else counts.item()

    @fill_docstring
    def sparse_distance_matrix(
        self, other: Any, max_distance: float, p: float = 2.0, output_type: str = "dok_matrix"
    ) -> Any:
        """Give the distances from this tree's points to another's, up to a limit.

        Parameters
        ----------
        %(other_tree)s
        max_distance : float
            The greatest distance that is kept.
        p : float, default=2.0
            The Minkowski norm.
        output_type : str, default="dok_matrix"
            "dok_matrix", "dok_array", "coo_matrix", "coo_array", "dict" or "ndarray".

        Returns
        -------
        distances : sparse matrix of shape (n, other.n), dict or ndarray
            An array has the fields i, j and v.

        Examples
        --------
        >>> from nearkin.spatial import cKDTree
        >>> cKDTree([[0.0], [3.0]]).sparse_distance_matrix(cKDTree([[1.0]]), 1, output_type="dict")
        {(0, 0): 1.0}
        """
        kinds = ("dok_matrix", "dok_array", "coo_matrix", "coo_array", "dict", "ndarray")
        check_choice("output_type", output_type, kinds)
        nothing = np.empty(0, np.intp), np.empty(0, np.intp), np.empty(0)
        parts = self._against(other, p).measured(self.data, float(max_distance))
        i, j, v = map(np.concatenate, zip(nothing, *parts, strict=True))
        if output_type == "dict":
            return dict(zip(zip(i.tolist(), j.tolist(), strict=True), v.tolist(), strict=True))
        if output_type == "ndarray":
            return np.asarray(np.rec.fromarrays([i, j, v], _ENTRY)).view(_ENTRY)
        matrix = getattr(sparse, f"coo{output_type[3:]}")((v, (i, j)), shape=(self.n, other.n))
        return matrix.asformat(output_type[:3])


@fill_docstring
class KDTree(cKDTree):
    """SciPy's `KDTree`, on all the cores.

    %(spatial_tree)s

    Examples
    --------
    >>> from nearkin.spatial import KDTree
    >>> KDTree([[0.0], [3.0], [1.0]]).query([[2.5], [0.25]])
    (array([0.5 , 0.25]), array([1, 0]))
    """

    _kind = spatial.KDTree
    node, leafnode, innernode = _kind.node, _kind.leafnode, _kind.innernode

    def __init__(
        self,
        data: Any,
        leafsize: int = 10,
        compact_nodes: bool = True,
        copy_data: bool = False,
        balanced_tree: bool = True,
        boxsize: Any = None,
    ) -> None:
        super().__init__(data, leafsize, compact_nodes, copy_data, balanced_tree, boxsize)


def _lists(starts: np.ndarray, ids: np.ndarray) -> np.ndarray:
    return np.fromiter(map(np.ndarray.tolist, pieces(starts, ids)), object, len(starts) - 1)


def _weights(given: Any, count: int) -> np.ndarray:
    weights = np.ones(count) if given is None else _real(given, "weights")
    if weights.shape != (count,):
        raise InputError(f"a tree of {count:,} points needs as many weights, not {weights.shape}")
    return weights
