"""Make an index use each engine in turn, whatever the planner would choose."""

from unittest.mock import Mock

import numpy as np

from nearkin.search.engines.brute import BruteForce
from nearkin.search.engines.scan import Scan
from nearkin.search.planner import Plan
from nearkin.search.quantization.projection import Averages, Components
from nearkin.search.quantization.scalar import Int16Quantizer, scalar_quantizers
from nearkin.search.warmup import every_plan


def _all_engines(rows):
    yield "direct", BruteForce(), False
    yield from ((plan.name, plan.engine, plan.joins) for plan in every_plan(rows))
    if rows.metric.name == "manhattan" and not rows.is_sparse:
        quantizer = scalar_quantizers(rows)[0](rows, Averages(rows.space, 2))
        yield "averages", Scan(rows, quantizer), False
    is_euclidean = rows.metric.geometry and rows.metric.geometry.p == 2 and not rows.is_sparse
    if is_euclidean and rows.space.width >= 16:
        space = rows.space
        basis = np.linalg.qr(np.random.default_rng(0).normal(size=(-(-space.width // 8) * 8, 16)))[
            0
        ]
        for projection in (Averages(space, 1), Components(space, basis)):
            scan = Scan(rows, Int16Quantizer(rows, projection))
            yield str(projection), scan, not space.geometry.is_lifted


def planner_of(index):
    (segment,) = index._snapshot.segments
    with segment.opened(index._snapshot.settings) as planner:
        return planner


def each_engine(index):
    """Yield the name of each engine while the index is bound to it, and then "planned"."""
    planner = planner_of(index)
    for name, engine, joins in _all_engines(planner.rows):
        # The high cost makes the driver use every thread.
        planner.plan = Mock(return_value=Plan(name, engine, 1e9, joins=joins))
        yield name
    del planner.plan
    yield "planned"
