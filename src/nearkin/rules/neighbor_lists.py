"""Make and reshape `Neighborhoods`, the input of every decision rule."""

import numpy as np

from nearkin.kernels.rules.votes import Neighborhoods, cut
from nearkin.kernels.topk.collect import Answers
from nearkin.kernels.topk.ordering import Neighbors


def from_answers(answers: Answers, scale: float = np.inf) -> Neighborhoods:
    starts, (distances, ids) = answers
    scales = np.empty(len(starts) - 1)
    scales[:] = scale  # `np.full` takes as long as a small search.
    return Neighborhoods(starts[:-1], starts[1:], distances, ids, scales)


def from_matrices(distances: np.ndarray, ids: np.ndarray) -> Neighborhoods:
    starts = np.arange(len(ids) + 1) * ids.shape[1]
    return from_answers(Answers(starts, Neighbors(distances.ravel(), ids.ravel())))


def as_matrices(neighborhoods: Neighborhoods) -> tuple[np.ndarray, np.ndarray]:
    """Needs the same number of neighbours for each query."""
    return neighborhoods.distances.reshape(
        len(neighborhoods.starts), -1
    ), neighborhoods.ids.reshape(len(neighborhoods.starts), -1)


def nearest(whole: Neighborhoods, k: int, include_ties: bool = False) -> Neighborhoods:
    """Keep the first k of each query's neighbours. The (k + 1)-th, if found, scales the kernels."""
    part = whole._replace(stops=np.empty_like(whole.stops), scales=np.empty_like(whole.scales))
    cut(whole, k, bool(include_ties), part)
    return part


def some(neighborhoods: Neighborhoods, queries: slice) -> Neighborhoods:
    starts, stops = neighborhoods.starts[queries], neighborhoods.stops[queries]
    flat = slice(starts[0], stops[-1])
    return Neighborhoods(
        starts - starts[0],
        stops - starts[0],
        neighborhoods.distances[flat],
        neighborhoods.ids[flat],
        neighborhoods.scales[queries],
    )


def with_selves(others: Neighborhoods, own_ids: np.ndarray) -> Neighborhoods:
    """Put each stored row before the neighbours that were found without it, at distance 0."""
    shift = np.arange(len(own_ids))
    distances, ids = (
        np.insert(others.distances, others.starts, 0),
        np.insert(others.ids, others.starts, own_ids),
    )
    return Neighborhoods(
        others.starts + shift, others.stops + shift + 1, distances, ids, others.scales
    )


def entries(neighborhoods: Neighborhoods) -> tuple[np.ndarray, np.ndarray]:
    """Return, for every neighbour, the number of its query and its place in the flat arrays."""
    counts = neighborhoods.stops - neighborhoods.starts
    queries = np.repeat(np.arange(len(counts)), counts)
    return queries, np.arange(len(queries)) + (neighborhoods.stops - np.cumsum(counts))[queries]
