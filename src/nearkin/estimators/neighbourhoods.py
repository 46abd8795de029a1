"""Make and reshape `Neighbourhoods`, the input of every decision rule."""

import numpy as np

from nearkin.kernels.collect import Answers
from nearkin.kernels.ordering import Neighbours
from nearkin.kernels.votes import Neighbourhoods, cut


def from_answers(answers: Answers, scale: float = np.inf) -> Neighbourhoods:
    starts, (distances, ids) = answers
    return Neighbourhoods(starts[:-1], starts[1:], distances, ids, np.full(len(starts) - 1, scale))


def from_matrices(distances: np.ndarray, ids: np.ndarray) -> Neighbourhoods:
    starts = np.arange(len(ids) + 1) * ids.shape[1]
    return from_answers(Answers(starts, Neighbours(distances.ravel(), ids.ravel())))


def as_matrices(hoods: Neighbourhoods) -> tuple[np.ndarray, np.ndarray]:
    """Needs the same number of neighbours for each query."""
    return hoods.distances.reshape(len(hoods.starts), -1), hoods.ids.reshape(len(hoods.starts), -1)


def nearest(whole: Neighbourhoods, k: int, include_ties: bool = False) -> Neighbourhoods:
    """Keep the first k of each query's neighbours. The (k + 1)-th, if found, scales the kernels."""
    part = whole._replace(stops=np.empty_like(whole.stops), scales=np.empty_like(whole.scales))
    cut(whole, k, bool(include_ties), part)
    return part


def some(hoods: Neighbourhoods, queries: slice) -> Neighbourhoods:
    starts, stops = hoods.starts[queries], hoods.stops[queries]
    flat = slice(starts[0], stops[-1])
    return Neighbourhoods(
        starts - starts[0],
        stops - starts[0],
        hoods.distances[flat],
        hoods.ids[flat],
        hoods.scales[queries],
    )


def with_selves(others: Neighbourhoods, own_ids: np.ndarray) -> Neighbourhoods:
    """Put each stored row before the neighbours that were found without it, at distance 0."""
    shift = np.arange(len(own_ids))
    distances, ids = (
        np.insert(others.distances, others.starts, 0),
        np.insert(others.ids, others.starts, own_ids),
    )
    return Neighbourhoods(
        others.starts + shift, others.stops + shift + 1, distances, ids, others.scales
    )


def entries(hoods: Neighbourhoods) -> tuple[np.ndarray, np.ndarray]:
    """Return, for every neighbour, the number of its query and its place in the flat arrays."""
    counts = hoods.stops - hoods.starts
    queries = np.repeat(np.arange(len(counts)), counts)
    return queries, np.arange(len(queries)) + (hoods.stops - np.cumsum(counts))[queries]
