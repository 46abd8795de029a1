"""The engine for a sparse graph of precomputed distances."""

import numpy as np

from nearkin.kernels.distance.points import Sparse
from nearkin.search.engines.base import Batch, Engine
from nearkin.search.engines.candidates import (
    Candidate,
    Demand,
    Offers,
)
from nearkin.search.rows.base import Rows


class PrecomputedGraph(Engine):
    """For sparse precomputed distances, where each query lists the only rows at a finite one."""

    batch_size = 2048
    splits_rows = False

    def search(self, batch: Batch) -> None:
        queries = batch.queries
        assert isinstance(queries, Sparse)
        batch.verify(queries.starts, queries.columns)
        for query in np.flatnonzero(batch.collector.cutoffs == np.inf):
            listed = queries.columns[slice(*queries.starts[query : query + 2])]
            others = np.delete(batch.rows.positions, listed)
            batch.verify(len(others) * (np.arange(len(batch) + 1) > query), others)


def candidates(rows: Rows, demand: Demand) -> Offers:
    is_graph = rows.is_sparse and rows.metric.capabilities.is_precomputed
    return (
        [Candidate("listed distances", PrecomputedGraph, PrecomputedGraph, 0, 0)]
        if is_graph
        else []
    )
